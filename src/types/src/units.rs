//! Names, times and amounts. All are integers, so that one snapshot always gives one plan.

use std::ops::{Add, Sub};
use std::sync::Arc;

use derive_more::Display;
use serde::{Deserialize, Serialize};

pub type Name = Arc<str>;

/// Seconds since the Unix epoch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Instant(pub i64);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Seconds(pub u64);

impl Seconds {
    /// The longest time limit. An "unlimited" job gets this, so that it can still be planned and priced.
    pub const LONGEST: Self = Self(365 * 86_400);
}

impl Add<Seconds> for Instant {
    type Output = Self;

    fn add(self, span: Seconds) -> Self {
        Self(self.0.saturating_add_unsigned(span.0))
    }
}

/// Zero when `earlier` is in fact later.
impl Sub for Instant {
    type Output = Seconds;

    fn sub(self, earlier: Self) -> Seconds {
        Seconds(self.0.saturating_sub(earlier.0).max(0).unsigned_abs())
    }
}

impl Add for Seconds {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }
}

/// What a job is billed while it runs, in thousandths of a core.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Rate(pub u64);

impl Rate {
    pub fn over(self, span: Seconds) -> Charge {
        Charge(self.0.saturating_mul(span.0))
    }

    /// Core-hours an hour.
    pub fn cores(self) -> f64 {
        self.0 as f64 / 1000.0
    }
}

/// Thousandths of a core-second.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Charge(pub u64);

impl Charge {
    const CORE_HOUR: f64 = 3_600_000.0;

    pub fn from_core_hours(hours: f64) -> Self {
        Self((hours * Self::CORE_HOUR).round() as u64)
    }

    pub fn core_hours(self) -> f64 {
        self.0 as f64 / Self::CORE_HOUR
    }
}

impl Add for Charge {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }
}

/// Stops at zero.
impl Sub for Charge {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0))
    }
}

/// An array owns one id for each task, counting up from its own.
#[derive(Clone, Copy, Debug, Default, Display, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct JobId(pub u64);

/// What is scheduled. A job that is no array has one task, of index 0.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct TaskId {
    pub job: JobId,
    pub index: u32,
}

/// One try at running a task. The first is number 1.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct AttemptId {
    pub task: TaskId,
    pub number: u32,
}

/// `amount * part / whole`, rounded down. It is zero where `whole` is.
pub fn scale(amount: u64, part: u64, whole: u64) -> u64 {
    let scaled = (u128::from(amount) * u128::from(part)).checked_div(whole.into()).unwrap_or(0);
    scaled.try_into().unwrap_or(u64::MAX)
}
