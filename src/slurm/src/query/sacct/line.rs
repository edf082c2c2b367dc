//! One line of sacct: an attempt, tasks that never ran, or a step.

use std::rc::Rc;

use hpcq_protocol::history::{Entry, FromSlurm, Measure, Step, StepId};
use hpcq_protocol::records::{Part, Size, State};
use jiff::Timestamp;

use super::units::Units;
use crate::query::Caller;
use crate::query::row::Row;

/// An exit code and a signal.
pub type Ending = (i32, i32);

#[derive(Clone)]
pub struct Line {
    /// On a step's line, its part has the step's state, times, nodes and size.
    pub(in crate::query) row: Row,
    pub entry: Rc<Entry>,
    pub is_live: bool,
    pub eligible: Option<Timestamp>,
    pub step: Option<Rc<Step>>,
    /// `None` if nobody saw it.
    pub ending: Option<Ending>,
    pub units: Units,
    /// A running step's processes, if sstat has asked for them.
    pub pids: Vec<u32>,
}

impl Line {
    pub(in crate::query) fn new(row: Row, entry: Rc<Entry>, is_live: bool, units: Units) -> Self {
        let ending = match row.part.state {
            _ if entry.requeued && row.part.state != State::NodeFail => Some((0, 0)),
            State::NodeFail => Some((1, 0)),
            State::Failed | State::OutOfMemory => row.ending(),
            // A job that was stopped has neither a code nor a signal.
            _ => Some((0, 0)),
        };
        let ending = entry.from_slurm.as_ref().and_then(|slurm| slurm.exit_code).or(ending);
        let has_run = !is_live && !row.part.never_ran;
        let eligible = entry.eligible.or(has_run.then_some(row.job.submitted));
        Self { row, entry, is_live, eligible, step: None, ending, units, pids: Vec::new() }
    }

    pub fn imported<Value>(&self, read: impl Fn(&FromSlurm) -> Option<Value>) -> Option<Value> {
        self.entry.from_slurm.as_ref().and_then(read)
    }

    /// The lines of an attempt's steps. If its script or command reported none, that step is made from the attempt.
    pub fn steps(&self) -> Vec<Self> {
        let (entry, part) = (&self.entry, &self.row.part);
        let has_run = self.row.started().is_some() || part.state == State::Completed;
        let lacks_main = match self.row.job.batch {
            true => entry.steps.iter().all(|step| step.id != StepId::Batch),
            false => entry.steps.is_empty() && !self.is_live,
        };
        let main = (has_run && lacks_main && !entry.imported).then(|| self.main_step());
        let mut lines = Vec::from_iter(main.into_iter().chain(entry.steps.iter().map(|step| self.reported(step))));
        lines.sort_by_key(|line| line.step.as_ref().map(|step| step.id));
        lines
    }

    /// The state of a step that ended with its attempt.
    fn stopped_as(&self) -> State {
        match self.row.part.state {
            State::Timeout | State::Preempted | State::NodeFail => State::Cancelled,
            State::Failed if self.row.signal().is_some() => State::Cancelled,
            state => state,
        }
    }

    fn main_step(&self) -> Self {
        let (job, part) = (&self.row.job, &self.row.part);
        let mut step = match job.batch {
            true => Step { id: StepId::Batch, name: "batch".into(), tasks: 1, ..Step::default() },
            false => Step { id: StepId::Number(0), name: job.name.clone(), tasks: job.tasks, ..Step::default() },
        };
        if let Some(used) = self.entry.used.filter(|_| self.entry.steps.is_empty()) {
            let node = self.row.first_host().unwrap_or_default();
            let measure = |value| Some(Measure::of_task(value, 0, &node));
            (step.user_milliseconds, step.system_milliseconds) = (used.user_milliseconds, used.system_milliseconds);
            step.cpu_milliseconds = measure(used.user_milliseconds.saturating_add(used.system_milliseconds));
            step.resident_bytes = measure(used.peak_bytes);
            (step.read_bytes, step.written_bytes) = (measure(used.read_bytes), measure(used.written_bytes));
        }
        let mut own = Part { state: self.stopped_as(), time_limit_seconds: None, ..(**part).clone() };
        if job.batch {
            own.node_list = self.row.first_host();
            own.allocated = part.on_first_node.or(part.allocated.filter(|size| size.nodes == 1));
        }
        self.of_step(step, own, self.row.ending().filter(|_| part.state != State::NodeFail))
    }

    fn reported(&self, step: &Step) -> Self {
        let part = &self.row.part;
        let signal = step.exit_code.filter(|code| (129..=192).contains(code)).map(|code| code - 128);
        // Slurm tells an exit code above 128 from a signal, which it gives only to a step that is CANCELLED.
        let signal = signal.filter(|_| !self.entry.imported || step.state != State::Failed);
        let state = match step.state {
            // Its last report was lost with its pod.
            _ if step.end.is_none() && part.state.is_finished() => self.stopped_as(),
            State::Failed if signal.is_some() => State::Cancelled,
            state => state,
        };
        let ending = match (state, signal) {
            (State::OutOfMemory, _) => Some((0, 125)),
            (_, Some(signal)) => Some((0, signal)),
            _ => step.exit_code.map(|code| (code, 0)).or((!state.is_finished()).then_some((0, 0))),
        };
        // Only totals are kept, so only a step that spans the attempt is known to share its suspensions.
        let suspended = (step.id == StepId::Batch).then_some((part.suspended_seconds, part.suspended_since));
        let (suspended_seconds, suspended_since) = suspended.unwrap_or_default();
        let own = Part {
            state,
            suspended_seconds,
            suspended_since,
            start: Some(step.start),
            end: step.end.or(part.end.filter(|_| part.state.is_finished())),
            node_list: Some(step.node_list.clone()).filter(|nodes| !nodes.is_empty()),
            allocated: Some(step.allocated),
            time_limit_seconds: step.time_limit_seconds,
            account: part.account.clone(),
            ..Part::default()
        };
        self.of_step(step.clone(), own, ending)
    }

