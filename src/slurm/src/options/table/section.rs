//! A part of the table, and the commands that take it.

use crate::options::Definition;

pub struct Section {
    pub title: &'static str,
    pub scope: Scope,
    pub options: &'static [Definition],
}

/// Which commands take a section's options, and what for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Scope {
    /// All three commands, for a new job.
    Job,
    Sbatch,
    Salloc,
    /// srun, for its step, whether the job is new or not.
    Step,
    /// srun, for a step of a job that exists.
    ExistingJob,
    /// srun, for itself.
    Srun,
}

pub const fn section(title: &'static str, scope: Scope, options: &'static [Definition]) -> Section {
    Section { title, scope, options }
}
