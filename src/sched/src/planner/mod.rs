//! One scheduling cycle. `docs/dev/scheduling-internals.md` describes the algorithm and its bounds.
//!
//! The steps are `admit`, `order`, `schedule` and `waiting`. For each task, `schedule` tries `start`, and then `book`
//! and `preempt`. A start behind a booking is backfill, and `start` sees to it that it delays none.

mod admit;
mod book;
mod candidate;
mod cycle;
mod fit;
mod locality;
mod order;
mod pass;
mod placement;
mod preempt;
mod queue;
mod review;
mod schedule;
mod short_first;
mod start;
mod starving;
mod waiting;

use self::cycle::Cycle;
use self::review::Review;
use crate::dependency::Dependencies;
use crate::model::{Plan, Rank, Snapshot};

/// Decides what starts, what is preempted, what is booked, and why the rest waits. One snapshot gives one plan.
pub fn plan(snapshot: &Snapshot) -> Plan {
    run_cycle(snapshot, None)
}

/// As [`plan`], with each node's rank passed through `rerank`, so that another choice of nodes can be compared.
pub fn plan_with_ranks(snapshot: &Snapshot, rerank: fn(Rank) -> Rank) -> Plan {
    run_cycle(snapshot, Some(rerank))
}

fn run_cycle(snapshot: &Snapshot, rerank: Option<fn(Rank) -> Rank>) -> Plan {
    // One pass, since a long queue does not fit the CPU's cache.
    let (mut pending, mut arrivals, mut dependents) = (Vec::with_capacity(snapshot.jobs.len()), Vec::new(), Vec::new());
    for job in snapshot.jobs.values().map(|job| &**job).filter(|job| !job.tasks.pending.is_empty()) {
        pending.push(job);
        arrivals.extend((!job.accepted).then_some(job));
        dependents.extend(job.dependency.is_some().then_some(job));
    }
    if pending.is_empty() {
        return Plan::default();
    }
    let dependencies = Dependencies::settle(snapshot, &dependents);
    let (mut cycle, mut review) = (Cycle::new(snapshot, rerank), Review::new(snapshot));
    let admission = admit::admit(&mut cycle, pending, arrivals, &dependencies);
    let mut queue = order::order(&mut cycle, &admission.queued, &dependencies, &mut review);
    let decisions = schedule::schedule(&mut cycle, &mut queue);
    let eligibility = std::mem::take(&mut queue.eligibility);
    let waiting = waiting::list_waiting(&cycle, queue, &mut review);

    Plan {
        review_at: review.next(),
        accepted: admission.accepted,
        rejected: admission.rejected,
        outcomes: dependencies.changed,
        eligibility,
        starts: decisions.starts,
        preemptions: decisions.preemptions,
        bookings: decisions.bookings.into_iter().flatten().collect(),
        waiting,
    }
}
