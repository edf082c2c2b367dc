//! Every victim may be preempted by its preemptor, and is needed.

use std::collections::{BTreeMap, BTreeSet};

use hpcq_types::{Attempt, Phase, PreemptMode};

use super::{Claim, Findings, Rule, Verdict, means, require};
use crate::model::{Plan, Preemption, Snapshot};

pub(super) fn check(
    snapshot: &Snapshot,
    plan: &Plan,
    claims: &[Claim],
    could_spare: impl Fn(&Attempt) -> bool,
    found: &mut Findings,
) {
    let bookings: BTreeMap<_, _> = claims.iter().filter(|it| !it.is_start).map(|it| (it.task, it)).collect();
    let mut taken = BTreeSet::new();
    for preemption in &plan.preemptions {
        let verdict = match (snapshot.attempts.get(&preemption.victim), bookings.get(&preemption.preemptor)) {
            (None, _) => Err("has no such attempt".into()),
            (_, None) => Err("makes room that is not booked".into()),
            (Some(victim), Some(booking)) => require!(taken.insert(victim.id), "is taken twice")
                .and(allowed(snapshot, preemption, victim, booking))
                // One that is frozen already loses no work.
                .and(require!(victim.suspension.is_some() || !could_spare(victim), "could be spared")),
        };
        if let Err(detail) = verdict {
            let detail = format!("preempts job {}, which {detail}", preemption.victim.task.job);
            found.add(preemption.preemptor.job, Rule::Preemption, detail);
        }
    }
}

fn allowed(snapshot: &Snapshot, preemption: &Preemption, victim: &Attempt, booking: &Claim) -> Verdict {
    require!(victim.phase == Phase::Active, "is already stopping")?;
    let qos = victim.terms.qos.as_ref().and_then(|name| snapshot.qoses.get(name));
    let partition = snapshot.partitions.get(&victim.terms.partition);
    let policy = qos.and_then(|qos| qos.preemption).or(partition.map(|it| it.preemption)).unwrap_or_default();
    require!(policy.mode != PreemptMode::Never, "is not preemptible")?;

    let (tier, own_tier) = (partition.map_or(0, |partition| partition.priority_tier), booking.partition.priority_tier);
    let preempts = booking.qos.map_or(&[][..], |own| &own.preempts);
    let listed = qos.is_some_and(|qos| preempts.iter().any(|name| means(name, qos, &snapshot.qoses)));
    require!(own_tier > tier || (own_tier == tier && listed), "does not rank below it")?;

    let run_time = snapshot.now - victim.started.unwrap_or(snapshot.now);
    require!(run_time >= policy.minimum_run_time, "has not had its minimum run time")?;
    let suspend = policy.mode == PreemptMode::Suspend;
    require!(preemption.suspend == suspend, "should {}be suspended", if suspend { "" } else { "not " })?;
    require!(!suspend || victim.can_suspend, "cannot be frozen")?;
    require!(suspend || victim.suspension.is_none(), "is suspended")?;
    require!(suspend || victim.started.is_none() || preemption.grace >= policy.grace, "is denied its grace time")?;
    let requeue = policy.mode == PreemptMode::Requeue && victim.terms.requeue;
    require!(preemption.requeue == requeue, "should {}be requeued", if requeue { "" } else { "not " })
}
