//! The steps of a job's life. Each one that changes what users see counts a revision.

use hpcq_api::status::{Allocated, JobState, LaunchFailure, Placement, TaskFailure};
use hpcq_sched::{Reason, Start, Waiting};
use hpcq_types::{AttemptId, Charge, Eligibility, Instant, Outcome, Seconds, Share, time};

use super::past::{Event, Waits};
use super::status::{admission_of, core_hours, write_outcomes};
use super::{History, JobRecord};
use crate::attempt::{Attempt, Next, Verdict, departure};
use crate::clock;
use crate::tenancy::Blocked;
use crate::text::cut;

/// A waiting job's estimate moves often, and is not worth a write each time.
const REWORDING_PAUSE: Seconds = Seconds(10);
const FAILURES_KEPT: usize = 20;
const LONGEST_TASK_MESSAGE: usize = 1000;

impl JobRecord {
    pub fn accept(&mut self) {
        // While the spec is invalid the planner sees the last valid one, so its acceptance is not of this one.
        if self.invalid.is_some() && self.awaits_admission() {
            return;
        }
        self.parsed.accepted = true;
        self.status.admission.get_or_insert_with(|| admission_of(&self.spec)).due = false;
        self.revision += 1;
    }

    /// Keeps what the planner has found out about each term of its dependency.
    pub fn set_outcomes(&mut self, outcomes: Vec<Outcome>) {
        self.status.dependencies = write_outcomes(self.parsed.dependency.as_ref(), &outcomes);
        self.parsed.outcomes = outcomes;
        // To the next leader any stored status means accepted, so a new job's is not written until it is.
        self.revision += u64::from(self.status.admission.is_some());
    }

    pub fn note_eligibility(&mut self, eligibility: Eligibility) {
        // A job that lacks a mount or cannot launch looks held. That is seldom its owner's doing, so it keeps its age.
        if (self.restrictions.blocked.is_some() || self.launch_trouble().is_some()) && !self.parsed.held {
            return;
        }
        self.parsed.eligibility = eligibility;
        self.status.eligible_time = eligibility.since().map(clock::time);
        self.status.ineligible = (eligibility == Eligibility::Barred).then_some(true);
        self.revision += 1;
    }

    /// Shows why the job waits. Returns when to call again, if a change had to be put off.
    ///
    /// A change of policy can change the reason of every job, so it is stored only for those `near_head`.
    pub fn wait(&mut self, waiting: &Waiting, near_head: bool, now: Instant) -> Option<Instant> {
        let (revision, had_reason) = (self.revision, self.status.reason.is_some());
        let own_reason = self.own_reason(&waiting.reason);
        self.past.waits.note(own_reason.map_or(waiting.reason.code(), |(code, _)| code), now);
        let again = self.show_wait(waiting, now);
        let storing = &mut self.storing;
        storing.reason_is_behind |= self.revision != revision;
        let is_wanted = near_head || !had_reason || again.is_none() && std::mem::take(&mut storing.owes_reason);
        self.revision = revision + u64::from(is_wanted && std::mem::take(&mut storing.reason_is_behind));
        again
    }

    /// The reason code and sentence for a job that the planner sees as held, although its owner has not held it.
    pub fn own_reason(&self, planned: &Reason) -> Option<(&'static str, String)> {
        let invalid = self.invalid.clone().map(|message| ("InvalidSpec", message));
        let blocked = self.restrictions.blocked.clone().filter(|_| *planned == Reason::Held);
        let hindrance = blocked.map(|Blocked(code, message)| (code, message)).or_else(|| self.launch_trouble());
        invalid.or(hindrance.filter(|_| !self.parsed.held))
    }

    fn show_wait(&mut self, waiting: &Waiting, now: Instant) -> Option<Instant> {
        let backoff = self.launches.backoff.as_ref().filter(|backoff| now < backoff.retry_at);
        let own_reason = self.own_reason(&waiting.reason);
        if let Some((code, message)) = own_reason.or(backoff.map(|backoff| ("LaunchFailed", backoff.message.clone()))) {
            self.explain(Some((code, message)));
            return None;
        }
        let estimate = waiting.estimated_start.map(clock::time);
        if let Some((shown, at)) = &self.shown {
            if *shown == waiting.reason && self.status.estimated_start == estimate {
                return None;
            }
            if shown.code() == waiting.reason.code() && now < *at + REWORDING_PAUSE {
                return Some(*at + REWORDING_PAUSE);
            }
        }
        let before = self.status.clone();
        let text = |name: &Option<hpcq_types::Name>| name.as_deref().map(String::from);
        let status = &mut *self.status;
        (status.reason, status.message) = (Some(waiting.reason.code().into()), Some(waiting.reason.to_string()));
        status.estimated_start = estimate;
        if self.progress.overall() == JobState::Pending {
            (status.partition, status.qos) = (text(&waiting.resolved.partition), text(&waiting.resolved.qos));
            status.account = text(&waiting.resolved.account);
            status.time_limit = waiting.resolved.time_limit.map(|limit| time::format(limit.0));
        }
        self.revision += u64::from(self.status != before);
        self.shown = Some((waiting.reason.clone(), now));
        None
    }

