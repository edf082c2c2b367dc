//! The step runner: the process that runs one step's tasks on one node.
//!
//! Its standard input is the connection to `srun`.

mod input;
mod prepared;

use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::time::Duration;
use std::{env, io, mem};

use hpcq_launcher::link::{self, MAX_MESSAGE_BYTES};
use hpcq_launcher::signals;
use rustix::process::Signal;
use tokio::net::TcpStream;
use tokio::net::tcp::OwnedReadHalf;
use tokio::sync::mpsc;
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep};

use self::prepared::PreparedStep;
use super::messages::{Assignment, FromRunner, ToRunner};
use crate::error::Error;
use crate::exit_code::KILLED;
use crate::paths::Paths;
use crate::step::pmi;
use crate::tasks::Tasks;
use crate::tasks::output::Log;
use crate::tasks::processes::{self, LEFTOVER_GRACE};

pub const SUBCOMMAND: &str = "step";
const CHECK_LEFTOVERS_EVERY: Duration = Duration::from_millis(20);

type Reports = mpsc::UnboundedSender<FromRunner>;

/// Starts a step runner for an `srun` that has shown the token.
pub fn spawn(stream: TcpStream, paths: &Paths) -> io::Result<()> {
    let mut command = Command::new(env::current_exe()?);
    command.arg(SUBCOMMAND).envs(paths.variables()).stdin(OwnedFd::from(stream.into_std()?)).process_group(0);
    command.spawn().map(drop)
}

pub async fn run(paths: &Paths) -> Result<(), Error> {
    // When the job is stopped its tasks get the signal themselves, and the runner stays to carry their last output.
    let signals = signals::listen(&signals::HANDLED).map_err(Error::Setup)?;
    processes::adopt_orphans().map_err(Error::Setup)?;
    let (mut reader, writer) = connection().map_err(Error::Setup)?.into_split();
    let (log, mut written) = Log::to_connection(writer);
    let Ok(assignment) = link::receive::<Assignment>(&mut reader, MAX_MESSAGE_BYTES).await else { return Ok(()) };

    // Reports queue behind the output that came before them, without making the runner wait.
    let (reports, mut unsent) = mpsc::unbounded_channel();
    let reporter = log.clone();
    tokio::spawn(async move {
        while let Some(report) = unsent.recv().await {
            reporter.write(link::message(&report)).await;
        }
    });
    let mut reading = None;
    match PreparedStep::prepare(assignment, paths, log) {
        Ok(step) => {
            let _ = reports.send(FromRunner::Ready);
            if let Ok(ToRunner::Start) = link::receive(&mut reader, MAX_MESSAGE_BYTES).await {
                reading = Some(supervise(step, reader, signals, &reports).await);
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
    Ok(())
}

fn connection() -> io::Result<TcpStream> {
    let stream = std::net::TcpStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    stream.set_nodelay(true)?;
    stream.set_nonblocking(true)?;
    TcpStream::from_std(stream)
}

/// Returns when no process is left, with the task that reads the connection until `srun` closes it.
async fn supervise(
    mut step: PreparedStep,
    reader: OwnedReadHalf,
    mut signals: mpsc::UnboundedReceiver<Signal>,
    reports: &Reports,
) -> JoinHandle<io::Result<()>> {
    let report = |report| drop(reports.send(report));
    let mut tasks = Tasks::default();
    step.start(&mut tasks);
    let ((order_sender, mut orders), (input_sender, input)) = (mpsc::unbounded_channel(), mpsc::unbounded_channel());
    let reading = tokio::spawn(read_orders(reader, order_sender, input_sender));
    let taken = reports.clone();
    let feeding =
        tokio::spawn(mem::take(&mut step.readers).feed(input, move || drop(taken.send(FromRunner::InputTaken))));

    let (mut is_abandoned, mut memory_kills) = (false, 0);
    while !tasks.all_ended() {
        tokio::select! {
            _ = signals.recv() => drop(tasks.reap()),
            end = tasks.next_end() => {
                // The count is the whole container's, so only a task that KILL ended is taken for a victim.
                memory_kills += step.memory.new_kills();
                let is_out_of_memory = end.exit_code == KILLED && memory_kills > 0;
                memory_kills -= u64::from(is_out_of_memory);
                report(FromRunner::Exited { rank: end.rank.unwrap_or(0), exit_code: end.exit_code, is_out_of_memory });
                if let Some(event) = step.pmi.as_ref().and_then(|pmi| pmi.note_exit(end.rank, end.exit_code)) {
                    report(FromRunner::Pmi(event));
                }
            }
            event = pmi::Server::next_event(&mut step.pmi) => report(FromRunner::Pmi(event)),
            order = orders.recv(), if !is_abandoned => match order {
                Some(ToRunner::Signal(number)) => pass_on(&tasks, number),
                Some(ToRunner::Resize(window)) => step.resize(window),
                Some(ToRunner::Release(entries)) => if let Some(pmi) = &mut step.pmi {
                    pmi.release(entries);
                },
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
