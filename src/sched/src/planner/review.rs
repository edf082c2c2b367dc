//! When time alone may next change the plan.

use hpcq_types::{Instant, Job, Order};

use super::preempt::preemptibility;
use crate::cluster::due;
use crate::dependency::Dependencies;
use crate::model::Snapshot;
use crate::reason::Reason;

pub struct Review<'a> {
    snapshot: &'a Snapshot,
    next: Instant,
}

impl<'a> Review<'a> {
    pub fn new(snapshot: &'a Snapshot) -> Self {
        Self { snapshot, next: Instant::NEVER }
    }

    fn note(&mut self, at: Option<Instant>) {
        self.next = at.filter(|at| *at > self.snapshot.now).map_or(self.next, |at| at.min(self.next));
    }

    pub fn note_job(&mut self, job: &Job, dependencies: &Dependencies) {
        let (now, settings) = (self.snapshot.now, &self.snapshot.settings);
        self.note(job.begin);
        self.note(job.retry_at);
        self.note(Some(job.waiting_since(now) + settings.starvation_age));
        self.note((settings.order == Order::ShortFirst).then(|| job.passed_over_since(now) + settings.seniority_age));
        if job.dependency.is_some() {
            dependencies.outcomes(job).iter().for_each(|outcome| self.note(outcome.not_before));
        }
    }

    pub fn note_reason(&mut self, reason: &Reason) {
        self.note(if let Reason::Locality { until, .. } = reason { Some(*until) } else { None });
    }

    pub fn next(mut self) -> Option<Instant> {
        let snapshot = self.snapshot;
        let (now, settings) = (snapshot.now, &snapshot.settings);
        for reservation in snapshot.reservations.values() {
            self.note(Some(reservation.start));
            self.note(Some(reservation.end));
        }
        for budget in snapshot.accounts.values().filter_map(|account| account.budget) {
            self.note(budget.start);
            self.note(budget.end);
            self.note(budget.linearize.then(|| now.next_month()).flatten());
        }
        for attempt in snapshot.attempts.values() {
            self.note(due(attempt, snapshot).map(|due| due + settings.stuck_after));
            let protected = preemptibility(snapshot, attempt).map(|(terms, _)| terms.minimum_run_time);
            self.note(attempt.started.zip(protected).map(|(started, protected)| started + protected));
        }
        (self.next != Instant::NEVER).then_some(self.next)
    }
}
