//! Ends the waiting jobs that asked for it: by a deadline, or by a dependency that will never hold. Queues a job with a
//! crontab's times again once it has ended.

use std::collections::HashSet;

use hpcq_api::deadline::{self, latest_start};
use hpcq_api::status::JobState;
use hpcq_sched::{Plan, Reason};
use hpcq_types::{Instant, JobId, Seconds};

use super::Jobs;
use crate::owners::{Planner, leave_out};

/// A job whose waiting tasks are to end, with their state, a reason code and its sentence.
pub struct Ending(JobId, JobState, &'static str, String);

/// Takes out of the plan what would end after a deadline, and shortens the limits of jobs that allow it.
///
/// Pass the result to [`end_waiting`] once the plan is applied, so that nothing overwrites its reasons.
pub fn find(jobs: &Jobs, plan: &mut Plan, planner: &mut Planner, now: Instant) -> Vec<Ending> {
    let mut endings = Vec::new();
    let missed = |id, message| Ending(id, JobState::Deadline, deadline::REASON, message);
    for start in &mut plan.starts {
        let Some((job, deadline)) = jobs.get(start.task.job).and_then(|job| Some((job, job.deadline?))) else {
            continue;
        };
        match latest_start(job.parsed(), deadline, Some(start.terms.time_limit), now) {
            Ok(_) => start.terms.time_limit = start.terms.time_limit.min(deadline - now),
            Err(message) => endings.push(missed(job.id(), message)),
        }
    }
    for waiting in &plan.waiting {
        let Some(job) = jobs.get(waiting.job) else { continue };
        match job.deadline.map(|deadline| latest_start(job.parsed(), deadline, waiting.resolved.time_limit, now)) {
            Some(Ok(latest)) => planner.replan_at(latest + Seconds(1)),
            Some(Err(message)) => endings.push(missed(job.id(), message)),
            None => {}
        }
        if let Reason::DependencyNeverSatisfied(_) = waiting.reason
            && job.spec.kill_on_invalid_dependency == Some(true)
        {
            let message = "cancelled as it asked, since its dependency can never hold".into();
            endings.push(Ending(job.id(), JobState::Cancelled, waiting.reason.code(), message));
        }
    }
    let late = endings.iter().filter(|ending| ending.1 == JobState::Deadline).map(|ending| ending.0);
    leave_out(plan, &HashSet::from_iter(late));
    endings
}

pub fn end_waiting(jobs: &mut Jobs, endings: Vec<Ending>, now: Instant) {
    for Ending(id, state, code, message) in endings {
        jobs.change(id, |job| job.end_pending(state, code, &message, now));
    }
}

/// Each waits until its end is stored, so that the next leader knows of the run as this one does.
pub fn queue_next_runs(jobs: &mut Jobs, now: Instant) {
    for id in std::mem::take(&mut jobs.recurring) {
        match jobs.get(id).filter(|job| job.awaits_next_run()) {
            Some(job) if job.is_unstored() => drop(jobs.recurring.insert(id)),
            Some(job) => {
                jobs.finished.remove(&(job.status.end_time.as_ref().map_or(now, crate::clock::instant), id));
                jobs.change(id, |job| job.queue_next_run(now));
            }
            None => {}
        }
    }
}
