//! One attempt, from the decision to start it until its pods are released. All of it can be rebuilt from those pods.

mod charge;
#[cfg(test)]
mod clock_tests;
pub mod departure;
pub mod diagnose;
mod orders;
pub mod placement;
mod slot;
pub mod suspect;
pub mod suspension;
#[cfg(test)]
mod tests;
mod times;
pub mod verdict;

use std::collections::BTreeMap;

use hpcq_protocol::launch::SentSignal;
use hpcq_types::{Instant, Name, Seconds, Share};
pub use slot::{Presence, Slot};
pub use suspect::{Fault, Suspect};
use suspension::Suspension;
pub use verdict::{Next, Verdict};

use crate::node_clock::NodeClock;
use crate::observe::{OwnPod, PodProgress, PodView};
use crate::pod::{AttemptRecord, Blueprint, Cause, Stop};

#[derive(Default)]
pub struct Attempt {
    pub record: AttemptRecord,
    pub user: Name,
    /// By rank. After a change of leader, ranks whose pods were never created or are gone are missing. Boxed,
    /// since a tree with one entry has room for eleven.
    pub pods: BTreeMap<u32, Box<Slot>>,
    /// Only the leader that decided the start can create its pods. It is dropped once they are all seen.
    pub blueprint: Option<Box<Blueprint>>,
    /// Its place among the starts that this leader decided.
    pub sequence: u64,
    /// The claims that its pods mount.
    pub claims: Vec<String>,
    pub decided: Instant,
    pub time_limit: Seconds,
    pub started: Option<Instant>,
    pub ended: Option<Instant>,
    /// The last sign of life of a node that failed under it. Nothing after that is charged.
    pub free_from: Option<Instant>,
    /// It costs nothing, since a node failed under it.
    pub is_refunded: bool,
    pub stop: Option<Stop>,
    /// It goes on if a node other than its first fails.
    pub no_kill: bool,
    pub suspension: Suspension,
    /// What its owner has sent it. The job's spec holds these, so a new leader has the same.
    pub signals: Vec<SentSignal>,
    /// The job's status must be stored up to this revision before pods are created, and again before they are released.
    pub awaits_revision: u64,
    /// Its pods are not created until the partition's prolog has succeeded on all its nodes.
    pub awaits_prolog: bool,
}

impl Attempt {
    /// One that this leader did not start, and knows from a pod.
    pub fn found(user: Name, own: &OwnPod) -> Self {
        let record = own.record.attempt.clone();
        Self { time_limit: record.terms.time_limit, record, user, decided: own.created, ..Self::default() }
    }

    /// In order of rank.
    pub fn slots(&self) -> impl Iterator<Item = &Slot> {
        self.pods.values().map(|slot| &**slot)
    }

    pub fn shares(&self) -> Vec<Share> {
        self.slots().map(|slot| slot.share.clone()).collect()
    }

    /// Why it is to be stopped, if it is.
    pub fn cause(&self) -> Option<Cause> {
        self.stop.as_ref().map(|stop| stop.cause)
    }

    /// Whether it has a stop whose grace time is over.
    pub fn is_stopping(&self, now: Instant) -> bool {
        self.stop.as_ref().is_some_and(|stop| now >= stop.due)
    }

    /// How much of its time limit it had used by then.
    pub fn run_time(&self, until: Instant) -> Seconds {
        self.started.map_or(Seconds(0), |started| until - (started + self.suspension.length(until)))
    }

    /// Takes in one of its pods as the watch shows it.
    pub fn see(&mut self, pod: PodView, own: OwnPod) {
        let slot = self.pods.entry(own.record.rank).or_default();
        // The watch may lag behind our own patches, so orders are read only from a pod that another leader created.
        if slot.presence == Presence::Wanted {
            self.stop = self.stop.take().or(own.orders.stop.clone());
            self.time_limit = self.time_limit.max(Seconds(own.orders.control.time_limit_seconds.unwrap_or(0)));
            self.suspension.see(own.orders.control.suspensions);
            self.no_kill |= own.orders.control.no_kill;
            (slot.is_given_up, slot.left_after) = (own.orders.control.given_up, own.orders.control.left_after);
            slot.sent.orders = own.orders;
        }
        let reported = &mut slot.reported;
        (reported.created, reported.started, reported.ended) =
            (own.created, own.progress.started.or(reported.started), own.progress.ended);
        reported.was_seen_waiting |= reported.started.is_none();
        slot.progress = PodProgress {
            started: slot.progress.started,
            ended: slot.progress.ended.filter(|_| own.progress.ended.is_some()),
            ..own.progress
        };
        (slot.name, slot.uid, slot.requests, slot.finished) = (pod.name, pod.uid, pod.requests, pod.finished);
        (slot.confined, slot.has_finalizer, slot.presence) = (own.confined, own.has_finalizer, Presence::Seen);
        if !slot.observed {
            slot.share = own.record.share;
        }
        self.claims = own.claims;
        // From the end, since pods mostly turn up in order of rank.
        self.blueprint.take_if(|_| self.pods.values().rev().all(|slot| slot.presence == Presence::Seen));
    }

    /// Takes in the times that kubelets have reported since the last call.
    pub fn convert_times<'a>(&mut self, now: Instant, clock: impl Fn(&Name) -> Option<&'a NodeClock>) {
        for slot in self.pods.values_mut() {
            slot.reported.convert(&mut slot.progress, now, || clock(&slot.share.node).map(NodeClock::offset));
        }
    }

    /// Brings the start and the ends up to date. `lost_at` tells when a node was or will be declared lost.
    pub fn note_progress(&mut self, now: Instant, lost_at: impl Fn(&Name) -> Option<Instant>) {
        for slot in self.pods.values_mut().filter(|slot| slot.end.over_at.is_none()) {
            slot.note_end(now, lost_at(&slot.share.node));
        }
        if self.started.is_none() && self.is_whole() && self.slots().all(|slot| slot.progress.started.is_some()) {
            self.assume_started(None);
        }
    }

    /// Takes the last start that its pods show, or else the one in its job's status. Some pods may be gone by now.
    pub fn assume_started(&mut self, recorded: Option<Instant>) {
        self.started = self.slots().filter_map(|slot| slot.progress.started).max().or(recorded);
    }

    /// Stops it now, as its owner asks. That can cut short a victim's grace time. If the owner asks for a requeue, the
    /// cause stays preemption, so that the room is still held for the preemptor.
    pub fn stop_as_asked(&mut self, asked: Stop) {
        match &mut self.stop {
            Some(stop) if (stop.cause, asked.cause) == (Cause::PeerEnded, Cause::Cancelled) => *stop = asked,
            Some(stop) if asked.due >= stop.due => {}
            Some(stop) if asked.cause == Cause::Requeued => stop.due = asked.due,
            stop => *stop = Some(asked),
        }
    }

    /// Whether a pod is known for each rank.
    fn is_whole(&self) -> bool {
        self.pods.len() == self.record.pods as usize
    }

    /// When the last pod ended, once all have.
    pub fn end(&self) -> Option<Instant> {
        let ends = self.slots().map(Slot::ended_at);
        ends.collect::<Option<Vec<_>>>()?.into_iter().max()
    }
}
