//! What an attempt costs. Only times that the job cannot forge count.

use hpcq_protocol::launch::{CONFINEMENT_TIMEOUT_SECONDS, Ending};
use hpcq_types::{Charge, Cost, Instant, Name, Phase, Seconds};
use itertools::Itertools;

use super::departure::{self, needed};
use super::{Attempt, Slot};
use crate::pod::Cause;

/// Seconds allowed for the rounding of the kubelet's times, and for the launchers to meet at the barrier.
const CLOCK_SLACK: u64 = 2;
const BARRIER_SLACK: u64 = 15;

impl Attempt {
    /// When it began to cost, and for how long, which is at most its time limit plus the kill grace. Suspensions
    /// are left out. `None` until it has ended, and if its tasks never started.
    pub fn billed(&self) -> Option<(Instant, Seconds)> {
        let (started, ended) = (self.started.filter(|_| self.unconfined().is_none())?, self.ended?);
        let ended = self.free_from.map_or(ended, |free_from| free_from.min(ended));
        let longest = departure::has_any(self).then(|| departure::longest_stay(self, ended)).flatten();
        let span = longest.into_iter().fold(self.run_time(ended), Seconds::min);
        Some((started, span.min(self.time_limit + self.record.kill_grace)))
    }

    pub fn cost_before_refund(&self) -> Cost {
        let Some((_, span)) = self.billed() else { return Cost::default() };
        if !departure::has_any(self) {
            return self.record.terms.cost_of(span);
        }
        let costs = departure::priced(self, span).into_iter().map(|(terms, span)| terms.cost_of(span));
        costs.fold(Cost::default(), |all, own| Cost { cores: all.cores + own.cores, gpus: all.gpus + own.gpus })
    }

    pub fn cost(&self) -> Cost {
        if self.is_refunded { Cost::default() } else { self.cost_before_refund() }
    }

    pub fn charge(&self) -> Charge {
        self.cost().cores
    }

    /// Names it in its account's ledger.
    pub fn ledger_key(&self) -> String {
        format!("{}/{}/{}", self.record.job_uid, self.record.id.task.index, self.record.id.number)
    }

    /// Ends the charge at the last sign of life of a node that failed under it. `fell_silent` gives that time for a
    /// node whose container was found dead, or was given up, at some later time.
    pub fn note_silences(&mut self, fell_silent: impl Fn(&Name, Instant) -> Option<Instant>) {
        let silence = |slot: &Slot| {
            let refused = slot.progress.refusal.as_ref().is_some_and(|refusal| refusal.is_of_admission());
            let end = slot.progress.ended.or(slot.end.over_at).filter(|_| slot.end.over_at.is_some())?;
            (slot.end.node_lost || slot.progress.exit_code.is_none() || refused)
                .then(|| fell_silent(&slot.share.node, end))?
        };
        self.free_from = needed(self).filter_map(silence).chain(self.free_from).min();
    }

    /// Whether a node failed while the attempt still had a right to run. That takes the API server's word that the node
    /// fell silent or is gone. Reports, exit codes, evictions and lost connections do not count, since a job can cause them.
    pub fn was_lost_with_node(&self) -> bool {
        let lost = needed(self).filter(|slot| slot.end.node_lost).filter_map(|slot| slot.end.over_at).min();
        // A container can also vanish when it is stopped or evicted, which a job could time to a gap in the heartbeats.
        let is_unprovoked = matches!(self.cause(), None | Some(Cause::Disrupted | Cause::PeerEnded))
            && self.slots().filter_map(|slot| slot.progress.refusal.as_ref()).all(|refusal| !refusal.is_disk_limit());
        let silence = self.free_from.filter(|_| lost.is_some() || is_unprovoked);
        let Some((started, failed)) = self.started.zip(lost.into_iter().chain(silence).min()) else { return false };
        failed < started + self.suspension.length(failed) + self.time_limit
            && self.stop.as_ref().is_none_or(|stop| failed <= stop.due)
    }

    /// The pod that waited in vain for the agent, so that nothing of the user's ran anywhere.
    ///
    /// A job could forge its launcher's report to run for free, so the times must fit too: a job that had really run
    /// for that long would have been reported by the agent as confined.
    pub fn unconfined(&self) -> Option<&Slot> {
        let brief = self.end()? - self.started? <= Seconds(CONFINEMENT_TIMEOUT_SECONDS + BARRIER_SLACK);
        let waited = |slot: &&Slot| {
            let (progress, timeout) = (&slot.progress, Seconds(CONFINEMENT_TIMEOUT_SECONDS - CLOCK_SLACK));
            let says_so = progress.report.as_ref().is_some_and(|report| report.ending == Ending::Unconfined);
            let long_enough = progress.ended.zip(progress.started).is_some_and(|(end, start)| end - start >= timeout);
            slot.confined && !slot.observed && says_so && long_enough
        };
        self.slots().find(waited).filter(|_| brief)
    }

    /// What it holds, and what it commits of its account's budget until the ledger has it as `charged`.
    pub fn for_planner(&self, charged: bool) -> hpcq_types::Attempt {
        let preemptor = match self.cause() {
            Some(Cause::Preempted { by, .. }) => Some(by),
            _ => None,
        };
        let shares = self.slots().filter(|slot| slot.holds_resources()).map(|slot| slot.share.clone()).collect_vec();
        let phase = match (&self.stop, self.ended) {
            (None, None) => Phase::Active,
            // A victim that has just ended still names its preemptor, so that the next plan gives the room to that.
            (Some(stop), ended) if ended.is_none() || (preemptor.is_some() && shares.is_empty()) => {
                Phase::Stopping { gone_by: stop.due + self.record.kill_grace, preemptor }
            }
            _ => Phase::Ended,
        };
        let terms = hpcq_types::Terms { time_limit: self.time_limit, ..self.record.terms.clone() };
        let Cost { cores: committed, gpus: committed_gpus } = match self.ended {
            None => terms.cost_of(self.time_limit),
            Some(_) if charged => Cost::default(),
            Some(_) => self.cost(),
        };
        let (id, user, gpu_resource) = (self.record.id, self.user.clone(), self.record.gpu_resource.clone());
        let (started, is_active) = (self.started, phase == Phase::Active);
        let until = self.ended.or(self.stop.as_ref().map(|stop| stop.decided)).unwrap_or(Instant::NEVER);
        let (suspension, suspended_for) = self.suspension.for_planner(is_active, until);
        let can_suspend = is_active && started.is_some() && self.suspension.is_possible();
        hpcq_types::Attempt {
            id,
            user,
            terms,
            shares,
            gpu_resource,
            started,
            phase,
            committed,
            can_suspend,
            suspension,
            suspended_for,
            committed_gpus,
        }
    }
}
