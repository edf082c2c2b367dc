//! Which node a failed start happened on, and whether the job could have been the cause.

use hpcq_protocol::launch::{CONFINEMENT_TIMEOUT_SECONDS, Ending};
use hpcq_types::{Name, Seconds};

use super::{Attempt, Slot};
use crate::pod::Cause;

/// A kubelet gives these when another pod got there first.
const RACES: [&str; 5] = ["OutOf", "TopologyAffinityError", "SMTAlignmentError", "UnexpectedAdmissionError", "Evicted"];
/// For the rounding of the kubelet's times, and for the barrier.
const CLOCK_SLACK: u64 = 2;
const BARRIER_SLACK: u64 = 15;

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

impl Attempt {
    pub fn suspect(&self) -> Option<Suspect> {
        let suspect = |slot: &Slot, fault| {
            let lacks_volume =
                slot.progress.obstacle.as_ref().is_none_or(|it| it.reason == "CreateContainerConfigError");
            let may_be_users = fault == Fault::Launcher || fault == Fault::Slow && lacks_volume;
            Suspect { node: slot.share.node.clone(), fault, may_be_users }
        };
        if let Some(slot) = self.unconfined() {
            return Some(suspect(slot, Fault::Node));
        }
        let failed = matches!(self.stop.as_ref()?.cause, Cause::RolledBack | Cause::StartFailed);
        if !failed || self.started.is_some() || self.is_disrupted() {
            return None;
        }
        let unstarted = self.slots().filter(|slot| slot.progress.started.is_none());
        let slot = unstarted.min_by_key(|slot| (!slot.finished, slot.progress.obstacle.is_none()))?;
        let fault = match (&slot.progress.refusal, &slot.progress.obstacle) {
            (Some(refusal), _) if RACES.iter().any(|race| refusal.reason.starts_with(race)) => return None,
            (Some(_), _) => Fault::Node,
            _ if slot.progress.stranded => return None,
            // It shares the job's memory limit.
            (_, Some(obstacle)) if slot.progress.installer_blocked && obstacle.reason != "OOMKilled" => Fault::Launcher,
            (_, Some(obstacle)) if obstacle.is_hopeless() && !obstacle.is_failed_pull() => return None,
            _ if slot.finished => Fault::Sudden,
            _ => Fault::Slow,
        };
        Some(suspect(slot, fault))
    }

    /// The pod that waited in vain for the agent, so that nothing of the user's ran anywhere.
    ///
    /// A job could forge its launcher's word. It cannot run that long without the agent reporting it confined.
    pub fn unconfined(&self) -> Option<&Slot> {
        let brief = self.end()? - self.started? <= Seconds(CONFINEMENT_TIMEOUT_SECONDS + BARRIER_SLACK);
        let waited = |slot: &&Slot| {
            let (progress, patience) = (&slot.progress, Seconds(CONFINEMENT_TIMEOUT_SECONDS - CLOCK_SLACK));
            let says_so = progress.report.as_ref().is_some_and(|report| report.ending == Ending::Unconfined);
            let long_enough = progress.ended.zip(progress.started).is_some_and(|(end, start)| end - start >= patience);
            slot.confined && !slot.observed && says_so && long_enough
        };
        self.slots().find(waited).filter(|_| brief)
    }
}
