//! Puts the waiting jobs in the order in which they are tried.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::BTreeMap;

use foldhash::HashSet;
use hpcq_types::{Eligibility, IndexSet, Instant, Job, JobId, Phase, Qos};
use itertools::Itertools;

use super::adjust::adjust;
use super::candidate::Candidate;
use super::cycle::Cycle;
use super::demote::{Backlog, demote_over_share};
use super::queue::{Entry, Queue};
use super::short_first::promote_seniors;
use crate::catalog::Catalog;
use crate::cluster::planned_end;
use crate::dependency::{Dependencies, Readiness};
use crate::number::to_u32;
use crate::policy::{JobFactors, QueueKey, Route};
use crate::reason::Reason;

/// Sorts by tier, monthly quota and priority, with the exceptions for senior jobs and for preemptors.
pub fn order<'a>(cycle: &mut Cycle<'a>, jobs: &[&'a Job], dependencies: &Dependencies<'a>) -> Queue<'a> {
    let mut queue = Queue { entries: Vec::with_capacity(jobs.len()), candidates: Vec::new(), is_flooded: false };
    let mut backlog = Backlog::default();
    let (now, stopping_jobs) = (cycle.snapshot.now, jobs_with_stopping_attempts(cycle));
    let mut is_any_adjusted = false;
    for &job in jobs {
        is_any_adjusted |= job.adjustment.as_ref().is_some_and(|it| it.priority.is_some() || it.top.is_some());
        cycle.review.note_job(job, dependencies);
        let (id, factors) = (cycle.router.find(&mut cycle.cluster, job), JobFactors::of(job, now));
        let (routes, readiness) = (cycle.router.get(id), readiness_of(cycle, job, dependencies));
        cycle.plan.eligibility.extend(new_eligibility(job, &readiness, now).map(|new| (job.id, new)));
        backlog.add(id, job, &readiness);
        let is_free = readiness.others.is_none() && !readiness.ready.is_empty() && !stopping_jobs.contains(&job.id);
        let is_plain = is_free && job.accepted && job.array.is_none() && routes.len() == 1;
        let candidate = (!is_plain).then(|| to_u32(queue.candidates.len()));
        if !is_plain {
            queue.candidates.push(Candidate::new(job, routes.clone(), readiness));
        }
        for (place, route) in (0..).zip(routes.iter()) {
            let order = QueueKey::of(job, &cycle.router.priorities.of_job(factors, route));
            queue.entries.push(Entry { order, job, factors, routes: id, route: place, candidate });
        }
    }
    hold_back_stopping(cycle, &mut queue);
    demote_over_share(cycle, &backlog, &mut queue);
    if is_any_adjusted {
        adjust(cycle, &mut queue);
    }
    promote_seniors(cycle, &mut queue);
    queue.entries = sorted(&queue.entries);
    put_preemptors_first(cycle, &mut queue);
    queue
}

/// Sorts plain numbers, which is much faster than sorting the entries. Equal ranks mostly come in order already.
fn sorted<'a>(entries: &[Entry<'a>]) -> Vec<Entry<'a>> {
    const POSITION_BITS: u32 = 31;
    let numbers = entries.iter().zip(0..).map(|(entry, position)| entry.order.rank() << POSITION_BITS | position);
    let mut sorted = Vec::from_iter(numbers.sorted_unstable().map(|it| entries[(it % (1 << POSITION_BITS)) as usize]));
    for equals in sorted.chunk_by_mut(|one, other| one.order.rank() == other.order.rank()) {
        equals.sort_unstable_by_key(|entry| (entry.order, entry.route));
    }
    sorted
}

/// The jobs that have an attempt that is stopping, or that have preempted and wait for their room.
fn jobs_with_stopping_attempts(cycle: &Cycle) -> HashSet<JobId> {
    let tasks = cycle.snapshot.attempts.values().flat_map(|attempt| match attempt.phase {
        Phase::Stopping { preemptor, .. } => [Some(attempt.id.task), preemptor],
        _ => [None, attempt.suspension.and_then(|suspension| suspension.preemptor)],
    });
    let booked = cycle.snapshot.bookings.values().filter(|booking| booking.victim.is_some());
    tasks.flatten().chain(booked.map(|booking| booking.task)).map(|task| task.job).collect()
}

