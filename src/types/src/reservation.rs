//! Nodes set aside for a time, once or again and again.

use jiff::civil::{Date, Weekday};
use jiff::tz::TimeZone;
use jiff::{Timestamp, ToSpan};
use serde::{Deserialize, Serialize};

use crate::{Instant, Name, Seconds, Selector};

/// Nodes set aside for a time. With no account and no user it is for maintenance.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Reservation {
    pub name: Name,
    pub slurm_name: Option<Name>,
    /// With `end`, its first occurrence.
    pub start: Instant,
    pub end: Instant,
    pub repeat: Option<Repeat>,
    pub selector: Selector,
    /// Full or short names that narrow the selector; `None` does not.
    pub nodes: Option<Vec<Name>>,
    /// It has only some of the nodes that match.
    pub count: Option<ReservedCount>,
    /// A job that names the reservation may use it if either list has its account or its user.
    pub accounts: Vec<Name>,
    pub users: Vec<Name>,
    /// Such a job may also run in it without naming it.
    pub magnetic: bool,
}

/// How many nodes a reservation has, and which.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ReservedCount {
    /// It needs at least this many nodes, with at least this many cores between them.
    pub nodes: u32,
    pub cores: u32,
    /// Where they come from. `None` is any partition.
    pub partition: Option<Name>,
    /// A node that fails is exchanged for another.
    pub replaces: bool,
    /// The full names of the nodes that it has, in order.
    pub chosen: Vec<Name>,
}

/// Each occurrence begins when the zone's clocks show what they did at the first, and lasts as long.
#[derive(Clone, Debug, PartialEq)]
pub struct Repeat {
    pub days: RepeatDays,
    pub zone: TimeZone,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum RepeatDays {
    Daily,
    Weekdays,
    Weekends,
    Weekly,
}

impl RepeatDays {
    /// The shortest time from one occurrence's start to the next, while the clocks do not change.
    pub fn period(self) -> Seconds {
        Seconds(if self == Self::Weekly { 7 * 86_400 } else { 86_400 })
    }

    fn has(self, day: Date, first: Date) -> bool {
        let is_weekend = matches!(day.weekday(), Weekday::Saturday | Weekday::Sunday);
        match self {
            Self::Daily => true,
            Self::Weekdays => !is_weekend,
            Self::Weekends => is_weekend,
            Self::Weekly => day.weekday() == first.weekday(),
        }
    }
}

impl Reservation {
    /// The start and end of each occurrence that ends after `now`, in order. The first is always `start` to `end`, on
    /// whatever day that is.
    pub fn occurrences(&self, now: Instant) -> impl Iterator<Item = (Instant, Instant)> {
        let length = self.end - self.start;
        let starts = [self.start].into_iter().chain(self.later_starts(now).into_iter().flatten());
        starts.map(move |start| (start, start + length)).filter(move |(start, end)| *end > now.max(*start))
    }

    /// The occurrence that is under way at `now`, or else the next.
    pub fn next_occurrence(&self, now: Instant) -> Option<(Instant, Instant)> {
        self.occurrences(now).next()
    }

    /// Whether one occurrence has all of this time.
    pub fn spans(&self, start: Instant, length: Seconds) -> bool {
        self.next_occurrence(start).is_some_and(|(begin, end)| begin <= start && start + length <= end)
    }

    pub fn is_for_maintenance(&self) -> bool {
        self.accounts.is_empty() && self.users.is_empty()
    }

    /// The starts after the first, from a little before the one that may be under way at `now`.
    fn later_starts(&self, now: Instant) -> Option<impl Iterator<Item = Instant>> {
        let Repeat { days, zone } = self.repeat.as_ref().filter(|_| self.start < self.end)?;
        let local = |second: i64| Timestamp::from_second(second).ok().map(|at| zone.to_datetime(at));
        let first = local(self.start.0)?;
        let reach = i64::try_from((self.end - self.start).0).ok()?.saturating_add(86_400);
        let from = local(now.0.saturating_sub(reach).max(self.start.0))?.date().max(first.date().tomorrow().ok()?);
        let dates = from.series(1.day()).filter(move |day| days.has(*day, first.date()));
        // A time that the clocks skip is taken as that much later, and one that they show twice as the first.
        let starts = dates.map_while(move |day| zone.to_timestamp(day.to_datetime(first.time())).ok());
        Some(starts.map(|at| Instant(at.as_second())))
    }
}
