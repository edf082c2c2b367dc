//! Steps that run in another image than their job's.

use std::ffi::OsString;

use anyhow::bail;
use hpcq_slurm::options::Settings;

use crate::error::Result;
use crate::job::Job;
use crate::paths::Paths;

pub const SUBCOMMAND: &str = "enter-image";

/// The command line of each of a step's tasks. `srun` calls this before it asks for the step.
pub fn around(settings: &Settings, _job: &Job, command: Vec<OsString>) -> Result<Vec<OsString>> {
    if settings.has("image") {
        bail!("--container-image: a step runs in its job's image; give the option to sbatch");
    }
    Ok(command)
}

/// Becomes a task's program, in the image that [`around`] has named.
pub fn enter(_arguments: &[OsString], _paths: &Paths) -> Result<i32> {
    bail!("a step runs in its job's image")
}
