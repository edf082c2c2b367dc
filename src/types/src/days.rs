//! Amounts by UTC day, so that any dates can be given to a budget afterwards.

use std::collections::{BTreeMap, BTreeSet};
use std::iter::Sum;
use std::ops::{Add, Sub};

use serde::{Deserialize, Serialize};

use crate::{Charge, Cost, Instant, Period, Seconds};

const DAY: i64 = 86_400;

/// A [`Cost`] that refunds can take below zero.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct NetCost {
    pub cores: i64,
    pub gpus: i64,
}

impl NetCost {
    /// Stops at zero.
    pub fn cost(self) -> Cost {
        let charge = |amount: i64| Charge(amount.max(0).unsigned_abs());
        Cost { cores: charge(self.cores), gpus: charge(self.gpus) }
    }

    fn combine(self, other: Self, with: impl Fn(i64, i64) -> i64) -> Self {
        Self { cores: with(self.cores, other.cores), gpus: with(self.gpus, other.gpus) }
    }
}

impl From<Cost> for NetCost {
    fn from(Cost { cores, gpus }: Cost) -> Self {
        Self { cores: cores.0.try_into().unwrap_or(i64::MAX), gpus: gpus.0.try_into().unwrap_or(i64::MAX) }
    }
}

impl Add for NetCost {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        self.combine(other, i64::saturating_add)
    }
}

impl Sub for NetCost {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        self.combine(other, i64::saturating_sub)
    }
}

impl Sum for NetCost {
    fn sum<Costs: Iterator<Item = Self>>(costs: Costs) -> Self {
        costs.fold(Self::default(), Add::add)
    }
}

/// Each day's midnight, with the total up to the end of that day. So any period's sum takes two searches.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "StoredDays", into = "StoredDays")]
pub struct Days(Vec<(Instant, NetCost)>);

/// Each day's own amounts, such as `{"2027-03-02": [CORES, GPUS]}`.
type StoredDays = BTreeMap<String, (i64, i64)>;

impl Days {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn total(&self) -> NetCost {
        self.total_of_first(self.0.len())
    }

    pub fn last_day(&self) -> Option<Instant> {
        self.0.last().map(|(day, _)| *day)
    }

    /// The sum of the days that the period touches.
    pub fn within(&self, period: Period) -> NetCost {
        let days_before = |at: Instant| self.0.partition_point(|(day, _)| *day < at);
        let first = period.start.map_or(0, |start| days_before(start.midnight()));
        let last = period.end.map_or(self.0.len(), days_before).max(first);
        self.total_of_first(last) - self.total_of_first(first)
    }

    pub fn add_on(&mut self, at: Instant, amount: NetCost) {
        if amount == NetCost::default() {
            return;
        }
        let day = at.midnight();
        let place = self.0.binary_search_by_key(&day, |(day, _)| *day).unwrap_or_else(|place| {
            self.0.insert(place, (day, self.total_of_first(place)));
            place
        });
        self.0[place..].iter_mut().for_each(|(_, total)| *total = *total + amount);
    }

    /// Gives each day from `start` to `end` its part of the amount. The parts add up to it exactly.
    pub fn spread(&mut self, start: Instant, end: Instant, amount: NetCost) {
        if end <= start {
            return self.add_on(start, amount);
        }
        let by = |at: Instant| {
            let part =
                |whole: i64| (i128::from(whole) * i128::from((at - start).0) / i128::from((end - start).0)) as i64;
            NetCost { cores: part(amount.cores), gpus: part(amount.gpus) }
        };
        let mut from = start;
        while from < end {
            let until = end.min(from + Seconds((DAY - from.0.rem_euclid(DAY)).unsigned_abs()));
            self.add_on(from, by(until) - by(from));
            from = until;
        }
    }

    /// Moves each day but the latest `kept` into the next, unless they must `stay_apart`.
    pub fn fold(&mut self, kept: usize, stay_apart: impl Fn(Instant, Instant) -> bool) {
        let old = self.0.len().saturating_sub(kept.max(1));
        let stays = |&place: &usize| place >= old || stay_apart(self.0[place].0, self.0[place + 1].0);
        self.0 = (0..self.0.len()).filter(stays).map(|place| self.0[place]).collect();
    }

    /// Combines the running totals of two records: by their sum if they hold different charges, or else by the higher.
    pub fn join(&mut self, other: &Self, with: fn(Charge, Charge) -> Charge) {
        let days: BTreeSet<_> = self.0.iter().chain(&other.0).map(|(day, _)| *day).collect();
        let through = |day: Instant| {
            let period = Period { start: None, end: Some(day + Seconds(1)) };
            let (own, others) = (self.within(period).cost(), other.within(period).cost());
            (day, NetCost::from(Cost { cores: with(own.cores, others.cores), gpus: with(own.gpus, others.gpus) }))
        };
        self.0 = days.into_iter().map(through).collect();
    }

    fn total_of_first(&self, days: usize) -> NetCost {
        self.0[..days].last().map(|(_, total)| *total).unwrap_or_default()
    }
}

impl From<Days> for StoredDays {
    fn from(days: Days) -> Self {
        let own = |(place, (day, total)): (usize, &(Instant, NetCost))| {
            let NetCost { cores, gpus } = *total - days.total_of_first(place);
            (day.date(), (cores, gpus))
        };
        days.0.iter().enumerate().map(own).collect()
    }
}

impl TryFrom<StoredDays> for Days {
    type Error = String;

    fn try_from(stored: StoredDays) -> Result<Self, String> {
        let mut days = Self::default();
        for (date, (cores, gpus)) in stored {
            days.add_on(Instant::of_date(&date).ok_or_else(|| format!("{date} is no date"))?, NetCost { cores, gpus });
        }
        Ok(days)
    }
}

/// What attempts were charged, and what administrators added or took off.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Spending {
    pub charged: Days,
    #[serde(skip_serializing_if = "Days::is_empty")]
    pub adjusted: Days,
}

impl Spending {
    pub fn within(&self, period: Period) -> NetCost {
        self.charged.within(period) + self.adjusted.within(period)
    }

    /// See [`Days::fold`].
    pub fn fold(&mut self, kept: usize, stay_apart: impl Fn(Instant, Instant) -> bool) {
        self.charged.fold(kept, &stay_apart);
        self.adjusted.fold(kept, &stay_apart);
    }
}
