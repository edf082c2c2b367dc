//! One scheduling cycle. `docs/dev/scheduling-internals.md` describes the algorithm and its bounds.
//!
//! The steps are `admit`, `order`, `schedule` and `waiting`. For each task, `schedule` tries `start`, and then `book`
//! and `preempt`. A start behind a booking is backfill, and `start` sees to it that it delays none.

mod adjust;
mod admit;
mod book;
mod candidate;
mod cycle;
mod demote;
mod fit;
mod locality;
mod openings;
mod order;
mod pass;
mod placement;
mod preempt;
mod queue;
mod resume;
mod review;
mod schedule;
mod short_first;
mod start;
mod waiting;

use self::cycle::Cycle;
use crate::dependency::Dependencies;
use crate::model::{Plan, Snapshot};

/// Decides what starts, what is preempted, what is booked, and why the rest waits. One snapshot gives one plan.
pub fn plan(snapshot: &Snapshot) -> Plan {
    run_cycle(snapshot, false)
}

/// As [`plan`], but a job takes the first nodes by name that have room. The simulator compares the two.
pub fn plan_first_fit(snapshot: &Snapshot) -> Plan {
    run_cycle(snapshot, true)
}

fn run_cycle(snapshot: &Snapshot, first_fit: bool) -> Plan {
    // One pass, since a long queue does not fit the CPU's cache.
    let (mut pending, mut arrivals, mut dependents) = (Vec::with_capacity(snapshot.jobs.len()), Vec::new(), Vec::new());
    for job in snapshot.jobs.values().map(|job| &**job).filter(|job| !job.tasks.pending.is_empty()) {
        pending.push(job);
        arrivals.extend((!job.accepted).then_some(job));
        dependents.extend(job.dependency.is_some().then_some(job));
    }
    if pending.is_empty() && !snapshot.attempts.values().any(resume::wants_to_resume) {
        return Plan::default();
    }
    let dependencies = Dependencies::settle(snapshot, &dependents);
    let mut cycle = Cycle::new(snapshot, first_fit);
    admit::admit(&mut cycle, &mut pending, arrivals, &dependencies);
    let mut queue = order::order(&mut cycle, &pending, &dependencies);
    schedule::schedule(&mut cycle, &mut queue);
    waiting::list_waiting(&mut cycle, queue);
    cycle.review.note_site();
    Plan { outcomes: dependencies.changed, review_at: cycle.review.at, ..cycle.plan }
}
