//! What each account has spent and has left, for those who read it.

use std::collections::BTreeMap;

use foldhash::HashMap;
use hpcq_types::{Account, Budget, Charge, Cost, Instant, Name, NetCost, Period, Seconds};

use super::spending::{Charges, Standing, Tree, cap_as_budget, gather};
use crate::model::Snapshot;

/// Three years of a monthly budget.
const MOST_EARLIER_PERIODS: usize = 36;

/// In core-hours, for the budget's present period, and with all the accounts below.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Balance {
    /// `None` is unlimited.
    pub total: Option<Charge>,
    /// What ended attempts have been charged, with adjustments.
    pub consumed: Charge,
    /// What the other attempts would cost if they ran to their time limits.
    pub committed: Charge,
    pub remaining: Option<Charge>,
    /// Only a linearized budget has one.
    pub month_quota: Option<Charge>,
    pub month_consumed: Charge,
    /// These two are in GPU-hours.
    pub gpu_total: Option<Charge>,
    pub gpu_consumed: Charge,
}

/// A balance, and all that there is to know beside it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Statement {
    pub balance: Balance,
    pub present: Standing,
    /// The part of what is consumed that adjustments make up.
    pub adjusted: NetCost,
    /// Oldest first.
    pub earlier: Vec<Standing>,
    /// By user.
    pub caps: BTreeMap<Name, Standing>,
}

/// The balance of every account.
pub fn balances(snapshot: &Snapshot) -> BTreeMap<Name, Balance> {
    let (all, month) = (gather(snapshot, |_| true), month_of(snapshot.now));
    let of = |account: &Account| balance(&all[&(&*account.name, None)], account, snapshot.now, month).0;
    snapshot.accounts.iter().map(|(name, account)| (name.clone(), of(account))).collect()
}

/// The statement of every account.
pub fn statements(snapshot: &Snapshot) -> BTreeMap<Name, Statement> {
    let (all, tree, now) = (gather(snapshot, |_| true), Tree::of(snapshot), snapshot.now);
    let month = month_of(now);
    let of = |account: &Account| {
        let charges = &all[&(&*account.name, None)];
        let (balance, present) = balance(charges, account, now, month);
        let caps = account.caps.iter().map(|(user, cap)| {
            let own = &all[&(&*account.name, Some(&**user))];
            (user.clone(), own.standing(&cap_as_budget(&tree, account, *cap), now))
        });
        let former = snapshot.usage.get(&account.name).map_or(&[][..], |usage| &usage.budgets);
        let earlier = earlier(charges, &account.budget.unwrap_or_default(), former, now);
        Statement { balance, present, adjusted: charges.adjusted(present.period), earlier, caps: caps.collect() }
    };
    snapshot.accounts.iter().map(|(name, account)| (name.clone(), of(account))).collect()
}

fn balance(charges: &Charges, account: &Account, now: Instant, month: Period) -> (Balance, Standing) {
    let budget = account.budget.unwrap_or_default();
    let standing = charges.standing(&budget, now);
    let balance = Balance {
        total: standing.total.cores,
        consumed: standing.consumed.cores,
        committed: standing.committed.cores,
        remaining: standing.remaining().cores,
        month_quota: budget.month_quota(now),
        month_consumed: charges.consumed(month).cores,
        gpu_total: standing.total.gpus,
        gpu_consumed: standing.consumed.gpus,
    };
    (balance, standing)
}

/// Each former budget ends where the next begins, so that no day is in two periods.
fn earlier(charges: &Charges, budget: &Budget, former: &[Budget], now: Instant) -> Vec<Standing> {
    let former = &former[..former.partition_point(|former| former.start < budget.start)];
    let mut all = Vec::new();
    for (former, next) in former.iter().zip(former.iter().skip(1).chain([budget])) {
        let former = Budget { end: former.end.into_iter().chain(next.start).min(), ..*former };
        let periods = charges.standings_before(&former, now).chain([charges.standing(&former, now)]);
        // Dates that were corrected before anything ran are of no interest.
        all.extend(periods.filter(|standing| standing.consumed != Cost::default()));
    }
    all.extend(charges.standings_before(budget, now));
    all.split_off(all.len().saturating_sub(MOST_EARLIER_PERIODS))
}

fn month_of(now: Instant) -> Period {
    let end = now.next_month();
    Period { start: end.and_then(|end| end.plus_months(-1)), end: end.or(Some(now + Seconds(1))) }
}

/// The monthly quotas of linearized budgets.
pub struct Quotas<'a> {
    tree: Tree<'a>,
    /// What is left of each, and its whole.
    quotas: HashMap<&'a str, (Charge, Charge)>,
}

impl<'a> Quotas<'a> {
    pub fn new(snapshot: &'a Snapshot) -> Self {
        let (month, mut quotas) = (month_of(snapshot.now), HashMap::default());
        for ((name, user), charges) in gather(snapshot, |account| account.budget.is_some_and(|it| it.linearize)) {
            let budget = snapshot.accounts[name].budget.filter(|_| user.is_none());
            let quota = budget.and_then(|budget| budget.month_quota(snapshot.now));
            quotas.extend(quota.map(|quota| (name, (quota - charges.consumed(month).cores, quota))));
        }
        Self { tree: Tree::of(snapshot), quotas }
    }

    /// What is left of the quota and its whole, for the account and each above it that has one.
    pub fn of<'q>(&'q self, account: &'q Account) -> impl Iterator<Item = (Charge, Charge)> {
        self.tree.lineage(account).filter_map(|account| self.quotas.get(&*account.name).copied())
    }
}
