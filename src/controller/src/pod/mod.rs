//! hpcq's own pods: how they are built, and the notes that they carry.

mod build;
mod notes;

pub use build::{Blueprint, host_names, pod_name};
pub use notes::*;

/// The container that runs the job.
pub const MAIN_CONTAINER: &str = "job";