    /// Gives a pending task its next attempt.
    pub fn start(&mut self, start: &Start, node_list: String) -> History {
        let index = start.task.index;
        self.show_allocation(&start.shares);
        let earlier = self.progress.history(index);
        let history = History { attempts: earlier.attempts.saturating_add(1), ..earlier };
        self.progress.set_history(index, history);
        self.progress.set_state(index, JobState::Starting);
        if self.progress.pending_tasks().is_empty() {
            self.explain(None);
            self.past.waits = Waits::default();
        }
        let (status, terms) = (&mut *self.status, &start.terms);
        (status.partition, status.account) = (Some(terms.partition.to_string()), Some(terms.account.to_string()));
        status.qos = terms.qos.as_deref().map(String::from);
        status.time_limit = Some(time::format(terms.time_limit.0));
        status.suspended_seconds = None;
        (status.billing, status.node_list) = (Some(terms.rate.cores()), Some(node_list));
        self.launches.newest = Some(AttemptId { task: start.task, number: history.attempts });
        self.revision += 1;
        if self.storing.begun && !self.storing.started_ahead {
            self.launches.note_start(index, self.revision, self.storing.revision);
        }
        history
    }

    fn show_allocation(&mut self, shares: &[Share]) {
        let (status, whole) = (&mut *self.status, Some(allocated(shares)));
        let first = shares.get(..1).filter(|_| shares.len() > 1).map(allocated);
        if let Some(array) = status.array.as_mut().filter(|_| !self.progress.is_untried()) {
            array.sizes_differ |= (status.allocated, status.allocated_on_first_node) != (whole, first);
        }
        (status.allocated, status.allocated_on_first_node) = (whole, first);
    }

    /// Shows what an attempt still has, now that some nodes have left it.
    pub fn show_nodes_left(&mut self, attempt: &Attempt) {
        let stayed = || attempt.slots().filter(|slot| slot.left_after.is_none());
        let is_shown = match &self.status.array {
            Some(array) => array.sizes_differ,
            None => self.status.allocated.is_some_and(|shown| shown.nodes == stayed().count() as u64),
        };
        if is_shown {
            return;
        }
        self.revision += 1;
        if let Some(array) = &mut self.status.array {
            array.sizes_differ = true;
            return;
        }
        let shares: Vec<_> = stayed().map(|slot| slot.share.clone()).collect();
        self.show_allocation(&shares);
        self.status.node_list = Some(crate::pod::node_list(&shares));
        self.status.billing = departure::priced(attempt, Seconds(0)).first().map(|(terms, _)| terms.rate.cores());
    }

    /// Whether this is the attempt whose nodes the status shows.
    pub fn is_newest(&self, attempt: AttemptId) -> bool {
        self.is_current(attempt) && (self.status.array.is_none() || self.launches.newest == Some(attempt))
    }

    /// Returns whether that is a change.
    pub fn show_placement(&mut self, placement: Vec<Placement>) -> bool {
        let changed = self.status.placement != placement;
        self.status.placement = placement;
        self.revision += u64::from(changed);
        changed
    }

    /// Whether this is the attempt that its task is waiting on.
    pub fn is_current(&self, attempt: AttemptId) -> bool {
        let index = attempt.task.index;
        self.progress.state(index).is_some_and(JobState::is_active)
            && self.progress.history(index).attempts == attempt.number
    }

    /// Holds an array whose first task has failed to start, and keeps its other tasks from trying meanwhile.
    pub fn watch_launch(&mut self, attempt: &mut Attempt, now: Instant) {
        if self.status.array.is_none() || self.status.start_time.is_some() || attempt.started.is_some() {
            return;
        }
        if let Some(message) = self.launches.watch(attempt, self.status.launch_failure.is_some(), now) {
            self.status.launch_failure = Some(LaunchFailure { message, generation: self.generation.unwrap_or(0) });
            self.revision += 1;
        }
    }

    pub fn launch_trouble(&self) -> Option<(&'static str, String)> {
        self.launches.trouble(self.id(), self.status.launch_failure.as_ref())
    }

    /// Shows the state of a task that has an attempt under way. `note` is a reason code and its sentence.
    pub fn follow(&mut self, index: u32, state: JobState, started: Option<Instant>, note: Option<(&str, String)>) {
        if self.progress.state(index) != Some(state) {
            self.progress.set_state(index, state);
            self.note_start(started);
            self.revision += 1;
        }
        if self.status.array.is_none() {
            self.explain(note);
        }
    }

    pub fn show_time_limit(&mut self, limit: Seconds) {
        self.status.time_limit = Some(time::format(limit.0));
        self.revision += 1;
    }

