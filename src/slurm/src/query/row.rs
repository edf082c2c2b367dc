//! One line of a listing: a job, a task of an array, or its waiting tasks.

use std::rc::Rc;

use hpcq_protocol::records::{Job, Part, Private, Size, State};
use hpcq_types::array::format_indexes;
use hpcq_types::{IndexSet, hostlist};
use jiff::Timestamp;

use super::{Caller, resources};

#[derive(Clone)]
pub(super) struct Row {
    /// The task's own id, or the array's if the row has several tasks.
    pub id: u64,
    pub job: Rc<Job>,
    pub part: Rc<Part>,
    pub tasks: IndexSet,
    /// It stands for all the tasks that wait, even if that is one.
    pub is_group: bool,
    /// How it ended, if it is shown as completing because it still holds nodes.
    pub ended_as: Option<State>,
    /// The highest exit code and signal of its steps, if those have been read.
    pub derived_ending: (i32, i32),
}

impl Row {
    pub fn new(id: u64, job: Rc<Job>, part: Rc<Part>, tasks: IndexSet) -> Self {
        Self { id, job, part, tasks, is_group: false, ended_as: None, derived_ending: (0, 0) }
    }

    /// Such as `3` or `3-5%2`.
    pub fn task_text(&self) -> Option<String> {
        let throttle = self.job.throttle.filter(|_| self.is_group).map(|most| format!("%{most}"));
        self.job.array.as_ref().map(|_| format_indexes(&self.tasks) + &throttle.unwrap_or_default())
    }

    /// Such as `41`, `41_3` or `41_[3-5%2]`.
    pub fn name(&self) -> String {
        match self.task_text() {
            None => self.job.id.to_string(),
            Some(tasks) if self.is_group => format!("{}_[{tasks}]", self.job.id),
            Some(task) => format!("{}_{task}", self.job.id),
        }
    }

    pub fn started(&self) -> Option<Timestamp> {
        self.part.start.filter(|_| self.part.state != State::Pending)
    }

    /// Whether its start and end are known. The queue keeps neither for an array's finished tasks, though their owner
    /// may find them in their pods.
    pub fn has_times(&self) -> bool {
        self.job.array.is_none() || !self.part.state.is_finished() || self.part.start.is_some() || self.part.never_ran
    }

    pub fn elapsed(&self, caller: &Caller) -> Option<u64> {
        let end = self.part.end.unwrap_or(caller.now.timestamp());
        let ran = |start| seconds_between(start, end).saturating_sub(self.part.suspended(end));
        self.has_times().then(|| self.started().map_or(0, ran))
    }

    /// The seconds from `since` until it started or was cancelled.
    pub fn waited(&self, since: Option<Timestamp>, caller: &Caller) -> Option<u64> {
        let until = self.started().or(self.part.end).unwrap_or(caller.now.timestamp());
        self.has_times().then(|| since.map_or(0, |since| seconds_between(since, until)))
    }

    /// With its whole job, or as one of some tasks.
    pub fn is_held(&self) -> bool {
        self.job.held || self.part.state == State::Pending && self.reason().starts_with("JobHeld")
    }

    /// When it became free to start. `None` while it is held, or waits for other jobs or for its array's throttle.
    pub fn eligible(&self) -> Option<Timestamp> {
        let is_blocked = match self.part.state {
            State::Pending => {
                self.is_held() || ["Dependency", "JobArrayTaskLimit"].iter().any(|it| self.reason().starts_with(it))
            }
            _ => self.job.held && self.job.array.is_none() && self.part.start.is_none(),
        };
        // An array's later tasks may be released after this one started.
        let released = self.job.released.filter(|released| self.started().is_none_or(|start| *released <= start));
        (!is_blocked).then(|| self.job.submitted.max(self.job.begin.max(released).unwrap_or_default()))
    }

    /// When it started, or is expected to. As in Slurm, a job that was cancelled while it waited starts at its end.
    pub fn start(&self) -> Option<Timestamp> {
        match self.part.state {
            State::Pending if self.reason() == "BeginTime" => self.part.start.or(self.job.begin),
            _ => self.part.start.or(self.part.end.filter(|_| self.has_times())),
        }
    }

    /// When it ended, or will at the latest.
    pub fn end(&self) -> Option<Timestamp> {
        let suspended = self.part.suspended_seconds.unwrap_or(0);
        let limit =
            || self.start()?.as_second().checked_add_unsigned(self.part.time_limit_seconds?.saturating_add(suspended));
        if self.ended_as.unwrap_or(self.part.state).is_finished() {
            self.part.end.filter(|_| self.has_times())
        } else {
            Timestamp::from_second(limit()?).ok()
        }
    }

    fn hosts(&self) -> Option<Vec<String>> {
        hostlist::expand(self.part.node_list.as_deref()?).ok()
    }

    pub fn first_host(&self) -> Option<String> {
        self.hosts()?.into_iter().next()
    }

    /// What it has, or else what it asked for.
    pub fn size(&self) -> Size {
        let size = self.part.allocated.unwrap_or(self.job.requested);
        // While it completes, only the nodes that it still has count.
        Size { nodes: self.hosts().map_or(size.nodes, |hosts| hosts.len() as u64), ..size }
    }

    pub fn requested_resources(&self) -> String {
        resources(self.job.requested, self.job.requested_billing.or(self.part.billing))
    }

    /// `None` unless it has had nodes.
    pub fn allocated_resources(&self) -> Option<String> {
        let has_run = self.part.allocated.is_some() || self.part.node_list.is_some();
        has_run.then(|| resources(self.size(), self.part.billing))
    }

    pub fn signal(&self) -> Option<i32> {
        self.part.exit_code.filter(|code| (129..=192).contains(code)).map(|code| code - 128)
    }

    /// The script's code and the signal that ended it. `None` for a failed task whose code was not kept.
    pub fn ending(&self) -> Option<(i32, i32)> {
        Some(match (self.ended_as.unwrap_or(self.part.state), self.signal(), self.part.exit_code) {
            (State::OutOfMemory, ..) => (0, 125),
            // Slurm notes a node's failure as the status 1, which its listings read as a signal.
            (State::NodeFail, ..) => (0, 1),
            (state, ..) if !state.is_finished() => (0, 0),
            (_, Some(signal), _) => (0, signal),
            (State::Failed, _, None) if self.job.array.is_some() && !self.part.never_ran => return None,
            (state, _, code) => (code.unwrap_or((state == State::Failed).into()), 0),
        })
    }

    pub fn script_exit_code(&self) -> String {
        self.ending().map(|(code, signal)| format!("{code}:{signal}")).unwrap_or_default()
    }

    pub fn reason(&self) -> &str {
        self.part.reason.as_deref().unwrap_or("None")
    }

    pub fn private(&self, read: fn(&Private) -> &Option<String>) -> Option<String> {
        read(self.job.private.as_ref()?).clone()
    }
}

fn seconds_between(start: Timestamp, end: Timestamp) -> u64 {
    (end.as_second() - start.as_second()).max(0).unsigned_abs()
}
