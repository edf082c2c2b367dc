//! One pod's place in an attempt: what was planned for it, what has been seen of it, and what it was sent.

use hpcq_protocol::launch::{Control, Ending};
use hpcq_sched::{Capacity, Node, Pinning};
use hpcq_types::{Instant, Seconds, Share};

use super::times::ReportedTimes;
use crate::observe::{Holding, Orders, PodProgress};

/// How long the kubelet is given to report how a pod ended that was deleted by force, or is said to have finished.
const FINAL_STATUS_WAIT: Seconds = Seconds(10);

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
    pub reported: ReportedTimes,
    pub finished: bool,
    pub has_finalizer: bool,
    pub sent: Sent,
    pub end: PodEnd,
    /// The job's owner has given up its node.
    pub is_given_up: bool,
    /// For how long it ran, if it has left an attempt that went on.
    pub left_after: Option<Seconds>,
}

/// The writes to a pod that have succeeded.
#[derive(Debug, Default)]
pub struct Sent {
    pub orders: Orders,
    /// What its Node's annotation tells the agent to do with it, if that is known.
    pub freezer: Option<Option<&'static str>>,
    pub deletion: bool,
    /// The removal of its finalizer.
    pub release: bool,
}

/// How far a pod is on its way out.
#[derive(Debug, Default)]
pub struct PodEnd {
    /// When it was first known to be finished or gone.
    pub freed_at: Option<Instant>,
    /// When the attempt stopped waiting for it: its final status came, or will not come.
    pub over_at: Option<Instant>,
    /// When its node, which is not ready, is declared lost.
    pub lost_by: Option<Instant>,
    pub node_lost: bool,
}

/// Whether the pod exists, as far as this leader knows.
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

    /// When it ended, once the attempt has stopped waiting for it.
    pub(super) fn ended_at(&self) -> Option<Instant> {
        self.end.over_at.map(|over_at| self.progress.ended.unwrap_or(over_at))
    }

    pub(super) fn has_lost_peer(&self) -> bool {
        self.progress.report.as_ref().is_some_and(|report| report.ending == Ending::PeerLost)
    }

    /// A busy kubelet may send a stopped pod's phase with the container's older state, and its end a moment later.
    fn awaits_final_status(&self) -> bool {
        self.presence == Presence::Seen && self.progress.started.is_some() && self.progress.ended.is_none()
    }

    /// Follows it to its end. `lost_at` tells when its node was or will be declared lost.
    pub(super) fn note_end(&mut self, now: Instant, lost_at: Option<Instant>) {
        self.end.lost_by = lost_at.filter(|_| self.holds_resources());
        let lost = self.end.lost_by.take_if(|at| *at <= now);
        self.end.node_lost = lost.is_some();
        let forced_out = self.progress.forced_out.filter(|at| now >= *at + FINAL_STATUS_WAIT);
        self.end.freed_at = self.end.freed_at.or((!self.holds_resources()).then_some(now));
        let freed = self.end.freed_at.filter(|at| !self.awaits_final_status() || now >= *at + FINAL_STATUS_WAIT);
        self.end.over_at = lost.or(forced_out).or(freed);
    }

    pub fn awaits_observation(&self) -> bool {
        !self.observed
            && self.share.layout.as_ref().is_some_and(|layout| !layout.cpus.is_empty() || !layout.gpus.is_empty())
    }

    /// Replaces the planned CPUs and GPUs with those that the agent reports. Returns whether the two differ.
    pub fn observe(&mut self, holding: &Holding, node: &Node) -> bool {
        let Some(layout) = self.share.layout.as_deref_mut() else { return false };
        // Devices are given at admission, and CPUs perhaps only once the container runs.
        if holding.cpus.is_empty() && !layout.cpus.is_empty() {
            return false;
        }
        let planned = layout.clone();
        layout.cpus.clone_from(&holding.cpus);
        // The report also names the GPUs under MIG instances and replicas, which are not the job's alone.
        if !layout.gpus.is_empty() && !holding.gpus.is_empty() {
            layout.gpus.clone_from(&holding.gpus);
        }
        if node.report.as_ref().is_some_and(|report| report.pinning == Pinning::Kubelet) && layout.cpus != planned.cpus
        {
            let held = node.topology.cores.iter().filter(|core| core.cpus.iter().any(|cpu| layout.cpus.contains(*cpu)));
            layout.numa_nodes = held.map(|core| core.numa_node).collect();
        }
        self.observed = true;
        *layout != planned
    }

    /// The attempt's orders as they apply to this pod. A deadline does not interrupt an image pull, so only a started
    /// pod is halted by one.
    pub(super) fn orders_for(&self, orders: &Orders, rank: u32) -> Orders {
        // The head has no use for its own address.
        let head_address = orders.control.head_address.clone().filter(|_| rank > 0);
        let head_address = head_address.or(self.sent.orders.control.head_address.clone());
        let halted = self.sent.orders.halted || (orders.halted && self.progress.started.is_some());
        let (given_up, left_after) = (self.is_given_up, self.left_after);
        Orders {
            control: Control { head_address, given_up, left_after, ..orders.control.clone() },
            stop: orders.stop.clone(),
            halted,
        }
    }

    /// `is_unwanted`: its attempt is being stopped, or has ended without a start. A pod with a log is kept even so.
    pub(super) fn needs_deletion(&self, is_unwanted: bool) -> bool {
        let no_log = self.progress.started.is_none() && is_unwanted;
        // A pod on a lost node, or one that turns up late, must not run on once its attempt is over.
        let left_behind = self.holds_resources() && self.end.over_at.is_some();
        (no_log || left_behind) && !self.sent.deletion && !self.progress.deleting
    }

    pub(super) fn needs_release(&self) -> bool {
        self.has_finalizer && !self.sent.release
    }

    pub(super) fn is_released(&self) -> bool {
        let is_let_go = !self.has_finalizer && (self.finished || self.progress.deleting);
        self.presence == Presence::Gone || self.presence == Presence::Seen && is_let_go
    }
}
