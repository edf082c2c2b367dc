//! End-to-end tests: real kubelets, the installed chart and its RBAC, and jobs applied with a user's rights.

mod agent;
mod arrays;
mod controller;
mod endings;
mod faults;
mod mail;
mod monitoring;
mod operations;
mod placement;
mod pods;
mod preemption;
mod recovery;
mod release;
mod security;
mod sick_nodes;
mod slurm;
mod steps;
mod storage;
mod throttling;
mod validation;
mod waiting;
