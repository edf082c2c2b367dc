//! Whether a job's account, those above it and its user's cap can all pay for it.

use std::sync::Arc;

use foldhash::HashMap;
use hpcq_types::{Account, Billing, Charge, Cost, Name, Rate, Seconds};

use super::Choice;
use super::spending::{PayerKey, Standing, Tree, cap_as_budget, gather};
use crate::billing::Rates;
use crate::catalog::Named;
use crate::model::Snapshot;
use crate::reason::{Payer, Reason, Shortage};

/// Waiting for renewals is no advice for a job that costs more than so many periods' grants.
const MOST_GRANTS_TO_SAVE: u64 = 36;

/// Each budget and cap, with what running attempts and this cycle's starts may yet cost it.
pub struct Budgets<'a> {
    snapshot: &'a Snapshot,
    tree: Tree<'a>,
    standings: HashMap<PayerKey<'a>, Standing>,
}

impl<'a> Budgets<'a> {
    pub fn new(snapshot: &'a Snapshot) -> Self {
        let (tree, mut standings) = (Tree::of(snapshot), HashMap::default());
        for (payer @ (name, user), charges) in gather(snapshot, |account| account.budget.is_some()) {
            let account = &snapshot.accounts[name];
            let cap = user.map(|user| cap_as_budget(&tree, account, account.caps[user]));
            standings.insert(payer, charges.standing(&cap.or(account.budget).unwrap_or_default(), snapshot.now));
        }
        Self { snapshot, tree, standings }
    }

    /// The names of the accounts above one, nearest first.
    pub fn above(&self, account: &Account) -> Vec<Name> {
        self.tree.above(account).iter().map(|above| above.name.clone()).collect()
    }

    pub fn commit(&mut self, choice: &Choice<'a>, cost: Cost) {
        if self.standings.is_empty() {
            return;
        }
        let accounts = self.tree.above(choice.account).iter().copied().chain([choice.account]);
        let cap = (&*choice.account.name, Some(&**choice.user));
        for payer in accounts.map(|account| (&*account.name, None)).chain([cap]) {
            self.standings.entry(payer).and_modify(|standing| standing.committed = standing.committed + cost);
        }
    }

    /// Fails if an account is outside its dates, or a budget or cap is spent, whatever the job costs.
    pub fn is_open(&self, choice: &Choice) -> Result<(), Reason> {
        if self.standings.is_empty() || choice.partition.billing == Billing::Free {
            return Ok(());
        }
        // What will not change by itself comes first, since a new job is refused for that.
        let (now, mut wait) = (self.snapshot.now, Ok(()));
        for account in self.tree.lineage(choice.account) {
            let Some(budget) = &account.budget else { continue };
            if let Some(end) = budget.end.filter(|end| now >= *end) {
                return Err(Reason::AccountExpired { account: account.label(), end });
            } else if let Some(start) = budget.start.filter(|start| now < *start) {
                wait = wait.and(Err(Reason::AccountNotStarted { account: account.label(), start }));
            }
        }
        wait.clone()?;
        for (account, user, standing) in self.payers(choice) {
            if let Some(total) = standing.total.cores.filter(|total| standing.consumed.cores >= *total) {
                let payer = Arc::new(payer(choice, account, user));
                let Some(at) = standing.renewal.filter(|_| total > Charge(0)) else {
                    return Err(Reason::BudgetSpent(payer));
                };
                wait = wait.and(Err(Reason::BudgetAwaitsRenewal { payer, at }));
            }
        }
        wait
    }

    /// Fails if one of them could not pay for the job to its time limit, beside what is committed.
    pub fn affords(&self, choice: &Choice, rates: impl Fn() -> Rates, time_limit: Seconds) -> Result<(), Reason> {
        self.is_open(choice)?;
        for (account, user, standing @ &Standing { total, carried, consumed, committed, .. }) in self.payers(choice) {
            let Rates { cores, gpus } = rates();
            let units = [
                (false, cores, total.cores, carried.cores, consumed.cores, committed.cores),
                // Spent GPU-hours stop only the jobs that want GPUs.
                (true, gpus, total.gpus.filter(|_| gpus > Rate(0)), carried.gpus, consumed.gpus, committed.gpus),
            ];
            for (in_gpus, rate, total, carried, consumed, committed) in units {
                let cost = rate.over(time_limit);
                if let Some(total) = total.filter(|total| consumed + committed + cost > *total) {
                    let (payer, committed) = (payer(choice, account, user), consumed + cost <= total);
                    let grants = if standing.carries_over { MOST_GRANTS_TO_SAVE } else { 1 };
                    let renewal = standing.renewal.filter(|_| cost.0 <= (total - carried).0.saturating_mul(grants));
                    return Err(Reason::BudgetShort(
                        Shortage { payer, in_gpus, rate, cost, committed, renewal }.into(),
                    ));
                }
            }
        }
        Ok(())
    }

    /// The budgets and the cap whose totals bind this job: none in a free partition, or under some QOSes.
    fn payers<'c>(&'c self, choice: &'c Choice) -> impl Iterator<Item = (&'c Account, Option<&'c Name>, &'c Standing)> {
        let is_exempt = choice.partition.billing == Billing::Free || choice.qos.is_some_and(|qos| qos.ignores_budget);
        let all =
            || self.tree.lineage(choice.account).map(|it| (it, None)).chain([(choice.account, Some(choice.user))]);
        let with_standing = |(account, user): (&'c Account, Option<&'c Name>)| {
            Some((account, user, self.standings.get(&(&*account.name, user.map(|user| &**user)))?))
        };
        (!is_exempt && !self.standings.is_empty()).then(all).into_iter().flatten().filter_map(with_standing)
    }
}

fn payer(choice: &Choice, account: &Account, user: Option<&Name>) -> Payer {
    let below = (account.name != choice.account.name).then(|| choice.account.label());
    Payer { account: account.label(), below, user: user.cloned() }
}
