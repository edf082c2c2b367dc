//! Finds, from its pods alone, whether an attempt has to be stopped.

use hpcq_api::status::JobState;
use hpcq_types::{Instant, Seconds, time};

use super::departure::{PEER_SLACK, needed};
use super::{Attempt, Presence, Slot};
use crate::observe::Trouble;
use crate::pod::{Cause, Stop};

/// How long past its time limit an attempt is left to its launcher, which counts from a moment later than the kubelet.
const OVERDUE_SLACK: Seconds = Seconds(5);
/// Mounting a pod's volumes and giving it a network takes a second or two. After this long, something is wrong.
const SLOW_PREPARATION: Seconds = Seconds(30);

/// The stop that its pods call for, if any.
pub fn needed_stop(attempt: &Attempt, now: Instant, start_deadline: Seconds) -> Option<Stop> {
    let (cause, message) = lack_of_confinement(attempt)
        .or_else(|| disruption(attempt))
        .or_else(|| start_failure(attempt, now, start_deadline))
        .or_else(|| overrun(attempt, now))?;
    Some(Stop::at_once(cause, message, now))
}

pub(super) fn disruption(attempt: &Attempt) -> Option<(Cause, String)> {
    let removed = |slot: &Slot| {
        let is_removed = !slot.end.node_lost && (slot.progress.disrupted || slot.presence == Presence::Gone);
        is_removed.then(|| format!("pod {} on {} was deleted or evicted", slot.name, slot.share.node))
    };
    let missing = || (!attempt.is_whole()).then(|| "some of its pods were missing after a change of leader".to_owned());
    let message = needed(attempt).find_map(removed).or_else(|| infrastructure_failure(attempt)).or_else(missing)?;
    Some((if attempt.started.is_some() { Cause::Disrupted } else { Cause::RolledBack }, message))
}

/// What failed under the job: a node, or the network between its nodes.
pub(super) fn infrastructure_failure(attempt: &Attempt) -> Option<String> {
    let of_node = |slot: &Slot| {
        let node = &slot.share.node;
        let is_over = attempt.started.is_some() && slot.finished && slot.end.over_at.is_some();
        match &slot.progress.refusal {
            _ if slot.end.node_lost => Some(format!("node {node} was lost")),
            Some(refusal) if is_over && refusal.is_of_admission() => Some(format!("{node} ended its pod ({refusal})")),
            _ if is_over && slot.progress.exit_code.is_none() => {
                Some(format!("its container on {node} vanished, as when a node restarts"))
            }
            _ => None,
        }
    };
    let is_split = attempt.pods.len() > 1 && attempt.slots().all(Slot::has_lost_peer);
    // A head that ends for a lost node could not do without it after all, as before the job's tasks have started.
    let needs_all = attempt.pods.get(&0).is_some_and(|head| head.has_lost_peer());
    let failure = if needs_all { attempt.slots().find_map(of_node) } else { needed(attempt).find_map(of_node) };
    failure.or_else(|| is_split.then(|| "its nodes lost the connection to each other".into()))
}

fn lack_of_confinement(attempt: &Attempt) -> Option<(Cause, String)> {
    let node = &attempt.unconfined()?.share.node;
    Some((Cause::RolledBack, format!("the agent on {node} did not confine its pod in time")))
}

fn start_failure(attempt: &Attempt, now: Instant, deadline: Seconds) -> Option<(Cause, String)> {
    if attempt.started.is_some() {
        return None;
    }
    if let Some(slot) = attempt.slots().find(|slot| slot.finished && slot.progress.started.is_none()) {
        let node = &slot.share.node;
        return Some(match (&slot.progress.refusal, &slot.progress.obstacle) {
            (Some(refusal), _) => (Cause::RolledBack, format!("{node} turned its pod away ({refusal})")),
            (None, Some(obstacle)) => (Cause::StartFailed, format!("its pod could not start on {node} ({obstacle})")),
            (None, None) => (Cause::RolledBack, format!("its pod on {node} ended before it had started")),
        });
    }
    // A busy kubelet may make a sound pod look stranded for a moment.
    if let Some(slot) = attempt.slots().find(|slot| slot.progress.stranded && is_slow(attempt, now)) {
        let node = &slot.share.node;
        return Some((Cause::RolledBack, format!("its pod on {node} was cut short, as when a node restarts")));
    }
    let late = now >= attempt.decided + deadline;
    let within = || time::format(deadline.0);
    match first_obstacle(attempt) {
        Some((node, obstacle)) if obstacle.is_hopeless() => {
            Some((Cause::StartFailed, format!("its pod cannot start on {node} ({obstacle})")))
        }
        Some((node, obstacle)) if late => {
            Some((Cause::StartFailed, format!("its pod on {node} did not start within {} ({obstacle})", within())))
        }
        None if late => {
            let cause = unprepared(attempt).map(|cause| format!(", since {cause}")).unwrap_or_default();
            Some((Cause::RolledBack, format!("its pods did not all start within {}{cause}", within())))
        }
        _ => None,
    }
}

