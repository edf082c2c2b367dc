mod age;
mod deferral;
mod endurance;
mod release;
mod world;
