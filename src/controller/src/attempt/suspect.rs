//! Which node a failed start happened on, and whether the job could have been the cause.

use hpcq_types::Name;

use super::{Attempt, Slot, diagnose};
use crate::pod::Cause;

/// A kubelet gives these when another pod got there first.
const RACES: [&str; 5] = ["OutOf", "TopologyAffinityError", "SMTAlignmentError", "UnexpectedAdmissionError", "Evicted"];

pub struct Suspect {
    pub node: Name,
    pub fault: Fault,
    /// The user's volumes or secrets were involved, so it may happen to that user alone.
    pub may_be_users: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    /// Nothing of the job's was involved.
    Node,
    /// The container that brings the launcher could not be pulled or run.
    Launcher,
    /// The runtime could not start the job's container.
    Sudden,
    /// The start deadline passed.
    Slow,
}

/// The node that may be why the attempt did not start. `None` if it did start, or if no node can be the cause.
pub fn of(attempt: &Attempt) -> Option<Suspect> {
    let suspect = |slot: &Slot, fault| {
        let lacks_volume = slot.progress.obstacle.as_ref().is_none_or(|it| it.reason == "CreateContainerConfigError");
        let may_be_users = fault == Fault::Launcher || fault == Fault::Slow && lacks_volume;
        Suspect { node: slot.share.node.clone(), fault, may_be_users }
    };
    if let Some(slot) = attempt.unconfined() {
        return Some(suspect(slot, Fault::Node));
    }
    let failed = matches!(attempt.cause()?, Cause::RolledBack | Cause::StartFailed);
    if !failed || attempt.started.is_some() || diagnose::disruption(attempt).is_some() {
        return None;
    }
    let unstarted = attempt.slots().filter(|slot| slot.progress.started.is_none());
    let slot = unstarted.min_by_key(|slot| (!slot.finished, slot.progress.obstacle.is_none()))?;
    let fault = match (&slot.progress.refusal, &slot.progress.obstacle) {
        (Some(refusal), _) if RACES.iter().any(|race| refusal.reason.starts_with(race)) => return None,
        (Some(_), _) => Fault::Node,
        _ if slot.progress.stranded => return None,
        // The init container has the job's memory limit, so running out of that may be the job's doing.
        (_, Some(obstacle)) if slot.progress.installer_blocked && obstacle.reason != "OOMKilled" => Fault::Launcher,
        (_, Some(obstacle)) if obstacle.is_hopeless() && !obstacle.is_failed_pull() => return None,
        _ if slot.finished => Fault::Sudden,
        _ => Fault::Slow,
    };
    Some(suspect(slot, fault))
}