/// Which pending tasks no hold, dependency, begin time or retry pause keeps back.
fn readiness_of<'a>(cycle: &Cycle<'a>, job: &'a Job, dependencies: &Dependencies<'a>) -> Readiness<'a> {
    let later = |at: Option<Instant>| at.filter(|at| *at > cycle.snapshot.now);
    let closed = |reason| Readiness { ready: Cow::Owned(IndexSet::new()), others: Some(reason) };
    if job.held || job.blocked {
        let by_administrator = job.adjustment.as_ref().is_some_and(|it| it.held_by_administrator);
        return closed(if by_administrator { Reason::HeldByAdministrator } else { Reason::Held });
    }
    let mut readiness = dependencies.readiness(job);
    if let Some(held) = job.adjustment.as_ref().map(|it| &it.held_tasks).filter(|it| !it.is_disjoint(&readiness.ready))
    {
        // While a task could still run, the job must not look as if none can.
        let others = readiness.others.filter(|reason| !matches!(reason, Reason::DependencyNeverSatisfied(_)));
        readiness = Readiness { ready: Cow::Owned(&*readiness.ready - held), others: others.or(Some(Reason::Held)) };
    }
    match (later(job.begin), later(job.retry_at)) {
        _ if readiness.ready.is_empty() => readiness,
        (Some(at), _) => closed(Reason::BeginTime { at }),
        (_, Some(at)) => closed(Reason::Retry { at }),
        _ => readiness,
    }
}

/// Holds back each task whose last attempt is still stopping, unless that is stuck. Two attempts would write the same
/// files.
fn hold_back_stopping<'a>(cycle: &Cycle<'a>, queue: &mut Queue<'a>) {
    for attempt in cycle.snapshot.attempts.values() {
        let stopping = matches!(attempt.phase, Phase::Stopping { .. }) && !attempt.shares.is_empty();
        if stopping
            && planned_end(attempt, cycle.snapshot) != Instant::NEVER
            && let Ok(position) = queue.candidates.binary_search_by_key(&attempt.id.task.job, |it| it.job.id)
            && let candidate = &mut queue.candidates[position]
            && candidate.ready.contains(attempt.id.task.index)
        {
            candidate.take(attempt.id.task.index);
            candidate.held_back = Some(Box::new(Reason::Cleaning));
        }
    }
}

/// Moves each job ahead of the waiting jobs of its tier that its QOS could preempt. Otherwise a requeued victim
/// of higher priority would take its room back and be preempted again.
fn put_preemptors_first<'a>(cycle: &Cycle<'a>, queue: &mut Queue<'a>) {
    if cycle.snapshot.qoses.values().all(|qos| qos.preempts.is_empty()) {
        return;
    }
    let catalog = Catalog(cycle.snapshot);
    let route = |entry: &Entry<'a>| entry.route(&cycle.router);
    let mut first_preemptible = BTreeMap::new();
    for (position, entry) in queue.entries.iter().enumerate().filter(|(_, entry)| queue.has_ready_task(entry)) {
        if let Ok(choice) = &route(entry).choice
            && let Some(qos) = choice.qos
            && choice.is_preemptible()
        {
            first_preemptible.entry((choice.partition.priority_tier, &qos.name)).or_insert(position);
        }
    }

    let mut below = BTreeMap::new();
    let mut place = |position: usize, tier: u32, qos: &'a Qos| {
        let lower = below.entry(&qos.name).or_insert_with(|| {
            let mut lower = catalog.below(qos);
            lower.retain(|lower| catalog.below(lower).iter().all(|lowest| lowest.name != qos.name));
            lower
        });
        let firsts = lower.iter().filter_map(|lower| first_preemptible.get(&(tier, &lower.name)).copied());
        (firsts.fold(position, usize::min), Reverse(lower.len()))
    };
    let mut placed = Vec::with_capacity(queue.entries.len());
    for (position, entry) in queue.entries.iter().enumerate() {
        let Route { qos, priority, .. } = route(entry);
        placed.push((qos.map_or((position, Reverse(0)), |qos| place(position, priority.tier, qos)), *entry));
    }
    placed.sort_by_key(|(place, _)| *place);
    queue.entries = placed.into_iter().map(|(_, entry)| entry).collect();
}

fn new_eligibility(job: &Job, readiness: &Readiness, now: Instant) -> Option<Eligibility> {
    // The pause after a failed start is none of its owner's doing.
    let is_barred = readiness.ready.is_empty() && !matches!(readiness.others, Some(Reason::Retry { .. }));
    let was_barred = job.eligibility == Eligibility::Barred;
    (is_barred != was_barred).then_some(if is_barred { Eligibility::Barred } else { Eligibility::Since(now) })
}
