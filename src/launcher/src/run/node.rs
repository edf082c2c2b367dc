//! One pod's part in the job. It stops by itself at the time limit or on TERM, whether or not the head answers.

use std::mem;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use hpcq_protocol::launch::{Control, Ending, Failure, Report};
use jiff::Timestamp;
use rustix::process::Signal;
use tokio::net::TcpStream;
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep_until};

use super::messages::{Step, ToHead, ToNode};
use super::notifier::Notifier;
use super::outcome::{self, Outcome};
use super::prepare::{awaits_agent, prepare};
use crate::error::Error;
use crate::history::Outbox;
use crate::job::Job;
use crate::peers::listener::Purpose;
use crate::peers::remote;
use crate::pod::memory::OomKills;
use crate::step::running::{Event, Program, Tasks};
use crate::step::{registry, runner};
use crate::tasks::output::{Log, say};
use crate::tasks::processes::{self, LEFTOVER_GRACE};

/// How often the clock, the control file and the memory counter are read. Each time interrupts a task.
const CHECK_EVERY: Duration = Duration::from_millis(250);
/// The same while the job waits for the node's agent.
const CHECK_AGENT_EVERY: Duration = Duration::from_millis(20);
/// A check that is this late was probably frozen. Only the controller's word that it was makes that time not count.
const FROZEN_AFTER: Duration = Duration::from_secs(1);

pub struct Node<'a> {
    job: &'a Job,
    log: Log,
    history: Option<Arc<Outbox>>,
    listener_address: SocketAddr,

    signals: mpsc::UnboundedReceiver<Signal>,
    control: Control,
    memory: OomKills,
    next_check: Instant,
    /// By how much checks have been late since the tasks started.
    frozen_for: Duration,

    phase: Phase,
    /// A stop can begin in any phase.
    stopping: Option<Stopping>,
    /// It is stopping, and the job is not.
    is_leaving: bool,
    tasks: Tasks,
    notifier: Notifier,
    /// This node's own view, for when the head gives no report.
    outcome: Outcome,
    pub outbox: Vec<ToHead>,
}

enum Phase {
    /// Not all nodes have joined the head yet.
    Joining,
    /// All nodes have joined, and this one waits for its agent.
    Preparing { addresses: Arc<[IpAddr]>, since: Instant },
    /// It waits for the others. In a job with a script, only the head has a program.
    Ready(Option<Box<Program>>),
    /// `running` is the main step, until the head has been told of its end here.
    Started { at: Instant, running: Option<Step> },
}

struct Stopping {
    since: Instant,
    /// How long after `since` KILL is sent.
    grace: Duration,
    /// No process is left, and the head has been told.
    done: bool,
}

impl<'a> Node<'a> {
    pub fn new(
        job: &'a Job,
        listener_address: SocketAddr,
        signals: mpsc::UnboundedReceiver<Signal>,
        log: Log,
        history: Option<Arc<Outbox>>,
    ) -> Self {
        Self {
            job,
            log,
            history,
            listener_address,
            signals,
            control: Control::default(),
            memory: OomKills::new(&job.paths),
            next_check: Instant::now(),
            frozen_for: Duration::ZERO,
            phase: Phase::Joining,
            stopping: None,
            is_leaving: false,
            tasks: Tasks::none(),
            notifier: Notifier::default(),
            outcome: Outcome::default(),
            outbox: Vec::new(),
        }
    }

    /// Waits for the next thing to happen in the pod, and deals with it. Safe to cancel.
    pub async fn work(&mut self) {
        tokio::select! {
            Some(signal) = self.signals.recv() => match signal {
                Signal::TERM => {
                    // If the whole job is being stopped, the head has a signal of its own.
                    if self.outlives_others() && !self.control.requeued {
                        self.announce_leaving();
                    }
                    self.stop(Ending::Terminated);
                }
                Signal::CHILD => {}
                other => processes::signal(&self.tasks.pids(), other),
            },
            event = self.tasks.next_event() => match event {
                Event::Ended(end, of_pmi) => {
                    if end.exit_code != 0 {
                        self.check_memory();
                        self.fail(outcome::failure(end.rank, &self.job.own_node, end.exit_code, &end.last_lines));
                    }
                    self.outbox.extend(of_pmi.map(|event| ToHead::Pmi { event }));
                }
                Event::Pmi(event) => self.outbox.push(ToHead::Pmi { event }),
            },
            () = sleep_until(self.next_check) => self.check(),
        }
        self.report_progress();
    }

