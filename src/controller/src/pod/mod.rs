//! hpcq's own pods: how they are built, and the notes that they carry.

mod blueprint;
mod build;
mod context;
mod hook;
mod launch;
pub mod metadata;
mod notes;
#[cfg(test)]
mod tests;
mod volumes;

pub use build::{Blueprint, cpus, host_names, node_list};
pub use context::{Installation, StartContext};
pub use hook::{HookKind, HookNote, KEPT_ANNOTATION};
pub use hpcq_api::pods::{MAIN_CONTAINER, RECORD_ANNOTATION, pod_name};
pub use notes::*;
pub use volumes::SCRATCH_VOLUME;

const INIT_CONTAINER: &str = "install";
