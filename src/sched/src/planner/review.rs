//! When time alone may next change the plan.

use hpcq_types::{Instant, Job, Order};

use crate::cluster::{due, preemptibility};
use crate::dependency::Dependencies;
use crate::model::Snapshot;

/// The earliest of the future times that it has been told of.
pub struct Review<'a> {
    pub snapshot: &'a Snapshot,
    pub at: Option<Instant>,
}

impl Review<'_> {
    pub fn note(&mut self, at: impl Into<Option<Instant>>) {
        let is_sooner = |at: &Instant| self.snapshot.now < *at && *at < self.at.unwrap_or(Instant::NEVER);
        self.at = at.into().filter(is_sooner).or(self.at);
    }

    pub fn note_job(&mut self, job: &Job, dependencies: &Dependencies) {
        let (now, settings) = (self.snapshot.now, &self.snapshot.settings);
        self.note(job.begin);
        self.note(job.retry_at);
        self.note(job.waiting_since(now) + settings.starvation_age);
        self.note((settings.order == Order::ShortFirst).then(|| job.passed_over_since(now) + settings.seniority_age));
        if job.dependency.is_some() {
            dependencies.outcomes(job).iter().for_each(|outcome| self.note(outcome.not_before));
        }
    }

    /// Notes the dates of reservations, budgets and attempts.
    pub fn note_site(&mut self) {
        let snapshot = self.snapshot;
        let (now, settings) = (snapshot.now, &snapshot.settings);
        for (start, end) in snapshot.reservations.values().filter_map(|held| held.next_occurrence(now)) {
            self.note(start);
            self.note(end);
        }
        for budget in snapshot.accounts.values().filter_map(|account| account.budget) {
            self.note(budget.start);
            self.note(budget.period_at(now).end);
            self.note(budget.linearize.then(|| now.next_month()).flatten());
        }
        for attempt in snapshot.attempts.values() {
            self.note(due(attempt, snapshot).map(|due| due + settings.stuck_after));
            let protected = preemptibility(snapshot, attempt).map(|(terms, _)| terms.minimum_run_time);
            self.note(attempt.started.zip(protected).map(|(started, protected)| started + protected));
        }
    }
}
