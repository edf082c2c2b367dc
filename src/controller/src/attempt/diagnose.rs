//! Finds, from its pods alone, whether an attempt has to be stopped.

use hpcq_api::status::JobState;
use hpcq_types::{Instant, Seconds};

use super::{Attempt, Presence, Slot};
use crate::observe::Trouble;
use crate::pod::{Cause, Stop};

/// The launcher's clock starts at the barrier, a moment after the kubelet's, and it should act first.
const OVERDUE_SLACK: Seconds = Seconds(5);
/// Launchers end together, so one that lingers this long after a peer needs help.
const PEER_SLACK: Seconds = Seconds(15);
/// Preparing a pod takes a second or two.
const SLOW_PREPARATION: Seconds = Seconds(30);

impl Attempt {
    pub fn diagnose(&self, now: Instant, start_deadline: Seconds) -> Option<Stop> {
        let (cause, message) = (self.lack_of_confinement())
            .or_else(|| self.disruption())
            .or_else(|| self.start_failure(now, start_deadline))
            .or_else(|| self.overrun(now))?;
        Some(Stop::at_once(cause, message, now))
    }

    pub(super) fn is_disrupted(&self) -> bool {
        self.disruption().is_some()
    }

    fn disruption(&self) -> Option<(Cause, String)> {
        let removed = |slot: &Slot| {
            let is_removed = !slot.node_lost && (slot.progress.disrupted || slot.presence == Presence::Gone);
            is_removed.then(|| format!("pod {} on {} was deleted or evicted", slot.name, slot.share.node))
        };
        let missing =
            || (!self.is_whole()).then(|| "some of its pods were missing after a change of leader".to_owned());
        let message = self.slots().find_map(removed).or_else(|| self.breakdown()).or_else(missing)?;
        Some((if self.started.is_some() { Cause::Disrupted } else { Cause::RolledBack }, message))
    }

    /// What failed under the job: a node, or the network between its nodes.
    pub(super) fn breakdown(&self) -> Option<String> {
        let of_node = |slot: &Slot| {
            let node = &slot.share.node;
            let is_over = self.started.is_some() && slot.finished && slot.over_at.is_some();
            match &slot.progress.refusal {
                _ if slot.node_lost => Some(format!("node {node} was lost")),
                Some(refusal) if is_over && refusal.is_of_admission() => {
                    Some(format!("{node} ended its pod ({refusal})"))
                }
                _ if is_over && slot.progress.exit_code.is_none() => {
                    Some(format!("its container on {node} vanished, as when a node restarts"))
                }
                _ => None,
            }
        };
        let is_split = self.pods.len() > 1 && self.slots().all(Slot::has_lost_peer);
        self.slots()
            .find_map(of_node)
            .or_else(|| is_split.then(|| "its nodes lost the connection to each other".into()))
    }

    fn lack_of_confinement(&self) -> Option<(Cause, String)> {
        let node = &self.unconfined()?.share.node;
        Some((Cause::RolledBack, format!("the agent on {node} did not confine its pod in time")))
    }

    fn start_failure(&self, now: Instant, deadline: Seconds) -> Option<(Cause, String)> {
        if self.started.is_some() {
            return None;
        }
        if let Some(slot) = self.slots().find(|slot| slot.finished && slot.progress.started.is_none()) {
            let node = &slot.share.node;
            return Some(match (&slot.progress.refusal, &slot.progress.obstacle) {
                (Some(refusal), _) => (Cause::RolledBack, format!("{node} turned its pod away ({refusal})")),
                (None, Some(obstacle)) => {
                    (Cause::StartFailed, format!("its pod could not start on {node} ({obstacle})"))
                }
                (None, None) => (Cause::RolledBack, format!("its pod on {node} ended before it had started")),
            });
        }
        // A busy kubelet may show that for a moment.
        if let Some(slot) = self.slots().find(|slot| slot.progress.stranded && now >= self.decided + SLOW_PREPARATION) {
            let node = &slot.share.node;
            return Some((Cause::RolledBack, format!("its pod on {node} was cut short, as when a node restarts")));
        }
        let late = now >= self.decided + deadline;
        let within = || hpcq_types::time::format(deadline.0);
        match self.obstacle() {
            Some((node, obstacle)) if obstacle.is_hopeless() => {
                Some((Cause::StartFailed, format!("its pod cannot start on {node} ({obstacle})")))
            }
            Some((node, obstacle)) if late => {
                Some((Cause::StartFailed, format!("its pod on {node} did not start within {} ({obstacle})", within())))
            }
            None if late => {
                let cause = self.unprepared().map(|cause| format!(", since {cause}")).unwrap_or_default();
                Some((Cause::RolledBack, format!("its pods did not all start within {}{cause}", within())))
            }
            _ => None,
        }
    }

