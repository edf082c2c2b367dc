//! A process whose streams and signals belong to a caller at the other end of a [`Channel`].

use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::process::ExitStatusExt;
use std::process::Stdio;

use hpcq_launcher::channel::{Channel, Chunks, Sender, Stream};
use hpcq_launcher::terminal;
use hpcq_protocol::interactive::{ToStep, Window};
use rustix::process::{Pid, Signal};
use rustix::termios::{self, LocalModes, OptionalActions};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::unix::pipe;
use tokio::process::{Child, Command};

use crate::tasks::{input, processes};

const CHUNK_BYTES: usize = 32 * 1024;

#[derive(Clone, Copy)]
pub enum Streams {
    Pipes,
    /// Input is a terminal on which keys pass untouched, for an `srun` that gives its task another.
    TerminalInput(Window),
    Terminal(Window),
}

pub struct Served {
    child: Child,
    /// Our end of its terminal.
    terminal: Option<OwnedFd>,
    output: pipe::Receiver,
    errors: Option<pipe::Receiver>,
}

impl Served {
    /// `chunks` are its input.
    pub fn start(command: std::process::Command, streams: Streams, chunks: Chunks) -> io::Result<Self> {
        let pipe = || io::pipe().map(|(reader, writer)| (OwnedFd::from(reader), OwnedFd::from(writer)));
        let (theirs, ours) = match streams {
            Streams::Pipes => pipe()?,
            Streams::TerminalInput(window) | Streams::Terminal(window) => {
                let (ours, theirs) = terminal::open()?;
                terminal::set_window(&ours, window);
                (theirs, ours)
            }
        };
        if let Streams::TerminalInput(_) = streams {
            // Ctrl-C works until the step has begun.
            let mut modes = termios::tcgetattr(&theirs)?;
            modes.make_raw();
            modes.local_modes |= LocalModes::ISIG;
            termios::tcsetattr(&theirs, OptionalActions::Now, &modes)?;
        }
        let mut command = Command::from(command);
        let (output, errors) = if let Streams::Terminal(_) = streams {
            command.stdout(theirs.try_clone()?).stderr(theirs.try_clone()?);
            (ours.try_clone()?, None)
        } else {
            let ((output, their_output), (errors, their_errors)) = (pipe()?, pipe()?);
            command.stdout(their_output).stderr(their_errors);
            (output, Some(receiver(errors)?))
        };
        let terminal = (!matches!(streams, Streams::Pipes)).then(|| ours.try_clone()).transpose()?;
        tokio::spawn(feed(chunks, input::sender(ours)?));
        let child = command.stdin(Stdio::from(theirs)).spawn()?;
        Ok(Self { child, terminal, output: receiver(output)?, errors })
    }

    /// Returns the exit code when the caller has all the output, or none if the caller is lost.
    pub async fn supervise(self, channel: &mut Channel<ToStep>) -> Option<i32> {
        let (Self { mut child, terminal, output, errors }, sender) = (self, channel.sender.clone());
        let mut copying = std::pin::pin!(async {
            tokio::join!(copy(Some(output), Stream::Output, &sender), copy(errors, Stream::Error, &sender));
            sender.flush().await;
        });
        let mut is_copied = false;
        loop {
            // It is reaped last, so until then its id is its own.
            let pid = child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?));
            tokio::select! {
                () = &mut copying, if !is_copied => is_copied = true,
                status = child.wait(), if is_copied => {
                    let status = status.ok()?;
                    return status.code().or(status.signal().map(|signal| 128 + signal));
                }
                order = channel.receive() => match order.ok()? {
                    ToStep::Signal(number) => if let Some(signal) = Signal::from_named_raw(number) {
                        processes::signal(pid.as_slice(), signal);
                    },
                    ToStep::Resize(window) => terminal.iter().for_each(|terminal| terminal::set_window(terminal, window)),
                    ToStep::Start(_) => {}
                },
            }
        }
    }
}

fn receiver(source: OwnedFd) -> io::Result<pipe::Receiver> {
    rustix::io::ioctl_fionbio(&source, true)?;
    pipe::Receiver::from_owned_fd_unchecked(source)
}

async fn feed(mut chunks: Chunks, mut input: pipe::Sender) {
    while let Some((_, chunk)) = chunks.take().await
        && !chunk.is_empty()
        && input.write_all(&chunk).await.is_ok()
    {}
}

async fn copy(source: Option<pipe::Receiver>, stream: Stream, sender: &Sender) {
    let (Some(mut source), mut buffer) = (source, vec![0; CHUNK_BYTES]) else { return };
    while let Ok(count @ 1..) = source.read(&mut buffer).await {
        sender.send_chunk(stream, &buffer[..count]).await;
    }
}
