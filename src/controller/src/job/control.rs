//! What its owner does to a job after submitting it: `spec.actions`, and a move to other terms or resources.
//!
//! None of it may give the job an advantage. So its age starts again, it loses an extended time limit, and policy
//! admits it again wherever it could otherwise get round a limit on submitted jobs.

use hpcq_api::status::{Admission, JobState};
use hpcq_api::{Admin, SignalTarget};
use hpcq_protocol::launch::{Recipients, SentSignal};
use hpcq_types::{AttemptId, IndexSet, Instant};

use super::JobRecord;
use super::past::Event;
use super::status::admission_of;
use crate::attempt::{Next, Verdict};
use crate::clock;
use crate::pod::{Cause, Stop};

/// Only the newest signals are passed on. A pod's annotations are small, and the earlier ones have long arrived.
const SIGNALS_AT_ONCE: usize = 64;
const REQUEUED: &str = "requeued through spec.actions";

impl JobRecord {
    pub fn is_task_cancelled(&self, index: u32) -> bool {
        self.is_cancelled() || self.actions.cancelled.contains(index)
    }

    /// Whether an administrator wants this attempt suspended.
    pub fn is_kept_suspended(&self, attempt: AttemptId) -> bool {
        let suspended = self.spec.admin.as_ref().map(Admin::suspended).unwrap_or_default();
        suspended.get(&attempt.number).is_some_and(|tasks| tasks.contains(attempt.task.index))
    }

    /// Policy had accepted it, and has yet to again.
    pub fn awaits_admission(&self) -> bool {
        self.status.admission.as_ref().is_some_and(|admission| admission.due)
    }

    /// Why its owner wants this attempt over, if they do.
    pub fn asked_stop(&self, attempt: AttemptId, now: Instant) -> Option<Stop> {
        let (cause, message) = if self.is_task_cancelled(attempt.task.index) {
            (Cause::Cancelled, self.cancellation())
        } else if self.actions.requeues(attempt.task.index, attempt.number) {
            (Cause::Requeued, REQUEUED)
        } else if self.awaits_admission() || self.launches.outdated.contains(attempt.task.index) {
            // The change was stored before this start could be.
            (Cause::Requeued, "it was changed as it was given nodes")
        } else {
            return None;
        };
        Some(Stop::at_once(cause, message.into(), now))
    }

