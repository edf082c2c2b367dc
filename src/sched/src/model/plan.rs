//! The planner's answer. Applying it takes no further choice.

use std::collections::BTreeMap;
use std::sync::Arc;

use hpcq_types::{AttemptId, Eligibility, Instant, JobId, Name, Outcome, Seconds, Share, TaskId, Terms};

use crate::reason::Reason;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Plan {
    /// New arrivals that policy admits. They may start in this same plan.
    pub accepted: Vec<JobId>,
    pub rejected: BTreeMap<JobId, Reason>,
    /// Only those that changed. Store them as [`Job::outcomes`](hpcq_types::Job::outcomes).
    pub outcomes: BTreeMap<JobId, Vec<Outcome>>,
    /// Only where it changed. Store it as [`Job::eligibility`](hpcq_types::Job::eligibility).
    pub eligibility: Vec<(JobId, Eligibility)>,
    pub starts: Vec<Start>,
    pub preemptions: Vec<Preemption>,
    /// When suspended attempts get their cores back. Those whose time is now resume.
    pub resumptions: BTreeMap<AttemptId, Instant>,
    /// In the order that they were made.
    pub bookings: Vec<Booking>,
    /// Every accepted job that still has a pending task after `starts`, in queue order.
    pub waiting: Vec<Waiting>,
    /// The next time at which the plan may differ though nothing else has changed.
    pub review_at: Option<Instant>,
}

impl Plan {
    pub fn resumed(&self, now: Instant) -> impl Iterator<Item = AttemptId> {
        self.resumptions.iter().filter(move |(_, at)| **at <= now).map(|(id, _)| *id)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Start {
    pub task: TaskId,
    pub terms: Terms,
    /// In order of component and then of node name; the first is the head.
    pub shares: Vec<Share>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Preemption {
    pub victim: AttemptId,
    pub preemptor: TaskId,
    pub requeue: bool,
    /// The victim is frozen and not stopped. It may be frozen already, and then only stays so for longer.
    pub suspend: bool,
    /// Between the warning and TERM.
    pub grace: Seconds,
}

/// A future start that nothing later in the plan delays. Slurm calls it a backfill reservation.
#[derive(Clone, Debug, PartialEq)]
pub struct Booking {
    pub task: TaskId,
    pub start: Instant,
    pub terms: Terms,
    pub shares: Vec<Share>,
    /// The job that it has preempted, if any. The next plan then serves it first, though that job may have gone.
    pub victim: Option<JobId>,
}

impl Booking {
    pub fn share_on(&self, node: &Name) -> Option<&Share> {
        match self.shares.last() {
            Some(last) if last.component > 0 => self.shares.iter().find(|share| share.node == *node),
            _ => self.shares.binary_search_by_key(&node, |share| &share.node).ok().map(|place| &self.shares[place]),
        }
    }
}

/// Why a job's next task waits.
#[derive(Clone, Debug, PartialEq)]
pub struct Waiting {
    pub job: JobId,
    pub reason: Reason,
    pub estimated_start: Option<Instant>,
    /// Shared among jobs with equal requests, which makes a long queue's plan smaller and faster.
    pub resolved: Arc<Resolved>,
    pub priority: Priority,
}

/// A waiting job's references and defaults, as far as they resolve. A job that lists several partitions shows the one
/// that it is booked in.
#[derive(Debug, Default, PartialEq)]
pub struct Resolved {
    pub partition: Option<Name>,
    pub qos: Option<Name>,
    pub account: Option<Name>,
    pub time_limit: Option<Seconds>,
}

/// The weighted parts of a job's priority.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Priority {
    pub tier: u32,
    pub over_quota: bool,
    /// It goes ahead of weighted priority for its long wait.
    pub starving: bool,
    /// Its user has had more than a fair share, so it has no points for age or brevity.
    pub over_share: bool,
    pub age: u32,
    pub size: u32,
    pub partition: u32,
    pub qos: u32,
    pub fair_share: u32,
    pub quota: u32,
    pub brevity: u32,
    pub nice: i64,
}

impl Priority {
    pub fn total(&self) -> i64 {
        let parts = [self.age, self.size, self.partition, self.qos, self.fair_share, self.quota, self.brevity];
        parts.into_iter().map(i64::from).sum::<i64>() - self.nice
    }
}
