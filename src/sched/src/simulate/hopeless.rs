//! Jobs that can never start. Left in the queue, a spent account's would slow every later cycle.

use std::collections::BTreeMap;

use hpcq_types::Job;

use super::{Fate, Simulation};
use crate::model::{Plan, Snapshot};

/// A queue shorter than this costs too little to search.
const SHORT_QUEUE: usize = 64;

/// Whether a date is still to come that could let a job start.
pub(super) fn date_ahead(snapshot: &Snapshot) -> bool {
    let reservations = snapshot.reservations.values().map(|reservation| Some(reservation.end));
    let budgets = snapshot.accounts.values().map(|account| account.budget?.start);
    let jobs = snapshot
        .jobs
        .values()
        .flat_map(|job| job.outcomes.iter().map(|outcome| outcome.not_before).chain([job.begin, job.retry_at]));
    reservations.chain(budgets).chain(jobs).flatten().any(|date| date > snapshot.now)
}

impl Simulation {
    /// Withdraws the jobs that would wait even if they had the site to themselves. Searching only when the queue has
    /// doubled keeps the cost to a few small plans for each job.
    pub(super) fn withdraw_hopeless(&mut self, plan: &Plan) {
        if plan.waiting.len() < self.search_at.max(SHORT_QUEUE) {
            return;
        }
        let mut alone = Snapshot { jobs: BTreeMap::new(), attempts: BTreeMap::new(), ..self.snapshot.clone() };
        let settled = self.settled;
        for waiting in plan.waiting.iter().filter(|waiting| waiting.estimated_start.is_none()) {
            let Some(job) = self.snapshot.jobs.get(&waiting.job).filter(|job| self.stands_alone(job)) else { continue };
            alone.jobs = [(job.id, job.clone())].into();
            let trial = crate::plan(&alone);
            let has_hope = !trial.bookings.is_empty() || (trial.review_at.is_some() && date_ahead(&alone));
            if let Some(still) = trial.waiting.into_iter().next().filter(|_| trial.starts.is_empty() && !has_hope) {
                self.settle(still.job, Fate::Stranded(still.reason));
            }
        }
        self.search_at = 2 * (plan.waiting.len() - (self.settled - settled));
    }

    /// It has no attempt under way, and no part in a dependency.
    fn stands_alone(&self, job: &Job) -> bool {
        let tasks = &job.tasks;
        let idle = tasks.pending.len() + tasks.succeeded.len() + tasks.failed.len() == tasks.all.len();
        idle && job.dependency.is_none() && !self.dependents.need(job.id)
    }
}
