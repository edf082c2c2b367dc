//! `srun --async`: a copy of `srun` stays with the step, and the first returns once that has a number.

use std::env;
use std::ffi::OsString;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use hpcq_slurm::options::{Error, Settings};

const IS_COPY: &str = "HPCQ_LAUNCHER_DETACHED";
/// They come before the user's options, and so lose to them.
const DEFAULTS: [&str; 2] = ["--output=slurm-%J.out", "--input=none"];

pub fn is_copy() -> bool {
    env::var_os(IS_COPY).is_some()
}

/// Returns the exit code of the first `srun`.
pub fn start_copy(arguments: &[OsString], settings: &Settings, job: u64) -> anyhow::Result<i32> {
    if settings.text("input").is_some_and(|source| source == "all" || source.parse::<u32>().is_ok()) {
        return Err(Error::new("error: --async cannot forward standard input", "name a file with --input").into());
    }
    let mut command = Command::new(env::current_exe()?);
    command.arg0("srun").args(DEFAULTS).args(arguments).env(IS_COPY, "1");
    let mut copy = command.stdin(Stdio::null()).stdout(Stdio::piped()).process_group(0).spawn()?;
    let Some(step) = copy.stdout.take().and_then(|said| BufReader::new(said).lines().next()?.ok()) else {
        return Ok(copy.wait()?.code().unwrap_or(1));
    };
    if !settings.has("quiet") {
        writeln!(io::stdout(), "{}{job}.{step}", if settings.has("parsable") { "" } else { "Submitted step " })?;
    }
    Ok(0)
}

/// Tells the first `srun` of the step, and lets go of its streams, for which a pipe would wait.
pub fn leave(step: u32) -> io::Result<()> {
    writeln!(io::stdout(), "{step}")?;
    let nothing = File::options().write(true).open("/dev/null")?;
    rustix::stdio::dup2_stdout(&nothing)?;
    Ok(rustix::stdio::dup2_stderr(&nothing)?)
}
