//! Who is admitted, who may start, and who is owed a reason.

use std::cell::LazyCell;
use std::collections::{BTreeMap, BTreeSet};

use hpcq_types::dependency::Term;
use hpcq_types::{Job, JobId, Name};

use super::{Claim, Findings, Rule, Verdict, require};
use crate::model::{Plan, Snapshot};

pub(super) fn check(snapshot: &Snapshot, plan: &Plan, claims: &[Claim], found: &mut Findings) {
    let admitted = admission(snapshot, plan, found);
    let is_accepted = |job: &Job| job.accepted || admitted.contains(&job.id);
    let first_of_name = LazyCell::new(|| first_unfinished_of_each_name(snapshot, plan));
    let is_single = |job: &Job| first_of_name.get(&(&job.user, &job.job_name)).is_none_or(|first| *first >= job.id);

    let mut placed = BTreeSet::new();
    let mut started = BTreeMap::<JobId, u64>::new();
    for claim in claims {
        let (job, index) = (claim.job, claim.task.index);
        let is_task_held = job.adjustment.as_ref().is_some_and(|it| it.held_tasks.contains(index));
        let mut verdict = require!(placed.insert(claim.task), "has task {index} placed twice")
            .and(require!(is_accepted(job), "is placed without having been accepted"))
            .and(require!(job.tasks.pending.contains(index), "has no pending task {index}"))
            .and(require!(!job.held && !job.blocked && !is_task_held, "is placed while held"))
            .and(require!(claim.from >= snapshot.now, "is booked in the past"))
            .and(require!(job.begin.max(job.retry_at) <= Some(claim.from), "is placed before its begin time"));
        if claim.is_start {
            let count = started.entry(job.id).or_default();
            *count += 1;
            verdict = verdict.and(throttle(job, *count)).and(dependency(snapshot, plan, claim, &is_single));
        }
        found.note(claim, Rule::Readiness, verdict);
    }

    let mut reasons = BTreeMap::<JobId, u64>::new();
    for waiting in &plan.waiting {
        *reasons.entry(waiting.job).or_default() += 1;
    }
    for job in snapshot.jobs.values() {
        let waits = is_accepted(job) && job.tasks.pending.len() > started.get(&job.id).copied().unwrap_or(0);
        let (given, owed) = (reasons.remove(&job.id).unwrap_or(0), u64::from(waits));
        if given != owed {
            found.add(job.id, Rule::Reason, format!("has {given} reasons to wait, and should have {owed}"));
        }
    }
    for job in reasons.into_keys() {
        found.add(job, Rule::Reason, "has a reason to wait, but does not exist");
    }
}

/// Returns the arrivals that the plan accepts.
fn admission(snapshot: &Snapshot, plan: &Plan, found: &mut Findings) -> BTreeSet<JobId> {
    let mut decided = BTreeSet::new();
    for &id in plan.accepted.iter().chain(plan.rejected.keys()) {
        if snapshot.jobs.get(&id).is_none_or(|job| job.accepted) {
            found.add(id, Rule::Admission, "is accepted or rejected, but is no new arrival");
        } else if !decided.insert(id) {
            found.add(id, Rule::Admission, "is accepted or rejected twice");
        }
    }
    for job in snapshot.jobs.values() {
        if !job.accepted && !job.tasks.pending.is_empty() && !decided.contains(&job.id) {
            found.add(job.id, Rule::Admission, "has arrived, and is neither accepted nor rejected");
        }
    }
    plan.accepted.iter().copied().collect()
}

fn unfinished_tasks(job: &Job) -> u64 {
    job.tasks.all.len().saturating_sub(job.tasks.succeeded.len() + job.tasks.failed.len())
}

fn throttle(job: &Job, started: u64) -> Verdict {
    let Some(throttle) = job.array.and_then(|array| array.throttle) else { return Ok(()) };
    let running = unfinished_tasks(job).saturating_sub(job.tasks.pending.len()) + started;
    require!(running <= u64::from(throttle), "would run {running} tasks with a throttle of {throttle}")
}

fn first_unfinished_of_each_name<'a>(snapshot: &'a Snapshot, plan: &Plan) -> BTreeMap<(&'a Name, &'a Name), JobId> {
    let mut first = BTreeMap::new();
    for job in snapshot.jobs.values() {
        if unfinished_tasks(job) > 0 && !plan.rejected.contains_key(&job.id) {
            first.entry((&job.user, &job.job_name)).or_insert(job.id);
        }
    }
    first
}

fn dependency(snapshot: &Snapshot, plan: &Plan, claim: &Claim, is_single: &impl Fn(&Job) -> bool) -> Verdict {
    let Some(dependency) = claim.job.dependency.as_ref().filter(|dependency| !dependency.terms.is_empty()) else {
        return Ok(());
    };
    let outcomes = plan.outcomes.get(&claim.job.id).unwrap_or(&claim.job.outcomes);
    let holds = |(position, term): (usize, &Term)| {
        let recorded = outcomes
            .get(position)
            .is_some_and(|outcome| outcome.met.contains(claim.task.index) && outcome.not_before <= Some(snapshot.now));
        recorded || (*term == Term::Singleton && is_single(claim.job))
    };
    let mut terms = dependency.terms.iter().enumerate();
    let met = if dependency.any { terms.any(holds) } else { terms.all(holds) };
    require!(met, "starts before its dependency is met")
}
