//! Runs the site's task prologs and the user's in a task's first moments, and applies the lines that they print.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, ExitStatus, Stdio};
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use hpcq_protocol::launch::TaskProlog;
use rustix::fs::{MemfdFlags, memfd_create};
use rustix::process::{Pid, Signal, kill_process_group};

use crate::tasks::output::say;

const SHELL: &str = "/bin/sh";
const MOST_OUTPUT: u64 = 1 << 20;

/// Changes the variables of `task` as the prolog says. It sees those that earlier prologs have changed.
pub fn apply(prolog: &TaskProlog, task: &mut Command) -> Result<(), String> {
    let mut interpreter = hpcq_protocol::launch::interpreter(&prolog.script);
    let program = interpreter.next().unwrap_or(SHELL);
    // As with the profile, an image that holds only its own program must stay usable.
    if !Path::new(program).exists() {
        say(format_args!("warning: the site's task prolog is left out, because the image has no {program}"));
        return Ok(());
    }
    let mut command = Command::new(program);
    command.args(interpreter).args(["-c", &prolog.script, "task-prolog"]);
    follow(command, prolog.time_limit_seconds, task)
}

/// The same for `srun --task-prolog`, which only the step's time limits.
pub fn apply_own(program: &OsStr, task: &mut Command) -> Result<(), String> {
    follow(Command::new(program), u32::MAX.into(), task)
}

fn follow(mut command: Command, limit: u64, task: &mut Command) -> Result<(), String> {
    command.env("SLURM_SCRIPT_CONTEXT", "prolog_task");
    for (name, value) in task.get_envs() {
        match value {
            Some(value) => command.env(name, value),
            None => command.env_remove(name),
        };
    }
    let (status, output) = run(command, Duration::from_secs(limit)).map_err(|error| format!("cannot run: {error}"))?;
    let is_whole = output.len() as u64 <= MOST_OUTPUT;
    output.split(|byte| *byte == b'\n').filter(|_| is_whole).for_each(|line| obey(line, task));
    match status.map(|status| status.code()) {
        None => Err(format!("ran past its time limit of {limit} s")),
        Some(Some(0)) if is_whole => Ok(()),
        Some(Some(0)) => Err("printed more than 1 MiB".into()),
        Some(Some(code)) => Err(format!("exited with code {code}")),
        Some(None) => Err("was killed".into()),
    }
}

/// The status is `None` if it ran out of time. Output goes to a file, since a daemon that it starts would hold a pipe open.
fn run(mut command: Command, limit: Duration) -> io::Result<(Option<ExitStatus>, Vec<u8>)> {
    let mut file = File::from(memfd_create("task-prolog", MemfdFlags::CLOEXEC)?);
    let mut child = command.stdin(Stdio::null()).stdout(file.try_clone()?).process_group(0).spawn()?;
    let (group, (sender, ended)) = (Pid::from_child(&child), mpsc::channel());
    thread::Builder::new().spawn(move || sender.send(child.wait()))?;
    let status = ended.recv_timeout(limit).ok().transpose()?;
    if status.is_none() {
        let _ = kill_process_group(group, Signal::KILL);
    }
    let mut output = Vec::new();
    file.rewind()?;
    file.take(MOST_OUTPUT + 1).read_to_end(&mut output)?;
    Ok((status, output))
}

/// Any other line is dropped, as in Slurm.
fn obey(line: &[u8], task: &mut Command) {
    let line = line.trim_ascii_start();
    let is_name = |name: &[u8]| !name.is_empty() && !name.contains(&0) && !name.contains(&b'=');
    if let Some(text) = line.strip_prefix(b"print ") {
        let _ = io::stdout().write_all(&[text.trim_ascii_start(), b"\n"].concat());
    } else if let Some(name) = line.strip_prefix(b"unset ").map(<[u8]>::trim_ascii).filter(|name| is_name(name)) {
        task.env_remove(OsStr::from_bytes(name));
    } else if let Some(entry) = line.strip_prefix(b"export ")
        && let Some(equals) = entry.iter().position(|byte| *byte == b'=')
        && let (name, value) = (entry[..equals].trim_ascii(), &entry[equals + 1..])
        && is_name(name)
        && !value.contains(&0)
    {
        task.env(OsStr::from_bytes(name), OsStr::from_bytes(value));
    }
}
