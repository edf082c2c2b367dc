//! The first moments of a task. Each starts as a copy of the launcher, since only it knows its own process id.

use std::ffi::{OsStr, OsString};
use std::io::{self, ErrorKind};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{self, Command};

use crate::output::say;

pub const SUBCOMMAND: &str = "exec";
pub const CANNOT_RUN: i32 = 126;
const NOT_FOUND: i32 = 127;

/// Becomes the program. Returns only if that fails, with the exit code that a shell would give.
pub fn become_program(program: &OsStr, arguments: &[OsString]) -> i32 {
    let error = Command::new(program).args(arguments).env("SLURM_TASK_PID", process::id().to_string()).exec();
    say(format_args!("error: cannot start {program:?}: {}", cause(Path::new(program), &error)));
    if error.kind() == ErrorKind::NotFound { NOT_FOUND } else { CANNOT_RUN }
}

fn cause(program: &Path, error: &io::Error) -> String {
    match error.kind() {
        ErrorKind::NotFound if program.parent() == Some(Path::new("")) => "there is no such program on PATH".into(),
        ErrorKind::NotFound if program.exists() => "the job's image lacks the interpreter or loader it needs".into(),
        ErrorKind::NotFound => "there is no such file in the job's image or volumes".into(),
        _ => error.to_string(),
    }
}
