//! Why `srun` cannot run a step, and how it tells the user.

use std::env;
use std::fmt::Display;
use std::io::{self, Write};

use hpcq_slurm::variables::exit_code;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Usage(String),
    #[error("Unable to create step for job {job}: {cause}")]
    Refused { job: u64, cause: String },
    #[error("Unable to create step for job {0}: Requested nodes are busy")]
    Busy(u64),
    #[error("cannot start a step on {node}, perhaps because the job is ending: {source}")]
    Unreachable { node: String, source: io::Error },
    #[error(transparent)]
    Launcher(#[from] crate::error::Error),
    #[error("{0}")]
    Setup(#[from] io::Error),
}

pub fn complain(message: impl Display) {
    let _ = io::stderr().write_all(format!("srun: {message}\n").as_bytes());
}

/// Prints the error, and returns the exit code.
pub fn report_error(error: Error) -> i32 {
    complain(format_args!("error: {error}"));
    let variable = if matches!(error, Error::Busy(_)) { "SLURM_EXIT_IMMEDIATE" } else { "SLURM_EXIT_ERROR" };
    exit_code(env::var(variable).ok()).into()
}
