//! UTC months and dates.

use std::fmt;

use jiff::civil::{Date, DateTime};
use jiff::tz::Offset;
use jiff::{Span, Timestamp, ToSpan};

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

    /// The same day of a later month, or that month's last. `None` where the calendar ends.
    pub fn plus_months(self, months: i64) -> Option<Self> {
        let later = self.civil().checked_add(Span::new().try_months(months).ok()?).ok()?;
        Some(Self(Offset::UTC.to_timestamp(later).ok()?.as_second()))
    }

    /// The most months that [`Self::plus_months`] can add to `earlier` without passing this.
    pub fn whole_months_since(self, earlier: Self) -> i64 {
        let number = |time: DateTime| i64::from(time.year()) * 12 + i64::from(time.month());
        let months = number(self.civil()) - number(earlier.civil());
        months - i64::from(earlier.plus_months(months).is_none_or(|reached| reached > self))
    }

    /// The start of its day.
    pub fn midnight(self) -> Self {
        Self(self.0.saturating_sub(self.0.rem_euclid(86_400)))
    }

    /// Such as `2027-03-02`.
    pub fn date(self) -> String {
        self.civil().date().to_string()
    }

    /// The start of a day that is written as [`Self::date`] does.
    pub fn of_date(date: &str) -> Option<Self> {
        Some(Self(Offset::UTC.to_timestamp(date.parse::<Date>().ok()?.into()).ok()?.as_second()))
    }
}

/// To the minute, such as `2027-03-02 14:20 UTC`.
impl fmt::Display for Instant {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.civil().strftime("%Y-%m-%d %H:%M UTC").fmt(formatter)
    }
}
