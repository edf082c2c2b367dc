//! `hpcq salloc`: a command on this machine, which has a job for as long as it runs.

use std::io::{self, IsTerminal, Write};
use std::os::unix::process::ExitStatusExt;
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use hpcq_api::status::JobState;
use hpcq_slurm::options::Setting;
use hpcq_types::bytes;
use rustix::process::{Pid, Signal, kill_process};
use tokio::process::{Child, Command};

use super::allocation::{Allocation, await_end, describe};
use super::invocation::{Invocation, Signals};

/// A wait after which the bell rings, since the user may be looking elsewhere.
const LONG_WAIT: Duration = Duration::from_secs(10);

pub async fn run(invocation: &Invocation, signals: &mut Signals) -> anyhow::Result<u8> {
    let (line, began) = (&invocation.line, Instant::now());
    ensure!(!invocation.has("no-shell") || line.command().is_empty(), "--no-shell runs no command; leave one out");
    let directory = line.settings.text("workingDir").unwrap_or(".");
    ensure!(bytes::to_path(directory).is_dir(), "chdir({directory}): there is no such directory on this machine");
    let job = invocation.job.as_ref().context("salloc starts a new job only")?;
    let mut allocation = Allocation::obtain(invocation, job, signals).await?;
    let id = allocation.job.id;
    let rings = line.settings.get("bell").map_or(began.elapsed() >= LONG_WAIT, Setting::is_on);
    if rings && io::stderr().is_terminal() {
        let _ = io::stderr().write_all(b"\x07");
    }
    invocation.remark(format_args!("Granted job allocation {id}"));
    if invocation.has("no-shell") {
        return allocation.detach().await.map(|()| 0);
    }

    let shell = [invocation.variables.get("SHELL").filter(|shell| !shell.is_empty()).cloned().unwrap_or("sh".into())];
    let words = if line.command().is_empty() { &shell } else { line.command() };
    let mut command = Command::new(bytes::to_os(&words[0]));
    command.args(words[1..].iter().map(bytes::to_os)).current_dir(bytes::to_path(directory));
    command.envs(allocation.variables.iter().map(|(name, value)| (name, bytes::to_os(value))));
    let mut child = match command.env("SLURM_SUBMIT_DIR", bytes::to_os(&invocation.directory)).spawn() {
        Ok(child) => child,
        Err(error) => {
            invocation.complain(format_args!("error: Unable to run command {:?}: {error}", words[0]));
            relinquish(&mut allocation, 1).await;
            return Ok(1);
        }
    };
    let mut has_job = true;
    let status = loop {
        tokio::select! {
            status = child.wait() => break status?,
            () = allocation.ended(), if has_job => {
                has_job = false;
                announce_end(&allocation).await;
                let chosen = line.settings.number("kill-command").and_then(|number| number.try_into().ok());
                chosen.and_then(Signal::from_named_raw).into_iter().for_each(|signal| send(&child, signal));
            }
            Some(signal) = signals.recv() => match signal {
                // The terminal has sent these to the command too.
                Signal::INT | Signal::QUIT => {}
                Signal::HUP | Signal::TERM => {
                    send(&child, signal);
                    if std::mem::take(&mut has_job) {
                        relinquish(&mut allocation, 128 + signal.as_raw() as u8).await;
                    }
                }
                other => send(&child, other),
            },
        }
    };
    if has_job {
        relinquish(&mut allocation, status.code().or(status.signal().map(|it| 128 + it)).unwrap_or(1) as u8).await;
    }
    Ok(status.code().unwrap_or(1) as u8)
}

fn send(child: &Child, signal: Signal) {
    if let Some(pid) = child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?)) {
        let _ = kill_process(pid, signal);
    }
}

async fn relinquish(allocation: &mut Allocation<'_>, exit_code: u8) {
    allocation.job.invocation.remark(format_args!("Relinquishing job allocation {}", allocation.job.id));
    allocation.release(exit_code).await;
}

async fn announce_end(Allocation { job, task, .. }: &Allocation<'_>) {
    let id = job.id;
    job.invocation.complain(match await_end(task).await {
        Some(end) if end.state == Some(JobState::Timeout) => {
            format!("Job {id} has exceeded its time limit and its allocation has been revoked.")
        }
        Some(end) => format!("Job allocation {id} has been revoked.\n{}", describe(task, &end)),
        None => format!("error: lost the connection to job {id}, which ends for lack of a client"),
    });
}
