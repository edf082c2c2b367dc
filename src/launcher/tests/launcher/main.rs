//! Runs real launchers and real processes, each pod in a temporary directory and each job on loopback.

mod endings;
mod environment;
mod gang;
mod pod;
mod running;
mod signals;
