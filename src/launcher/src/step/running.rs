//! Starts a node's tasks and follows them. It serves the job's script, its command and the steps of `srun` alike.

use std::collections::{BTreeMap, HashMap};
use std::ffi::OsString;
use std::fs::File;
use std::os::fd::OwnedFd;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{self, Command, Stdio};
use std::time::Duration;
use std::{io, mem};

use hpcq_launcher::terminal;
use hpcq_protocol::history::Step;
use hpcq_protocol::interactive::Window;
use hpcq_types::limits::Limits;
use jiff::Timestamp;
use rustix::process::{Pid, Signal, kill_process_group};
use tokio::sync::{mpsc, watch};

use super::layout::Task;
use super::pmi;
use super::registry::{self, Entry, Registered};
use crate::exit_code::CANNOT_RUN;
use crate::job::Job;
use crate::measure::{events, reap};
use crate::pod::memory;
use crate::tasks::exec::TaskSetup;
use crate::tasks::input::Readers;
use crate::tasks::output::{Log, say};
use crate::tasks::relay::{Relay, Style};
use crate::tasks::tap::Tap;

/// The open files that a task costs the launcher: its streams, their files, and its PMI socket.
pub const FILES_PER_TASK: usize = 6;
/// As in Slurm, a task's epilog is meant to be brief.
const EPILOG_TIMEOUT: Duration = Duration::from_secs(10);

/// A node's tasks, checked and with their files open, so that they can start once every node is ready.
pub struct Program {
    pub command_line: Vec<OsString>,
    /// The whole environment, but for each task's own variables.
    pub variables: BTreeMap<OsString, OsString>,
    pub directory: PathBuf,
    pub limits: Limits,
    pub tasks: Vec<(Task, TaskStreams)>,
    pub pmi: Option<pmi::Server>,
    /// It runs after each task, with that one's variables.
    pub task_epilog: Option<OsString>,
    /// What the history is to say of it, but for times and figures. None if it is no step.
    pub step: Option<Step>,
}

pub struct TaskStreams {
    pub input: TaskInput,
    pub output: Vec<Log>,
    /// None when both streams share one pipe, which keeps their order.
    pub error: Option<Vec<Log>>,
    pub style: Style,
}

pub enum TaskInput {
    File(File),
    Srun,
    /// All three streams are a terminal, whose keys come from `srun`.
    Terminal(Window),
}

pub struct Tasks {
    /// The tasks that are not reaped yet, so that no other process can have their ids.
    alive: HashMap<Pid, Alive>,
    /// How many were started, and not yet returned by [`Self::next_event`].
    unreported: usize,
    end_sender: mpsc::UnboundedSender<TaskEnd>,
    ends: mpsc::UnboundedReceiver<TaskEnd>,
    pmi: Option<pmi::Server>,
    pub readers: Readers,
    /// Our end of a task's terminal.
    pub terminal: Option<OwnedFd>,
    tap: Option<Tap>,
    _registered: Option<Registered>,
}

/// A task's process, or later that of its epilog.
struct Alive {
    /// The task's exit code, and whether a signal gave it. The task counts as ended once this is sent.
    exit: watch::Sender<(i32, bool)>,
    epilog: Option<Command>,
    /// How the task ended, while its epilog runs.
    earlier: Option<(i32, bool)>,
}

pub enum Event {
    /// A task has ended and its output is read. A PMI event comes with it if that may break an MPI program.
    Ended(TaskEnd, Option<pmi::Event>),
    Pmi(pmi::Event),
}

pub struct TaskEnd {
    /// None for the script.
    pub rank: Option<u32>,
    pub exit_code: i32,
    pub is_by_signal: bool,
    pub last_lines: String,
}

impl Tasks {
    pub fn none() -> Self {
        let (end_sender, ends) = mpsc::unbounded_channel();
        let readers = Readers::default();
        Self {
            alive: HashMap::new(),
            unreported: 0,
            end_sender,
            ends,
            pmi: None,
            readers,
            terminal: None,
            tap: None,
            _registered: None,
        }
    }

