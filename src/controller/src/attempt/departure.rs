//! Nodes that leave an attempt which goes on: those that its owner gives up, and those that fail under `noKill`.
//!
//! Such a pod keeps its finalizer until the whole attempt is charged, and holds its share until it has finished, as any
//! other does. Its annotation says that it was given up and for how long it ran, so every leader charges the same.

use hpcq_types::{Instant, Name, Rate, Seconds, Share, Terms, scale};

use super::{Attempt, Slot};

/// An attempt's pods end together, to within this long.
pub(super) const PEER_SLACK: Seconds = Seconds(15);

fn may_leave(attempt: &Attempt, rank: u32, slot: &Slot) -> bool {
    rank > 0 && attempt.started.is_some() && (attempt.no_kill || slot.is_given_up)
}

/// The pods without which it cannot go on.
pub(super) fn needed(attempt: &Attempt) -> impl Iterator<Item = &Slot> {
    attempt.pods.iter().filter(|(rank, slot)| !may_leave(attempt, **rank, slot)).map(|(_, slot)| &**slot)
}

/// The pods whose end, if they have one, is not a departure.
pub fn present(attempt: &Attempt) -> impl Iterator<Item = &Slot> {
    let is_gone = |rank: u32, slot: &Slot| may_leave(attempt, rank, slot) && slot.end.over_at.is_some();
    attempt.pods.iter().filter(move |(rank, slot)| !is_gone(**rank, slot)).map(|(_, slot)| &**slot)
}

pub fn has_any(attempt: &Attempt) -> bool {
    attempt.slots().any(|slot| slot.left_after.is_some())
}

/// Takes in what the job's spec asks for. Neither excuses a pod that has ended already, since that may have ended the
/// whole attempt's charge.
pub fn allow(attempt: &mut Attempt, no_kill: bool, is_given_up: impl Fn(&Name) -> bool) {
    let is_live = |slot: &Slot| slot.end.over_at.is_none();
    attempt.no_kill |= no_kill && attempt.record.pods > 1 && attempt.slots().all(is_live);
    if attempt.started.is_some() && attempt.stop.is_none() {
        for (_, slot) in attempt.pods.range_mut(1..).filter(|(_, slot)| is_live(slot) && !slot.is_given_up) {
            slot.is_given_up = is_given_up(&slot.share.node);
        }
    }
}

/// Settles for how long each pod that has left ran. `fell_silent` gives a failed node's last sign of life.
pub fn note(attempt: &mut Attempt, now: Instant, fell_silent: impl Fn(&Name, Instant) -> Option<Instant>) {
    let head_until = attempt.pods.get(&0).and_then(|head| head.ended_at()).unwrap_or(now);
    let stay = |(rank, slot): (&u32, &Slot)| {
        let end = slot.ended_at().filter(|_| slot.left_after.is_none() && may_leave(attempt, *rank, slot))?;
        let has_failed = slot.end.node_lost || slot.progress.exit_code.is_none();
        // Any other may only be the first to end with the job.
        let has_left = has_failed || slot.is_given_up || slot.progress.disrupted || head_until >= end + PEER_SLACK;
        let silence = has_failed.then(|| fell_silent(&slot.share.node, end)).flatten();
        has_left.then(|| (*rank, attempt.run_time(silence.map_or(end, |silence| silence.min(end)))))
    };
    let stays: Vec<_> = attempt.pods.iter().filter_map(|(rank, slot)| stay((rank, slot))).collect();
    for (rank, stay) in stays {
        attempt.pods.entry(rank).and_modify(|slot| slot.left_after = Some(stay));
    }
}

/// A lost node is waited for long after the others have ended, and they do not pay for that.
pub(super) fn longest_stay(attempt: &Attempt, ended: Instant) -> Option<Seconds> {
    let stay = |slot: &Slot| slot.left_after.unwrap_or_else(|| attempt.run_time(slot.ended_at().unwrap_or(ended)));
    attempt.slots().map(stay).max()
}

/// The shares of an ended attempt that it held for less than its whole run, each with how long.
pub fn early(attempt: &Attempt) -> impl Iterator<Item = (Seconds, &Share)> {
    let ended = attempt.ended.filter(|_| has_any(attempt));
    let of_others = ended.and_then(|ended| longest_stay(attempt, ended).filter(|stay| *stay < attempt.run_time(ended)));
    attempt.slots().filter_map(move |slot| Some((slot.left_after.or(of_others)?, &slot.share)))
}

/// What it costs over `span`, as terms that each hold from its start for some time. The first is for the nodes that stayed.
pub fn priced(attempt: &Attempt, span: Seconds) -> Vec<(Terms, Seconds)> {
    let terms = &attempt.record.terms;
    let mut parts = vec![(terms.clone(), span)];
    // Without all its pods, a node's part of the rate is not known.
    if !has_any(attempt) || !attempt.is_whole() {
        return parts;
    }
    let sum = |rate: fn(&Share) -> u64| attempt.slots().map(|slot| rate(&slot.share)).fold(0, u64::saturating_add);
    let (cores, gpus) = (sum(|share| share.rate), sum(|share| share.gpu_rate));
    let part_of = |whole: Rate, own, all| if all == 0 { 0 } else { scale(whole.0, own, all).min(whole.0) };
    for (share, stay) in attempt.slots().filter_map(|slot| Some((&slot.share, slot.left_after?.min(span)))) {
        let (stayed, _) = &mut parts[0];
        let rate = part_of(terms.rate, share.rate, cores).min(stayed.rate.0);
        let gpu_rate = part_of(terms.gpu_rate, share.gpu_rate, gpus).min(stayed.gpu_rate.0);
        (stayed.rate.0, stayed.gpu_rate.0) = (stayed.rate.0 - rate, stayed.gpu_rate.0 - gpu_rate);
        match parts[1..].iter_mut().find(|(_, same)| *same == stay) {
            Some((left, _)) => (left.rate.0, left.gpu_rate.0) = (left.rate.0 + rate, left.gpu_rate.0 + gpu_rate),
            None => parts.push((Terms { rate: Rate(rate), gpu_rate: Rate(gpu_rate), ..terms.clone() }, stay)),
        }
    }
    parts
}
