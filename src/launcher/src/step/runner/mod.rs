//! The step runner: the process that runs one step's tasks on one node.
//!
//! Its standard input is the connection to `srun`, and its standard output leads to the meter.

mod program;

use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::process::{self, Command};
use std::time::Duration;
use std::{env, io, mem};

use hpcq_launcher::link::{self, MAX_MESSAGE_BYTES};
use hpcq_launcher::signals;
use hpcq_launcher::terminal::set_window;
use hpcq_protocol::records::State;
use rustix::process::Signal;
use tokio::net::TcpStream;
use tokio::net::tcp::OwnedReadHalf;
use tokio::sync::mpsc;
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep};

use super::messages::{Assignment, FromRunner, ToRunner};
use super::running::{Event, TaskEnd, Tasks};
use crate::error::{self, Result};
use crate::exit_code::KILLED;
use crate::job::Job;
use crate::measure::events;
use crate::paths::Paths;
use crate::pod::memory::OomKills;
use crate::tasks::output::Log;
use crate::tasks::processes::{self, LEFTOVER_GRACE};

pub const SUBCOMMAND: &str = "step";
const CHECK_LEFTOVERS_EVERY: Duration = Duration::from_millis(20);

type Reports = mpsc::UnboundedSender<FromRunner>;

/// Starts a step runner for an `srun` that has shown the token.
pub fn spawn(stream: TcpStream, paths: &Paths) -> io::Result<()> {
    let mut command = Command::new(env::current_exe()?);
    command.arg(SUBCOMMAND).envs(paths.variables()).stdin(OwnedFd::from(stream.into_std()?)).process_group(0);
    let pid = command.stdout(events::for_runner()?).spawn()?.id();
    events::send(&events::Event::Runner { pid });
    Ok(())
}

pub async fn run(paths: &Paths) -> Result<i32> {
    events::connect_runner().map_err(error::setup)?;
    // When the job is stopped its tasks get the signal themselves, and the runner stays to carry their last output.
    let signals = signals::listen(&signals::HANDLED).map_err(error::setup)?;
    processes::adopt_orphans().map_err(error::setup)?;
    let (mut reader, writer) = connection().map_err(error::setup)?.into_split();
    let (log, mut written) = Log::to_connection(writer);
    let Ok(assignment) = link::receive::<Assignment>(&mut reader, MAX_MESSAGE_BYTES).await else { return Ok(0) };

    // Reports queue behind the output that came before them, without making the runner wait.
    let (reports, mut unsent) = mpsc::unbounded_channel();
    let reporter = log.clone();
    tokio::spawn(async move {
        while let Some(report) = unsent.recv().await {
            reporter.write(link::message(&report)).await;
        }
    });
    let mut reading = None;
    match Job::read(paths).and_then(|job| Ok((program::prepare(assignment, &job, log)?, job))) {
        Ok((program, job)) => {
            let memory = OomKills::new(paths);
            let _ = reports.send(FromRunner::Ready);
            if let Ok(ToRunner::Start) = link::receive(&mut reader, MAX_MESSAGE_BYTES).await {
                reading = Some(supervise(Tasks::start(program, &job), memory, reader, signals, &reports).await);
            }
        }
        Err(error) => drop(reports.send(FromRunner::Refused(error.to_string()))),
    }
    drop(reports);
    written.recv().await;
    // If srun wrote to a closed connection, the kernel would drop the output that it has not read yet.
    if let Some(reading) = reading {
        let _ = reading.await;
    }
    Ok(0)
}

fn connection() -> io::Result<TcpStream> {
    let stream = std::net::TcpStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    stream.set_nodelay(true)?;
    stream.set_nonblocking(true)?;
    TcpStream::from_std(stream)
}

/// Returns when no process is left, with the task that reads the connection until `srun` closes it.
async fn supervise(
    mut tasks: Tasks,
    mut memory: OomKills,
    reader: OwnedReadHalf,
    mut signals: mpsc::UnboundedReceiver<Signal>,
    reports: &Reports,
) -> JoinHandle<io::Result<()>> {
    let report = |report| drop(reports.send(report));
    let ((order_sender, mut orders), (input_sender, input)) = (mpsc::unbounded_channel(), mpsc::unbounded_channel());
    let reading = tokio::spawn(read_orders(reader, order_sender, input_sender));
    let (readers, taken) = (mem::take(&mut tasks.readers), reports.clone());
    let feeding = tokio::spawn(readers.feed(input, move || drop(taken.send(FromRunner::InputTaken))));

    let (mut is_abandoned, mut memory_kills) = (false, 0);
    while !tasks.all_ended() {
        tokio::select! {
            _ = signals.recv() => drop(tasks.reap()),
            event = tasks.next_event() => match event {
                Event::Ended(TaskEnd { rank, exit_code, .. }, of_pmi) => {
                    // The count is the whole container's, so only a task that KILL ended is taken for a victim.
                    memory_kills += memory.new_kills();
                    let is_out_of_memory = exit_code == KILLED && memory_kills > 0;
                    memory_kills -= u64::from(is_out_of_memory);
                    if is_out_of_memory {
                        end_as(State::OutOfMemory);
                    }
                    report(FromRunner::Exited { rank: rank.unwrap_or(0), exit_code, is_out_of_memory });
                    of_pmi.into_iter().map(FromRunner::Pmi).for_each(report);
                }
                Event::Pmi(event) => report(FromRunner::Pmi(event)),
            },
            order = orders.recv(), if !is_abandoned => match order {
                Some(ToRunner::Signal(number)) => pass_on(&tasks, number),
                Some(ToRunner::TimeLimit) => end_as(State::Timeout),
                Some(ToRunner::Resize(window)) => tasks.terminal.iter().for_each(|ours| set_window(ours, window)),
                Some(ToRunner::Release(entries)) => tasks.release(entries),
                Some(ToRunner::Start | ToRunner::Input) => {}
                None => {
                    is_abandoned = true;
                    processes::signal_all(Signal::KILL);
                }
            },
        }
    }
    feeding.abort();
    let ended = Instant::now();
    while tasks.reap() {
        sleep(CHECK_LEFTOVERS_EVERY).await;
        if ended.elapsed() >= LEFTOVER_GRACE {
            processes::signal_all(Signal::KILL);
        }
    }
    reading
}

fn end_as(state: State) {
    events::send(&events::Event::Ending { reaper: process::id(), state });
}

/// USR1 and USR2 go to the tasks alone, since they would kill children that do not expect them. Others go to all.
fn pass_on(tasks: &Tasks, number: i32) {
    match Signal::from_named_raw(number) {
        Some(signal @ (Signal::USR1 | Signal::USR2)) => processes::signal(&tasks.pids(), signal),
        Some(signal) => processes::signal_all(signal),
        None => {}
    }
}

async fn read_orders(
    mut reader: OwnedReadHalf,
    orders: mpsc::UnboundedSender<ToRunner>,
    input: mpsc::UnboundedSender<Vec<u8>>,
) -> io::Result<()> {
    loop {
        match link::receive(&mut reader, MAX_MESSAGE_BYTES).await? {
            ToRunner::Input => drop(input.send(link::receive_bytes(&mut reader, MAX_MESSAGE_BYTES).await?)),
            order => drop(orders.send(order)),
        }
    }
}