    fn cancellation(&self) -> &'static str {
        if self.is_cancelled() { "cancelled through spec.cancel" } else { "cancelled through spec.actions" }
    }

    /// Corrects a verdict by a cancellation or requeue that the owner asked for. A job that asks to be requeued often
    /// exits before it can be stopped.
    pub fn overrule(&self, attempt: AttemptId, verdict: Verdict) -> Verdict {
        let (index, returns) = (attempt.task.index, verdict.next != Next::Nothing);
        let (state, next, cause, message) = match self.is_task_cancelled(index) {
            true if returns => (JobState::Cancelled, Next::Nothing, Cause::Cancelled, self.cancellation()),
            // A task that returns to the queue anyway, such as a victim, keeps its verdict and so its age.
            false if !returns && self.actions.requeues(index, attempt.number) => {
                let next = if verdict.started.is_some() { Next::Restart } else { Next::Retry };
                (verdict.state, next, Cause::Requeued, REQUEUED)
            }
            _ => return verdict,
        };
        Verdict { state, next, reason: cause.code().into(), message: message.into(), ..verdict }
    }

    /// Corrects a verdict by the status, for an attempt that the job no longer waits on. An earlier leader judged it.
    pub fn as_concluded(&self, attempt: AttemptId, verdict: Verdict) -> Verdict {
        let (index, verdict) = (attempt.task.index, self.overrule(attempt, verdict));
        let is_last = self.progress.history(index).attempts == attempt.number;
        match self.progress.state(index).filter(|state| is_last && state.is_finished()) {
            Some(state) => Verdict { state, next: Next::Nothing, ..verdict },
            None => Verdict { next: if verdict.started.is_some() { Next::Restart } else { Next::Retry }, ..verdict },
        }
    }

    pub fn signals_for(&self, attempt: AttemptId) -> Vec<SentSignal> {
        let own = self.actions.signals.iter().filter(|it| it.attempt == attempt.number);
        let newest = own.filter(|it| it.tasks.contains(attempt.task.index)).rev().take(SIGNALS_AT_ONCE);
        let signal = |action: &hpcq_api::SignalAction| SentSignal {
            name: action.name.clone(),
            number: action.signal,
            recipients: match action.target {
                SignalTarget::Tasks => Recipients::Tasks,
                SignalTarget::Script => Recipients::Script,
                SignalTarget::All => Recipients::All,
            },
        };
        let mut signals: Vec<_> = newest.map(signal).collect();
        signals.reverse();
        signals
    }

    /// Carries out the cancellations and requeues of tasks that have no pods.
    pub fn apply_actions(&mut self, now: Instant) {
        if self.is_cancelled() {
            return self.end_pending(JobState::Cancelled, "Cancelled", self.cancellation(), now);
        }
        self.cancel_waiting_tasks(now);
        self.requeue_finished_tasks(now);
    }

    fn cancel_waiting_tasks(&mut self, now: Instant) {
        if self.actions.cancelled.is_empty() {
            return;
        }
        let waiting = self.progress.pending_tasks();
        let cancelled = &waiting & &self.actions.cancelled;
        if cancelled == self.progress.tasks_where(|state| !state.is_finished()) {
            self.end_pending(JobState::Cancelled, "Cancelled", self.cancellation(), now);
        } else if !cancelled.is_empty() {
            if cancelled == waiting {
                self.explain(None);
            }
            self.progress.set_states(&cancelled, JobState::Cancelled);
            self.past.events.push(Event::EndedWaiting { tasks: cancelled, state: JobState::Cancelled, at: now });
            // To the next leader any stored status means accepted, so a new job's is not written until it is.
            self.revision += u64::from(self.status.admission.is_some());
        }
    }

    /// Waits for the whole job to end, since limits do not count the running tasks of a job that awaits admission.
    fn requeue_finished_tasks(&mut self, now: Instant) {
        if self.actions.requeued.is_empty() || !self.progress.overall().is_finished() {
            return;
        }
        let open = self.progress.tasks_where(|state| !matches!(state, JobState::Cancelled | JobState::Rejected));
        let tasks = self.progress.with_attempts(&self.actions.requeued) & (open - &self.actions.cancelled);
        if !tasks.is_empty() {
            self.requeue(&tasks, now);
        }
    }

    /// It has a crontab's times, and a run has ended.
    pub fn awaits_next_run(&self) -> bool {
        let has_ended = |state: JobState| state.is_finished() && !state.ends_recurrence();
        self.schedule.is_some()
            && !self.is_cancelled()
            && !self.progress.is_untried()
            && self.progress.tasks_where(|state| !has_ended(state)).is_empty()
    }

    pub fn queue_next_run(&mut self, now: Instant) {
        self.requeue(&self.progress.tasks_where(|_| true), now);
    }

    fn requeue(&mut self, tasks: &IndexSet, now: Instant) {
        self.progress.requeue(tasks);
        let status = &mut *self.status;
        (status.end_time, status.exit_code, status.node_list, status.placement) = (None, None, None, Vec::new());
        if let Some(array) = &mut status.array {
            array.failures.retain(|failure| !tasks.contains(failure.index));
            status.exit_code = array.failures.iter().filter_map(|failure| failure.exit_code).max();
        }
        self.explain(None);
        self.await_admission(now);
    }

    /// Notices a change of partition, QOS, account or resources, also one that was made while no leader watched.
    pub(super) fn notice_move(&mut self, now: Instant) {
        let Some(admitted) = self.status.admission.as_ref().filter(|_| self.invalid.is_none()) else { return };
        if (Admission { due: false, ..admitted.clone() }) != admission_of(&self.spec) {
            self.await_admission(now);
        }
    }

    /// Any change that its owner makes to the spec releases an array that a failed launch holds, as `scontrol release` does.
    pub(super) fn lift_launch_failure_if_edited(&mut self) {
        if self.status.launch_failure.as_ref().is_some_and(|failure| Some(failure.generation) != self.generation) {
            (self.status.launch_failure, self.launches.backoff) = (None, None);
            self.revision += 1;
        }
    }

    fn await_admission(&mut self, now: Instant) {
        self.status.admission = Some(Admission { due: true, ..admission_of(&self.spec) });
        self.parsed.accepted = false;
        self.routes.clear();
        self.join_queue_anew(now);
    }

    pub(super) fn join_queue_anew(&mut self, now: Instant) {
        self.status.queued_time = Some(clock::time(now));
        self.status.extended_time = None;
        self.revision += 1;
    }
}
