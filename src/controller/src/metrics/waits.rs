//! Since when each job has been waiting for the cluster, rather than for something that its owner asked for.

use std::collections::HashMap;

use hpcq_sched::{Plan, Reason};
use hpcq_types::{Instant, Job, JobId, Seconds};

/// It is not stored, so a new leader goes by each job's age in the queue.
#[derive(Default)]
pub struct Waits {
    held_back_until: HashMap<JobId, Instant>,
}

impl Waits {
    pub fn follow(&mut self, plan: &Plan, now: Instant) {
        let earlier = std::mem::take(&mut self.held_back_until);
        self.held_back_until.reserve(earlier.len());
        for waiting in &plan.waiting {
            let by_choice = matches!(
                waiting.reason,
                Reason::Held
                    | Reason::HeldByAdministrator
                    | Reason::BeginTime { .. }
                    | Reason::ArrayThrottle { .. }
                    | Reason::Dependency(_)
                    | Reason::DependencyNeverSatisfied(_)
                    | Reason::DependencyCycle { .. }
            );
            let until = if by_choice { Some(now) } else { earlier.get(&waiting.job).copied() };
            self.held_back_until.extend(until.map(|until| (waiting.job, until)));
        }
    }

    /// A requeued job's wait begins anew, unless it is an array whose other tasks have been waiting all along.
    pub fn requeued(&mut self, job: &Job, now: Instant) {
        if job.tasks.pending.is_empty() {
            self.held_back_until.insert(job.id, now);
        }
    }

    pub fn of(&self, job: &Job, now: Instant) -> Seconds {
        let since = job.waiting_since(now);
        now - self.held_back_until.get(&job.id).map_or(since, |later| since.max(*later))
    }
}
