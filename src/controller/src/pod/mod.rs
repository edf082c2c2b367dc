//! hpcq's own pods: how they are built, and the notes that they carry.

mod blueprint;
mod build;
mod context;
mod launch;
pub mod metadata;
mod notes;
#[cfg(test)]
mod tests;
mod volumes;

pub use build::{Blueprint, cpus, node_list, pod_name};
pub use context::{Installation, StartContext};
pub use notes::*;

/// The container that runs the job.
pub const MAIN_CONTAINER: &str = "job";
const INIT_CONTAINER: &str = "install";
