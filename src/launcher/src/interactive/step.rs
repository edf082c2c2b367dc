//! Runs the pod's `srun` for one that is outside the job, with that one's variables, streams and signals.

use std::os::fd::OwnedFd;
use std::os::unix::process::ExitStatusExt;
use std::process::Stdio;
use std::time::Duration;
use std::{io, iter};

use hpcq_launcher::channel::{Channel, Chunks, Sender, Stream};
use hpcq_launcher::{inheritance, signals, terminal};
use hpcq_protocol::interactive::{FromStep, Request, ToStep, Window};
use hpcq_protocol::launch::Payload;
use hpcq_slurm::variables::{OF_SIZE, OF_STEP};
use hpcq_types::bytes;
use rustix::process::{Pid, Signal};
use rustix::termios::{self, LocalModes, OptionalActions};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::net::unix::pipe;
use tokio::process::{Child, Command};

use super::once_started;
use crate::environment::{self, profile};
use crate::error::{self, Result};
use crate::exit_code::LAUNCHER_FAILED;
use crate::job::Job;
use crate::paths::Paths;
use crate::pod::directories;
use crate::srun::variables::{ALREADY_READ, SUBMIT_LINE};
use crate::tasks::exec::TaskSetup;
use crate::tasks::{input, processes};

const CHUNK_BYTES: usize = 32 * 1024;

/// When this process ends, `srun` is killed, and with it the step.
pub async fn serve(timeout: Duration, paths: &Paths) -> Result<i32> {
    let mut signals = signals::listen(&signals::HANDLED).map_err(error::setup)?;
    let (mut channel, chunks) = Channel::open(tokio::io::stdin(), tokio::io::stdout(), timeout);
    let Ok(ToStep::Start(request)) = channel.receive().await else { return Ok(LAUNCHER_FAILED) };
    let answer = match start(request, chunks, paths).await {
        Err(error) => FromStep::Refused(error.to_string()),
        Ok((child, terminal)) => {
            let Some(exit_code) = supervise(child, terminal, &mut channel).await else { return Ok(LAUNCHER_FAILED) };
            let is_job_stopping = iter::from_fn(|| signals.try_recv().ok()).any(|signal| signal == Signal::TERM);
            FromStep::Exited { exit_code, is_job_stopping }
        }
    };
    channel.sender.tell(&answer);
    channel.close().await;
    Ok(0)
}

/// Starts the pod's `srun`. Also returns our end of its terminal, if it has one.
async fn start(request: Request, chunks: Chunks, paths: &Paths) -> Result<(Child, Option<OwnedFd>)> {
    once_started(|| paths.read_peers().ok()).await?;
    let mut job = Job::read(paths)?;
    let (of_job, submitted_from) = (directories::working(&job.launch)?, directories::of_submitter(&job.launch));
    let submitted_from = submitted_from.unwrap_or(of_job.clone());
    let (is_for_this_job, read) =
        (request.variables.get("SLURM_JOB_ID") == Some(&job.launch.job_id.to_string()), already_read(&request));
    let sizes = OF_SIZE.iter().filter_map(|(name, _)| Some((*name, request.variables.get(*name)?.clone())));
    let sizes: Vec<_> = sizes.filter(|_| is_for_this_job).collect();
    // The client takes the submitter's place, so the same rules keep its machine's variables from breaking the image.
    let client = job.launch.submitter.get_or_insert_default();
    (client.directory, client.variables) = (Some(request.directory.clone()), request.variables);
    job.launch.payload = Payload::default();
    let mut setup = TaskSetup { terminal: request.terminal.is_some(), dies_with_parent: true, ..TaskSetup::default() };
    let directory = directories::of_submitter(&job.launch).unwrap_or_else(|| {
        let (lost, instead) = (&request.directory, of_job.display());
        let warning = format!("srun: warning: the job's pods lack {lost}, so the step starts in {instead}");
        setup.notes.extend(Some(warning).filter(|_| !request.is_directory_optional));
        of_job
    });
    let (mut variables, warnings) = environment::of_job(&job, &directory)?;
    // Under salloc the user may have changed these.
    sizes.iter().for_each(|(name, value)| variables.set(name, value));
    variables.set(ALREADY_READ, read);
    variables.set_if(SUBMIT_LINE, request.submit_line);
    // The client has applied it.
    variables.0.remove("SLURM_UMASK");
    let limit_warning;
    (setup.limits, limit_warning) = inheritance::admit(request.limits, request.propagate);
    setup.notes.extend(warnings.into_iter().chain(limit_warning).map(|warning| format!("srun: {warning}")));
    variables.set("SLURM_SUBMIT_DIR", bytes::os_to_text(submitted_from));
    let words = iter::once(paths.commands().join("srun").display().to_string()).chain(request.arguments).collect();
    let words = profile::around_command(&job, words, &mut variables)?;
    inheritance::set_umask(request.umask);

    let spawn = || -> io::Result<_> {
        let (ours, theirs) = match request.terminal {
            Some(window) => open_terminal(window)?,
            None => io::pipe().map(|(reader, writer)| (writer.into(), reader.into()))?,
        };
        let terminal = request.terminal.map(|_| ours.try_clone()).transpose()?;
        tokio::spawn(feed(chunks, input::sender(ours)?));
        let mut command = Command::from(setup.command()?);
        command.args(words.iter().map(bytes::to_os)).envs(variables.to_os()).current_dir(directory);
        Ok((command.stdin(theirs).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?, terminal))
    };
    spawn().map_err(error::setup)
}

/// Names the variables that the client has turned into options already. The pod's `srun` must not read them again,
/// because they could override an option that the client gave to the job instead.
fn already_read(request: &Request) -> String {
    let names = OF_STEP.iter().map(|(name, _)| *name).filter(|name| request.variables.contains_key(*name));
    Vec::from_iter(names).join(" ")
}

/// Keys that are typed ahead pass untouched, but Ctrl-C works until the step has begun.
fn open_terminal(window: Window) -> io::Result<(OwnedFd, OwnedFd)> {
    let (ours, theirs) = terminal::open()?;
    let mut modes = termios::tcgetattr(&theirs)?;
    modes.make_raw();
    modes.local_modes |= LocalModes::ISIG;
    termios::tcsetattr(&theirs, OptionalActions::Now, &modes)?;
    terminal::set_window(&ours, window);
    Ok((ours, theirs))
}

async fn feed(mut chunks: Chunks, mut input: pipe::Sender) {
    while let Some((_, chunk)) = chunks.take().await
        && !chunk.is_empty()
        && input.write_all(&chunk).await.is_ok()
    {}
}

/// Returns the exit code when the client has all the output, or none if the client is lost.
async fn supervise(mut child: Child, terminal: Option<OwnedFd>, channel: &mut Channel<ToStep>) -> Option<i32> {
    let (sender, output, errors) = (channel.sender.clone(), child.stdout.take()?, child.stderr.take()?);
    let mut copying = std::pin::pin!(async {
        tokio::join!(copy(output, Stream::Output, &sender), copy(errors, Stream::Error, &sender));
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

async fn copy(mut source: impl AsyncRead + Unpin, stream: Stream, sender: &Sender) {
    let mut buffer = vec![0; CHUNK_BYTES];
    while let Ok(count @ 1..) = source.read(&mut buffer).await {
        sender.send_chunk(stream, &buffer[..count]).await;
    }
}