    pub fn receive(&mut self, message: ToNode) {
        match message {
            ToNode::Prepare { addresses } => {
                self.phase = Phase::Preparing { addresses, since: Instant::now() };
                self.get_ready();
            }
            ToNode::Start { step } if !self.is_stopping() => self.start(step),
            ToNode::Release { entries } => self.tasks.release(entries),
            ToNode::Stop { ending } => self.stop(ending),
            _ => {}
        }
        self.report_progress();
    }

    /// Serves one of the job's commands. It learns of a refusal when its connection closes.
    pub fn answer(&self, purpose: Purpose, stream: TcpStream) {
        let paths = &self.job.paths;
        let started = match purpose {
            Purpose::Visit { step } => {
                return drop(tokio::spawn(registry::pass_to_runner(stream, registry::socket(paths, step))));
            }
            Purpose::Notify { text } => return say(format_args!("error: {text}")),
            Purpose::Signal { number } => {
                return Signal::from_named_raw(number)
                    .into_iter()
                    .for_each(|signal| processes::signal(&self.tasks.pids(), signal));
            }
            Purpose::Step if !self.is_stopping() => runner::spawn(stream, paths),
            // A script that is being stopped may use its grace to stop its daemons.
            Purpose::Run if !self.is_stopped() => remote::spawn(stream, paths),
            _ => return,
        };
        started.unwrap_or_else(|error| say(format_args!("error: cannot start a process for the job: {error}")));
    }

    /// Whether the job goes on when a node other than the first fails.
    pub fn outlives_others(&mut self) -> bool {
        self.read_control();
        self.control.no_kill
    }

    /// Returns false unless this is a worker of a job that is running.
    fn announce_leaving(&mut self) -> bool {
        let may_leave = self.job.launch.node.rank > 0 && matches!(self.phase, Phase::Started { .. });
        if !may_leave || self.is_stopping() {
            return false;
        }
        self.is_leaving = true;
        self.outbox.push(ToHead::Leave);
        true
    }

    pub fn lose_head(&mut self) {
        if self.is_leaving {
            return;
        }
        let head = &self.job.nodes[0];
        say(format_args!("error: lost the connection to node {head}"));
        // Only the head knew how the job's other tasks exited.
        if matches!(self.outcome.ending(), None | Some(Ending::Exited)) {
            self.outcome = Outcome::default();
            self.outcome.fail(outcome::lost_peer(head));
        }
        self.stop(Ending::PeerLost);
    }

    pub fn is_stopping(&self) -> bool {
        self.stopping.is_some()
    }

    pub fn is_stopped(&self) -> bool {
        self.stopping.as_ref().is_some_and(|stopping| stopping.done)
    }

    /// Whether the job's full grace, and then `extra`, have passed since this node began to stop.
    pub fn is_overdue(&self, extra: Duration) -> bool {
        self.stopping.as_ref().is_some_and(|stopping| stopping.since.elapsed() >= stopping.grace.saturating_add(extra))
    }

    pub fn own_report(&self) -> Report {
        self.outcome.report(false)
    }

    fn get_ready(&mut self) {
        let (Phase::Preparing { addresses, since }, None) = (&self.phase, &self.stopping) else { return };
        match awaits_agent(self.job, since.elapsed()) {
            Ok(true) => self.next_check = Instant::now() + CHECK_AGENT_EVERY,
            Err(error) => self.refuse(&error, Ending::Unconfined),
            Ok(false) => {
                match prepare(self.job, addresses, self.listener_address, &self.log, self.history.as_deref()) {
                    Ok((capacity, program)) => {
                        self.phase = Phase::Ready(program.map(Box::new));
                        self.outbox.push(ToHead::Ready { capacity });
                    }
                    Err(error) => self.refuse(&error, Ending::Exited),
                }
            }
        }
    }

    /// Fails the job before anything has run.
    fn refuse(&mut self, error: &Error, ending: Ending) {
        say(format_args!("error: {error}"));
        self.fail(outcome::launcher_failure(&self.job.own_node, error));
        self.stop(ending);
    }

    fn start(&mut self, step: Step) {
        let started = Phase::Started { at: Instant::now(), running: Some(step) };
        if let Phase::Ready(Some(program)) = mem::replace(&mut self.phase, started) {
            self.tasks = Tasks::start(*program, self.job, None);
        }
    }

    fn fail(&mut self, failure: Failure) {
        self.outcome.fail(failure.clone());
        self.outbox.push(ToHead::Failed { failure });
    }