fn overrun(attempt: &Attempt, now: Instant) -> Option<(Cause, String)> {
    if attempt.end().is_some() {
        return None;
    }
    if attempt.run_time(now) >= attempt.time_limit + OVERDUE_SLACK {
        return Some((Cause::TimeLimit, time_limit_message(attempt)));
    }
    let first = needed(attempt).find(|slot| slot.end.over_at.is_some_and(|over_at| now >= over_at + PEER_SLACK))?;
    let how = if first.has_lost_peer() { "lost the connection to another node" } else { "ended early" };
    Some((Cause::PeerEnded, format!("its pod on {} {how}", first.share.node)))
}

pub(super) fn time_limit_message(attempt: &Attempt) -> String {
    format!("reached its time limit of {}; ask for more with --time or spec.time", time::format(attempt.time_limit.0))
}

fn is_slow(attempt: &Attempt, now: Instant) -> bool {
    now >= attempt.decided + SLOW_PREPARATION
}

fn unprepared(attempt: &Attempt) -> Option<String> {
    let slot = attempt.slots().find(|slot| slot.progress.unprepared && slot.progress.started.is_none())?;
    let (node, pod) = (&slot.share.node, &slot.name);
    Some(format!("{node} cannot mount its volumes or give it a network; `kubectl events --for pod/{pod}` says why"))
}

fn silent_node(attempt: &Attempt) -> Option<String> {
    let (at, node) = attempt.slots().filter_map(|slot| Some((slot.end.lost_by?, &slot.share.node))).max()?;
    Some(format!("{node} does not answer; the attempt ends when it is back, or at {}", crate::clock::timestamp(at)))
}

/// What has kept it from starting for longer than a start takes.
pub fn start_delay(attempt: &Attempt, now: Instant) -> Option<String> {
    match first_obstacle(attempt) {
        Some((node, pull)) if pull.is_failed_pull() => Some(format!("its pod cannot start on {node} ({pull})")),
        _ if !is_slow(attempt, now) => None,
        Some((node, obstacle)) => Some(format!("on {node}, {obstacle}")),
        None => unprepared(attempt),
    }
}

fn first_obstacle(attempt: &Attempt) -> Option<(&str, &Trouble)> {
    let mut waiting = attempt.slots().filter(|slot| slot.progress.started.is_none());
    waiting.find_map(|slot| Some((&*slot.share.node, slot.progress.obstacle.as_ref()?)))
}

/// Its task's state while it lasts, with a reason code and sentence if there is something to tell.
pub fn task_state(attempt: &Attempt, now: Instant) -> (JobState, Option<(&str, String)>) {
    let state = match attempt.started {
        _ if attempt.is_stopping(now) => JobState::Completing,
        Some(_) if attempt.suspension.is_suspended() => JobState::Suspended,
        Some(_) => JobState::Running,
        None => JobState::Starting,
    };
    let note = match (&attempt.stop, first_obstacle(attempt)) {
        (Some(stop), _) => Some(match silent_node(attempt) {
            Some(silence) if stop.cause == Cause::PeerEnded => (Cause::Disrupted.code(), silence),
            Some(silence) => (stop.cause.code(), format!("{}; {silence}", stop.message)),
            None => (stop.cause.code(), stop.message.clone()),
        }),
        (None, _) if let Some(note) = attempt.suspension.note() => Some(note),
        (None, Some((node, obstacle))) => Some((obstacle.reason.as_str(), format!("on {node}, {obstacle}"))),
        (None, None) if attempt.awaits_prolog => {
            Some(("Prolog", "the site's prolog is running on its nodes; wait".into()))
        }
        (None, None) if is_slow(attempt, now) => unprepared(attempt).map(|cause| ("PodNotPrepared", cause)),
        (None, None) => None,
    };
    (state, note)
}
