//! This node's running share of a step.

use std::collections::HashMap;
use std::io;

use hpcq_launcher::protocol::Failure;
use rustix::process::Pid;
use tokio::sync::{mpsc, oneshot};

use crate::job::Job;
use crate::output::{Log, Relay, say};
use crate::program::Program;
use crate::{exec, outcome, processes};

pub struct Tasks {
    log: Log,
    /// Not yet reaped, so that no other process can have these ids.
    alive: HashMap<Pid, oneshot::Sender<i32>>,
    /// Started, and not yet returned by [`Self::next_end`].
    unreported: usize,
    end_sender: mpsc::UnboundedSender<Option<Failure>>,
    ends: mpsc::UnboundedReceiver<Option<Failure>>,
}

impl Tasks {
    pub fn new(log: Log) -> Self {
        let (end_sender, ends) = mpsc::unbounded_channel();
        Self { log, alive: HashMap::new(), unreported: 0, end_sender, ends }
    }

    /// Starts the task of that rank, or with none the script. One that cannot start ends like any other.
    pub fn start(&mut self, job: &Job, program: &Program, task: Option<u32>) {
        self.unreported += 1;
        if let Err(error) = self.spawn(job, program, task) {
            let line = format!("error: cannot start a process for the job: {error}");
            say(&line);
            let failure = outcome::failure(task, &job.own_node, exec::CANNOT_RUN, &format!("hpcq: {line}"));
            let _ = self.end_sender.send(Some(failure));
        }
    }

    fn spawn(&mut self, job: &Job, program: &Program, task: Option<u32>) -> io::Result<()> {
        let (pid, output) = program.spawn(job, task)?;
        let relay = Relay::new(output, self.log.clone())?;
        let (exit_sender, exit) = oneshot::channel();
        self.alive.insert(pid, exit_sender);
        let (end_sender, node) = (self.end_sender.clone(), job.own_node.clone());
        tokio::spawn(relay.run(exit, move |exit_code, output| {
            let _ = end_sender.send((exit_code != 0).then(|| outcome::failure(task, &node, exit_code, &output)));
        }));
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

    /// Waits for a task to end and its output to be read. Gives none if it succeeded. Safe to cancel.
    pub async fn next_end(&mut self) -> Option<Failure> {
        let end = self.ends.recv().await.flatten();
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
