//! `ssh` and `scp` inside a job. The job's own nodes are reached through their launchers, so they need no sshd and no
//! key. Any other host is left to the image's own programs.

use std::ffi::OsString;
use std::io::{self, IsTerminal, Write};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::{env, path};

use anyhow::{anyhow, bail, ensure};
use hpcq_launcher::terminal::{self, ForegroundInput, RawTerminal};
use hpcq_types::bytes;

use super::ssh_line::SshLine;
use crate::commands::find_other;
use crate::error::Result;
use crate::job::Job;
use crate::paths::Paths;
use crate::peers::{Peers, remote};

/// OpenSSH's code for its own failures.
const FAILED: i32 = 255;
/// Set for the copy that `ssh -f` leaves running.
const IN_BACKGROUND: &str = "HPCQ_LAUNCHER_IN_BACKGROUND";

pub async fn ssh(arguments: &[OsString], paths: &Paths) -> i32 {
    connect(arguments, paths).await.unwrap_or_else(|error| fail("ssh", &error))
}

/// OpenSSH's `scp` would start its own `ssh` by a full path, and then needs an SFTP server, which few images have.
pub fn scp(arguments: &[OsString], paths: &Paths) -> i32 {
    let is_node = |word: &OsString| {
        let host = word.to_str().and_then(|word| word.split_once(':')?.0.rsplit('@').next());
        host.zip(Job::read(paths).ok()).is_some_and(|(host, job)| node_named(host, &job).is_some())
    };
    let mut first = Vec::new();
    if arguments.iter().any(is_node) {
        // One that is too old for -O does without SFTP anyway.
        let usage = find_other("scp").and_then(|scp| Command::new(scp).output().ok()).map(|said| said.stderr);
        let has_flag = String::from_utf8_lossy(&usage.unwrap_or_default())
            .split(']')
            .next()
            .is_some_and(|flags| flags.contains('O'));
        first = [has_flag.then(|| "-O".into()), Some("-S".into()), Some(paths.commands().join("ssh").into())]
            .into_iter()
            .flatten()
            .collect();
    }
    fail("scp", &hand_to_image("scp", &[&first, arguments].concat(), "rsync, sbcast and tar through ssh need none"))
}

fn fail(name: &str, error: &anyhow::Error) -> i32 {
    let _ = writeln!(io::stderr(), "{name}: {error}");
    FAILED
}

/// Returns only if it fails.
fn hand_to_image(name: &str, arguments: &[OsString], advice: &str) -> anyhow::Error {
    match find_other(name) {
        Some(program) => {
            anyhow!("cannot start {}: {}", program.display(), Command::new(&program).args(arguments).exec())
        }
        None => anyhow!("the job's image has no {name}; {advice}"),
    }
}

fn node_named(host: &str, job: &Job) -> Option<usize> {
    let by_address = || Peers::of(job).ok()?.addresses.iter().position(|peer| host.parse() == Ok(peer.ip()));
    let is_local = ["localhost", "127.0.0.1", "::1"].contains(&host);
    job.nodes
        .iter()
        .position(|name| name.eq_ignore_ascii_case(host))
        .or(is_local.then(|| job.own_rank()))
        .or_else(by_address)
}

async fn connect(arguments: &[OsString], paths: &Paths) -> Result<i32> {
    let job = Job::read(paths)?;
    let line =
        SshLine::parse(&Vec::from_iter(arguments.iter().map(bytes::os_to_text))).filter(|line| !line.is_for_openssh());
    let Some((node, line)) = line.and_then(|line| Some((node_named(&line.host, &job)?, line))) else {
        let nodes = &job.launch.node_list;
        return Err(hand_to_image(
            "ssh",
            arguments,
            &format!("without one, it reaches only the job's own nodes, {nodes}"),
        ));
    };
    if let Some(user) = line.user.as_ref().filter(|user| **user != job.launch.user.name) {
        bail!("{user}@{}: Permission denied: the job runs as {}", line.host, job.launch.user.name);
    }
    let forwards = "DLNRWs".chars().find(|letter| line.count(*letter) > 0);
    ensure!(
        forwards.is_none(),
        "-{} is not served between a job's nodes, which reach each other's ports directly",
        forwards.unwrap_or_default()
    );
    if line.count('f') > 0 && env::var_os(IN_BACKGROUND).is_none() {
        let mut copy = Command::new(env::current_exe()?);
        copy.arg0("ssh").args(arguments).env(IN_BACKGROUND, "1").stdin(Stdio::null()).process_group(0).spawn()?;
        return Ok(0);
    }
    let reads = line.count('n') + line.count('f') == 0;
    let wants_terminal = match line.count('t') {
        _ if line.count('T') > 0 => false,
        0 => line.command.is_empty() && reads && io::stdin().is_terminal(),
        asked => asked > 1 || io::stdin().is_terminal(),
    };
    let mut request = remote::of_launcher(["shell".to_owned()].into_iter().chain(in_home(&line.command)))?;
    request.terminal = wants_terminal.then(terminal::own_window);
    request.variables.extend(env::var("TERM").ok().filter(|_| wants_terminal).map(|kind| ("TERM".into(), kind)));
    let _terminal = wants_terminal.then(RawTerminal::enter);
    let input = reads.then(|| Box::new(ForegroundInput) as _);
    let outcome =
        remote::run((&Peers::of(&job)?, node), request, input, tokio::io::stdout(), tokio::io::stderr()).await;
    outcome.map_err(|error| anyhow!("{}: {error}", line.host))
}

/// As under sshd, a shell in the home directory gets the words as one text. All nodes have this one's image.
fn in_home(command: &[String]) -> Vec<String> {
    let sh = Some(path::PathBuf::from("/bin/sh")).filter(|sh| sh.exists());
    let Some(shell) = find_other("bash").or(sh).map(bytes::os_to_text) else { return command.to_vec() };
    let text = if command.is_empty() { format!("exec {shell}") } else { command.join(" ") };
    vec![shell, "-c".into(), format!("cd 2>/dev/null; {text}")]
}
