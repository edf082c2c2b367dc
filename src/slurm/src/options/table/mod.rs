//! Every option of sbatch, srun and salloc, inside and outside a job, with what hpcq does about it.
//!
//! A row is all that a new option needs in this crate. `.field("name")` sends its value to that field of the HpcJob,
//! and `.in_job()` offers it to srun inside a job. An option has two rows only where it differs between commands.
//! docs/reference/options.md is generated from here, by tests/reference.rs.

mod image;
mod job;
mod section;
mod size;
mod step;

pub use self::section::{Scope, Section};
use super::Definition;

/// In the order of each command's help.
pub const TABLE: &[Section] = &[
    step::STEP,
    step::EXISTING_JOB,
    step::SRUN,
    job::SALLOC,
    job::GENERAL,
    image::IMAGE,
    job::TIME,
    size::TASKS,
    size::GPUS,
    size::NODES,
    step::BINDING,
    job::MESSAGES,
    job::UNSUPPORTED,
    job::SBATCH,
];

/// The options of these scopes, in the table's order.
pub fn options(scopes: &[Scope]) -> impl Iterator<Item = &'static Definition> {
    TABLE.iter().filter(|section| scopes.contains(&section.scope)).flat_map(|section| section.options)
}
