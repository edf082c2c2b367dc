//! The administrator's health check.

use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use anyhow::Context;
use rustix::process::{Pid, Signal, kill_process_group};
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe;
use tokio::process::{Child, Command};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use crate::options::Options;

const PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
const KEPT_BYTES: usize = 8192;
const MOST_CHARACTERS: usize = 256;
/// How long output is read after the check has ended. A process that it leaves behind may hold the pipe open for ever.
const OUTPUT_GRACE: Duration = Duration::from_millis(200);

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Health {
    Passes,
    Fails(String),
}

/// Runs the health check at intervals, until the agent ends.
pub async fn run(options: &Options, health: &watch::Sender<Option<Health>>) {
    if options.health_check.is_empty() {
        health.send_replace(Some(Health::Passes));
        return std::future::pending().await;
    }
    loop {
        // Changing the root directory between fork and exec would take unsafe code, so a second agent does it.
        let mut command = Command::new("/proc/self/exe");
        command.args(["on-host", "--"]).arg(&options.host_root).args(&options.health_check);
        command.env_clear().env("PATH", PATH).env("NODE_NAME", &options.node_name);
        let (verdict, overdue) = check(command, options.health_timeout).await;
        if health.send_replace(Some(verdict.clone())).as_ref() != Some(&verdict) {
            tracing::info!(?verdict, "the health check has a new result");
        }
        // One that hangs on a dead file system outlives SIGKILL, and more of them would only pile up.
        if let Some(mut child) = overdue {
            let _ = child.wait().await;
        }
        sleep(options.health_interval).await;
    }
}

/// Replaces this process by the program, with the node's root directory. Returns only if that fails.
pub fn become_command(root: &Path, program: &str, arguments: &[String]) -> anyhow::Error {
    let entered = std::os::unix::fs::chroot(root).context("cannot enter the node's root directory");
    entered.err().unwrap_or_else(|| {
        let error = std::process::Command::new(program).args(arguments).current_dir("/").exec();
        anyhow::Error::new(error).context(format!("cannot run {program}"))
    })
}

/// Runs one check. It also returns the process if that had to be killed, since it may not die at once.
async fn check(command: Command, limit: Duration) -> (Health, Option<Child>) {
    let (mut child, mut output) = match start(command) {
        Ok(started) => started,
        Err(error) => return (Health::Fails(format!("cannot start the health check: {error}")), None),
    };
    let mut tail = Vec::new();
    let ending = timeout(limit, async {
        tokio::select! {
            status = child.wait() => status,
            () = keep_tail(&mut output, &mut tail) => child.wait().await,
        }
    });
    let Ok(ending) = ending.await else {
        if let Some(group) = child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?)) {
            // It may have ended this very moment.
            let _ = kill_process_group(group, Signal::KILL);
        }
        let after = last_line(&tail).map(|line| format!(", after: {line}")).unwrap_or_default();
        return (Health::Fails(format!("the health check took more than {} s{after}", limit.as_secs())), Some(child));
    };
    let verdict = match ending {
        Ok(status) if status.success() => Health::Passes,
        Ok(status) => {
            let _ = timeout(OUTPUT_GRACE, keep_tail(&mut output, &mut tail)).await;
            Health::Fails(last_line(&tail).unwrap_or_else(|| format!("the health check ended with {status}")))
        }
        Err(error) => Health::Fails(format!("cannot wait for the health check: {error}")),
    };
    (verdict, None)
}

/// Starts the check with both outputs on one pipe, which keeps their lines in order.
fn start(mut command: Command) -> std::io::Result<(Child, pipe::Receiver)> {
    let (reader, writer) = std::io::pipe()?;
    let output = pipe::Receiver::from_owned_fd(reader.into())?;
    command.stdin(Stdio::null()).stdout(writer.try_clone()?).stderr(writer).process_group(0).kill_on_drop(true);
    Ok((command.spawn()?, output))
}

async fn keep_tail(output: &mut pipe::Receiver, tail: &mut Vec<u8>) {
    let mut buffer = [0; KEPT_BYTES];
    while let Ok(count @ 1..) = output.read(&mut buffer).await {
        tail.extend_from_slice(&buffer[..count]);
        tail.drain(..tail.len().saturating_sub(KEPT_BYTES));
    }
}

/// The check's last line, made safe to print, since users see it as the reason for a drain.
fn last_line(output: &[u8]) -> Option<String> {
    let text = String::from_utf8_lossy(output);
    let line = text.lines().map(str::trim).rfind(|line| !line.is_empty())?;
    Some(line.chars().take(MOST_CHARACTERS).map(|each| if each.is_control() { ' ' } else { each }).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    async fn verdict(script: &str, seconds: u64) -> Health {
        let mut command = Command::new("sh");
        command.args(["-c", script]);
        check(command, Duration::from_secs(seconds)).await.0
    }

    #[tokio::test]
    async fn a_failed_check_gives_its_last_line_or_else_its_status() {
        let fails = |reason: &str| Health::Fails(reason.into());
        for (script, expected) in [
            ("echo fine", Health::Passes),
            ("echo first; printf '/scratch\\tis gone\\r\\n\\n' >&2; exit 1", fails("/scratch is gone")),
            ("seq 100000; exit 1", fails("100000")),
            ("printf %0999d 0; exit 1", fails(&"0".repeat(MOST_CHARACTERS))),
            ("exit 3", fails("the health check ended with exit status: 3")),
            ("sleep 3 & echo left one behind; exit 1", fails("left one behind")),
        ] {
            assert_eq!(verdict(script, 60).await, expected, "{script}");
        }
    }

    #[tokio::test]
    async fn an_overdue_check_fails_and_is_killed_with_its_children() {
        let Health::Fails(reason) = verdict("sleep 600 & echo $!; wait", 2).await else { panic!("it passed") };

        let child = reason.strip_prefix("the health check took more than 2 s, after: ").expect(&reason);
        let lives = || std::fs::read_to_string(format!("/proc/{child}/stat")).is_ok_and(|stat| !stat.contains(") Z"));
        let ended = async {
            while lives() {
                sleep(Duration::from_millis(20)).await;
            }
        };
        timeout(Duration::from_secs(60), ended).await.unwrap();
    }
}
