//! How `srun` tells the user why it cannot run a step: in Slurm's words, and then with advice.

use std::env;
use std::fmt::Display;
use std::io::{self, Write};

use hpcq_slurm::options::Error;
use hpcq_slurm::variables::exit_code;

use crate::job::Job;

/// The first line of `cause` is Slurm's.
pub fn refused(job: &Job, cause: impl Display) -> Error {
    let cause = cause.to_string();
    let (words, advice) = cause.split_once('\n').unwrap_or((&cause, ""));
    Error::new(format!("error: Unable to create step for job {}: {words}", job.launch.job_id), advice)
}

/// Other steps are in the way of one that may not wait.
pub fn busy(job: &Job) -> Error {
    let exit_code = exit_code(env::var("SLURM_EXIT_IMMEDIATE").ok());
    Error { exit_code, ..refused(job, BUSY) }
}

const BUSY: &str = "Requested nodes are busy";

pub fn complain(message: impl Display) {
    let lines: String = message.to_string().lines().map(|line| format!("srun: {line}\n")).collect();
    let _ = io::stderr().write_all(lines.as_bytes());
}

/// Prints the error, and returns the exit code.
pub fn report_error(error: anyhow::Error) -> i32 {
    let error = error.downcast().unwrap_or_else(|error| Error::new(format!("error: {error}"), ""));
    complain(&error);
    let is_chosen = error.exit_code != 1 || error.headline.ends_with(BUSY);
    if is_chosen { error.exit_code } else { exit_code(env::var("SLURM_EXIT_ERROR").ok()) }.into()
}