    /// Ends a task's current attempt. The verdict has been through [`Self::overrule`].
    pub fn conclude(&mut self, index: u32, verdict: &Verdict, now: Instant) {
        self.note_start(verdict.started);
        self.launches.stuck_task.take_if(|(stuck, _)| stuck.task.index == index);
        self.storing.owes_reason = true;
        if verdict.charge > Charge(0) {
            let status = &mut *self.status;
            // Rounded hours would drift, if an array's tasks were added to them one by one.
            let rounded = || Charge::from_core_hours(status.charged_core_hours.unwrap_or(0.0));
            let total = status.charged_milli_core_seconds.map_or_else(rounded, Charge) + verdict.charge;
            (status.charged_milli_core_seconds, status.charged_core_hours) = (Some(total.0), Some(core_hours(total)));
        }
        self.revision += 1;
        if verdict.is_asked_requeue() {
            self.join_queue_anew(now);
        }
        match verdict.next {
            Next::Nothing => return self.finish_task(index, verdict, now),
            Next::Restart => {
                let history = self.progress.history(index).restarted();
                self.progress.set_history(index, history);
            }
            Next::Retry if verdict.is_asked_requeue() => {}
            Next::Retry => self.launches.back_off(&verdict.message, now),
        }
        self.progress.set_state(index, JobState::Pending);
        self.past.requeued = self.status.array.is_none().then_some(now);
        (self.status.node_list, self.status.placement, self.shown) = (None, Vec::new(), None);
    }

    fn finish_task(&mut self, index: u32, verdict: &Verdict, now: Instant) {
        self.progress.set_state(index, verdict.state);
        self.status.exit_code = self.status.exit_code.max(verdict.exit_code);
        if let Some(code) = verdict.exit_code.filter(|code| *code != 0 && self.status.array.is_some()) {
            self.progress.set_exit_code(index, code);
        }
        let completed = verdict.state == JobState::Completed;
        match &mut self.status.array {
            None => self.explain((!completed).then(|| (verdict.reason.as_str(), verdict.message.clone()))),
            Some(array) if !completed && array.failures.len() < FAILURES_KEPT => {
                let message = cut(&verdict.message, LONGEST_TASK_MESSAGE).into();
                array.failures.push(TaskFailure { index, state: verdict.state, exit_code: verdict.exit_code, message });
            }
            Some(_) => {}
        }
        if self.status.array.is_some() && self.progress.overall().is_finished() {
            self.explain(self.array_ending());
        }
        self.note_end(verdict.ended.map_or(now, |ended| ended.min(now + Seconds(2))));
    }

    fn array_ending(&self) -> Option<(&'static str, String)> {
        let summary = self.progress.summary();
        match (self.progress.overall(), self.status.array.as_ref()?.failures.first()) {
            (JobState::Completed, _) => None,
            (JobState::Cancelled, _) | (_, None) => Some(("Cancelled", summary)),
            (_, Some(first)) => {
                Some(("ArrayTaskFailed", format!("{summary}; index {}: {}", first.index, first.message)))
            }
        }
    }

    /// Ends the tasks that wait, for a refusal or a cancellation.
    pub fn end_pending(&mut self, state: JobState, code: &str, message: &str, now: Instant) {
        let pending = self.progress.pending_tasks();
        if !pending.is_empty() {
            self.progress.set_states(&pending, state);
            self.past.events.push(Event::EndedWaiting { tasks: pending, state, at: now });
            self.accept();
            self.revision += 1;
            self.explain(Some((code, message.into())));
            self.note_end(now);
        }
    }

    /// Sets or clears the reason code and the sentence in its status.
    pub fn explain(&mut self, note: Option<(&str, String)>) {
        let (reason, message) = note.map(|(code, message)| (code.to_owned(), message)).unzip();
        let status = &mut *self.status;
        self.revision +=
            u64::from((&status.reason, &status.message, &status.estimated_start) != (&reason, &message, &None));
        (status.reason, status.message, status.estimated_start, self.shown) = (reason, message, None, None);
    }

    fn note_start(&mut self, started: Option<Instant>) {
        if started.is_some() {
            self.status.start_time = self.status.start_time.take().max(started.map(clock::time));
            (self.launches.backoff, self.launches.stuck_task, self.status.launch_failure) = (None, None, None);
        }
    }

    fn note_end(&mut self, ended: Instant) {
        if self.progress.overall().is_finished() {
            self.status.end_time = Some(clock::time(ended));
        }
    }
}

fn allocated(shares: &[Share]) -> Allocated {
    let sum = |amount: fn(&Share) -> u64| shares.iter().map(amount).fold(0, u64::saturating_add);
    Allocated {
        nodes: shares.len() as u64,
        cpus: sum(|share| crate::pod::cpus(share).into()),
        gpus: sum(|share| share.gpus.into()),
        memory_mebibytes: sum(|share| share.memory_bytes >> 20),
    }
}
