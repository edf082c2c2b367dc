//! Terse builders for tests of policy.
//!
//! ```
//! use hpcq_sched::testing::*;
//!
//! let mut site = Site::with_nodes(3);
//! site.run(job().nodes(2).minutes(10));
//! let wide = site.submit(job().nodes(3).minutes(10));
//! let short = site.submit(job().nodes(1).minutes(5));
//!
//! let plan = site.plan();
//!
//! assert!(plan.starts(short));
//! assert_eq!(plan.reserved_start(wide), Some(minutes(10)));
//! ```

mod job;
mod node;
mod planned;
mod site;

use hpcq_types::{Charge, Instant, Name, Repeat, RepeatDays, Seconds};
pub use job::{JobBuilder, job};
pub use node::{NodeBuilder, ac922, node};
pub use planned::Planned;
pub use site::Site;

pub const MIB: u64 = 1 << 20;
pub const GIB: u64 = 1 << 30;
pub const GPU: &str = "nvidia.com/gpu";

pub fn minutes(count: u64) -> Seconds {
    Seconds(count * 60)
}

pub fn hours(count: u64) -> Seconds {
    minutes(count * 60)
}

pub fn days(count: u64) -> Seconds {
    hours(count * 24)
}

pub fn core_hours(count: u64) -> Charge {
    Charge(count * 3_600_000)
}

/// Midnight, UTC, at the start of a date such as `2027-03-02`.
pub fn date(text: &str) -> Instant {
    Instant(format!("{text}T00:00Z").parse::<jiff::Timestamp>().expect("a date").as_second())
}

pub fn names<Names: FromIterator<Name>>(list: &[&str]) -> Names {
    list.iter().map(|name| Name::from(*name)).collect()
}

/// By UTC.
pub fn repeat(days: RepeatDays) -> Option<Repeat> {
    Some(Repeat { days, zone: jiff::tz::TimeZone::UTC })
}
