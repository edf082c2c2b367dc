//! One node during a cycle, and the attempts, starts and bookings that hold parts of it.

use std::rc::Rc;

use hpcq_kubelet::BitSet;
use hpcq_types::{Attempt, Instant, JobId, Licenses, Phase, PreemptMode, Preemptibility, Seconds, Share, TaskId};

use super::{HolderId, Reserved, Tenant, Timeline, Window};
use crate::assign::{Assignment, Machine, Want};
use crate::model::{Node, Snapshot};

/// A node's index among the hosts of one cycle, which are in order of name.
pub type HostId = usize;

pub struct Host<'a> {
    pub node: &'a Node,
    pub architecture: Option<&'a str>,
    pub weight: u32,
    pub timeline: Timeline,
    /// A holder that isolates itself has been on it in this cycle.
    pub(super) is_isolated: bool,
    /// `None` on a flat node.
    pub machine: Option<Rc<Machine>>,
    /// The ids that are held, in order of start.
    pub(super) holdings: Vec<Holding>,
    pub(super) foreign_cpus: BitSet,
    /// The reservations that cover it and have not ended.
    pub reservations: Vec<Rc<Reserved<'a>>>,
}

impl Host<'_> {
    /// When each booking begins whose ids the kubelet or a vendor's plugin will pick.
    pub fn predicted_starts(&self) -> impl Iterator<Item = (Instant, HolderId)> {
        self.holdings.iter().filter(|it| it.predicted.is_some()).map(|it| (it.window.start, it.holder))
    }
}

/// What holds room on nodes for a time: an attempt, a start or a booking.
#[derive(Clone, Copy, Default)]
pub struct Holder<'a> {
    pub job: JobId,
    pub window: Window,
    /// Its end does not move with the clock, so a reason may quote it.
    pub has_fixed_end: bool,
    pub exclusive: bool,
    pub tenant: Tenant<'a>,
    pub gpu_resource: &'a str,
    /// `None` if it holds none.
    pub licenses: Option<&'a Licenses>,
    pub attempt: Option<&'a Attempt>,
    /// The attempt's [`hook_time_left`].
    pub hook_time: Seconds,
    /// It is already stopping or about to end, so preempting it gains nothing.
    pub leaving: bool,
    pub preemptor: Option<TaskId>,
    /// It only keeps a preemptor's room free, from now until the booked start.
    pub is_placeholder: bool,
    pub part: Part,
}

/// What a holder has of its shares. An attempt that is or could be suspended has one holder for its cores, and one for
/// the rest.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Part {
    #[default]
    Whole,
    /// The cores that it can lend, and its claim to have their nodes to itself.
    Cores {
        rest: HolderId,
    },
    Rest,
}

/// The ids that a holder has on one node.
pub struct Holding {
    pub holder: HolderId,
    pub window: Window,
    pub ids: Assignment,
    /// It has only a part of its GPU.
    pub shares_gpu: bool,
    /// What a booking wants, if the kubelet or a vendor's plugin has yet to pick its ids.
    pub predicted: Option<Want>,
}

/// The longest that its epilog takes, and its prolog too if its tasks have not started.
pub fn hook_time_left(attempt: &Attempt, snapshot: &Snapshot) -> Seconds {
    let Some(partition) = snapshot.partitions.get(&attempt.terms.partition) else { return Seconds(0) };
    if attempt.started.is_some() { partition.epilog } else { partition.prolog + partition.epilog }
}

/// When an attempt should be gone, or `None` if nobody knows.
pub fn due(attempt: &Attempt, snapshot: &Snapshot) -> Option<Instant> {
    match attempt.phase {
        Phase::Active if attempt.suspension.is_some() => None,
        Phase::Active => {
            let started = attempt.started.unwrap_or(snapshot.now) + attempt.suspended_for;
            Some(started + attempt.terms.time_limit + snapshot.settings.kill_grace + hook_time_left(attempt, snapshot))
        }
        Phase::Stopping { gone_by, .. } => Some(gone_by),
        Phase::Ended => None,
    }
}

/// When plans take an attempt to be gone: just after now while it is overdue, and never once it is stuck.
pub fn planned_end(attempt: &Attempt, snapshot: &Snapshot) -> Instant {
    match due(attempt, snapshot) {
        Some(due) if snapshot.now < due + snapshot.settings.stuck_after => due.max(snapshot.now + Seconds(1)),
        _ => Instant::NEVER,
    }
}

/// The terms on which an attempt can be preempted, and its tier. `None` if it cannot be.
pub fn preemptibility(snapshot: &Snapshot, attempt: &Attempt) -> Option<(Preemptibility, u32)> {
    let partition = snapshot.partitions.get(&attempt.terms.partition)?;
    let qos = attempt.terms.qos.as_ref().and_then(|name| snapshot.qoses.get(name));
    let terms = partition.preemption_under(qos);
    let is_possible = match terms.mode {
        PreemptMode::Never => false,
        PreemptMode::Requeue | PreemptMode::Cancel => attempt.suspension.is_none(),
        PreemptMode::Suspend => attempt.can_suspend && attempt.shares.iter().any(Share::can_lend_cores),
    };
    (attempt.phase == Phase::Active && is_possible).then_some((terms, partition.priority_tier))
}

/// The longest that a suspended attempt can still run.
pub fn time_left(attempt: &Attempt, now: Instant) -> Seconds {
    Seconds(attempt.terms.time_limit.0.saturating_sub(attempt.run_time(now).0))
}