    /// A task that cannot start ends like any other.
    pub fn start(mut program: Program, job: &Job, tap: Option<Tap>) -> Self {
        let mut running = Self { pmi: program.pmi.take(), unreported: program.tasks.len(), tap, ..Self::none() };
        let memory_score = memory::score_for_tasks(job.launch.node.memory_mebibytes);
        let reaper = process::id();
        // What only holds the nodes for `srun` or `salloc` is no step, and no task of the user's.
        let prologs = if program.step.is_some() { job.launch.task_prologs.clone() } else { Vec::new() };
        let mut entry = program.step.as_ref().map(|step| Entry { step: step.id, parent: reaper, tasks: Vec::new() });
        if let Some(step) = program.step.take() {
            let step = Step { start: Timestamp::now(), tasks: program.tasks.len() as u64, ..step };
            events::send(&events::Event::Started { reaper, step: Box::new(step) });
        }
        for (mut task, streams) in mem::take(&mut program.tasks) {
            let terminal = matches!(streams.input, TaskInput::Terminal(_));
            let (limits, prologs) = (program.limits.clone(), prologs.clone());
            task.setup = TaskSetup { terminal, memory_score, limits, prologs, ..task.setup };
            let spawned = running.spawn(&program, &task, streams);
            events::send(&events::Event::Task {
                reaper,
                rank: task.rank.unwrap_or(0),
                pid: spawned.as_ref().ok().copied(),
            });
            entry
                .iter_mut()
                .for_each(|entry| entry.tasks.push((*spawned.as_ref().unwrap_or(&0), task.rank.unwrap_or(0))));
            if let Err(error) = spawned {
                let line = format!("error: cannot start a process for the job: {error}");
                say(&line);
                let end = TaskEnd {
                    rank: task.rank,
                    exit_code: CANNOT_RUN,
                    is_by_signal: false,
                    last_lines: format!("hpcq: {line}"),
                };
                let _ = running.end_sender.send(end);
            }
        }
        running._registered = entry.map(|entry| registry::add(&job.paths, &entry));
        running
    }

    /// Returns its process id.
    fn spawn(&mut self, program: &Program, task: &Task, streams: TaskStreams) -> io::Result<u32> {
        let mut command = task.setup.command()?;
        let surround = |command: &mut Command| {
            command.current_dir(&program.directory).env_clear().envs(&program.variables).envs(task.variables.to_os());
        };
        surround(command.args(task.command.as_ref().unwrap_or(&program.command_line)));
        let mut epilog = program.task_epilog.as_ref().map(Command::new);
        epilog.iter_mut().for_each(surround);
        let (rank, tap) = (task.rank.unwrap_or(0), self.tap.clone());
        let (mut output, mut error) = self.connect(rank, &mut command, streams)?;
        output.tap = tap.clone().map(|tap| (tap, rank, false));
        error.iter_mut().for_each(|error| error.tap = tap.clone().map(|tap| (tap, rank, true)));
        // It is closed here before the next task starts, so only this one inherits it.
        let _socket = self.pmi.as_ref().zip(task.rank).map(|(pmi, rank)| pmi.attach(rank, &mut command)).transpose()?;
        let (exit_sender, exit) = watch::channel((0, false));
        let child = command.spawn()?;
        self.alive.insert(Pid::from_child(&child), Alive { exit: exit_sender, epilog, earlier: None });
        let (rank, ends) = (task.rank, self.end_sender.clone());
        tokio::spawn(async move {
            let errors = async { Some(error?.follow(exit.clone()).await) };
            let (printed, errors) = tokio::join!(output.follow(exit.clone()), errors);
            let last_lines = errors.filter(|errors| !errors.is_empty()).unwrap_or(printed);
            let (exit_code, is_by_signal) = *exit.borrow();
            tap.iter().for_each(|tap| tap.add_exit(rank.unwrap_or(0), exit_code));
            let _ = ends.send(TaskEnd { rank, exit_code, is_by_signal, last_lines });
        });
        Ok(child.id())
    }

