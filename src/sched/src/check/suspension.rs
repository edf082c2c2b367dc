//! A suspended attempt resumes only on cores that nothing else runs on.

use std::collections::{BTreeMap, BTreeSet};

use hpcq_types::{Attempt, AttemptId, Instant, Phase, Seconds, Share};

use super::ends::margin;
use super::{Findings, Rule, Verdict, require};
use crate::model::{Plan, Snapshot};

/// Whether a frozen pod's cores can be given out, which no kubelet allows for those that it counts or pins.
pub(super) fn frees_cores(share: &Share) -> bool {
    let is_pinned_by_agent = share.millicpus.is_some() && share.layout.iter().any(|layout| !layout.cpus.is_empty());
    is_pinned_by_agent && share.cpus != 0
}

/// When each attempt ends at the latest that is suspended, or that the plan suspends.
pub(super) fn suspended_ends(snapshot: &Snapshot, plan: &Plan) -> BTreeMap<AttemptId, Instant> {
    let victims: BTreeSet<_> = plan.preemptions.iter().filter(|it| it.suspend).map(|it| it.victim).collect();
    let end = |attempt: &Attempt| {
        let (now, limit) = (snapshot.now, attempt.terms.time_limit);
        let frozen = attempt.suspension.and_then(|it| it.since).unwrap_or(now);
        let left = (attempt.started.unwrap_or(now) + attempt.suspended_for + limit - frozen).min(limit);
        let resumes = plan.resumptions.get(&attempt.id);
        resumes.map_or(Instant::NEVER, |at| *at + (left + margin(snapshot, attempt)).max(Seconds(1)))
    };
    let suspended = snapshot.attempts.values().filter(|it| it.suspension.is_some() || victims.contains(&it.id));
    suspended.map(|attempt| (attempt.id, end(attempt))).collect()
}

pub(super) fn check(snapshot: &Snapshot, plan: &Plan, found: &mut Findings) {
    for (id, _) in plan.resumptions.iter().filter(|(_, at)| **at <= snapshot.now) {
        let verdict =
            snapshot.attempts.get(id).map_or(Err("has no such attempt".into()), |it| resumes(snapshot, plan, it));
        if let Err(detail) = verdict {
            found.add(id.task.job, Rule::Resumption, format!("resumes, but {detail}"));
        }
    }
}

fn resumes(snapshot: &Snapshot, plan: &Plan, attempt: &Attempt) -> Verdict {
    let suspension = attempt.suspension.filter(|it| it.since.is_some() && attempt.phase == Phase::Active);
    require!(!suspension.ok_or("is not frozen")?.is_kept, "an administrator keeps it suspended")?;
    require!(plan.preemptions.iter().all(|it| it.victim != attempt.id), "is also preempted")?;

    let stays_frozen = |other: &Attempt| {
        other.suspension.is_some_and(|it| it.since.is_some())
            && plan.resumptions.get(&other.id).is_none_or(|at| *at > snapshot.now)
    };
    let attempts = snapshot.attempts.values().filter(|other| other.id != attempt.id && !stays_frozen(other));
    let others = attempts.map(|it| (it.id.task.job, &it.terms, &it.shares));
    for (job, terms, shares) in others.chain(plan.starts.iter().map(|it| (it.task.job, &it.terms, &it.shares))) {
        for theirs in shares {
            let Some(own) = attempt.shares.iter().find(|own| own.node == theirs.node && frees_cores(own)) else {
                continue;
            };
            let overlap =
                own.layout.iter().zip(&theirs.layout).any(|(own, theirs)| !own.cpus.is_disjoint(&theirs.cpus));
            let clash = overlap || theirs.cpus == 0 || terms.exclusive || attempt.terms.exclusive;
            require!(!clash, "job {job} has its cores on {}", own.node)?;
        }
    }
    Ok(())
}
