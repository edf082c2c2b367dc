//! Keeps a stored [`Usage`] whole and small.

use std::cmp::Reverse;

use crate::{Account, Budget, Charge, Cost, Grant, Instant, Name, Period, Usage};

/// Older days are merged, within their month and their period.
const DAYS_KEPT: usize = 400;
/// For all users together. Each has at least one.
const MEMBER_DAYS_KEPT: usize = 400;
/// Beyond so many, users with no cap are forgotten, the longest idle first.
const MOST_MEMBERS: usize = 1000;
const MOST_BUDGETS: usize = 36;
/// Ten years of a change each month.
const MOST_GRANTS: usize = 120;

impl Usage {
    /// Whether some charges are known only by their month, as an earlier release and a restore leave them.
    pub fn lacks_days(&self) -> bool {
        self.charged_by_day(Period::default()) < self.consumed
    }

    /// Gives each such charge the last day on which it can have been made, and to the accounts that are `above` now.
    /// A month in which `budget` ends counts for it whole.
    pub fn fill_in_days(&mut self, budget: Option<Budget>, above: &[Name]) {
        if !self.lacks_days() {
            return;
        }
        let last_second = |end: Instant| Instant(end.0.saturating_sub(1));
        let last_day_before = |end: Instant, month: Option<Instant>| {
            let budget_end = budget.and_then(|budget| budget.end).filter(|end| Some(*end) > month);
            last_second(budget_end.map_or(end, |own| own.min(end))).max(month.unwrap_or(Instant(i64::MIN)))
        };
        let in_cores = |cores| Cost { cores, ..Cost::default() }.into();
        let latest = self.users.values().map(|user| user.decayed_at).max().unwrap_or_default();
        let mut missing = self.consumed - self.charged_by_day(Period::default());
        for (month, charge) in self.months.clone() {
            let start = Instant::of_date(&format!("{month}-01"));
            let Some(end) = start.and_then(Instant::next_month) else { continue };
            let lacking = (charge - self.charged_by_day(Period { start, end: Some(end) })).min(missing);
            missing = missing - lacking;
            if lacking > Charge(0) {
                self.under(above).charged.add_on(last_day_before(end.min(latest), start), in_cores(lacking));
            }
        }
        if missing > Charge(0) {
            self.under(above).charged.add_on(last_day_before(latest, None), in_cores(missing));
        }
        for (name, user) in &self.users {
            let own = &mut self.members.entry(name.clone()).or_default().charged;
            let (mut left, last_day) = (user.consumed - own.total().cost().cores, last_second(user.decayed_at));
            // Only a user's total is known. It goes as late as it can, but no month gets more than the whole account's.
            for (month, charge) in self.months.iter().rev() {
                let start = Instant::of_date(&format!("{month}-01")).filter(|start| *start <= last_day);
                let Some(end) = start.and_then(Instant::next_month).filter(|_| left > Charge(0)) else { continue };
                own.add_on(last_second(end).min(last_day), in_cores(left.min(*charge)));
                left = left - left.min(*charge);
            }
            own.add_on(last_day, in_cores(left));
        }
    }

    /// Whether [`Self::note_budget`] would change anything.
    pub fn lacks_budget(&self, budget: &Budget) -> bool {
        let is_too_old = self.budgets.len() >= MOST_BUDGETS && self.budgets.iter().all(|it| it.start > budget.start);
        !is_too_old && !self.budgets.contains(budget)
    }

    /// Call before [`Self::note_budget`], so that the periods which are over keep the amounts that they had.
    pub fn keep_grants(&mut self, budget: &Budget, now: Instant) {
        let noted = self.budgets.iter().find(|noted| noted.start == budget.start);
        let changed = noted.filter(|noted| (noted.total, noted.gpu_total) != (budget.total, budget.gpu_total));
        let until = budget.period_at(now).start.filter(|start| Some(*start) > budget.start);
        if let Some((&noted, until)) = changed.zip(until)
            && !self.grants.iter().any(|grant| grant.budget.start == budget.start && grant.until >= until)
        {
            self.grants.push(Grant { budget: noted, until });
            self.grants.drain(..self.grants.len().saturating_sub(MOST_GRANTS));
        }
    }

    /// `budget` with the amounts that it had in a period that is over.
    pub fn budget_in(&self, budget: &Budget, period: Period) -> Budget {
        let grants = self.grants.iter().filter(|grant| period.end <= Some(grant.until)).map(|grant| &grant.budget);
        let then = grants.chain(&self.budgets).find(|then| then.start == budget.start).unwrap_or(budget);
        Budget { total: then.total, gpu_total: then.gpu_total, ..*budget }
    }

    /// A budget with the same start as one before is a correction of that.
    pub fn note_budget(&mut self, budget: Budget) {
        match self.budgets.binary_search_by_key(&budget.start, |known| known.start) {
            Ok(place) => self.budgets[place] = budget,
            Err(place) => self.budgets.insert(place, budget),
        }
        self.budgets.drain(..self.budgets.len().saturating_sub(MOST_BUDGETS));
    }

    /// Merges old days. No figure changes for any period of the account's budgets, or of those above it. `lineage` is
    /// the account, and then those.
    pub fn fold_days(&mut self, lineage: &[&Account], now: Instant) {
        let budgets = || lineage.iter().filter_map(|account| account.budget.as_ref());
        let stay_apart = |earlier: Instant, later: Instant| {
            earlier.next_month() <= Some(later) || budgets().chain(&self.budgets).any(|it| it.separates(earlier, later))
        };
        self.places.iter_mut().for_each(|place| place.spending.fold(DAYS_KEPT, stay_apart));

        if self.members.len() > MOST_MEMBERS {
            let has_cap = |user: &Name| lineage.first().is_some_and(|own| own.caps.contains_key(user));
            let mut members = Vec::from_iter(std::mem::take(&mut self.members));
            members.sort_by_key(|(user, own)| {
                Reverse((has_cap(user), own.charged.last_day().max(own.adjusted.last_day())))
            });
            self.members = members.into_iter().take(MOST_MEMBERS).collect();
        }
        // A cap looks only at the present period.
        let period = budgets().next().map(|budget| budget.period_at(now)).unwrap_or_default();
        let kept = MEMBER_DAYS_KEPT / self.members.len().max(1);
        for own in self.members.values_mut() {
            own.fold(kept, |earlier, later| period.place_of(earlier) != period.place_of(later) || later > now);
        }
    }

    fn charged_by_day(&self, period: Period) -> Charge {
        self.places.iter().fold(Charge(0), |sum, place| sum + place.spending.charged.within(period).cost().cores)
    }
}
