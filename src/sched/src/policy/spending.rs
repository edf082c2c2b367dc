//! What counts against each budget and each user's cap, period by period.

use foldhash::HashMap;
use hpcq_types::{Account, Attempt, Budget, Cap, Charge, Cost, Instant, NetCost, Period, Spending, Usage};

use crate::catalog::Catalog;
use crate::model::Snapshot;

/// An account's name, and a user's if only their cap is meant.
pub type PayerKey<'a> = (&'a str, Option<&'a str>);

/// Where a budget or a cap stands in one period.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Standing {
    pub period: Period,
    /// With what was carried over.
    pub total: Cap,
    pub carried: Cost,
    /// What ended attempts were charged for time in the period, with adjustments.
    pub consumed: Cost,
    /// What the other attempts would cost from the period's start, if they ran to their time limits.
    pub committed: Cost,
    /// When the next period begins.
    pub renewal: Option<Instant>,
    pub carries_over: bool,
}

impl Standing {
    pub fn remaining(&self) -> Cap {
        let spent = self.consumed + self.committed;
        Cap { cores: self.total.cores.map(|it| it - spent.cores), gpus: self.total.gpus.map(|it| it - spent.gpus) }
    }
}

/// The accounts above each account, nearest first.
pub struct Tree<'a>(HashMap<&'a str, Vec<&'a Account>>);

impl<'a> Tree<'a> {
    pub fn of(snapshot: &'a Snapshot) -> Self {
        let children = snapshot.accounts.values().filter(|account| account.parent.is_some());
        Self(children.map(|account| (&*account.name, accounts_above(snapshot, &account.name))).collect())
    }

    pub fn above(&self, account: &Account) -> &[&'a Account] {
        self.0.get(&*account.name).map_or(&[], Vec::as_slice)
    }

    /// The account itself, and then those above it.
    pub fn lineage<'t>(&'t self, account: &'t Account) -> impl Iterator<Item = &'t Account> {
        std::iter::once(account).chain(self.above(account).iter().copied())
    }
}

/// The accounts above one, nearest first.
pub fn accounts_above<'a>(snapshot: &'a Snapshot, account: &str) -> Vec<&'a Account> {
    snapshot.accounts.get(account).map(|own| Catalog(snapshot).lineage(own)[1..].to_vec()).unwrap_or_default()
}

/// All that one budget or cap pays for.
#[derive(Default)]
pub struct Charges<'a> {
    recorded: Vec<&'a Spending>,
    attempts: Vec<&'a Attempt>,
    /// Of an account itself. It has the amounts of earlier periods.
    usage: Option<&'a Usage>,
}

/// The charges of the accounts that are `wanted`, each with all that was below it, and of every user with a cap.
pub fn gather<'a>(snapshot: &'a Snapshot, wanted: fn(&Account) -> bool) -> HashMap<PayerKey<'a>, Charges<'a>> {
    let mut all = HashMap::<PayerKey, Charges>::default();
    for (name, account) in &snapshot.accounts {
        if wanted(account) {
            all.insert((name, None), Charges { usage: snapshot.usage.get(name), ..Charges::default() });
        }
        for user in account.caps.keys() {
            let own = snapshot.usage.get(name).and_then(|usage| usage.members.get(user));
            all.insert((name, Some(user)), Charges { recorded: own.into_iter().collect(), ..Charges::default() });
        }
    }
    if all.is_empty() {
        return all;
    }
    for (name, usage) in &snapshot.usage {
        for place in &usage.places {
            for payer in place.above.iter().chain([name]) {
                all.entry((payer, None)).and_modify(|charges| charges.recorded.push(&place.spending));
            }
        }
    }
    for attempt @ Attempt { terms, user, .. } in snapshot.attempts.values() {
        let accounts = terms.above.iter().chain([&terms.account]).map(|name| (&**name, None));
        for payer in accounts.chain([(&*terms.account, Some(&**user))]) {
            all.entry(payer).and_modify(|charges| charges.attempts.push(attempt));
        }
    }
    all
}

/// A user's cap as a budget. It has the periods of the nearest one, and carries nothing over.
pub fn cap_as_budget(tree: &Tree, account: &Account, cap: Cap) -> Budget {
    let nearest = tree.lineage(account).find_map(|account| account.budget).unwrap_or_default();
    Budget { total: cap.cores, gpu_total: cap.gpus, carry_over: false, ..nearest }
}

impl Charges<'_> {
    pub fn consumed(&self, period: Period) -> Cost {
        self.recorded.iter().map(|spending| spending.within(period)).sum::<NetCost>().cost()
    }

    pub fn adjusted(&self, period: Period) -> NetCost {
        self.recorded.iter().map(|spending| spending.adjusted.within(period)).sum()
    }

    /// The standing in the period that has `now`, or else in the nearest.
    pub fn standing(&self, budget: &Budget, now: Instant) -> Standing {
        let last = if budget.carry_over { self.standings_before(budget, now).last() } else { None };
        let standing = self.standing_in(budget, budget.period_at(now), last.as_ref(), None);
        Standing { renewal: budget.renewal_after(now), ..standing }
    }

    /// The periods before that one. An attempt that still runs has committed its time in each.
    pub fn standings_before(&self, budget: &Budget, now: Instant) -> impl Iterator<Item = Standing> {
        budget.periods_before(now).scan(None, move |last: &mut Option<Standing>, period| {
            let then = self.usage.map_or(*budget, |usage| usage.budget_in(budget, period));
            *last = Some(self.standing_in(&then, period, last.as_ref(), period.end));
            *last
        })
    }

    /// Commitments count up to `until`, or else to their ends.
    fn standing_in(
        &self,
        budget: &Budget,
        period: Period,
        last: Option<&Standing>,
        until: Option<Instant>,
    ) -> Standing {
        let left = last.filter(|_| budget.carry_over).map(Standing::remaining).unwrap_or_default();
        let carried = Cost { cores: left.cores.unwrap_or_default(), gpus: left.gpus.unwrap_or_default() };
        let plus = |grant: Option<Charge>, carried| grant.map(|grant| grant + carried);
        let total = Cap { cores: plus(budget.total, carried.cores), gpus: plus(budget.gpu_total, carried.gpus) };
        let before = period.start.map(|start| self.committed(Some(start))).unwrap_or_default();
        let (consumed, committed) = (self.consumed(period), self.committed(until) - before);
        Standing { period, total, carried, consumed, committed, renewal: None, carries_over: budget.carry_over }
    }

    /// What attempts that are not charged yet may cost: for the time before `until`, or else in all.
    fn committed(&self, until: Option<Instant>) -> Cost {
        let part = |attempt: &&Attempt| {
            let whole = Cost { cores: attempt.committed, gpus: attempt.committed_gpus };
            let Some(until) = until else { return whole };
            let by_then = attempt.terms.cost_of(attempt.started.map(|started| until - started).unwrap_or_default());
            Cost { cores: whole.cores.min(by_then.cores), gpus: whole.gpus.min(by_then.gpus) }
        };
        self.attempts.iter().map(part).fold(Cost::default(), |sum, part| sum + part)
    }
}
