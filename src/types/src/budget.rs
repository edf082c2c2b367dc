//! What an account may spend, and when. Ledgers store some of these as JSON, so field names are a stored format.

use std::cmp::Ordering;
use std::ops::{Add, Sub};

use serde::{Deserialize, Serialize};

use crate::{Charge, Instant, Name, scale};

/// The two things that budgets count. For GPUs a [`Charge`] is thousandths of a GPU-second.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Cost {
    pub cores: Charge,
    pub gpus: Charge,
}

impl Add for Cost {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { cores: self.cores + other.cores, gpus: self.gpus + other.gpus }
    }
}

/// Stops at zero.
impl Sub for Cost {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self { cores: self.cores - other.cores, gpus: self.gpus - other.gpus }
    }
}

/// The most that may be spent. `None` is unlimited.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Cap {
    pub cores: Option<Charge>,
    pub gpus: Option<Charge>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Budget {
    /// For each period. `None` is unlimited within the dates, as in the next.
    pub total: Option<Charge>,
    pub gpu_total: Option<Charge>,
    /// Midnight before the first day.
    pub start: Option<Instant>,
    /// Midnight after the last day.
    pub end: Option<Instant>,
    /// Priority falls as the month's quota is used.
    pub linearize: bool,
    /// Counted from `start`. Without either, the dates are one period.
    pub renew: Option<Renewal>,
    /// What a period leaves is added to the next.
    pub carry_over: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Renewal {
    Monthly,
    Quarterly,
    Yearly,
}

impl Renewal {
    pub fn months(self) -> i64 {
        match self {
            Self::Monthly => 1,
            Self::Quarterly => 3,
            Self::Yearly => 12,
        }
    }
}

/// A time in which spending is added up. `None` is open on that side.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Period {
    pub start: Option<Instant>,
    pub end: Option<Instant>,
}

impl Period {
    /// Whether a time is before it, in it or after it.
    pub fn place_of(self, at: Instant) -> Ordering {
        match self {
            Self { start: Some(start), .. } if at < start => Ordering::Less,
            Self { end: Some(end), .. } if at >= end => Ordering::Greater,
            _ => Ordering::Equal,
        }
    }
}

impl Budget {
    /// What each period starts with, before any carry-over.
    pub fn grant(&self) -> Cap {
        Cap { cores: self.total, gpus: self.gpu_total }
    }

    /// The period that has this time, or else the nearest.
    pub fn period_at(&self, at: Instant) -> Period {
        self.period(self.number_at(at))
    }

    /// The periods before that one, from the first.
    pub fn periods_before(self, at: Instant) -> impl Iterator<Item = Period> {
        (0..self.number_at(at)).map(move |number| self.period(number))
    }

    /// When the period after that one begins, if there is any.
    pub fn renewal_after(&self, at: Instant) -> Option<Instant> {
        self.period_at(at).end.filter(|end| Some(*end) != self.end)
    }

    /// Whether a period begins or ends after the first time, and no later than the second.
    pub fn separates(&self, earlier: Instant, later: Instant) -> bool {
        let period = self.period_at(earlier);
        period.place_of(earlier) != period.place_of(later)
    }

    /// Thirty days' worth of a period's grant, in whole core-hours. The days are counted from its first to its last.
    pub fn month_quota(&self, at: Instant) -> Option<Charge> {
        const CORE_HOUR: u64 = 3_600_000;
        let total = self.total.filter(|_| self.linearize)?;
        let Period { start, end } = self.period_at(at);
        let days = ((end? - start?).0 / 86_400).saturating_sub(1).max(1);
        Some(Charge(scale(total.0, 30, days) / CORE_HOUR * CORE_HOUR))
    }

    fn number_at(&self, at: Instant) -> i64 {
        let Some((start, renew)) = self.start.zip(self.renew) else { return 0 };
        let at = self.end.map_or(at, |end| at.min(Instant(end.0.saturating_sub(1))));
        at.whole_months_since(start).max(0) / renew.months()
    }

    fn period(&self, number: i64) -> Period {
        let Some((start, renew)) = self.start.zip(self.renew) else {
            return Period { start: self.start, end: self.end };
        };
        let boundary = |number: i64| start.plus_months(number * renew.months());
        Period { start: boundary(number), end: boundary(number + 1).into_iter().chain(self.end).min() }
    }
}

/// An administrator's correction of what an account has consumed. Amounts are in a [`Charge`]'s unit, and below zero
/// for a refund.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Adjustment {
    pub user: Option<Name>,
    /// The accounts above for which it counts too. `None` is those that are above when it is applied.
    pub above: Option<Vec<Name>>,
    /// The amounts are spread evenly from here to `end`.
    pub start: Instant,
    pub end: Instant,
    pub cores: i64,
    pub gpus: i64,
    /// Added to the user's usage for fair share, as it stood at `end`.
    pub fair_share: i64,
}
