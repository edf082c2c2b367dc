//! Gives suspended attempts their cores back, now or later. Only a job that may preempt them goes first.

use std::cmp::Reverse;

use hpcq_types::{Attempt, Instant, TaskId};

use super::cycle::Cycle;
use crate::cluster::{HolderId, Part, hold_for_resumption};

pub fn wants_to_resume(attempt: &Attempt) -> bool {
    attempt.suspension.is_some_and(|suspension| !suspension.is_kept)
}

/// The highest tier goes first, and within one the last to be suspended, which may have suspended the others.
/// `is_booked` tells whether a preemptor still waits for its room.
pub fn plan_resumptions(cycle: &mut Cycle, is_booked: impl Fn(TaskId) -> bool) {
    let rests = cycle.cluster.holders().filter(|(_, holder)| holder.part == Part::Rest);
    let mut waiting: Vec<_> =
        rests.filter_map(|(id, it)| Some((id, it.attempt.filter(|it| wants_to_resume(it))?))).collect();
    waiting.sort_by_key(|(_, attempt)| {
        let tier = cycle.snapshot.partitions.get(&attempt.terms.partition).map_or(0, |it| it.priority_tier);
        Reverse((tier, attempt.suspension.and_then(|it| it.since).unwrap_or(Instant::NEVER)))
    });
    for (rest, attempt) in waiting {
        // An attempt names one preemptor. Two that both wait would take it from each other in every cycle.
        let preemptor = attempt.suspension.and_then(|it| it.preemptor).filter(|task| is_booked(*task));
        plan_resumption(cycle, rest, preemptor);
    }
}

pub fn plan_resumption(cycle: &mut Cycle, rest: HolderId, preemptor: Option<TaskId>) {
    let Some(attempt) = cycle.cluster.holder(rest).attempt else { return };
    match hold_for_resumption(&mut cycle.cluster, rest, preemptor) {
        Some(at) => cycle.plan.resumptions.insert(attempt.id, at),
        None => cycle.plan.resumptions.remove(&attempt.id),
    };
}
