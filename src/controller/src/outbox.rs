//! Keeps each object to one write at a time, and spaces out the retries of one that fails.

use std::collections::{HashMap, VecDeque};
use std::time::{Duration, Instant};

use hpcq_types::{AttemptId, JobId, Name};

use crate::observe::Orders;
use crate::pod::HookKind;
use crate::writes::Write;

const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

/// The object that a write changes.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Target {
    Job(JobId),
    Pod(AttemptId, u32),
    Node(Name),
    /// By uid.
    Claim(String),
    Volume(String),
    /// By namespace and name.
    NewClaim(Name, String),
    /// By namespace and uid.
    ProvidedClaim(Name, String),
    /// The pod of a prolog or epilog that is to be created, by its attempt and rank.
    NewHook(AttemptId, u32, HookKind),
    /// By uid, as are the next two.
    Hook(String),
    FinishedPod(String),
    Secret(String),
    Namespace(Name),
    ViewerBinding(u8),
    /// By namespace, as is the next.
    Quota(Name),
    DisruptionBudget(Name),
    Counter,
    Ledger(Name),
    Adjustment(Name),
    /// The next batch for the history server.
    History,
    /// The copy of a piece of a script, by the piece's namespace and name.
    Script((Name, String)),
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
    /// To freeze a pod, to kill it, or with `None` to let it run.
    ToldAgent(Option<&'static str>),
    Deleted,
    Released,
    /// Any other write. Its target says all that there is to know.
    Stored,
}

/// A write that has yet to be sent. Its answer comes back with the same target and effect.
pub struct PendingWrite {
    pub target: Target,
    pub effect: Effect,
    pub write: Write,
}

#[derive(Default)]
pub struct Outbox {
    queue: VecDeque<PendingWrite>,
    busy: HashMap<Target, Busy>,
}

/// An object that has a write under way, or is in the pause after one.
#[derive(Default)]
struct Busy {
    failures: u32,
    /// `None` while a write is queued or on its way.
    free_at: Option<Instant>,
}

impl Outbox {
    pub fn is_free(&self, target: &Target) -> bool {
        self.busy.get(target).is_none_or(|busy| busy.free_at.is_some_and(|free_at| free_at <= Instant::now()))
    }

    pub fn post(&mut self, target: Target, effect: Effect, write: Write) {
        let pending = self.mark_busy(target, effect, write);
        self.queue.push_back(pending);
    }

    /// For a write whose effect is [`Effect::Stored`]. Returns whether it was posted.
    pub fn post_if_free(&mut self, target: Target, write: Write) -> bool {
        let is_free = self.is_free(&target);
        if is_free {
            self.post(target, Effect::Stored, write);
        }
        is_free
    }

    /// For a write that the caller sends itself, and so does not go through the queue.
    pub fn mark_busy(&mut self, target: Target, effect: Effect, write: Write) -> PendingWrite {
        self.busy.entry(target.clone()).or_default().free_at = None;
        PendingWrite { target, effect, write }
    }

    pub fn take(&mut self) -> Option<PendingWrite> {
        self.queue.pop_front()
    }

    pub fn succeeded(&mut self, target: &Target) {
        self.busy.remove(target);
    }

    /// After a write that succeeded, keeps the next one back for a time.
    pub fn rest(&mut self, target: Target, pause: Duration) {
        self.busy.insert(target, Busy { failures: 0, free_at: Some(Instant::now() + pause) });
    }

    pub fn failed(&mut self, target: Target) {
        let busy = self.busy.entry(target).or_default();
        let pause = FIRST_PAUSE.saturating_mul(2u32.saturating_pow(busy.failures)).min(LONGEST_PAUSE);
        *busy = Busy { failures: busy.failures.saturating_add(1), free_at: Some(Instant::now() + pause) };
    }

    /// When a retry next falls due. Forgets targets that nobody came back for.
    pub fn next_retry(&mut self) -> Option<Instant> {
        let now = Instant::now();
        self.busy.retain(|_, busy| busy.free_at.is_none_or(|free_at| now < free_at + LONGEST_PAUSE));
        self.busy.values().filter_map(|busy| busy.free_at).filter(|free_at| *free_at > now).min()
    }
}

#[cfg(test)]
mod testing {
    impl super::Outbox {
        /// As if every pause were over.
        pub fn end_pauses(&mut self) {
            self.busy.retain(|_, busy| busy.free_at.is_none());
        }
    }
}
