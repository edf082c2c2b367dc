//! One pod's part in the job. It stops by itself at the time limit or on TERM, whether or not the head answers.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use hpcq_protocol::launch::{CONFINEMENT_PATIENCE_SECONDS, Confinement, Control, Ending, Failure, Report, Warning};
use jiff::Timestamp;
use rustix::process::Signal;
use tokio::net::TcpStream;
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep_until};

use crate::delivery::Delivery;
use crate::error::Error;
use crate::job::Job;
use crate::machine::{self, Machine};
use crate::memory::{self, KillWatch};
use crate::messages::{Step, ToHead, ToNode};
use crate::outcome::{self, LAUNCHER_FAILED, Outcome};
use crate::output::{Log, say};
use crate::places::Places;
use crate::processes::{self, LEFTOVER_GRACE};
use crate::program::Program;
use crate::step::keeper;
use crate::step::ledger::Capacity;
use crate::tasks::Tasks;
use crate::{commands, directories, install, pmi};

/// How often the clock, the control file and the memory counter are read. Each time interrupts a task.
const CHECK_EVERY: Duration = Duration::from_millis(250);
/// A job can do without the agent's change to how memory runs out, so it waits only briefly for one that is down.
const AGENT_PATIENCE: Duration = Duration::from_secs(10);
/// While the job waits for the agent to confine it.
const CHECK_CONFINEMENT_EVERY: Duration = Duration::from_millis(20);
const TOO_MANY_TASKS: u32 = hpcq_types::counts::MAX_TASKS_ON_A_NODE + 1;

pub struct Node<'a> {
    job: &'a Job,
    places: &'a Places,
    signals: mpsc::UnboundedReceiver<Signal>,
    control: Control,
    delivery: Delivery,
    memory: KillWatch,
    next_check: Instant,
    log: Log,
    /// All nodes have joined, since when, and this one is not ready yet.
    preparing: Option<(Arc<[IpAddr]>, Instant)>,
    /// None until all nodes have joined, and on a node with nothing to run.
    program: Option<Program>,
    tasks: Tasks,
    pmi: Option<pmi::Server>,
    running_step: Option<Step>,
    started_at: Option<Instant>,
    warned: bool,
    preemption_announced: bool,
    stopping: Option<Stopping>,
    /// This node's own view, for when the head gives no report.
    outcome: Outcome,
    /// Where the head listens, if this is the head.
    pub door_address: Option<SocketAddr>,
    pub outbox: Vec<ToHead>,
}

struct Stopping {
    since: Instant,
    grace: Duration,
    done: bool,
}

impl<'a> Node<'a> {
    pub fn new(job: &'a Job, places: &'a Places, signals: mpsc::UnboundedReceiver<Signal>, log: Log) -> Self {
        Self {
            job,
            places,
            signals,
            control: Control::default(),
            delivery: Delivery::default(),
            memory: KillWatch::new(places),
            next_check: Instant::now(),
            log,
            preparing: None,
            program: None,
            tasks: Tasks::default(),
            pmi: None,
            door_address: None,
            running_step: None,
            started_at: None,
            warned: false,
            preemption_announced: false,
            stopping: None,
            outcome: Outcome::default(),
            outbox: Vec::new(),
        }
    }

    /// Waits for the next thing to happen in the pod, and deals with it. Safe to cancel.
    pub async fn work(&mut self) {
        tokio::select! {
            Some(signal) = self.signals.recv() => match signal {
                Signal::TERM => self.stop(Ending::Terminated),
                Signal::CHILD => {}
                other => processes::signal(&self.tasks.pids(), other),
            },
            end = self.tasks.next_end() => if end.exit_code != 0 {
                self.check_memory();
                self.fail(outcome::failure(end.rank, &self.job.own_node, end.exit_code, &end.last_lines));
                let event = self.pmi.as_ref().and_then(|pmi| pmi.note_exit(end.rank, end.exit_code));
                self.outbox.extend(event.map(|event| ToHead::Pmi { event }));
            },
            event = pmi::Server::next_event(&mut self.pmi) => self.outbox.push(ToHead::Pmi { event }),
            () = sleep_until(self.next_check) => self.check(),
        }
        self.report_progress();
    }

    pub fn receive(&mut self, message: ToNode) {
        match message {
            ToNode::Prepare { addresses } => {
                self.preparing = Some((addresses, Instant::now()));
                self.get_ready();
            }
            ToNode::Start { step } if !self.is_stopping() => self.start(step),
            ToNode::Release { entries } => {
                if let Some(pmi) = &mut self.pmi {
                    pmi.release(entries);
                }
            }
            ToNode::Stop { ending } => self.stop(ending),
            _ => {}
        }
        self.report_progress();
    }

    /// `srun` learns of a refusal when the connection closes.
    pub fn keep_step(&self, stream: TcpStream) {
        if !self.is_stopping()
            && let Err(error) = keeper::spawn(stream, self.places)
        {
            say(format_args!("error: cannot start a step: {error}"));
        }
    }

