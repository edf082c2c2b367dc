//! When time alone may next change the plan.

use super::preempt::preemptibility;
use crate::cluster::due;
use crate::dependency::Dependencies;
use crate::model::{Instant, Job, Order, Snapshot, Waiting};
use crate::reason::Reason;

pub fn next_review(
    snapshot: &Snapshot,
    queued: &[&Job],
    dependencies: &Dependencies,
    waiting: &[Waiting],
) -> Option<Instant> {
    let (now, settings) = (snapshot.now, &snapshot.settings);
    let mut next = Instant::NEVER;
    let mut note = |at: Option<Instant>| next = at.filter(|at| *at > now).map_or(next, |at| at.min(next));

    for job in queued {
        note(job.begin);
        note(job.retry_at);
        note(Some(job.waiting_since() + settings.starvation_age));
        note((settings.order == Order::ShortFirst).then(|| job.passed_over_since() + settings.seniority_age));
        if job.dependency.is_some() {
            dependencies.outcomes(job).iter().for_each(|outcome| note(outcome.not_before));
        }
    }
    for waiting in waiting {
        note(if let Reason::Locality { until, .. } = waiting.reason { Some(until) } else { None });
    }
    for reservation in snapshot.reservations.values() {
        note(Some(reservation.start));
        note(Some(reservation.end));
    }
    for budget in snapshot.accounts.values().filter_map(|account| account.budget) {
        note(budget.start);
        note(budget.end);
        note(budget.linearize.then(|| now.next_month()).flatten());
    }
    for attempt in snapshot.attempts.values() {
        note(due(attempt, snapshot).map(|due| due + settings.stuck_after));
        let protected = preemptibility(snapshot, attempt).map(|(terms, _)| terms.minimum_run_time);
        note(attempt.started.zip(protected).map(|(started, protected)| started + protected));
    }
    (next != Instant::NEVER).then_some(next)
}
