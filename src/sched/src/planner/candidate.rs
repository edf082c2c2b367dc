//! What has become of one job in this cycle.

use std::borrow::Cow;
use std::rc::Rc;

use hpcq_types::{IndexSet, Instant, Job};

use crate::cluster::HolderId;
use crate::dependency::Gate;
use crate::policy::Route;
use crate::reason::Reason;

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
    /// The booking of the first task in `ready`: its place among the bookings, and its holder.
    pub booking: Option<(usize, HolderId)>,
    pub verdict: Option<Verdict>,
}

/// Why a job waits in one of its partitions.
pub struct Verdict {
    pub route: usize,
    pub reason: Reason,
    pub start: Option<Instant>,
}

impl Verdict {
    /// Lower is closer to running.
    fn distance(&self) -> (bool, bool, Instant) {
        let preempting = matches!(self.reason, Reason::Preempting { .. });
        let queued =
            matches!(self.reason, Reason::Priority { .. } | Reason::Resources { .. } | Reason::Locality { .. })
                || self.start.is_some();
        (!preempting, !queued, self.start.unwrap_or(Instant::NEVER))
    }
}

impl<'a> Candidate<'a> {
    pub fn new(job: &'a Job, routes: Rc<[Route<'a>]>, Gate { ready, others }: Gate<'a>) -> Self {
        let held_back = others.map(Box::new);
        Self { job, routes, ready, held_back, started: 0, preempting: 0, booking: None, verdict: None }
    }

    /// Of several verdicts, the most hopeful stands.
    pub fn waits(&mut self, verdict: Verdict) {
        if self.verdict.as_ref().is_none_or(|earlier| verdict.distance() < earlier.distance()) {
            self.verdict = Some(verdict);
        }
    }

    /// Takes a task out of those to be tried. What was found so far was about that task.
    pub fn take(&mut self, index: u32) {
        self.ready.to_mut().remove(index);
        self.verdict.take_if(|verdict| !matches!(verdict.reason, Reason::Preempting { .. }));
    }

    /// It waits for room, and has not been booked.
    pub fn lacks_estimate(&self) -> bool {
        self.verdict.as_ref().is_some_and(|verdict| {
            verdict.start.is_none() && matches!(verdict.reason, Reason::Priority { .. } | Reason::Resources { .. })
        })
    }

    pub fn throttled(&self) -> Option<Reason> {
        let (limit, tasks) = (self.job.array?.throttle?, &self.job.tasks);
        let running = tasks.unfinished().saturating_sub(tasks.pending.len()) + self.started + self.preempting;
        (running >= limit.into()).then_some(Reason::ArrayThrottle { limit })
    }
}
