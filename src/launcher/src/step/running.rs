//! The running tasks that one process has started.

use std::collections::HashMap;
use std::io;
use std::os::fd::OwnedFd;
use std::process::Command;

use rustix::io::{FdFlags, fcntl_setfd};
use rustix::process::Pid;
use tokio::sync::{mpsc, watch};

use crate::exit_code::CANNOT_RUN;
use crate::tasks::output::{Log, say};
use crate::tasks::processes;
use crate::tasks::relay::{Relay, Style};

/// The open files that a task costs the launcher: its streams, their files, and its PMI socket.
pub const FILES_PER_TASK: usize = 6;

pub struct Tasks {
    /// The tasks that are not reaped yet, so that no other process can have their ids. Each gets its exit code here.
    alive: HashMap<Pid, watch::Sender<i32>>,
    /// How many were started, and not yet returned by [`Self::next_end`].
    unreported: usize,
    end_sender: mpsc::UnboundedSender<TaskEnd>,
    ends: mpsc::UnboundedReceiver<TaskEnd>,
}

pub struct TaskEnd {
    /// None for the script.
    pub rank: Option<u32>,
    pub exit_code: i32,
    pub last_lines: String,
}

/// A task that is ready to start.
pub struct TaskCommand {
    pub command: Command,
    pub output: Relay,
    /// None when both streams share one pipe, which keeps their order.
    pub error: Option<Relay>,
    /// A socket that stays open in this task, and in no other.
    pub inherited: Option<OwnedFd>,
}

impl TaskCommand {
    pub fn new(mut command: Command, output: Vec<Log>, error: Option<Vec<Log>>, style: &Style) -> io::Result<Self> {
        let (reader, writer) = io::pipe()?;
        command.stdout(writer.try_clone()?).stderr(writer);
        let mut task =
            Self { command, output: Relay::new(reader.into(), output, style.clone())?, error: None, inherited: None };
        if let Some(logs) = error {
            let (reader, writer) = io::pipe()?;
            task.command.stderr(writer);
            task.error = Some(Relay::new(reader.into(), logs, style.clone())?);
        }
        Ok(task)
    }
}

impl Default for Tasks {
    fn default() -> Self {
        let (end_sender, ends) = mpsc::unbounded_channel();
        Self { alive: HashMap::new(), unreported: 0, end_sender, ends }
    }
}

impl Tasks {
    /// A task that cannot start ends like any other.
    pub fn start(&mut self, rank: Option<u32>, task: io::Result<TaskCommand>) {
        self.unreported += 1;
        if let Err(error) = task.and_then(|task| self.spawn(rank, task)) {
            let line = format!("error: cannot start a process for the job: {error}");
            say(&line);
            let _ = self.end_sender.send(TaskEnd { rank, exit_code: CANNOT_RUN, last_lines: format!("hpcq: {line}") });
        }
    }

    fn spawn(
        &mut self,
        rank: Option<u32>,
        TaskCommand { mut command, mut output, mut error, inherited }: TaskCommand,
    ) -> io::Result<()> {
        inherited.iter().try_for_each(|socket| fcntl_setfd(socket, FdFlags::empty()))?;
        let (exit_sender, exit) = watch::channel(0);
        self.alive.insert(Pid::from_child(&command.spawn()?), exit_sender);
        let end_sender = self.end_sender.clone();
        tokio::spawn(async move {
            let errors = async { Some(error.as_mut()?.follow(exit.clone()).await) };
            let (printed, errors) = tokio::join!(output.follow(exit.clone()), errors);
            let last_lines = errors.filter(|errors| !errors.is_empty()).unwrap_or(printed);
            let _ = end_sender.send(TaskEnd { rank, exit_code: *exit.borrow(), last_lines });
            tokio::join!(output.drain(), async {
                if let Some(error) = &mut error {
                    error.drain().await;
                }
            });
        });
        Ok(())
    }

    /// Reaps tasks and orphans alike. Returns whether any process is left.
    pub fn reap(&mut self) -> bool {
        processes::reap(|pid, exit_code| {
            if let Some(exit_sender) = self.alive.remove(&pid) {
                let _ = exit_sender.send(exit_code);
            }
        })
    }

    /// Waits for a task to end and its output to be read. Safe to cancel.
    pub async fn next_end(&mut self) -> TaskEnd {
        let Some(end) = self.ends.recv().await else { return std::future::pending().await };
        self.unreported -= 1;
        end
    }

    pub fn all_ended(&self) -> bool {
        self.unreported == 0
    }

    pub fn pids(&self) -> Vec<Pid> {
        self.alive.keys().copied().collect()
    }
}
