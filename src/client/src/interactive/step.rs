//! Joins this process's streams, terminal and signals to a step in a job.

use std::collections::BTreeMap;
use std::io::{self, IsTerminal};
use std::path::PathBuf;

use anyhow::{Context, bail};
use hpcq_launcher::channel::Stream;
use hpcq_launcher::inheritance;
use hpcq_launcher::srun_hooks::Hooks;
use hpcq_launcher::terminal::{self, ForegroundInput, RawTerminal};
use hpcq_protocol::interactive::{CLIENT_TIMEOUT_SECONDS, FromStep, Request, SERVE_STEP, ToStep};
use hpcq_types::bytes;
use rustix::process::Signal;

use super::allocation::CLIENT_TIMEOUT;
use super::connection::Connection;
use super::files::Files;
use super::in_pod;
use super::invocation::{Invocation, Signals};
use super::output::write_behind;
use crate::batch::prepare::carried_limits;
use crate::queue::pods::Task;

/// The first interrupt goes to the tasks and the second kills them. Another means that the job does not answer.
const MOST_INTERRUPTS: u32 = 3;

#[derive(Clone, Copy)]
pub enum Ending {
    Exited(u8),
    JobStopped(u8),
    Lost,
}

/// `of_job` has the variables that describe the job, as far as they are known.
pub async fn run(
    invocation: &Invocation,
    task: &Task,
    of_job: &BTreeMap<String, String>,
    signals: &mut Signals,
) -> anyhow::Result<Ending> {
    let hooks =
        Hooks { settings: &invocation.line.settings, command: invocation.line.command(), variables: of_job.clone() };
    hooks.prolog().map_err(anyhow::Error::msg)?;
    let ending = follow(invocation, task, of_job, signals).await;
    hooks.epilog().unwrap_or_else(|cause| invocation.complain(format_args!("error: {cause}")));
    ending
}

async fn follow(
    invocation: &Invocation,
    task: &Task,
    of_job: &BTreeMap<String, String>,
    signals: &mut Signals,
) -> anyhow::Result<Ending> {
    let files = Files::open(&invocation.line, of_job)?;
    let mut step_arguments = invocation.line.step_arguments(&files.replaced, &mut Vec::new())?;
    let first_word = step_arguments.len().saturating_sub(invocation.line.command().len());
    if let Some((word, file)) = step_arguments.get_mut(first_word).zip(own_file(invocation)) {
        *word = in_pod::upload(task, &file).await?;
    }
    let arguments = [SERVE_STEP, &CLIENT_TIMEOUT_SECONDS.to_string()];
    let (mut connection, chunks) = tokio::select! {
        opened = Connection::open(task, &arguments, CLIENT_TIMEOUT) => {
            opened.with_context(|| format!("Unable to create step for {}", task.title))?
        }
        Some(signal) = signals.recv() => return Ok(killed_by(signal)),
    };
    let mut resizes = hpcq_launcher::signals::listen(&[Signal::WINCH])?;
    let raw = invocation.has("pty").then(RawTerminal::enter).flatten();
    let sender = connection.channel.sender.clone();
    sender.tell(&ToStep::Start(request(invocation, step_arguments, raw.is_some())));
    let typed = || reads_input(invocation).then(|| Box::new(ForegroundInput) as _);
    let mut input = terminal::read_ahead(files.input.map(|file| Box::new(file) as _).or_else(typed))?;
    let input_sender = sender.clone();
    tokio::spawn(async move {
        while let Some(chunk) = input.recv().await {
            input_sender.send_chunk(Stream::Input, &chunk).await;
        }
    });
    let mut written = write_behind(chunks, [files.output, files.error], raw.is_some() && io::stderr().is_terminal())?;

    let (mut interrupts, mut is_lost, mut is_written) = (0, false, false);
    // What came before a loss is still written.
    while !(is_lost && is_written) {
        tokio::select! {
            answer = connection.channel.receive(), if !is_lost => match answer {
                Ok(FromStep::Exited { exit_code, is_job_stopping }) => {
                    let code = u8::try_from(exit_code).unwrap_or(u8::MAX);
                    return Ok(if is_job_stopping { Ending::JobStopped(code) } else { Ending::Exited(code) });
                }
                Ok(FromStep::Refused(cause)) => bail!("Unable to create step for {}: {cause}", task.title),
                Err(_) => is_lost = true,
            },
            outcome = &mut written, if !is_written => match outcome? {
                Ok(()) => is_written = true,
                Err(error) if error.kind() == io::ErrorKind::BrokenPipe => return Ok(killed_by(Signal::PIPE)),
                Err(error) => return Err(error).context("cannot write the step's output"),
            },
            Some(_) = resizes.recv() => sender.tell(&ToStep::Resize(hpcq_launcher::terminal::own_window())),
            Some(signal) = signals.recv() => {
                interrupts += u32::from(signal == Signal::INT);
                if is_lost || interrupts == MOST_INTERRUPTS {
                    return Ok(killed_by(signal));
                }
                sender.tell(&ToStep::Signal(signal.as_raw()));
            }
        }
    }
    Ok(Ending::Lost)
}

/// The file of `--bcast` or `--multi-prog`, if it is on this machine. A program whose libraries are sent too must be
/// where the pod can look for them.
fn own_file(invocation: &Invocation) -> Option<PathBuf> {
    let is_copied = invocation.has("bcast") && invocation.line.settings.text("send-libs") != Some("yes");
    let path = bytes::to_path(invocation.line.command().first()?);
    ((is_copied || invocation.has("multi-prog")) && path.is_file()).then_some(path)
}

fn killed_by(signal: Signal) -> Ending {
    Ending::Exited(128 + signal.as_raw() as u8)
}

fn request(invocation: &Invocation, arguments: Vec<String>, has_terminal: bool) -> Request {
    let chosen = invocation.line.settings.text("workingDir");
    Request {
        submit_line: Some(invocation.submit_line.clone()),
        arguments,
        variables: invocation.variables.clone(),
        directory: invocation.directory.clone(),
        is_directory_optional: invocation.has("quiet") || chosen.is_some_and(|path| path.starts_with('/')),
        umask: inheritance::umask(),
        limits: carried_limits(&invocation.line.settings),
        propagate: invocation.has("propagate"),
        terminal: has_terminal.then(hpcq_launcher::terminal::own_window),
    }
}

/// Whether the step gets standard input. If not, the input is left for the next command, as in a loop over its lines.
fn reads_input(invocation: &Invocation) -> bool {
    let source = invocation.line.settings.text("input").unwrap_or("all");
    invocation.has("pty") || source == "all" || source.parse::<u32>().is_ok()
}
