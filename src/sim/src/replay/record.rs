//! What happened in a replay.

use std::collections::BTreeMap;

use hpcq_sched::Reason;
use hpcq_types::{Instant, JobId, Name, Seconds, Terms, Usage};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Replay {
    pub jobs: BTreeMap<JobId, Record>,
    /// By account, at the end.
    pub usage: BTreeMap<Name, Usage>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Record {
    pub user: Name,
    pub submitted: Instant,
    /// In the order that they ended.
    pub runs: Vec<Run>,
    pub fate: Fate,
}

/// What became of a job in the end.
#[derive(Clone, Debug, PartialEq)]
pub enum Fate {
    /// Every task ran to an end.
    Ran,
    Rejected(Reason),
    /// A task can never start.
    NeverStarted(Reason),
}

/// One attempt at one task.
#[derive(Clone, Debug, PartialEq)]
pub struct Run {
    pub index: u32,
    pub start: Instant,
    pub end: Instant,
    /// How much of the time between the two it did not run.
    pub suspended: Seconds,
    pub cores: u64,
    pub terms: Terms,
    pub ending: Ending,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    Completed,
    Failed,
    Timeout,
    /// Preempted, to run again.
    Requeued,
    /// Preempted for good.
    Preempted,
}

impl Record {
    /// The last attempt of each task that came to an end.
    pub fn final_runs(&self) -> impl Iterator<Item = &Run> {
        self.runs.iter().filter(|run| run.ending != Ending::Requeued)
    }
}

impl Run {
    pub fn length(&self) -> Seconds {
        self.end - (self.start + self.suspended)
    }
}
