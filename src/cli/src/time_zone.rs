//! The zone in which imported files' times are read.

use anyhow::{Result, ensure};
use jiff::tz::TimeZone;

/// A misspelt `TZ` must not pass for UTC, as it does in most programs, since the shifted times would be stored.
pub fn local() -> Result<TimeZone> {
    let (zone, named) = (TimeZone::system(), std::env::var_os("TZ"));
    ensure!(named.is_none() || !zone.is_unknown(), "TZ names no time zone; write one such as Europe/Rome");
    Ok(zone)
}
