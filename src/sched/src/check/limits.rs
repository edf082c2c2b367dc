//! Limits on one job, limits on groups of jobs, and budgets.

use std::collections::{BTreeMap, BTreeSet};

use hpcq_types::{Amounts, Billing, Charge, GroupLimits, JobLimits, Name, Phase, Share, Terms};

use super::{Claim, Findings, Rule, Verdict, require};
use crate::model::Snapshot;

const UNITS: [&str; 7] = ["nodes", "cores", "CPUs", "GPUs", "bytes", "tasks", "running jobs"];

/// One for each of [`UNITS`].
type Bounds = [Option<u64>; 7];

pub(super) fn check(snapshot: &Snapshot, claims: &[Claim], found: &mut Findings) {
    for claim in claims {
        found.note(claim, Rule::Limit, job_limits(snapshot, claim));
    }
    if !claims.iter().any(|claim| claim.is_start) {
        return;
    }

    let mut tallies = BTreeMap::<Group, Tally>::new();
    let mut committed = BTreeMap::<&Name, Charge>::new();
    for attempt in snapshot.attempts.values() {
        let sum = committed.entry(&attempt.terms.account).or_default();
        *sum = *sum + attempt.committed;
        if attempt.phase != Phase::Ended {
            for (group, _) in limited_groups(snapshot, &attempt.user, &attempt.terms) {
                tallies.entry(group).or_default().add(&attempt.shares);
            }
        }
    }
    for claim in claims.iter().filter(|claim| claim.is_start) {
        for (group, bounds) in limited_groups(snapshot, &claim.job.user, claim.terms) {
            let tally = tallies.entry(group).or_default();
            let before = tally.amounts;
            tally.add(claim.shares);
            // What was over a lowered limit before, and has not grown, is not this start's doing.
            let grown = std::array::from_fn(|unit| bounds[unit].filter(|_| tally.amounts[unit] > before[unit]));
            found.note(claim, Rule::Limit, at_most(tally.amounts, grown, &group));
        }
        let sum = committed.entry(&claim.terms.account).or_default();
        *sum = *sum + claim.terms.rate.over(claim.terms.time_limit);
        found.note(claim, Rule::Budget, budget(snapshot, claim, *sum));
    }
}

/// The jobs that match each field that is set.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Group<'a> {
    qos: Option<&'a Name>,
    account: Option<&'a Name>,
    user: Option<&'a Name>,
}

impl std::fmt::Display for Group<'_> {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let fields = [("user", self.user), ("account", self.account), ("QOS", self.qos)];
        let fields: Vec<_> = fields.iter().filter_map(|(kind, name)| Some(format!("{kind} {}", (*name)?))).collect();
        formatter.write_str(&fields.join(" in "))
    }
}

#[derive(Default)]
struct Tally<'a> {
    nodes: BTreeSet<&'a Name>,
    amounts: [u64; 7],
}

impl<'a> Tally<'a> {
    fn add(&mut self, shares: &'a [Share]) {
        for share in shares {
            let new_node = self.nodes.insert(&share.node).into();
            let Share { cores, cpus_asked, memory_bytes, tasks, .. } = *share;
            let gpus = if share.gpu_shares > 0 { share.gpus.max(1) } else { share.gpus };
            let added = [new_node, cores.into(), cpus_asked.into(), gpus.into(), memory_bytes, tasks.into()];
            for (sum, amount) in self.amounts.iter_mut().zip(added) {
                *sum = sum.saturating_add(amount);
            }
        }
        self.amounts[6] += 1;
    }
}

fn bounds(amounts: &Amounts, running_jobs: Option<u64>) -> Bounds {
    [amounts.nodes, amounts.cores, amounts.cpus, amounts.gpus, amounts.memory_bytes, amounts.tasks, running_jobs]
}

/// A member's own bounds, and the account's where the member has none.
fn overlay(own: Option<Bounds>, general: Bounds) -> Bounds {
    std::array::from_fn(|unit| own.and_then(|own| own[unit]).or(general[unit]))
}

