//! Keeps a job that has waited very long from losing a shared allowance, piece by piece, to smaller jobs.

use hpcq_types::Job;

use super::fit::Placement;
use super::schedule::Pass;
use crate::policy::{Choice, Route};
use crate::reason::{Fault, Reason};

impl<'a> Pass<'_, 'a> {
    fn is_starving(&self, job: &Job, route: &Route<'a>) -> bool {
        self.cycle.router.priorities.of_job(crate::policy::Standing::of(job, self.cycle.snapshot.now), route).starving
    }

    /// Later jobs may take no more of the allowance that it waits for, so that enough of it comes free.
    pub fn claim_allowance(&mut self, job: &Job, route: &Route<'a>, choice: &Choice<'a>, reason: &Reason) {
        if let Reason::Limit(breach) = reason
            && breach.fault == Fault::InUse
            && self.is_starving(job, route)
        {
            self.cycle.tally.claim(&choice.groups, breach, job.id);
        }
    }

    /// A booking holds only nodes. This keeps the job's part of each allowance too.
    pub fn keep_allowance(&mut self, job: &Job, route: &Route<'a>, choice: &Choice<'a>, placement: &Placement) {
        if self.is_starving(job, route) {
            self.cycle.tally.add(&choice.groups, &placement.shares);
        }
    }
}