    fn overrun(&self, now: Instant) -> Option<(Cause, String)> {
        if self.end().is_some() {
            return None;
        }
        if self.started.is_some_and(|started| now >= started + self.time_limit + OVERDUE_SLACK) {
            return Some((Cause::TimeLimit, self.time_limit_message()));
        }
        let first = self.slots().find(|slot| slot.over_at.is_some_and(|over_at| now >= over_at + PEER_SLACK))?;
        let how = if first.has_lost_peer() { "lost the connection to another node" } else { "ended early" };
        Some((Cause::PeerEnded, format!("its pod on {} {how}", first.share.node)))
    }

    pub(super) fn time_limit_message(&self) -> String {
        format!(
            "reached its time limit of {}; ask for more with --time or spec.time",
            hpcq_types::time::format(self.time_limit.0)
        )
    }

    fn unprepared(&self) -> Option<String> {
        let slot = self.slots().find(|slot| slot.progress.unprepared && slot.progress.started.is_none())?;
        let (node, pod) = (&slot.share.node, &slot.name);
        Some(format!("{node} cannot mount its volumes or give it a network; `kubectl events --for pod/{pod}` says why"))
    }

    fn silence(&self) -> Option<String> {
        let (at, node) = self.slots().filter_map(|slot| Some((slot.lost_by?, &slot.share.node))).max()?;
        Some(format!("{node} does not answer; the attempt ends when it is back, or at {}", crate::clock::timestamp(at)))
    }

    /// What has kept it from starting for longer than a start takes.
    pub fn hindrance(&self, now: Instant) -> Option<String> {
        let failed_pull = self.obstacle().filter(|(_, obstacle)| obstacle.is_failed_pull());
        let failed_pull = failed_pull.map(|(node, obstacle)| format!("its pod cannot start on {node} ({obstacle})"));
        let other =
            || self.obstacle().map(|(node, obstacle)| format!("on {node}, {obstacle}")).or_else(|| self.unprepared());
        failed_pull.or_else(|| (now >= self.decided + SLOW_PREPARATION).then(other)?)
    }

    fn obstacle(&self) -> Option<(&str, &Trouble)> {
        let mut waiting = self.slots().filter(|slot| slot.progress.started.is_none());
        waiting.find_map(|slot| Some((&*slot.share.node, slot.progress.obstacle.as_ref()?)))
    }

    /// Its task's state while it lasts, with a reason code and sentence if there is something to tell.
    pub fn standing(&self, now: Instant) -> (JobState, Option<(&str, String)>) {
        let state = match (&self.stop, self.started) {
            (Some(stop), _) if now >= stop.due => JobState::Completing,
            (_, Some(_)) => JobState::Running,
            (_, None) => JobState::Starting,
        };
        let stopping = self.stop.as_ref().map(|stop| match (self.silence(), stop.cause) {
            (Some(silence), Cause::PeerEnded) => (Cause::Disrupted.code(), silence),
            (Some(silence), cause) => (cause.code(), format!("{}; {silence}", stop.message)),
            (None, cause) => (cause.code(), stop.message.clone()),
        });
        let held_up =
            || self.obstacle().map(|(node, obstacle)| (obstacle.reason.as_str(), format!("on {node}, {obstacle}")));
        let slow = || (now >= self.decided + SLOW_PREPARATION).then(|| Some(("PodNotPrepared", self.unprepared()?)))?;
        (state, stopping.or_else(held_up).or_else(slow))
    }
}