fn limited_groups<'a>(snapshot: &Snapshot, user: &'a Name, terms: &'a Terms) -> Vec<(Group<'a>, Bounds)> {
    let of = |limits: &GroupLimits| bounds(&limits.amounts, limits.running_jobs);
    let mut groups = Vec::new();
    if let Some(qos) = terms.qos.as_ref().and_then(|name| snapshot.qoses.get(name)) {
        let all = Group { qos: terms.qos.as_ref(), account: None, user: None };
        groups.push((all, of(&qos.total)));
        groups.push((Group { user: Some(user), ..all }, of(&qos.per_user)));
        groups.push((Group { account: Some(&terms.account), ..all }, of(&qos.per_account)));
    }
    if let Some(account) = snapshot.accounts.get(&terms.account) {
        let all = Group { qos: None, account: Some(&terms.account), user: None };
        let own = account.members.get(user).map(|member| of(&member.per_user));
        groups.push((all, of(&account.total)));
        groups.push((Group { user: Some(user), ..all }, overlay(own, of(&account.per_user))));
    }
    groups.retain(|(_, bounds)| bounds.iter().any(Option::is_some));
    groups
}

fn at_most(amounts: [u64; 7], bounds: Bounds, whose: &dyn std::fmt::Display) -> Verdict {
    amounts.into_iter().zip(bounds).zip(UNITS).try_for_each(|((amount, bound), unit)| match bound {
        Some(most) if amount > most => Err(format!("makes {amount} {unit}, and the limit for {whose} is {most}")),
        _ => Ok(()),
    })
}

fn job_limits(snapshot: &Snapshot, claim: &Claim) -> Verdict {
    let mut size = Tally::default();
    size.add(claim.shares);
    let within = |whose: &str, own: Option<&JobLimits>, general: &JobLimits| {
        let max_time = own.and_then(|own| own.max_time).or(general.max_time);
        require(max_time.is_none_or(|most| claim.terms.time_limit <= most), || format!("is too long for {whose}"))?;
        let least = overlay(own.map(|own| bounds(&own.minimum, None)), bounds(&general.minimum, None));
        let large_enough = size.amounts.into_iter().zip(least).all(|(amount, least)| Some(amount) >= least);
        require(large_enough, || format!("is too small for {whose}"))?;
        let most = overlay(own.map(|own| bounds(&own.maximum, None)), bounds(&general.maximum, None));
        at_most(size.amounts, most, &whose)
    };

    let mut partition = claim.partition.job_limits;
    if let Some(qos) = claim.terms.qos.as_ref().and_then(|name| snapshot.qoses.get(name)) {
        within("its QOS", None, &qos.job_limits)?;
        if qos.lifts_partition_time {
            partition.max_time = None;
        }
        if qos.lifts_partition_size {
            partition = JobLimits { max_time: partition.max_time, ..JobLimits::default() };
        }
    }
    within("its partition", None, &partition)?;
    let Some(account) = snapshot.accounts.get(&claim.terms.account) else { return Ok(()) };
    within("its account", account.members.get(&claim.job.user).map(|member| &member.job_limits), &account.job_limits)
}

/// `committed` includes this start.
fn budget(snapshot: &Snapshot, claim: &Claim, committed: Charge) -> Verdict {
    let name = &claim.terms.account;
    let budget = snapshot.accounts.get(name).and_then(|account| account.budget);
    let Some(budget) = budget.filter(|_| claim.partition.billing != Billing::Free) else { return Ok(()) };
    let in_date = budget.start <= Some(snapshot.now) && budget.end.is_none_or(|end| snapshot.now < end);
    require(in_date, || format!("starts outside the dates of account {name}"))?;

    let qos = claim.terms.qos.as_ref().and_then(|name| snapshot.qoses.get(name));
    let exempt = claim.terms.rate.0 == 0 || qos.is_some_and(|qos| qos.ignores_budget);
    let consumed = snapshot.usage.get(name).map(|usage| usage.consumed).unwrap_or_default();
    let affordable = budget.total.is_none_or(|total| consumed + committed <= total);
    require(exempt || affordable, || format!("could overspend the budget of account {name}"))
}
