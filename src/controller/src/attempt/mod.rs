//! One attempt, from the decision to start it until its pods are released. All of it can be rebuilt from those pods.

mod diagnose;
mod orders;
mod placement;
mod suspect;
#[cfg(test)]
mod tests;
mod times;
mod verdict;

use std::collections::BTreeMap;

use hpcq_protocol::launch::{Ending, SentSignal};
use hpcq_sched::Capacity;
use hpcq_types::{Charge, Instant, Name, Phase, Seconds, Share};
pub use suspect::{Fault, Suspect};
pub use verdict::{Next, Verdict};

use crate::observe::{Orders, OwnPod, PodProgress, PodView};
use crate::pod::{AttemptRecord, Blueprint, Cause, Stop};

/// How long the kubelet is given to report how a pod ended that was deleted by force, or is said to have finished.
const LAST_WORD: Seconds = Seconds(10);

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
    pub stop: Option<Stop>,
    /// What its owner has sent it. The job's spec holds these, so a new leader has the same.
    pub signals: Vec<SentSignal>,
    /// The job's status must be stored up to this revision before pods are created, and again before they are released.
    pub awaits_revision: u64,
}

/// One pod's place in an attempt.
#[derive(Debug, Default)]
pub struct Slot {
    pub name: String,
    pub share: Share,
    /// `share` is what the agent saw, and no longer the plan.
    pub observed: bool,
    /// The agent is to confine it.
    pub confined: bool,
    /// Its kubelet picks CPUs or GPUs, so the prediction holds only if pods arrive as planned.
    pub in_order: bool,
    pub presence: Presence,
    pub uid: String,
    pub requests: Capacity,
    /// Its times are the API server's.
    pub progress: PodProgress,
    pub reported: times::ReportedTimes,
    pub orders: Orders,
    pub finished: bool,
    pub has_finalizer: bool,
    pub deletion_sent: bool,
    pub release_sent: bool,
    /// When it was first known to be finished or gone.
    pub freed_at: Option<Instant>,
    /// The same once nothing more will be heard of it, or when it was given up.
    pub over_at: Option<Instant>,
    /// When its node, which is not ready, is declared lost.
    pub lost_by: Option<Instant>,
    pub node_lost: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Presence {
    #[default]
    Wanted,
    /// A request to create it may have got through.
    Requested,
    Created,
    Seen,
    Gone,
}

impl Slot {
    /// Whether its resources may still be in use. Neither a deletion nor a lost node frees them.
    pub fn holds_resources(&self) -> bool {
        !self.finished && self.presence != Presence::Gone
    }

    fn has_lost_peer(&self) -> bool {
        self.progress.report.as_ref().is_some_and(|report| report.ending == Ending::PeerLost)
    }

    /// A busy kubelet may send a stopped pod's phase with the container's older state, and its end a moment later.
    fn awaits_last_word(&self) -> bool {
        self.presence == Presence::Seen && self.progress.started.is_some() && self.progress.ended.is_none()
    }
}

impl Attempt {
    pub fn found(user: Name, own: &OwnPod) -> Self {
        let record = own.record.attempt.clone();
        Self { time_limit: record.terms.time_limit, record, user, decided: own.created, ..Self::default() }
    }

    /// In order of rank.
    pub fn slots(&self) -> impl Iterator<Item = &Slot> + Clone {
        self.pods.values().map(|slot| &**slot)
    }

