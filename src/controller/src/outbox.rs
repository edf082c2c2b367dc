//! Keeps each object to one write at a time, and spaces out the retries of one that fails.

use std::collections::{HashMap, VecDeque};
use std::time::{Duration, Instant};

use hpcq_types::{AttemptId, JobId, Name};

use crate::observe::Orders;
use crate::writes::Write;

const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Target {
    Job(JobId),
    Pod(AttemptId, u32),
    Node(Name),
    /// By uid.
    Claim(String),
    Volume(String),
    /// By namespace and name.
    NewClaim(Name, String),
    /// By uid, as is the next.
    FinishedPod(String),
    Secret(String),
    Namespace(Name),
    /// By namespace, as is the next.
    Quota(Name),
    DisruptionBudget(Name),
    ViewerBinding(u8),
    Counter,
    Ledger(Name),
    /// By kind and name.
    Policy((Name, Name)),
}

/// What a write's success means.
#[derive(Debug)]
pub enum Effect {
    /// The job's status is stored as of this revision.
    Recorded(u64),
    Created,
    Ordered(Orders),
    Deleted,
    Released,
    Stored,
}

pub struct Letter {
    pub target: Target,
    pub effect: Effect,
    pub write: Write,
}

#[derive(Default)]
pub struct Outbox {
    queue: VecDeque<Letter>,
    busy: HashMap<Target, Lane>,
}

#[derive(Default)]
struct Lane {
    failures: u32,
    /// `None` while a write is queued or on its way.
    free_at: Option<Instant>,
}

impl Outbox {
    pub fn is_free(&self, target: &Target) -> bool {
        self.busy.get(target).is_none_or(|lane| lane.free_at.is_some_and(|free_at| free_at <= Instant::now()))
    }

    pub fn post(&mut self, target: Target, effect: Effect, write: Write) {
        let letter = self.address(target, effect, write);
        self.queue.push_back(letter);
    }

    /// Returns whether it was.
    pub fn post_if_free(&mut self, target: Target, effect: Effect, write: impl FnOnce() -> Write) -> bool {
        let is_free = self.is_free(&target);
        if is_free {
            self.post(target, effect, write());
        }
        is_free
    }

    /// For a write that the caller sends itself.
    pub fn address(&mut self, target: Target, effect: Effect, write: Write) -> Letter {
        self.busy.entry(target.clone()).or_default().free_at = None;
        Letter { target, effect, write }
    }

    pub fn take(&mut self) -> Option<Letter> {
        self.queue.pop_front()
    }

    pub fn succeeded(&mut self, target: &Target) {
        self.busy.remove(target);
    }

    /// After a write that succeeded, keeps the next one back for a time.
    pub fn rest(&mut self, target: Target, pause: Duration) {
        self.busy.insert(target, Lane { failures: 0, free_at: Some(Instant::now() + pause) });
    }

    pub fn failed(&mut self, target: Target) {
        let lane = self.busy.entry(target).or_default();
        let pause = FIRST_PAUSE.saturating_mul(2u32.saturating_pow(lane.failures)).min(LONGEST_PAUSE);
        *lane = Lane { failures: lane.failures.saturating_add(1), free_at: Some(Instant::now() + pause) };
    }

    /// When a retry next falls due. Forgets targets that nobody came back for.
    pub fn next_retry(&mut self) -> Option<Instant> {
        let now = Instant::now();
        self.busy.retain(|_, lane| lane.free_at.is_none_or(|free_at| now < free_at + LONGEST_PAUSE));
        self.busy.values().filter_map(|lane| lane.free_at).filter(|free_at| *free_at > now).min()
    }
}
