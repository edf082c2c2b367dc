//! What has become of one job in this cycle.

use std::borrow::Cow;
use std::rc::Rc;

use hpcq_types::{IndexSet, Instant, Job};

use crate::cluster::HolderId;
use crate::dependency::Readiness;
use crate::policy::Route;
use crate::reason::Reason;

/// A job that is being tried, with what its tasks have been given so far.
pub struct Candidate<'a> {
    pub job: &'a Job,
    pub routes: Rc<[Route<'a>]>,
    /// The tasks that may still be tried.
    pub ready: Cow<'a, IndexSet>,
    /// Why the pending tasks outside `ready` wait.
    pub held_back: Option<Box<Reason>>,
    pub started: u64,
    /// Tasks that have room held for them while their victims stop.
    pub preempting: u64,
    /// The booking of the first task in `ready`.
    pub booking: Option<HolderId>,
    pub wait: Option<WaitReason>,
}

/// Why a job waits in one of its partitions.
pub struct WaitReason {
    pub route: usize,
    pub reason: Reason,
    pub start: Option<Instant>,
}

impl WaitReason {
    /// Lower is closer to running.
    fn distance(&self) -> (bool, bool, Instant) {
        let preempting = matches!(self.reason, Reason::Preempting { .. });
        let queued = self.start.is_some() || self.is_for_room() || matches!(self.reason, Reason::Locality { .. });
        (!preempting, !queued, self.start.unwrap_or(Instant::NEVER))
    }

    pub fn is_for_room(&self) -> bool {
        matches!(self.reason, Reason::Priority { .. } | Reason::Resources { .. } | Reason::Licenses { .. })
    }
}

impl<'a> Candidate<'a> {
    pub fn new(job: &'a Job, routes: Rc<[Route<'a>]>, Readiness { ready, others }: Readiness<'a>) -> Self {
        let held_back = others.map(Box::new);
        Self { job, routes, ready, held_back, started: 0, preempting: 0, booking: None, wait: None }
    }

    /// Records why it waits. Of several partitions' reasons, the one that is closest to running is kept.
    pub fn waits(&mut self, wait: WaitReason) {
        if self.wait.as_ref().is_none_or(|earlier| wait.distance() < earlier.distance()) {
            self.wait = Some(wait);
        }
    }

    /// Removes a task from those to be tried, and forgets why that task waited.
    pub fn take(&mut self, index: u32) {
        self.ready.to_mut().remove(index);
        self.wait.take_if(|wait| !matches!(wait.reason, Reason::Preempting { .. }));
    }

    /// The reason to wait, if an array already runs as many tasks as it may.
    pub fn throttled(&self) -> Option<Reason> {
        let (limit, tasks) = (self.job.array?.throttle?, &self.job.tasks);
        let running = tasks.unfinished().saturating_sub(tasks.pending.len()) + self.started + self.preempting;
        (running >= limit.into()).then_some(Reason::ArrayThrottle { limit })
    }
}
