//! `hpcq shell`

use std::io::{IsTerminal, stdin, stdout};

use anyhow::Context;
use futures::SinkExt;
use hpcq_launcher::terminal::RawTerminal;
use hpcq_protocol::launch::INSTALLED_BINARY;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Status;
use kube::api::{AttachParams, AttachedProcess, TerminalSize};
use rustix::termios;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio::signal::unix::{SignalKind, signal};

use super::pods::{CONTAINER, Place};
use crate::cluster;

const TERMINATED: i32 = 143;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    place: Place,
    /// What to run in place of a shell, after --
    #[arg(last = true)]
    command: Vec<String>,
}

pub async fn run(Arguments { place, command }: Arguments) -> anyhow::Result<()> {
    let task = place.find().await?;
    let (pod, tty) = (task.running_pod().await?, stdin().is_terminal() && stdout().is_terminal());
    let words: Vec<_> = [INSTALLED_BINARY.to_owned(), "shell".to_owned()].into_iter().chain(command).collect();
    let parameters = AttachParams::default().container(CONTAINER).stdin(true).stdout(true).stderr(!tty).tty(tty);
    let process = task.api.exec(&pod, words, &parameters).await.map_err(cluster::plain)?;
    let code = connect_streams(process, tty).await.unwrap_or_else(|error| {
        eprintln!("hpcq: {error:#}");
        1
    });
    // A read of standard input cannot be cancelled, and the runtime would wait for it.
    std::process::exit(code)
}

async fn connect_streams(mut process: AttachedProcess, tty: bool) -> anyhow::Result<i32> {
    let mut terminated = signal(SignalKind::terminate())?;
    let _terminal = tty.then(RawTerminal::enter);
    if let Some(mut sizes) = process.terminal_size() {
        let mut resized = signal(SignalKind::window_change())?;
        tokio::spawn(async move {
            while let Ok(size) = termios::tcgetwinsize(stdout()) {
                let sent = sizes.send(TerminalSize { width: size.ws_col, height: size.ws_row }).await;
                if sent.is_err() || resized.recv().await.is_none() {
                    break;
                }
            }
        });
    }
    if let Some(mut input) = process.stdin() {
        tokio::spawn(async move {
            let _ = tokio::io::copy(&mut tokio::io::stdin(), &mut input).await;
            input.shutdown().await
        });
    }
    let status = process.take_status().context("the cluster gives no exit status")?;
    let (output, errors) = (relay(process.stdout(), tokio::io::stdout()), relay(process.stderr(), tokio::io::stderr()));
    tokio::select! {
        relayed = futures::future::try_join(output, errors) => relayed?,
        _ = terminated.recv() => return Ok(TERMINATED),
    };
    exit_code(status.await.context("the connection to the job was lost")?)
}

async fn relay(from: Option<impl AsyncRead + Unpin>, mut to: impl AsyncWrite + Unpin) -> std::io::Result<()> {
    let Some(mut from) = from else { return Ok(()) };
    tokio::io::copy(&mut from, &mut to).await.map(drop)
}

pub(super) fn exit_code(status: Status) -> anyhow::Result<i32> {
    if status.status.as_deref() == Some("Success") {
        return Ok(0);
    }
    let mut causes = status.details.and_then(|details| details.causes).into_iter().flatten();
    let code = causes.find(|cause| cause.reason.as_deref() == Some("ExitCode"));
    code.and_then(|cause| cause.message?.parse().ok()).context(status.message.unwrap_or_default())
}
