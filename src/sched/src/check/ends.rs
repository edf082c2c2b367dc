//! When an attempt gives back what it holds.

use hpcq_types::{Attempt, Instant, Phase, Seconds};

use crate::model::Snapshot;

/// What it may take beside the run of its tasks: a prolog that is not over, the kill grace and the epilog.
pub(super) fn margin(snapshot: &Snapshot, attempt: &Attempt) -> Seconds {
    let partition = snapshot.partitions.get(&attempt.terms.partition);
    let prolog = partition.filter(|_| attempt.started.is_none()).map(|partition| partition.prolog);
    let epilog = partition.map(|partition| partition.epilog);
    prolog.unwrap_or_default() + snapshot.settings.kill_grace + epilog.unwrap_or_default()
}

/// If the plan leaves it alone.
pub(super) fn expected_end(snapshot: &Snapshot, attempt: &Attempt) -> Instant {
    let (now, limit) = (snapshot.now, attempt.terms.time_limit);
    let end = match attempt.phase {
        Phase::Active => attempt.started.unwrap_or(now) + attempt.suspended_for + limit + margin(snapshot, attempt),
        Phase::Stopping { gone_by, .. } => gone_by,
        Phase::Ended => return Instant::NEVER,
    };
    if now >= end + snapshot.settings.stuck_after { Instant::NEVER } else { end.max(now + Seconds(1)) }
}

/// `grace` is what the plan gives it, if it is a victim.
pub(super) fn end_under_plan(snapshot: &Snapshot, attempt: &Attempt, grace: Option<&Seconds>) -> Instant {
    let evicted = grace.map(|grace| snapshot.now + (*grace + margin(snapshot, attempt)).max(Seconds(1)));
    expected_end(snapshot, attempt).min(evicted.unwrap_or(Instant::NEVER))
}