    /// Reaps, and tells the head when the main step has ended here, and when a stop has left no process.
    fn report_progress(&mut self) {
        let processes_left = self.tasks.reap();
        if !self.tasks.all_ended() {
            return;
        }
        if let Phase::Started { running, .. } = &mut self.phase
            && let Some(step) = running.take()
        {
            self.outbox.push(ToHead::StepEnded { step });
        }
        if !processes_left && let Some(stopping @ Stopping { done: false, .. }) = &mut self.stopping {
            stopping.done = true;
            self.check_memory();
            self.outbox.push(ToHead::Stopped);
        }
    }

    fn check(&mut self) {
        let late = self.next_check.elapsed();
        self.next_check = Instant::now() + CHECK_EVERY;
        self.read_control();
        if self.control.requeued && !self.is_stopping() {
            self.stop(Ending::Terminated);
        }
        if self.control.given_up && self.announce_leaving() {
            say(format_args!("node {} leaves job {}", self.job.own_node, self.job.launch.job_id));
            self.outcome.end(Ending::Terminated);
            // As in Slurm, its steps are killed at once.
            self.stopping = Some(Stopping { since: Instant::now(), grace: Duration::ZERO, done: false });
        }
        self.check_memory();
        self.get_ready();
        if let Phase::Started { at, .. } = self.phase {
            self.notifier.send(&self.control.signals, self.job, &self.tasks.pids());
            if !self.is_stopping() {
                // The controller's own count of the suspension would reach the control file only after the thaw.
                self.frozen_for += if late >= FROZEN_AFTER { late } else { Duration::ZERO };
                let suspended = self.control.suspensions.map_or(Duration::ZERO, |_| self.frozen_for);
                return self.check_time(at.elapsed().saturating_sub(suspended).as_secs());
            }
        }
        if self.is_overdue(Duration::ZERO) {
            processes::signal_all(Signal::KILL);
        }
    }

    fn read_control(&mut self) {
        if let Some(control) = self.job.paths.read_control() {
            self.control = control;
        }
    }

    fn check_memory(&mut self) {
        let kills = self.memory.new_kills();
        if kills > 0 {
            let Job { launch, own_node, .. } = self.job;
            let (id, mebibytes, plural) =
                (launch.job_id, launch.node.memory_mebibytes, if kills > 1 { "s" } else { "" });
            say(format_args!(
                "error: Detected {kills} oom_kill event{plural} in job {id}: it went over its {mebibytes} MiB of memory \
                 on node {own_node}"
            ));
            self.outcome.note_memory_kill(own_node);
            self.outbox.push(ToHead::MemoryKill);
        }
    }

    fn check_time(&mut self, elapsed_seconds: u64) {
        let launch = &self.job.launch;
        let limit = self.control.time_limit_seconds.unwrap_or(launch.time_limit_seconds);
        let seconds_left = limit.saturating_sub(elapsed_seconds);
        if let Some(warning) = launch.warning.as_ref().filter(|warning| seconds_left <= warning.seconds_before) {
            self.notifier.warn(warning, self.job, &self.tasks.pids());
        }
        if seconds_left == 0 {
            self.stop(Ending::TimeLimit);
        } else if self.control.preemption_warning {
            self.notifier.announce_preemption(self.job, &self.tasks.pids());
        }
    }

    fn stop(&mut self, ending: Ending) {
        self.outcome.end(ending);
        self.outbox.push(ToHead::Stop { ending });
        if self.is_stopping() {
            return;
        }
        let mut grace = LEFTOVER_GRACE;
        if !matches!(ending, Ending::Exited | Ending::Unconfined) {
            grace = Duration::from_secs(self.job.launch.kill_grace_seconds);
            self.announce_stop(ending);
            processes::signal_all(Signal::CONT);
            processes::signal_all(Signal::TERM);
        }
        self.stopping = Some(Stopping { since: Instant::now(), grace, done: false });
    }

    fn announce_stop(&mut self, ending: Ending) {
        self.read_control();
        let cause = match ending {
            Ending::TimeLimit => " DUE TO TIME LIMIT",
            Ending::PeerLost => " DUE TO NODE FAILURE",
            Ending::Terminated if self.control.preemption_warning => " DUE TO PREEMPTION",
            Ending::Terminated if self.control.requeued => " DUE TO JOB REQUEUE",
            Ending::Terminated | Ending::Exited | Ending::OutOfMemory | Ending::Unconfined => "",
        };
        let (id, node, now) = (self.job.launch.job_id, &self.job.own_node, Timestamp::now());
        say(format_args!("*** JOB {id} ON {node} CANCELLED AT {}{cause} ***", now.strftime("%Y-%m-%dT%H:%M:%S")));
    }
}
