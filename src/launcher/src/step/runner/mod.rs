//! The step runner: the process that runs one step's tasks on one node.
//!
//! Its standard input is the connection to `srun`, and its standard output leads to the meter. It makes a [`program`] of
//! what `srun` assigns. A [`supervisor`] then keeps the tasks within their [`limits`], and takes [`visits`].

mod limits;
mod program;
mod supervisor;
mod visits;

use std::os::fd::OwnedFd;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::time::Duration;
use std::{env, io, mem};

use hpcq_launcher::link::{self, MAX_MESSAGE_BYTES};
use hpcq_launcher::signals;
use rustix::process::Signal;
use tokio::net::tcp::OwnedReadHalf;
use tokio::net::{TcpStream, UnixListener};
use tokio::sync::mpsc;
use tokio::task::JoinHandle;
use tokio::time::timeout;

use self::limits::Limits;
use self::supervisor::Supervisor;
use self::visits::{Host, Visits};
use super::messages::{Assignment, FromRunner, StepHere, ToRunner};
use super::registry::{self, Registered};
use super::running::{Program, Tasks};
use crate::error::{self, Result};
use crate::job::Job;
use crate::measure::events;
use crate::paths::Paths;
use crate::peers::remote::standard_input_as_connection;
use crate::pod::memory::OomKills;
use crate::tasks::output::Log;
use crate::tasks::processes;
use crate::tasks::tap::Tap;

pub const SUBCOMMAND: &str = "step";
/// How long the end of a step waits for an `sattach` that does not read.
const VISITOR_TIMEOUT: Duration = Duration::from_secs(2);

type Reports = mpsc::UnboundedSender<FromRunner>;

/// A step that can start as soon as its other nodes can.
struct Ready {
    program: Program,
    assignment: Assignment,
    job: Job,
    listener: UnixListener,
    _socket: Registered,
}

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
    let (mut reader, writer) = standard_input_as_connection().map_err(error::setup)?.into_split();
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
    match get_ready(assignment, paths, log) {
        Ok(ready) => {
            let _ = reports.send(FromRunner::Ready);
            if let Ok(ToRunner::Start) = link::receive(&mut reader, MAX_MESSAGE_BYTES).await {
                reading = Some(start(ready, reader, signals, &reports).await);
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

fn get_ready(assignment: Assignment, paths: &Paths, log: Log) -> Result<Ready> {
    let (job, socket) = (Job::read(paths)?, registry::socket(paths, assignment.layout.step));
    // Before the step's umask is set, which could lock its own user out.
    let listener = UnixListener::bind(&socket).map_err(error::file("listen on", &socket))?;
    let _socket = Registered(socket);
    Ok(Ready { program: program::prepare(&assignment, &job, log)?, assignment, job, listener, _socket })
}

/// Returns when no process is left, with the task that reads the connection until `srun` closes it.
async fn start(
    Ready { program, assignment, job, listener, _socket }: Ready,
    reader: OwnedReadHalf,
    signals: mpsc::UnboundedReceiver<Signal>,
    reports: &Reports,
) -> JoinHandle<io::Result<()>> {
    let Assignment { layout, endings, streams, .. } = assignment;
    let (memory, tap) = (OomKills::new(&job.paths), Tap::new());
    let limits = Limits::new(&job.paths, endings.time_limit_seconds, job.launch.kill_grace_seconds, endings.mebibytes);
    let mut tasks = Tasks::start(program, &job, Some(tap.clone()));
    let ((order_sender, orders), (input_sender, input)) = (mpsc::unbounded_channel(), mpsc::unbounded_channel());
    let (readers, taken) = (mem::take(&mut tasks.readers), reports.clone());
    let step =
        StepHere { ranks: layout.ranks, task_count: layout.task_count, has_terminal: streams.terminal.is_some() };
    let mut visits =
        Visits::new(listener, Host { step, tap, typing: readers.typing(), orders: order_sender.downgrade() });
    let reading = tokio::spawn(read_orders(reader, order_sender, input_sender));
    let feeding = tokio::spawn(readers.feed(input, move || drop(taken.send(FromRunner::InputTaken))));
    let supervisor = Supervisor { tasks, endings, limits, memory, memory_kills: 0, reports: reports.clone() };
    supervisor.run(orders, signals, &mut visits).await;
    feeding.abort();
    let _ = timeout(VISITOR_TIMEOUT, visits.finish()).await;
    reading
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
