mod age;
mod deferral;
mod endurance;
mod faults;
mod release;
mod world;
