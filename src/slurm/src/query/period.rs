//! A span of time that a report covers.

use jiff::{Timestamp, Zoned};

use super::invalid;
use crate::options::{Error, begin};

#[derive(Clone, Copy, Debug)]
pub struct Period {
    pub since: Timestamp,
    /// The first moment after it.
    pub until: Timestamp,
}

impl Period {
    /// Reads `START..END`. With no end, it lasts until now.
    pub fn parse(text: &str, now: &Zoned) -> Result<Self, Error> {
        let bad = || invalid("period", text, "write START..END, the earlier first, such as 2027-03-01..2027-04-01");
        let (start, end) = text.split_once("..").ok_or_else(bad)?;
        let until = if end.is_empty() { now.timestamp() } else { moment(end, now)? };
        Some(Self { since: moment(start, now)?, until }).filter(|period| period.since < until).ok_or_else(bad)
    }

    /// How many of its seconds lie between the two.
    pub fn overlap(&self, start: Timestamp, end: Timestamp) -> u64 {
        (end.min(self.until).as_second() - start.max(self.since).as_second()).max(0).unsigned_abs()
    }
}

pub(super) fn moment(text: &str, now: &Zoned) -> Result<Timestamp, Error> {
    let advice = "write 2027-03-02, 2027-03-02T14:00, 03/02/27, 14:00 or now-7days";
    begin::moment(text, now).ok_or_else(|| invalid("time specification", text, advice))
}

/// The midnights before and after yesterday.
pub(super) fn yesterday(now: &Zoned) -> Period {
    let midnight = |day: &Zoned| day.start_of_day().map_or(day.timestamp(), |start| start.timestamp());
    Period { since: midnight(now.yesterday().as_ref().unwrap_or(now)), until: midnight(now) }
}
