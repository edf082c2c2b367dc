//! UTC months and dates.

use std::fmt;

use jiff::civil::DateTime;
use jiff::tz::Offset;
use jiff::{Timestamp, ToSpan};

use crate::Instant;

impl Instant {
    /// Later than anything that is planned.
    pub const NEVER: Self = Self(i64::MAX);

    fn civil(self) -> DateTime {
        let nearest = if self.0 < 0 { Timestamp::MIN } else { Timestamp::MAX };
        Offset::UTC.to_datetime(Timestamp::from_second(self.0).unwrap_or(nearest))
    }

    /// Its key in [`Usage::months`](crate::Usage::months), such as `2027-03`.
    pub fn month(self) -> String {
        self.civil().strftime("%Y-%m").to_string()
    }

    /// The first instant of the following month, or `None` where the calendar ends.
    pub fn next_month(self) -> Option<Self> {
        let first = self.civil().date().first_of_month().checked_add(1.month()).ok()?;
        Some(Self(Offset::UTC.to_timestamp(first.into()).ok()?.as_second()))
    }
}

/// To the minute, such as `2027-03-02 14:20 UTC`.
impl fmt::Display for Instant {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.civil().strftime("%Y-%m-%d %H:%M UTC").fmt(formatter)
    }
}