    /// Gives a command its streams. Returns the relays of its output and its errors.
    fn connect(
        &mut self,
        rank: u32,
        command: &mut Command,
        streams: TaskStreams,
    ) -> io::Result<(Relay, Option<Relay>)> {
        let TaskStreams { input, output, error, style } = streams;
        match input {
            TaskInput::File(file) => command.stdin(file),
            TaskInput::Srun => {
                let (reader, writer) = io::pipe()?;
                self.readers.add(rank, writer.into())?;
                command.stdin(reader)
            }
            TaskInput::Terminal(window) => {
                let (ours, theirs) = terminal::open()?;
                terminal::set_window(&ours, window);
                command.stdin(theirs.try_clone()?).stdout(theirs.try_clone()?).stderr(theirs);
                self.readers.add(rank, ours.try_clone()?)?;
                self.terminal = Some(ours.try_clone()?);
                return Ok((Relay::new(ours, output, Style::AtOnce)?, None));
            }
        };
        let (reader, writer) = io::pipe()?;
        command.stdout(writer.try_clone()?).stderr(writer);
        let output = Relay::new(reader.into(), output, style.clone())?;
        let Some(error) = error else { return Ok((output, None)) };
        let (reader, writer) = io::pipe()?;
        command.stderr(writer);
        Ok((output, Some(Relay::new(reader.into(), error, style)?)))
    }

    /// Reaps tasks and orphans alike. Returns whether any process is left.
    pub fn reap(&mut self) -> bool {
        reap::all(|exit| {
            events::send(&events::Event::Reaped { reaper: process::id(), exit });
            let Some(mut task) = Pid::from_raw(exit.pid as i32).and_then(|pid| self.alive.remove(&pid)) else { return };
            let ended = *task.earlier.get_or_insert((exit.code, exit.is_by_signal));
            match task.epilog.take().map(|epilog| start_epilog(epilog, exit.pid, task.exit.subscribe())) {
                Some(Ok(pid)) => return drop(self.alive.insert(pid, task)),
                Some(Err(error)) => say(format_args!("error: --task-epilog cannot start: {error}")),
                None => {}
            }
            let _ = task.exit.send(ended);
        })
    }

    /// Safe to cancel.
    pub async fn next_event(&mut self) -> Event {
        tokio::select! {
            Some(end) = self.ends.recv() => {
                self.unreported -= 1;
                let event = self.pmi.as_ref().and_then(|pmi| pmi.note_exit(end.rank, end.exit_code));
                self.pmi.take_if(|_| self.unreported == 0);
                Event::Ended(end, event)
            }
            Some(event) = async { self.pmi.as_mut()?.next_event().await } => Event::Pmi(event),
        }
    }

    /// Ends a barrier of an MPI program.
    pub fn release(&mut self, entries: pmi::Entries) {
        if let Some(pmi) = &mut self.pmi {
            pmi.release(entries);
        }
    }

    pub fn all_ended(&self) -> bool {
        self.unreported == 0
    }

    pub fn pids(&self) -> Vec<Pid> {
        self.alive.iter().filter(|(_, task)| task.earlier.is_none()).map(|(pid, _)| *pid).collect()
    }
}

/// `ended` changes when the epilog has been reaped.
fn start_epilog(mut epilog: Command, task: u32, mut ended: watch::Receiver<(i32, bool)>) -> io::Result<Pid> {
    epilog.env("SLURM_SCRIPT_CONTEXT", "epilog_task").env("SLURM_TASK_PID", task.to_string()).process_group(0);
    let pid = Pid::from_child(&epilog.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?);
    tokio::spawn(async move {
        if tokio::time::timeout(EPILOG_TIMEOUT, ended.changed()).await.is_err() {
            let _ = kill_process_group(pid, Signal::KILL);
        }
    });
    Ok(pid)
}
