//! One scheduling cycle. `docs/dev/scheduling-internals.md` describes the algorithm and its bounds.

mod admit;
mod book;
mod candidate;
mod decisions;
mod fit;
mod patience;
mod preempt;
mod promise;
mod queue;
mod review;
mod schedule;
mod short_first;
mod spare;
mod start;
mod starving;
mod victims;

use crate::cluster::Cluster;
use crate::dependency::Dependencies;
use crate::model::{Booking, Plan, Rank, Snapshot};
use crate::policy::{Budgets, Router, Tally};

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
    let (mut cycle, mut review) = (Cycle::new(snapshot), review::Review::new(snapshot));
    cycle.cluster.rerank = rerank;
    let admission = cycle.admit(pending, arrivals, &dependencies);
    let mut queue = cycle.order(&admission.queued, &dependencies, &mut review);
    let decisions = cycle.schedule(&mut queue);
    let eligibility = std::mem::take(&mut queue.eligibility);
    let waiting = cycle.explain(queue, &mut review);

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

/// The snapshot with this cycle's decisions laid over it.
struct Cycle<'a> {
    snapshot: &'a Snapshot,
    cluster: Cluster<'a>,
    router: Router<'a>,
    tally: Tally<'a>,
    budgets: Budgets<'a>,
    /// What the last plan booked for the task whose turn it is.
    promise: Option<&'a Booking>,
    evicted: Vec<spare::Evicted<'a>>,
}

impl<'a> Cycle<'a> {
    fn new(snapshot: &'a Snapshot) -> Self {
        Self {
            snapshot,
            cluster: Cluster::new(snapshot),
            router: Router::new(snapshot),
            tally: Tally::new(snapshot),
            budgets: Budgets::new(snapshot),
            promise: None,
            evicted: Vec::new(),
        }
    }
}
