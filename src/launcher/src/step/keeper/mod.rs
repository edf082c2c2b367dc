//! The process that runs one step's tasks on one node. Its standard input is the connection to `srun`.

mod wiring;

use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::time::Duration;
use std::{env, io, mem};

use rustix::process::Signal;
use tokio::net::TcpStream;
use tokio::net::tcp::OwnedReadHalf;
use tokio::sync::mpsc;
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep};

use self::wiring::Wiring;
use super::wire::{Assignment, FromKeeper, ToKeeper};
use crate::error::Error;
use crate::link::{self, MAX_MESSAGE_BYTES};
use crate::outcome::KILLED;
use crate::output::Log;
use crate::places::Places;
use crate::processes::{self, LEFTOVER_GRACE};
use crate::tasks::Tasks;
use crate::{pmi, signals};

pub const SUBCOMMAND: &str = "step";
const CHECK_LEFTOVERS_EVERY: Duration = Duration::from_millis(20);

type Reports = mpsc::UnboundedSender<FromKeeper>;

/// Starts a keeper for a caller that has shown the token.
pub fn spawn(stream: TcpStream, places: &Places) -> io::Result<()> {
    let mut command = Command::new(env::current_exe()?);
    command.arg(SUBCOMMAND).envs(places.variables()).stdin(OwnedFd::from(stream.into_std()?)).process_group(0);
    command.spawn().map(drop)
}

pub async fn run(places: &Places) -> Result<(), Error> {
    // When the job is stopped its tasks get the signal themselves, and the keeper stays to carry their last words.
    let signals = signals::listen(&signals::HANDLED).map_err(Error::Setup)?;
    processes::adopt_orphans().map_err(Error::Setup)?;
    let (mut reader, writer) = connection().map_err(Error::Setup)?.into_split();
    let (log, mut written) = Log::over(writer);
    let Ok(assignment) = link::receive::<Assignment>(&mut reader, MAX_MESSAGE_BYTES).await else { return Ok(()) };

    // Reports queue behind the output that came before them, without making the keeper wait.
    let (reports, mut unsent) = mpsc::unbounded_channel();
    let reporter = log.clone();
    tokio::spawn(async move {
        while let Some(report) = unsent.recv().await {
            reporter.write(link::message(&report)).await;
        }
    });
    let mut listening = None;
    match Wiring::prepare(assignment, places, log) {
        Ok(wiring) => {
            let _ = reports.send(FromKeeper::Ready);
            if let Ok(ToKeeper::Start) = link::receive(&mut reader, MAX_MESSAGE_BYTES).await {
                listening = Some(supervise(wiring, reader, signals, &reports).await);
            }
        }
        Err(error) => drop(reports.send(FromKeeper::Refused(error.to_string()))),
    }
    drop(reports);
    written.recv().await;
    // If srun wrote to a closed connection, the kernel would drop the output that it has not read yet.
    if let Some(listening) = listening {
        let _ = listening.await;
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
    mut wiring: Wiring,
    reader: OwnedReadHalf,
    mut signals: mpsc::UnboundedReceiver<Signal>,
    reports: &Reports,
) -> JoinHandle<io::Result<()>> {
    let report = |report| drop(reports.send(report));
    let mut tasks = Tasks::default();
    wiring.start(&mut tasks);
    let ((order_sender, mut orders), (input_sender, input)) = (mpsc::unbounded_channel(), mpsc::unbounded_channel());
    let listening = tokio::spawn(listen(reader, order_sender, input_sender));
    let taken = reports.clone();
    let feeding =
        tokio::spawn(mem::take(&mut wiring.readers).feed(input, move || drop(taken.send(FromKeeper::InputTaken))));

    let (mut is_abandoned, mut memory_kills) = (false, 0);
    while !tasks.all_ended() {
        tokio::select! {
            _ = signals.recv() => drop(tasks.reap()),
            end = tasks.next_end() => {
                // The count is the whole container's, so only a task that KILL ended is taken for a victim.
                memory_kills += wiring.memory.new_kills();
                let is_out_of_memory = end.exit_code == KILLED && memory_kills > 0;
                memory_kills -= u64::from(is_out_of_memory);
                report(FromKeeper::Exited { rank: end.rank.unwrap_or(0), exit_code: end.exit_code, is_out_of_memory });
                if let Some(event) = wiring.pmi.as_ref().and_then(|pmi| pmi.note_exit(end.rank, end.exit_code)) {
                    report(FromKeeper::Pmi(event));
                }
            }
            event = pmi::Server::next_event(&mut wiring.pmi) => report(FromKeeper::Pmi(event)),
            order = orders.recv(), if !is_abandoned => match order {
                Some(ToKeeper::Signal(number)) => pass_on(&tasks, number),
                Some(ToKeeper::Resize(window)) => wiring.resize(window),
                Some(ToKeeper::Release(entries)) => if let Some(pmi) = &mut wiring.pmi {
                    pmi.release(entries);
                },
                Some(ToKeeper::Start | ToKeeper::Input) => {}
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
    listening
}

/// A signal that asks a program to act goes to the tasks alone, since it would kill their children.
fn pass_on(tasks: &Tasks, number: i32) {
    match Signal::from_named_raw(number) {
        Some(signal @ (Signal::USR1 | Signal::USR2)) => processes::signal(&tasks.pids(), signal),
        Some(signal) => processes::signal_all(signal),
        None => {}
    }
}

async fn listen(
    mut reader: OwnedReadHalf,
    orders: mpsc::UnboundedSender<ToKeeper>,
    input: mpsc::UnboundedSender<Vec<u8>>,
) -> io::Result<()> {
    loop {
        match link::receive(&mut reader, MAX_MESSAGE_BYTES).await? {
            ToKeeper::Input => drop(input.send(link::receive_bytes(&mut reader, MAX_MESSAGE_BYTES).await?)),
            order => drop(orders.send(order)),
        }
    }
}
