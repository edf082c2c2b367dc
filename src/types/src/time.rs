//! Time limits.

use crate::text::{excerpt, number};

const MINUTE: u64 = 60;
const HOUR: u64 = 3600;
const DAY: u64 = 86_400;

/// A century, which leaves room to add a time to a date or multiply it by a job's size.
pub const MAX_SECONDS: u64 = 36_500 * DAY;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Limit {
    Seconds(u64),
    Unlimited,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("{0:?} is not a time; write minutes (90), MM:SS, HH:MM:SS (1:30:00), D-HH:MM:SS or units (1h30m)")]
    Malformed(String),
    #[error("{0:?} is longer than 36500 days; write a shorter time, such as 7-00:00:00")]
    TooLong(String),
    #[error("this time cannot be unlimited; write a length, such as 1:30:00")]
    Unlimited,
}

/// Reads a time limit. As in Slurm, a bare number is minutes and zero means no limit.
pub fn parse(text: &str) -> Result<Limit, Error> {
    match parse_span(text) {
        Ok(0) | Err(Error::Unlimited) => Ok(Limit::Unlimited),
        other => other.map(Limit::Seconds),
    }
}

/// Reads a finite length of time, which may be zero, in seconds.
pub fn parse_span(text: &str) -> Result<u64, Error> {
    let text = text.trim();
    if ["unlimited", "infinite", "-1"].iter().any(|word| text.eq_ignore_ascii_case(word)) {
        return Err(Error::Unlimited);
    }
    match with_colons(text).or_else(|| with_units(text)) {
        Some(seconds) if seconds <= MAX_SECONDS => Ok(seconds),
        Some(_) => Err(Error::TooLong(excerpt(text))),
        None => Err(Error::Malformed(excerpt(text))),
    }
}

fn with_colons(text: &str) -> Option<u64> {
    let (days, clock) = match text.split_once('-') {
        Some((days, clock)) => (Some(number(days)?), clock),
        None => (None, text),
    };
    let units: &[u64] = match (days, clock.split(':').count()) {
        (_, 4..) => return None,
        (None, 1 | 2) => &[MINUTE, 1],
        _ => &[HOUR, MINUTE, 1],
    };
    clock.split(':').zip(units).try_fold(days.unwrap_or(0).saturating_mul(DAY), |total, (field, unit)| {
        Some(total.saturating_add(number(field)?.saturating_mul(*unit)))
    })
}

fn with_units(text: &str) -> Option<u64> {
    let mut rest = text;
    let mut total = 0_u64;
    for (letter, unit) in [('d', DAY), ('h', HOUR), ('m', MINUTE), ('s', 1)] {
        if let Some((amount, after)) = rest.split_once(letter) {
            total = total.saturating_add(number(amount)?.saturating_mul(unit));
            rest = after.trim_start();
        }
    }
    (rest.is_empty() && !text.is_empty()).then_some(total)
}

/// Prints seconds as Slurm does: `MM:SS`, `H:MM:SS` or `D-HH:MM:SS`.
pub fn format(seconds: u64) -> String {
    let (days, hours, minutes, seconds) = (seconds / 86_400, seconds / 3600 % 24, seconds / 60 % 60, seconds % 60);
    match (days, hours) {
        (0, 0) => format!("{minutes}:{seconds:02}"),
        (0, _) => format!("{hours}:{minutes:02}:{seconds:02}"),
        _ => format!("{days}-{hours:02}:{minutes:02}:{seconds:02}"),
    }
}

/// Prints seconds as scontrol and sacct do: `HH:MM:SS` or `D-HH:MM:SS`.
pub fn format_padded(seconds: u64) -> String {
    match seconds {
        DAY.. => format(seconds),
        _ => format!("{:02}:{:02}:{:02}", seconds / HOUR, seconds / MINUTE % 60, seconds % 60),
    }
}
