//! What each account has left, and whether it can pay for a job.

use std::collections::BTreeMap;

use hpcq_types::{Account, Billing, Budget, Charge, Name, Rate, Seconds};

use super::Choice;
use crate::catalog::Named;
use crate::model::Snapshot;
use crate::reason::Reason;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Balance {
    /// `None` is unlimited.
    pub total: Option<Charge>,
    /// What ended attempts have been charged.
    pub consumed: Charge,
    /// What the other attempts would cost if they ran to their time limits.
    pub committed: Charge,
    pub remaining: Option<Charge>,
    /// Only a linearized budget has one.
    pub month_quota: Option<Charge>,
    pub month_consumed: Charge,
}

/// The balance of every account.
pub fn balances(snapshot: &Snapshot) -> BTreeMap<Name, Balance> {
    let budgets = Budgets::new(snapshot);
    snapshot.accounts.iter().map(|(name, account)| (name.clone(), budgets.balance(account))).collect()
}

/// Each account's budget, with what running attempts and this cycle's starts may yet cost it.
pub struct Budgets<'a> {
    snapshot: &'a Snapshot,
    committed: BTreeMap<&'a str, Charge>,
}

impl<'a> Budgets<'a> {
    pub fn new(snapshot: &'a Snapshot) -> Self {
        let mut budgets = Self { snapshot, committed: BTreeMap::new() };
        for attempt in snapshot.attempts.values() {
            budgets.commit(&attempt.terms.account, attempt.committed);
        }
        budgets
    }

    pub fn commit(&mut self, account: &'a str, charge: Charge) {
        let committed = self.committed.entry(account).or_default();
        *committed = *committed + charge;
    }

    fn consumed(&self, account: &Account) -> Charge {
        self.snapshot.usage.get(&account.name).map(|usage| usage.consumed).unwrap_or_default()
    }

    fn committed(&self, account: &Account) -> Charge {
        self.committed.get(&*account.name).copied().unwrap_or_default()
    }

    fn balance(&self, account: &Account) -> Balance {
        let (consumed, committed) = (self.consumed(account), self.committed(account));
        let total = account.budget.and_then(|budget| budget.total);
        Balance {
            total,
            consumed,
            committed,
            remaining: total.map(|total| total - consumed - committed),
            month_quota: account.budget.and_then(|budget| budget.month_quota(self.snapshot.now)),
            month_consumed: month_consumed(self.snapshot, account),
        }
    }

    /// Fails if the account is outside its dates or spent, whatever the job costs.
    pub fn is_open(&self, choice: &Choice) -> Result<(), Reason> {
        let Some(budget) = budget_for(choice) else { return Ok(()) };
        let (now, account) = (self.snapshot.now, || choice.account.label());
        if let Some(end) = budget.end.filter(|end| now >= *end) {
            Err(Reason::AccountExpired { account: account(), end })
        } else if let Some(start) = budget.start.filter(|start| now < *start) {
            Err(Reason::AccountNotStarted { account: account(), start })
        } else if budget.total.is_some_and(|total| self.consumed(choice.account) >= total) {
            Err(Reason::BudgetSpent { account: account() })
        } else {
            Ok(())
        }
    }

    /// Fails if the account could not pay for the job to its time limit, beside what is committed.
    pub fn affords(&self, choice: &Choice, rate: impl FnOnce() -> Rate, time_limit: Seconds) -> Result<(), Reason> {
        self.is_open(choice)?;
        let Some(total) = budget_for(choice).and_then(|budget| budget.total) else { return Ok(()) };
        let rate = rate();
        let cost = rate.over(time_limit);
        if self.consumed(choice.account) + self.committed(choice.account) + cost > total {
            let committed = self.consumed(choice.account) + cost <= total;
            return Err(Reason::BudgetShort { account: choice.account.label(), rate, cost, committed });
        }
        Ok(())
    }
}

pub fn month_consumed(snapshot: &Snapshot, account: &Account) -> Charge {
    let usage = snapshot.usage.get(&account.name);
    usage.and_then(|usage| usage.months.get(&snapshot.now.month())).copied().unwrap_or_default()
}

/// The account's budget as it applies to this job: none in a free partition, and only its dates under some QOSes.
fn budget_for(choice: &Choice) -> Option<Budget> {
    let budget = choice.account.budget.filter(|_| choice.partition.billing != Billing::Free)?;
    let ignores_total = choice.qos.is_some_and(|qos| qos.ignores_budget);
    Some(Budget { total: budget.total.filter(|_| !ignores_total), ..budget })
}
