//! A start or a booking, with the job and the partition that it names.

use hpcq_types::{Instant, Job, Name, Partition, Qos, Request, Share, TaskId, Terms};

/// What the plan gives one task, from one time until another.
pub(super) struct Claim<'a> {
    pub(super) task: TaskId,
    pub(super) job: &'a Job,
    pub(super) partition: &'a Partition,
    /// `None` too if `terms` names one that does not exist.
    pub(super) qos: Option<&'a Qos>,
    pub(super) terms: &'a Terms,
    pub(super) shares: &'a [Share],
    pub(super) is_start: bool,
    pub(super) from: Instant,
    pub(super) until: Instant,
}

impl<'a> Claim<'a> {
    /// What each part asks for, with the shares that it got.
    pub(super) fn parts(&self) -> impl Iterator<Item = (&'a Request, &'a [Share])> {
        let (request, shares) = (&*self.job.request, self.shares);
        let end = move |number: u32| shares.iter().take_while(|share| share.component < number).count();
        let parts = [request].into_iter().chain(&request.components).zip(0..);
        parts.map(move |(part, number)| (part, &shares[end(number)..end(number + 1)]))
    }

    pub(super) fn gpu_resource(&self, share: &'a Share) -> &'a Name {
        share.gpu_resource.as_ref().unwrap_or(&self.partition.gpu_resource)
    }
}
