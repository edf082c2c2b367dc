//! Runs a program on one of the job's nodes, outside any step, for `ssh` and `sbcast`.

use std::env;
use std::io::{self, Read};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{anyhow, bail};
use hpcq_launcher::channel::{Channel, Stream};
use hpcq_launcher::{signals, terminal};
use hpcq_protocol::interactive::{FromStep, Request, ToStep};
use hpcq_types::bytes;
use rustix::process::Signal;
use tokio::io::{AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;

use super::Peers;
use super::listener::Purpose;
use crate::error::{self, Result};
use crate::job::Job;
use crate::paths::Paths;
use crate::pod::memory;
use crate::tasks::exec::TaskSetup;
use crate::tasks::served::{Served, Streams};

pub const SUBCOMMAND: &str = "serve-peer";
/// The kernel notices a node that is lost. Mere silence may be a suspension.
const NEVER: Duration = Duration::from_secs(400 * 24 * 3600);

/// A request for the launcher itself, which is at the same path on every node.
pub fn of_launcher(arguments: impl IntoIterator<Item = String>) -> Result<Request> {
    let launcher = bytes::os_to_text(env::current_exe().map_err(error::setup)?);
    Ok(Request { arguments: [launcher].into_iter().chain(arguments).collect(), ..Request::default() })
}

/// Returns the program's exit code.
pub async fn run(
    (peers, node): (&Peers, usize),
    request: Request,
    input: Option<Box<dyn Read + Send>>,
    mut output: impl AsyncWrite + Unpin,
    mut errors: impl AsyncWrite + Unpin,
) -> Result<i32> {
    let (reader, writer) = peers.call(node, Purpose::Run, &[]).await?.into_split();
    let (mut channel, mut chunks) = Channel::open(reader, writer, NEVER);
    let (sender, mut resizes) = (channel.sender.clone(), signals::listen(&[Signal::WINCH])?);
    sender.tell(&ToStep::Start(request));
    let mut input = terminal::read_ahead(input.or_else(|| Some(Box::new(io::empty()))))?;
    let send = async {
        while let Some(chunk) = input.recv().await {
            sender.send_chunk(Stream::Input, &chunk).await;
        }
        while resizes.recv().await.is_some() {
            sender.tell(&ToStep::Resize(terminal::own_window()));
        }
    };
    let write = async {
        while let Some((stream, chunk)) = chunks.take().await {
            match stream {
                Stream::Error => errors.write_all(&chunk).await.and(errors.flush().await)?,
                _ => output.write_all(&chunk).await.and(output.flush().await)?,
            }
        }
        io::Result::Ok(())
    };
    tokio::select! {
        biased;
        answer = channel.receive() => match answer {
            Ok(FromStep::Exited { exit_code, .. }) => return Ok(exit_code),
            Ok(FromStep::Refused(cause)) => bail!(cause),
            Err(_) => {}
        },
        written = write => written?,
        () = send => {}
    }
    Err(anyhow!("the connection was lost, perhaps because the job is ending"))
}

/// Starts a process that serves a caller who has shown the token.
pub fn spawn(stream: TcpStream, paths: &Paths) -> io::Result<()> {
    let mut command = Command::new(env::current_exe()?);
    command.arg(SUBCOMMAND).envs(paths.variables()).stdin(OwnedFd::from(stream.into_std()?)).stdout(Stdio::null());
    command.process_group(0).spawn().map(drop)
}

/// That process. As under sshd, what the program leaves running stays, here until the job ends.
pub async fn serve(paths: &Paths) -> Result<i32> {
    // When the job is stopped the program gets the signal itself, and this process stays to carry its last output.
    let _signals = signals::listen(&signals::HANDLED)?;
    let (reader, writer) = standard_input_as_connection()?.into_split();
    let (mut channel, chunks) = Channel::open(reader, writer, NEVER);
    let Ok(ToStep::Start(request)) = channel.receive().await else { return Ok(0) };
    let memory_score = memory::score_for_tasks(Job::read(paths)?.launch.node.memory_mebibytes);
    let mut command =
        TaskSetup { terminal: request.terminal.is_some(), memory_score, ..TaskSetup::default() }.command()?;
    command.args(request.arguments.iter().map(bytes::to_os)).envs(&request.variables);
    let answer = match Served::start(command, request.terminal.map_or(Streams::Pipes, Streams::Terminal), chunks) {
        Err(error) => FromStep::Refused(error.to_string()),
        Ok(served) => match served.supervise(&mut channel).await {
            Some(exit_code) => FromStep::Exited { exit_code, is_job_stopping: false },
            None => return Ok(0),
        },
    };
    channel.sender.tell(&answer);
    channel.close().await;
    Ok(0)
}

/// For a process to which the launcher has handed a caller.
pub fn standard_input_as_connection() -> io::Result<TcpStream> {
    let stream = std::net::TcpStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    stream.set_nonblocking(true)?;
    let stream = TcpStream::from_std(stream)?;
    let _ = hpcq_launcher::link::keep_alive(&stream);
    Ok(stream)
}
