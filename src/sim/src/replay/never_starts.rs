//! Withdraws jobs that can never start, such as those of a spent account. Left in the queue, they slow every cycle.

use std::collections::BTreeMap;

use hpcq_sched::{Plan, Reason, Snapshot};
use hpcq_types::Job;

use super::record::Fate;
use super::state::Simulation;

/// A queue shorter than this costs too little to search.
const SHORT_QUEUE: usize = 64;

/// Whether a date is still to come that could let a job start.
pub(super) fn date_ahead(snapshot: &Snapshot, plan: &Plan) -> bool {
    let awaits_renewal = |reason: &Reason| match reason {
        Reason::BudgetShort(shortage) => shortage.renewal.is_some(),
        other => matches!(other, Reason::BudgetAwaitsRenewal { .. }),
    };
    if plan.waiting.iter().any(|waiting| awaits_renewal(&waiting.reason)) {
        return true;
    }
    let reservations = snapshot.reservations.values().map(|reservation| Some(reservation.end));
    let budgets = snapshot.accounts.values().map(|account| account.budget?.start);
    let delays = snapshot.jobs.values().flat_map(|job| &job.outcomes).map(|outcome| outcome.not_before);
    let jobs = snapshot.jobs.values().flat_map(|job| [job.begin, job.retry_at]).chain(delays);
    reservations.chain(budgets).chain(jobs).flatten().any(|date| date > snapshot.now)
}

/// Withdraws the jobs that would wait even if they had the site to themselves. Searching only when the queue has
/// doubled keeps the cost to a few small plans for each job.
pub(super) fn withdraw(simulation: &mut Simulation, plan: &Plan) {
    if plan.waiting.len() < simulation.search_at.max(SHORT_QUEUE) {
        return;
    }
    let mut alone = Snapshot { jobs: BTreeMap::new(), attempts: BTreeMap::new(), ..simulation.snapshot.clone() };
    let settled = simulation.settled;
    for waiting in plan.waiting.iter().filter(|waiting| waiting.estimated_start.is_none()) {
        let job = simulation.snapshot.jobs.get(&waiting.job);
        let Some(job) = job.filter(|job| is_idle_and_independent(simulation, job)) else { continue };
        alone.jobs = [(job.id, job.clone())].into();
        let trial = hpcq_sched::plan(&alone);
        let may_start_later = !trial.bookings.is_empty() || (trial.review_at.is_some() && date_ahead(&alone, &trial));
        if let Some(still) = trial.waiting.into_iter().next().filter(|_| trial.starts.is_empty() && !may_start_later) {
            simulation.settle(still.job, Fate::NeverStarted(still.reason));
        }
    }
    simulation.search_at = 2 * (plan.waiting.len() - (simulation.settled - settled));
}

/// It has no attempt under way, and no part in a dependency.
fn is_idle_and_independent(simulation: &Simulation, job: &Job) -> bool {
    let tasks = &job.tasks;
    let idle = tasks.pending.len() + tasks.succeeded.len() + tasks.failed.len() == tasks.all.len();
    idle && job.dependency.is_none() && !simulation.dependents.need(job.id)
}
