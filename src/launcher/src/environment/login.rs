//! The variables of a login shell, for `sbatch --get-user-env` and the forms of `--export` that imply it.

use std::collections::BTreeMap;
use std::io::Read;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use anyhow::{Context, anyhow};
use hpcq_protocol::payload::read_variables;
use rustix::process::{Pid, Signal, kill_process_group};

use super::variables::Variables;
use crate::error::Result;

/// sbatch gives a job this variable, as Slurm's does.
pub const ASKED: &str = "SLURM_GET_USER_ENV";
const SHELLS: [&str; 2] = ["/bin/bash", "/bin/sh"];
const TIMEOUT: Duration = Duration::from_secs(120);
const MOST_OUTPUT: usize = 4 << 20;
/// Profiles print things, and what they start may keep the pipe open. So the variables are marked at both ends.
const COMMAND: &str = r"printf '\0hpcq-start\0'; command -p cat /proc/self/environ; printf '\0hpcq-end\0'";
const MARKS: [&[u8]; 2] = [b"\0hpcq-start\0", b"\0hpcq-end\0"];
/// These describe that shell itself.
const OF_SHELL: [&str; 3] = ["PWD", "OLDPWD", "SHLVL"];

/// Those that the profiles of the image and of the user's home set or change. An image with no shell has none.
pub fn variables(present: &Variables) -> Result<BTreeMap<String, String>> {
    let Some(shell) = SHELLS.into_iter().find(|shell| Path::new(shell).exists()) else { return Ok(BTreeMap::new()) };
    let mut command = Command::new(shell);
    command.args(["-l", "-c", COMMAND]).envs(present.to_os()).process_group(0);
    let spawned = command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn();
    let mut child = spawned.with_context(|| format!("cannot start {shell} for the login environment"))?;
    let (output, (sender, receiver)) = (child.stdout.take(), mpsc::channel());
    thread::Builder::new().spawn(move || sender.send(output.and_then(between_marks)))?;
    let listed = receiver.recv_timeout(TIMEOUT).ok().flatten();
    // As in Slurm, nothing that a profile started is left running.
    let _ = kill_process_group(Pid::from_child(&child), Signal::KILL);
    let _ = child.wait();
    let advice = "check that your profile neither exits nor waits, or submit with --export=ALL and no --get-user-env";
    let mut found = read_variables(&listed.ok_or_else(|| anyhow!("a login shell gave no variables; {advice}"))?);
    found.retain(|name, value| !OF_SHELL.contains(&name.as_str()) && present.get(name).as_ref() != Some(value));
    Ok(found)
}

fn between_marks(mut output: impl Read) -> Option<Vec<u8>> {
    let (mut text, mut buffer) = (Vec::new(), vec![0; 64 << 10]);
    let find = |text: &[u8], mark: &[u8]| text.windows(mark.len()).position(|window| window == mark);
    loop {
        let length = output.read(&mut buffer).ok().filter(|length| *length > 0 && text.len() < MOST_OUTPUT)?;
        let searched = text.len().saturating_sub(MARKS[1].len());
        text.extend(&buffer[..length]);
        if let Some(end) = find(&text[searched..], MARKS[1]) {
            return text.get(find(&text, MARKS[0])? + MARKS[0].len()..searched + end).map(Vec::from);
        }
    }
}