    fn of_step(&self, step: Step, part: Part, ending: Option<Ending>) -> Self {
        let row = Row { part: Rc::new(part), ..self.row.clone() };
        Self { eligible: row.started(), row, step: Some(Rc::new(step)), ending, ..self.clone() }
    }

    /// Cuts its times to a period. What had not started by the period's end takes no time in it.
    pub fn truncate(&mut self, since: Option<Timestamp>, until: Timestamp) {
        if !self.row.has_times() || self.row.part.state == State::Pending {
            return;
        }
        let cut = |moment: Timestamp| moment.max(since.unwrap_or(moment)).min(until);
        let part = Rc::make_mut(&mut self.row.part);
        let end = cut(part.end.unwrap_or(until));
        (part.start, part.end) = (Some(part.start.map_or(end, cut)), Some(end));
        self.eligible = self.eligible.map(cut);
    }

    /// Such as `41_3.batch`, or with `raw` the task's own id in place of `41_3`.
    pub fn name(&self, raw: bool) -> String {
        let job = match self.imported(|slurm| slurm.component) {
            _ if raw => self.row.id.to_string(),
            Some(component) => format!("{}+{component}", self.row.job.id),
            None => self.row.name(),
        };
        match self.step.as_ref().map(|step| step.id) {
            None => job,
            Some(StepId::Batch) => job + ".batch",
            Some(StepId::Extern) => job + ".extern",
            Some(StepId::Interactive) => job + ".interactive",
            Some(StepId::Number(number)) => format!("{job}.{number}"),
        }
    }

    /// As Slurm's database has it: a job that has started is `RUNNING` until it ends. Tools take any other for an end.
    pub fn state(&self) -> &str {
        let foreign = self.entry.from_slurm.as_ref().and_then(|slurm| slurm.state.as_deref());
        match (self.row.part.state, foreign) {
            (State::Configuring | State::Completing, _) => "RUNNING",
            (state, _) if self.step.is_some() => state.names()[0],
            (_, Some(foreign)) => foreign,
            (state @ (State::Preempted | State::NodeFail), _) => state.names()[0],
            _ if self.entry.requeued => "REQUEUED",
            (state, _) => state.names()[0],
        }
    }

    /// In the history, the last thing that kept it waiting other than its place in the queue.
    pub fn reason(&self) -> &str {
        if self.is_live || self.entry.summary || self.entry.imported {
            return self.row.reason();
        }
        let mut reasons = self.entry.waits.iter().map(|wait| wait.reason.as_str());
        reasons.rfind(|reason| !["Priority", "Resources"].contains(reason)).unwrap_or("None")
    }

    /// The worst ending of srun's steps.
    pub fn derived_ending(&self) -> Ending {
        let numbered = self.entry.steps.iter().filter(|step| matches!(step.id, StepId::Number(_)));
        let worst = || numbered.filter_map(|step| self.reported(step).ending).max().unwrap_or_default();
        self.imported(|slurm| slurm.derived_exit_code).unwrap_or_else(worst)
    }

    pub fn failed_node(&self) -> Option<String> {
        let is_the_only_one = self.row.part.state == State::NodeFail && self.row.size().nodes == 1;
        self.imported(|slurm| slurm.failed_node.clone()).or(self.row.first_host().filter(|_| is_the_only_one))
    }

    pub fn suspended(&self, caller: &Caller) -> u64 {
        self.suspended_in_slurm().saturating_add(self.row.part.suspended(caller.now.timestamp()))
    }

    fn suspended_in_slurm(&self) -> u64 {
        self.imported(|slurm| self.step.is_none().then_some(slurm.suspended_seconds)).unwrap_or(0)
    }

    pub fn elapsed(&self, caller: &Caller) -> Option<u64> {
        Some(self.row.elapsed(caller)?.saturating_sub(self.suspended_in_slurm()))
    }

    /// In user mode and in the kernel. A job's are those of its steps.
    pub fn cpu_milliseconds(&self) -> (u64, u64) {
        let of_step = |step: &Step| (step.user_milliseconds, step.system_milliseconds);
        let sum =
            |left: (u64, u64), right: (u64, u64)| (left.0.saturating_add(right.0), left.1.saturating_add(right.1));
        match (&self.step, self.entry.used) {
            (Some(step), _) => of_step(step),
            (None, Some(used)) if self.entry.imported || self.entry.steps.is_empty() => {
                (used.user_milliseconds, used.system_milliseconds)
            }
            (None, _) => self.entry.steps.iter().map(of_step).fold((0, 0), sum),
        }
    }

    /// What it was given. `None` if it ran and that is not kept.
    pub fn allocated(&self) -> Option<Size> {
        let part = &self.row.part;
        match part.state {
            State::Pending => Some(Size::default()),
            _ if part.never_ran => Some(Size::default()),
            state => part.allocated.or_else(|| (!state.is_finished()).then(|| self.row.size())),
        }
    }

    /// How many it had, or else asked for.
    pub fn nodes(&self) -> Option<u64> {
        match self.allocated() {
            Some(Size { nodes: 0, .. }) => Some(self.row.job.requested.nodes),
            Some(size) => Some(size.nodes),
            None => self.row.part.node_list.is_some().then(|| self.row.size().nodes),
        }
    }
}