    pub fn see(&mut self, pod: PodView, own: OwnPod) {
        let slot = self.pods.entry(own.record.rank).or_default();
        // Later the cache may lag behind our own patches, so orders are read only from a pod that is news.
        if slot.presence == Presence::Wanted {
            self.stop = self.stop.take().or(own.orders.stop.clone());
            self.time_limit = self.time_limit.max(Seconds(own.orders.control.time_limit_seconds.unwrap_or(0)));
            slot.orders = own.orders;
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

    /// Brings the start and the ends up to date. `lost_at` tells when a node was or will be declared lost.
    pub fn take_stock(&mut self, now: Instant, lost_at: impl Fn(&Name) -> Option<Instant>) {
        for slot in self.pods.values_mut().filter(|slot| slot.over_at.is_none()) {
            slot.lost_by = lost_at(&slot.share.node).filter(|_| slot.holds_resources());
            let lost = slot.lost_by.take_if(|at| *at <= now);
            slot.node_lost = lost.is_some();
            let forced_out = slot.progress.forced_out.filter(|at| now >= *at + LAST_WORD);
            slot.freed_at = slot.freed_at.or((!slot.holds_resources()).then_some(now));
            let freed = slot.freed_at.filter(|at| !slot.awaits_last_word() || now >= *at + LAST_WORD);
            slot.over_at = lost.or(forced_out).or(freed);
        }
        let starts = self.slots().map(|slot| slot.progress.started);
        if self.started.is_none() && self.is_whole() && starts.clone().all(|start| start.is_some()) {
            self.started = starts.max().flatten();
        }
    }

    /// For an attempt that is known to have run, though its pods no longer show all their starts.
    pub fn assume_started(&mut self, recorded: Option<Instant>) {
        self.started = self.slots().filter_map(|slot| slot.progress.started).max().or(recorded);
    }

    /// Stops it now, as its owner asks. Until its grace time is over a victim can still be, and its preemptor keeps the
    /// claim on its room.
    pub fn stop_as_asked(&mut self, asked: Stop) {
        match &mut self.stop {
            Some(stop) if (stop.cause, asked.cause) == (Cause::PeerEnded, Cause::Cancelled) => *stop = asked,
            Some(stop) if asked.due >= stop.due => {}
            Some(stop) if asked.cause == Cause::Requeued => stop.due = asked.due,
            stop => *stop = Some(asked),
        }
    }

    fn is_whole(&self) -> bool {
        self.pods.len() == self.record.pods as usize
    }

    /// When the last pod ended, once all have.
    pub fn end(&self) -> Option<Instant> {
        let ends = self.slots().map(|slot| slot.over_at.map(|over_at| slot.progress.ended.unwrap_or(over_at)));
        ends.collect::<Option<Vec<_>>>()?.into_iter().max()
    }

    /// When it began to cost, and for how long. `None` until it has ended, and if its tasks never started.
    pub fn billed(&self) -> Option<(Instant, Seconds)> {
        let (started, ended) = (self.started.filter(|_| self.unconfined().is_none())?, self.ended?);
        let ended = self.free_from.map_or(ended, |free_from| free_from.min(ended));
        Some((started, (ended - started).min(self.time_limit + self.record.kill_grace)))
    }

    pub fn charge(&self) -> Charge {
        self.billed().map_or(Charge(0), |(_, span)| self.record.terms.rate.over(span))
    }

    /// Names it in its account's ledger.
    pub fn ledger_key(&self) -> String {
        format!("{}/{}/{}", self.record.job_uid, self.record.id.task.index, self.record.id.number)
    }

    pub fn for_planner(&self, charged: bool) -> hpcq_types::Attempt {
        let preemptor = match self.stop {
            Some(Stop { cause: Cause::Preempted { by, .. }, .. }) => Some(by),
            _ => None,
        };
        let shares: Vec<_> =
            self.slots().filter(|slot| slot.holds_resources()).map(|slot| slot.share.clone()).collect();
        let phase = match (&self.stop, self.ended) {
            (None, None) => Phase::Active,
            // A victim that has just gone keeps the claim alive for the plan that starts its preemptor.
            (Some(stop), ended) if ended.is_none() || (preemptor.is_some() && shares.is_empty()) => {
                Phase::Stopping { gone_by: stop.due + self.record.kill_grace, preemptor }
            }
            _ => Phase::Ended,
        };
        let terms = hpcq_types::Terms { time_limit: self.time_limit, ..self.record.terms.clone() };
        let committed = match self.ended {
            None => terms.rate.over(self.time_limit),
            Some(_) if charged => Charge(0),
            Some(_) => self.charge(),
        };
        let (id, user, gpu_resource) = (self.record.id, self.user.clone(), self.record.gpu_resource.clone());
        hpcq_types::Attempt { id, user, terms, shares, gpu_resource, started: self.started, phase, committed }
    }
}
