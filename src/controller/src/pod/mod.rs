//! hpcq's own pods: how they are built, and the notes that they carry.

mod build;
mod launch;
pub mod metadata;
mod notes;
#[cfg(test)]
mod tests;
mod volumes;

pub use build::{Blueprint, Installation, Setting, host_names, pod_name};
pub use notes::*;

/// The container that runs the job.
pub const MAIN_CONTAINER: &str = "job";
const INIT_CONTAINER: &str = "install";