    pub fn lose_head(&mut self) {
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

    /// Whether the job's full grace, and then `patience`, have passed since this node began to stop.
    pub fn is_overdue(&self, patience: Duration) -> bool {
        self.stopping
            .as_ref()
            .is_some_and(|stopping| stopping.since.elapsed() >= stopping.grace.saturating_add(patience))
    }

    pub fn own_report(&self) -> Report {
        self.outcome.report(false)
    }

    fn get_ready(&mut self) {
        let Some((addresses, since)) = self.preparing.take().filter(|_| !self.is_stopping()) else { return };
        let launch = &self.job.launch;
        // Confinement comes first: a new set of CPUs undoes binding, and shared memory stays where it was made.
        let plan = launch.confinement.as_ref().filter(|_| !launch.simulated_cpus);
        let unconfined = plan.and_then(|plan| Some((plan.clone(), machine::unconfined(self.places, plan)?)));
        let is_early = launch.agent_limits_jobs && since.elapsed() < AGENT_PATIENCE;
        if unconfined.is_some() || (is_early && memory::kills_all_together(self.places)) {
            if let Some((Confinement { cpus, mems, patience_seconds }, found)) = unconfined {
                let seconds = patience_seconds.unwrap_or(CONFINEMENT_PATIENCE_SECONDS);
                if since.elapsed().as_secs() >= seconds {
                    return self.refuse(&Error::Unconfined { cpus, mems, seconds, found }, Ending::Unconfined);
                }
            }
            self.preparing = Some((addresses, since));
            self.next_check = Instant::now() + CHECK_CONFINEMENT_EVERY;
            return;
        }
        match self.prepare(&addresses) {
            Ok(capacity) => self.outbox.push(ToHead::Ready { capacity }),
            Err(error) => self.refuse(&error, Ending::Exited),
        }
    }

    fn refuse(&mut self, error: &Error, ending: Ending) {
        say(format_args!("error: {error}"));
        self.fail(outcome::failure(None, &self.job.own_node, LAUNCHER_FAILED, &format!("hpcq: error: {error}")));
        self.stop(ending);
    }

    fn prepare(&mut self, addresses: &[IpAddr]) -> Result<Capacity, Error> {
        let (job, places) = (self.job, self.places);
        // The planner may pack more than a job's own fields show.
        if let tasks @ TOO_MANY_TASKS.. = job.tasks[job.own_rank()] {
            return Err(Error::TooManyTasks(tasks));
        }
        install::write_hosts(places, &job.nodes, addresses)?;
        directories::check_required(&job.launch)?;
        directories::make_users(&job.launch)?;
        let mut peers: Vec<_> = addresses.iter().map(|address| SocketAddr::new(*address, places.head_port)).collect();
        if let Some((head, door)) = peers.first_mut().zip(self.door_address) {
            *head = door;
        }
        commands::install(places, &peers)?;
        let machine = Machine::read(job, places);
        if let Some(head_address) = addresses.first()
            && (job.is_head() || !job.has_script())
        {
            self.program = Some(Program::prepare(job, places, &machine, *head_address, &self.log)?);
        }
        Ok(Capacity::new(job, &machine))
    }

    fn start(&mut self, step: Step) {
        self.started_at.get_or_insert_with(Instant::now);
        self.running_step = Some(step);
        self.pmi = self.program.take().and_then(|program| program.start(&mut self.tasks));
    }

    fn fail(&mut self, failure: Failure) {
        self.outcome.fail(failure.clone());
        self.outbox.push(ToHead::Failed { failure });
    }

    fn report_progress(&mut self) {
        let processes_left = self.tasks.reap();
        if !self.tasks.all_ended() {
            return;
        }
        if let Some(step) = self.running_step.take() {
            self.outbox.push(ToHead::StepEnded { step });
        }
        if !processes_left && let Some(stopping @ Stopping { done: false, .. }) = &mut self.stopping {
            stopping.done = true;
            self.check_memory();
            self.outbox.push(ToHead::Stopped);
        }
    }

    fn check(&mut self) {
        self.next_check = Instant::now() + CHECK_EVERY;
        self.read_control();
        self.check_memory();
        self.get_ready();
        if self.started_at.is_some() {
            self.delivery.send(&self.control.signals, self.job, &self.tasks.pids());
        }
        match (&self.stopping, self.started_at) {
            (Some(stopping), _) if stopping.since.elapsed() >= stopping.grace => processes::signal_all(Signal::KILL),
            (None, Some(started_at)) => self.check_time(started_at.elapsed().as_secs()),
            _ => {}
        }
    }

    fn read_control(&mut self) {
        if let Some(control) = self.places.read_control() {
            self.control = control;
        }
    }

    fn check_memory(&mut self) {
        let kills = self.memory.new_kills();
        if kills > 0 {
            let Job { launch, own_node, .. } = self.job;
            let (id, mebibytes, plural) = (launch.job_id, launch.memory_mebibytes, if kills > 1 { "s" } else { "" });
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
            self.warn(warning);
        }
        if seconds_left == 0 {
            self.stop(Ending::TimeLimit);
        } else if self.control.preemption_warning && !self.preemption_announced {
            self.preemption_announced = true;
            say(format_args!("job {} is being preempted, and will be stopped after its grace time", launch.job_id));
            match &launch.warning {
                Some(warning) => self.warn(warning),
                None if self.job.has_script() => {
                    processes::signal(&processes::tasks_of_steps(&self.tasks.pids()), Signal::TERM)
                }
                None => self.warn(&Warning { signal: Signal::TERM.as_raw(), ..Warning::default() }),
            }
        }
    }

    fn warn(&mut self, warning: &Warning) {
        if std::mem::replace(&mut self.warned, true) {
            return;
        }
        let Some(signal) = Signal::from_named_raw(warning.signal) else {
            return say(format_args!("warning: cannot send signal {}, which is not from 1 to 31", warning.signal));
        };
        let mut pids = self.tasks.pids();
        if self.job.has_script() && !warning.batch_shell {
            // Each node warns the tasks of steps itself, so srun has nothing to pass on.
            let others = processes::children_of(&pids).into_iter().filter(|child| !processes::is_launcher(child));
            pids = others.chain(processes::tasks_of_steps(&pids)).collect();
        }
        processes::signal(&pids, Signal::CONT);
        processes::signal(&pids, signal);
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
