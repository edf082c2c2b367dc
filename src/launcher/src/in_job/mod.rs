//! The commands, other than `srun`, that reach the job's nodes and steps.
//!
//! [`sattach`], [`sbcast`] and `swait` are Slurm's. [`control`] is the job's side of `scancel` and `scontrol`. [`ssh`]
//! stands in for OpenSSH between the job's nodes. They find steps through [`steps`], and copy through [`delivery`].

pub mod control;
pub mod delivery;
mod sattach;
mod sbcast;
pub mod ssh;
mod ssh_line;
mod steps;

use std::env;
use std::ffi::OsString;
use std::io::{self, Write};
use std::time::Duration;

use hpcq_launcher::broadcast::FROM_INPUT;
use hpcq_slurm::in_job::commands::{self, Asked, CommandLine, Program};
use hpcq_slurm::options::Error;
use hpcq_types::bytes;
use tokio::time::timeout;

use self::steps::Steps;
use crate::commands::hand_over;
use crate::error::Result;
use crate::job::Job;
use crate::paths::Paths;
use crate::step::messages::ToManager;

/// Returns the exit code.
pub async fn run(program: Program, arguments: &[OsString], paths: &Paths) -> i32 {
    let complain = |message: String| {
        let lines: String = message.lines().map(|line| format!("{}: {line}\n", program.syntax().command)).collect();
        let _ = io::stderr().write_all(lines.as_bytes());
    };
    carry_out(program, arguments, paths, &complain).await.unwrap_or_else(|error| {
        let known = error.downcast_ref::<Error>();
        complain(known.map_or_else(|| format!("error: {error}"), Error::to_string));
        known.map_or(program.failure(), |error| error.exit_code).into()
    })
}

async fn carry_out(program: Program, arguments: &[OsString], paths: &Paths, complain: &impl Fn(String)) -> Result<i32> {
    let all_words = Vec::from_iter(arguments.iter().map(bytes::os_to_text));
    let (sent, words) = match all_words.as_slice() {
        [flag, json, words @ ..] if flag == FROM_INPUT => (Some(serde_json::from_str(json)?), words),
        words => (None, words),
    };
    let variables = env::vars_os().map(|(name, value)| (bytes::os_to_text(name), bytes::os_to_text(value))).collect();
    let mut warnings = Vec::new();
    let line = match commands::parse(program, words, &variables, &mut warnings)? {
        Asked::Text(text) => return Ok(io::stdout().write_all(text.as_bytes()).map(|()| 0)?),
        Asked::Work(line) => line,
    };
    let job = Job::read(paths)?;
    if line.target.job != commands::OWN_JOB && !job.is_named(&line.target.job) {
        anyhow::bail!(hand_over(program.syntax().command, arguments));
    }
    // A client that sends a file has warned already.
    warnings.iter().filter(|_| sent.is_none()).for_each(|warning| complain(format!("warning: {warning}")));
    let steps = Steps::of(&job)?;
    match program {
        Program::Sattach => sattach::run(&line, &job, &steps, complain).await,
        Program::Sbcast => sbcast::run(&line, sent, &job, &steps, complain).await,
        Program::Swait => swait(&line, &steps, complain).await,
    }
}

async fn swait(line: &CommandLine, steps: &Steps, complain: &impl Fn(String)) -> Result<i32> {
    let seconds = line.settings.number("timeout").filter(|seconds| *seconds > 0);
    match timeout(seconds.map_or(Duration::MAX, Duration::from_secs), steps.ask(&ToManager::AwaitAll)).await {
        Ok(answer) => answer.map(|_| 0),
        Err(_) if line.settings.has("quiet") => Ok(1),
        Err(_) => {
            complain(format!("steps still run or wait after {} s", seconds.unwrap_or(0)));
            Ok(1)
        }
    }
}
