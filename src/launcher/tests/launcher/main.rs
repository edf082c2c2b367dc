//! Runs real launchers and real processes, each pod in a temporary directory and each job on loopback.

mod between_nodes;
mod binding;
mod commands;
mod departures;
mod endings;
mod environment;
mod files;
mod gang;
mod history;
mod inheritance;
mod measuring;
mod memory;
mod mpi;
mod payload;
mod pod;
mod receiver;
mod remote;
mod running;
mod signals;
mod site;
mod step_control;
mod step_streams;
mod steps;
mod task_prolog;
