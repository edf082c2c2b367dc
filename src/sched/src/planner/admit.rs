//! Accepts or rejects new jobs. Only policy rejects a job, and only here.

use foldhash::HashMap;
use hpcq_types::{Job, PartitionState};
use itertools::Itertools;

use super::cycle::Cycle;
use crate::catalog::Named;
use crate::dependency::{Dependencies, Graph};
use crate::model::Snapshot;
use crate::policy::{Group, GroupKey, Membership, Obstacle, Route};
use crate::reason::{Measure, Reason};

/// Unfinished tasks in each group that limits them.
type Submitted<'a> = HashMap<GroupKey<'a>, u64>;

/// Judges the `arrivals` in order, and takes those that it rejects out of `pending`.
pub fn admit<'a>(cycle: &mut Cycle<'a>, pending: &mut Vec<&Job>, arrivals: Vec<&'a Job>, dependencies: &Dependencies) {
    let mut graph = Graph::default();
    if arrivals.iter().any(|job| job.dependency.is_some()) {
        pending.iter().filter(|job| job.accepted).for_each(|job| graph.add(dependencies, job));
    }
    // Counted only once an arrival is subject to such a limit.
    let mut submitted = None;

    for job in arrivals {
        let routes = cycle.router.routes(&mut cycle.cluster, job);
        if submitted.is_none() && !counted_in(cycle.snapshot, job, &routes).is_empty() {
            submitted = Some(count_submitted(cycle));
        }
        let mut refusals = routes.iter().map(|route| refusal(cycle, job, route, submitted.as_ref()));
        let refusal = refusals.next().flatten().filter(|_| refusals.all(|refusal| refusal.is_some()));
        let refusal = refusal.or_else(|| dependencies.unknown_target(job));
        let refusal = refusal.or_else(|| Some(Reason::DependencyCycle { through: graph.cycle(dependencies, job)? }));
        if let Some(reason) = refusal {
            cycle.plan.rejected.insert(job.id, reason);
        } else {
            cycle.plan.accepted.push(job.id);
            graph.add(dependencies, job);
            submitted.iter_mut().for_each(|submitted| count(cycle.snapshot, submitted, job, &routes));
        }
    }
    if !cycle.plan.rejected.is_empty() {
        pending.retain(|job| !cycle.plan.rejected.contains_key(&job.id));
    }
}

/// Why policy rejects the job on this route. A job is rejected only if all its routes do.
fn refusal<'a>(cycle: &Cycle<'a>, job: &Job, route: &Route<'a>, submitted: Option<&Submitted<'a>>) -> Option<Reason> {
    if let Some(partition) = route.partition.filter(|partition| partition.state == PartitionState::Draining) {
        return Some(Reason::PartitionDraining { partition: partition.label() });
    }
    let choice = match &route.choice {
        Ok(choice) => choice,
        Err(Obstacle::Absence(_)) => return None,
        Err(Obstacle::Policy(reason)) => return Some(reason.clone()),
    };
    if let Err(reason @ (Reason::AccountExpired { .. } | Reason::BudgetSpent(_))) = cycle.budgets.is_open(choice) {
        return Some(reason);
    }
    choice.groups.iter().find_map(|group| {
        let held = submitted?.get(&group.key).copied().unwrap_or(0);
        let allowed = group.allows(Measure::SubmittedJobs, held, job.tasks.unfinished(), group.limits.submitted_jobs?);
        allowed.err().map(Reason::Limit)
    })
}

fn count_submitted<'a>(cycle: &mut Cycle<'a>) -> Submitted<'a> {
    let mut submitted = Submitted::default();
    for job in cycle.snapshot.jobs.values().filter(|job| job.tasks.unfinished() > 0) {
        if job.accepted || cycle.plan.accepted.binary_search(&job.id).is_ok() {
            count(cycle.snapshot, &mut submitted, job, &cycle.router.routes(&mut cycle.cluster, job));
        }
    }
    submitted
}

fn count<'a>(snapshot: &'a Snapshot, submitted: &mut Submitted<'a>, job: &'a Job, routes: &[Route<'a>]) {
    for key in counted_in(snapshot, job, routes) {
        *submitted.entry(key).or_default() += job.tasks.unfinished();
    }
}

/// The groups that limit submitted jobs and that the job may run in, each once.
fn counted_in<'a>(snapshot: &'a Snapshot, job: &'a Job, routes: &[Route<'a>]) -> Vec<GroupKey<'a>> {
    let groups = |route: &Route<'a>| {
        let &Route { partition, qos, account, .. } = route;
        let membership = Membership { partition, qos, account, account_name: &account?.name, user: &job.user };
        Some(Group::all(snapshot, membership))
    };
    let limited = routes.iter().filter_map(groups).flatten().filter(|group| group.counted().submitted_jobs.is_some());
    limited.map(|group| group.key).unique().collect()
}
