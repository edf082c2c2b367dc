//! Keeps a job that has waited very long from losing a shared allowance, piece by piece, to smaller jobs.

use hpcq_types::Job;

use super::cycle::Cycle;
use super::placement::Placement;
use crate::policy::{Choice, JobFactors, Route};
use crate::reason::{Fault, Reason};

fn is_starving<'a>(cycle: &Cycle<'a>, job: &Job, route: &Route<'a>) -> bool {
    cycle.router.priorities.of_job(JobFactors::of(job, cycle.snapshot.now), route).starving
}

/// If a group's limit stops a starving job, later jobs may take no more of that limit, so that enough comes free.
pub fn claim_allowance<'a>(cycle: &mut Cycle<'a>, job: &Job, route: &Route<'a>, choice: &Choice<'a>, reason: &Reason) {
    if let Reason::Limit(breach) = reason
        && breach.fault == Fault::InUse
        && is_starving(cycle, job, route)
    {
        cycle.group_usage.claim(&choice.groups, breach, job.id);
    }
}

/// Counts a starving job's booking against its groups' limits. Other bookings hold only nodes.
pub fn keep_allowance<'a>(
    cycle: &mut Cycle<'a>,
    job: &Job,
    route: &Route<'a>,
    choice: &Choice<'a>,
    placement: &Placement,
) {
    if is_starving(cycle, job, route) {
        cycle.group_usage.add(&choice.groups, &placement.shares);
    }
}
