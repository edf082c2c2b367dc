//! No start could overspend its account's budget, one above it, or its user's cap.

use std::collections::BTreeMap;

use hpcq_types::{Attempt, Billing, Budget, Charge, Instant, Name, NetCost, Period, Spending, Usage};

use super::lineage::lineage;
use super::{Claim, Findings, Rule, Verdict, require};
use crate::model::Snapshot;

const UNITS: [&str; 2] = ["core-hours", "GPU-hours"];

/// An account, and a user if only their cap is meant.
type Payer<'a> = (&'a Name, Option<&'a Name>);
/// In each of [`UNITS`]. It is below zero once overspent, and `None` if unlimited.
type Left = [Option<i128>; 2];

pub(super) fn check(snapshot: &Snapshot, claims: &[Claim], found: &mut Findings) {
    if snapshot.accounts.values().all(|account| account.budget.is_none() && account.caps.is_empty()) {
        return;
    }
    let (mut lineages, mut left) = (BTreeMap::new(), BTreeMap::new());
    let mut records = None;
    for claim in claims.iter().filter(|claim| claim.is_start) {
        let lineage = lineages.entry(&claim.terms.account).or_insert_with(|| lineage(snapshot, &claim.terms.account));
        let Some(own) = lineage.first() else { continue };
        let user = &claim.job.user;
        let mut payers: Vec<_> = lineage.iter().filter_map(|it| Some(((&it.name, None), it.budget?))).collect();
        if let Some(cap) = own.caps.get(user) {
            let dates = payers.first().map(|(_, budget)| *budget).unwrap_or_default();
            let cap = Budget { total: cap.cores, gpu_total: cap.gpus, carry_over: false, ..dates };
            payers.push(((&own.name, Some(user)), cap));
        }
        for (payer, budget) in payers {
            let records = records.get_or_insert_with(|| Records::of(snapshot));
            let left = left.entry(payer).or_insert_with(|| records.left(payer, &budget, snapshot));
            found.note(claim, Rule::Budget, pay(snapshot, claim, payer, &budget, left));
        }
    }
}

fn pay(snapshot: &Snapshot, claim: &Claim, (name, user): Payer, budget: &Budget, left: &mut Left) -> Verdict {
    let terms = claim.terms;
    let costs = [terms.rate, terms.gpu_rate].map(|rate| i128::from(rate.over(terms.time_limit).0));
    *left = [0, 1].map(|unit| left[unit].map(|left| left - costs[unit]));
    if claim.partition.billing == Billing::Free {
        return Ok(());
    }
    require!(terms.account == *name || terms.above.contains(name), "would not be charged to account {name}")?;
    let in_date = budget.start <= Some(snapshot.now) && budget.end.is_none_or(|end| snapshot.now < end);
    require!(in_date, "starts outside the dates of account {name}")?;

    let gpus: u128 = claim.shares.iter().map(|share| u128::from(share.gpus)).sum();
    let factor = claim.qos.and_then(|qos| qos.usage_factor).unwrap_or(1000);
    let pays_for_gpus = u128::from(terms.gpu_rate.0) >= (gpus * u128::from(factor)).min(u64::MAX.into());
    require!(budget.gpu_total.is_none() || pays_for_gpus, "would not pay for all of its {gpus} GPUs")?;

    let whose = || user.map_or_else(|| format!("account {name}"), |user| format!("user {user} in account {name}"));
    let is_exempt = claim.qos.is_some_and(|qos| qos.ignores_budget);
    (0..UNITS.len()).try_for_each(|unit| {
        let is_affordable = is_exempt || costs[unit] == 0 || left[unit].is_none_or(|left| left >= 0);
        require!(is_affordable, "could overspend the {} of {}", UNITS[unit], whose())
    })
}

/// What the ledger says that the budget was in the period that ended at `end`.
fn granted_until<'a>(usage: &'a Usage, budget: &Budget, end: Instant) -> Option<&'a Budget> {
    let grants = usage.grants.iter().filter(|grant| grant.budget.start == budget.start && grant.until >= end);
    let first = grants.min_by_key(|grant| grant.until).map(|grant| &grant.budget);
    first.or_else(|| usage.budgets.iter().find(|noted| noted.start == budget.start))
}

/// What was spent and what runs, by each who pays for it.
#[derive(Default)]
struct Records<'a> {
    spent: BTreeMap<Payer<'a>, Vec<&'a Spending>>,
    running: BTreeMap<Payer<'a>, Vec<&'a Attempt>>,
}

impl<'a> Records<'a> {
    fn of(snapshot: &'a Snapshot) -> Self {
        let mut records = Self::default();
        let has_cap = |name, user| snapshot.accounts.get(name).is_some_and(|account| account.caps.contains_key(user));
        for (name, usage) in &snapshot.usage {
            for place in &usage.places {
                for account in std::iter::once(name).chain(&place.above) {
                    records.spent.entry((account, None)).or_default().push(&place.spending);
                }
            }
            for user in snapshot.accounts.get(name).into_iter().flat_map(|account| account.caps.keys()) {
                records.spent.insert((name, Some(user)), usage.members.get(user).into_iter().collect());
            }
        }
        for attempt @ Attempt { terms, user, .. } in snapshot.attempts.values() {
            let accounts = std::iter::once(&terms.account).chain(&terms.above).map(|account| (account, None));
            for payer in accounts.chain(has_cap(&terms.account, user).then_some((&terms.account, Some(user)))) {
                records.running.entry(payer).or_default().push(attempt);
            }
        }
        records
    }

    /// Goes through the periods from the first to the present one.
    fn left(&self, payer: Payer<'a>, budget: &Budget, snapshot: &Snapshot) -> Left {
        let (now, usage) = (snapshot.now, snapshot.usage.get(payer.0));
        let mut left = [None, None];
        let mut start = budget.start;
        for number in 1.. {
            let next = budget.renew.and_then(|renew| budget.start?.plus_months(number * renew.months()));
            let renewed = next.filter(|next| *next <= now && budget.end.is_none_or(|end| *next < end));
            if renewed.is_none() || budget.carry_over {
                let end = next.into_iter().chain(budget.end).min();
                let used = self.used(payer, Period { start, end }, renewed);
                let then =
                    renewed.zip(usage).and_then(|(end, usage)| granted_until(usage, budget, end)).unwrap_or(budget);
                let grants = [then.total, then.gpu_total].map(|grant| grant.map(|grant| i128::from(grant.0)));
                left = [0, 1].map(|unit| Some(grants[unit]? + left[unit].unwrap_or(0).max(0) - used[unit]));
            }
            if renewed.is_none() {
                break;
            }
            start = renewed;
        }
        left
    }

    /// What was consumed in a period, and what is committed from its start up to `until`, or without an end.
    fn used(&self, payer: Payer<'a>, period: Period, until: Option<Instant>) -> [i128; 2] {
        let spent = self.spent.get(&payer).into_iter().flatten();
        let spent: NetCost = spent.map(|spending| spending.within(period)).sum();
        let mut used = [spent.cores, spent.gpus].map(|amount| i128::from(amount.max(0)));
        for attempt in self.running.get(&payer).into_iter().flatten() {
            let units = [(attempt.terms.rate, attempt.committed), (attempt.terms.gpu_rate, attempt.committed_gpus)];
            for (used, (rate, whole)) in used.iter_mut().zip(units) {
                let by = |at: Instant| attempt.started.map_or(Charge(0), |started| rate.over(at - started).min(whole));
                *used += i128::from((until.map_or(whole, by) - period.start.map_or(Charge(0), by)).0);
            }
        }
        used
    }
}
