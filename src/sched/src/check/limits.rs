//! Limits on one job, limits on groups of jobs, and budgets.

use std::collections::{BTreeMap, BTreeSet};

use hpcq_types::{Billing, Charge, GroupLimits, JobLimits, Name, Phase, Share, Terms};
use itertools::{Itertools, izip};

use super::{Claim, Findings, Rule, Verdict, require};
use crate::model::Snapshot;

/// What limits count. [`Tally::add`] and [`bounds`] give them in this order.
const UNITS: [&str; 7] = ["nodes", "cores", "CPUs", "GPUs", "bytes", "tasks", "running jobs"];

type Counts = [u64; UNITS.len()];
type Bounds = [Option<u64>; UNITS.len()];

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
            found.note(claim, Rule::Limit, at_most(tally.amounts, grown, || group.describe()));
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

impl Group<'_> {
    fn describe(&self) -> String {
        let fields = [("user", self.user), ("account", self.account), ("QOS", self.qos)];
        fields.into_iter().filter_map(|(kind, name)| Some(format!("{kind} {}", name?))).join(" in ")
    }
}

/// What some jobs hold together.
#[derive(Default)]
struct Tally<'a> {
    nodes: BTreeSet<&'a Name>,
    amounts: Counts,
}

impl<'a> Tally<'a> {
    /// Adds one job.
    fn add(&mut self, shares: &'a [Share]) {
        let sum = |amount: fn(&Share) -> u64| shares.iter().map(amount).fold(0, u64::saturating_add);
        let added = [
            shares.iter().filter(|share| self.nodes.insert(&share.node)).count() as u64,
            sum(|share| share.cores.into()),
            sum(|share| share.cpus_asked.into()),
            sum(|share| share.gpus.max(share.gpu_shares.min(1)).into()),
            sum(|share| share.memory_bytes),
            sum(|share| share.tasks.into()),
            1,
        ];
        self.amounts = std::array::from_fn(|unit| self.amounts[unit].saturating_add(added[unit]));
    }
}

/// A member's own bounds, and the general ones where the member has none.
fn bounds(own: Option<GroupLimits>, general: GroupLimits) -> Bounds {
    let [own, general] = [own.unwrap_or_default(), general].map(|GroupLimits { amounts, running_jobs, .. }| {
        [amounts.nodes, amounts.cores, amounts.cpus, amounts.gpus, amounts.memory_bytes, amounts.tasks, running_jobs]
    });
    std::array::from_fn(|unit| own[unit].or(general[unit]))
}

fn limited_groups<'a>(snapshot: &Snapshot, user: &'a Name, terms: &'a Terms) -> Vec<(Group<'a>, Bounds)> {
    let mut groups = Vec::new();
    if let Some(qos) = terms.qos.as_ref().and_then(|name| snapshot.qoses.get(name)) {
        let all = Group { qos: terms.qos.as_ref(), account: None, user: None };
        groups.push((all, bounds(None, qos.total)));
        groups.push((Group { user: Some(user), ..all }, bounds(None, qos.per_user)));
        groups.push((Group { account: Some(&terms.account), ..all }, bounds(None, qos.per_account)));
    }
    if let Some(account) = snapshot.accounts.get(&terms.account) {
        let all = Group { qos: None, account: Some(&terms.account), user: None };
        let own = account.members.get(user).map(|member| member.per_user);
        groups.push((all, bounds(None, account.total)));
        groups.push((Group { user: Some(user), ..all }, bounds(own, account.per_user)));
    }
    groups.retain(|(_, bounds)| bounds.iter().any(Option::is_some));
    groups
}

fn at_most(amounts: Counts, bounds: Bounds, whose: impl Fn() -> String) -> Verdict {
    izip!(amounts, bounds, UNITS).try_for_each(|(amount, bound, unit)| {
        let most = bound.unwrap_or(u64::MAX);
        require!(amount <= most, "makes {amount} {unit}, and the limit for {} is {most}", whose())
    })
}

fn job_limits(snapshot: &Snapshot, claim: &Claim) -> Verdict {
    let mut size = Tally::default();
    size.add(claim.shares);
    let within = |whose: &str, own: Option<&JobLimits>, general: &JobLimits| {
        let max_time = own.and_then(|own| own.max_time).or(general.max_time);
        require!(max_time.is_none_or(|most| claim.terms.time_limit <= most), "is too long for {whose}")?;
        let least = bounds(own.map(|own| GroupLimits::on(own.minimum)), GroupLimits::on(general.minimum));
        let large_enough = size.amounts.into_iter().zip(least).all(|(amount, least)| Some(amount) >= least);
        require!(large_enough, "is too small for {whose}")?;
        let most = bounds(own.map(|own| GroupLimits::on(own.maximum)), GroupLimits::on(general.maximum));
        at_most(size.amounts, most, || whose.into())
    };

    let mut partition = claim.partition.job_limits;
    if let Some(qos) = claim.qos {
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
    require!(in_date, "starts outside the dates of account {name}")?;

    let exempt = claim.terms.rate.0 == 0 || claim.qos.is_some_and(|qos| qos.ignores_budget);
    let consumed = snapshot.usage.get(name).map(|usage| usage.consumed).unwrap_or_default();
    let affordable = budget.total.is_none_or(|total| consumed + committed <= total);
    require!(exempt || affordable, "could overspend the budget of account {name}")
}
