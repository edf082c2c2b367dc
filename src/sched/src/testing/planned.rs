//! Questions to ask of a plan.

use std::ops::Deref;

use hpcq_types::{Instant, JobId, Seconds, Share};

use crate::model::{Plan, Start, Waiting};
use crate::reason::Reason;

/// A plan that the checker has passed.
#[derive(Clone, Debug)]
pub struct Planned {
    pub(super) plan: Plan,
    pub(super) now: Instant,
}

impl Deref for Planned {
    type Target = Plan;

    fn deref(&self) -> &Plan {
        &self.plan
    }
}

impl Planned {
    pub fn starts(&self, job: JobId) -> bool {
        !self.started_tasks(job).is_empty()
    }

    pub fn started_tasks(&self, job: JobId) -> Vec<u32> {
        self.plan.starts.iter().filter(|start| start.task.job == job).map(|start| start.task.index).collect()
    }

    /// In the order that they were started.
    pub fn started_jobs(&self) -> Vec<JobId> {
        self.plan.starts.iter().map(|start| start.task.job).collect()
    }

    /// The start of a job that must start.
    #[track_caller]
    pub fn start(&self, job: JobId) -> &Start {
        let found = self.plan.starts.iter().find(|start| start.task.job == job);
        found.unwrap_or_else(|| panic!("job {job} does not start: {}", self.message(job)))
    }

    #[track_caller]
    pub fn nodes(&self, job: JobId) -> Vec<&str> {
        self.start(job).shares.iter().map(|share| &*share.node).collect()
    }

    /// On its first node.
    #[track_caller]
    pub fn share(&self, job: JobId) -> &Share {
        &self.start(job).shares[0]
    }

    /// The lists of its CPUs, NUMA nodes and GPUs on its first node.
    #[track_caller]
    pub fn ids(&self, job: JobId) -> [String; 3] {
        let layout = self.share(job).layout.as_ref().expect("a reported node");
        [&layout.cpus, &layout.numa_nodes, &layout.gpus].map(hpcq_types::IndexSet::kernel_list)
    }

    /// How long after the plan's time the job is booked.
    pub fn reserved_start(&self, job: JobId) -> Option<Seconds> {
        self.bookings.iter().find(|booking| booking.task.job == job).map(|booking| booking.start - self.now)
    }

    /// In order of id.
    pub fn victims(&self) -> Vec<JobId> {
        let mut victims: Vec<_> = self.preemptions.iter().map(|preemption| preemption.victim.task.job).collect();
        victims.sort();
        victims
    }

    /// The entry of a job that must wait.
    #[track_caller]
    pub fn waiting(&self, job: JobId) -> &Waiting {
        let found = self.plan.waiting.iter().find(|waiting| waiting.job == job);
        found.unwrap_or_else(|| panic!("job {job} does not wait; refusal: {:?}", self.rejected.get(&job)))
    }

    /// The code that the job waits with.
    pub fn waits_for(&self, job: JobId) -> Option<&'static str> {
        self.plan.waiting.iter().find(|waiting| waiting.job == job).map(|waiting| waiting.reason.code())
    }

    /// The code that the job is refused with.
    pub fn refuses(&self, job: JobId) -> Option<&'static str> {
        self.rejected.get(&job).map(Reason::code)
    }

    /// The sentence of a job that must wait or be refused.
    #[track_caller]
    pub fn message(&self, job: JobId) -> String {
        self.rejected.get(&job).unwrap_or_else(|| &self.waiting(job).reason).to_string()
    }

    /// The waiting jobs, in order.
    pub fn queue(&self) -> Vec<JobId> {
        self.plan.waiting.iter().map(|waiting| waiting.job).collect()
    }
}
