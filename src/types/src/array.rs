//! Job arrays, such as `0-99%10`.

use std::ops::RangeInclusive;

use itertools::Itertools;

use crate::IndexSet;
use crate::text::{excerpt, number};

pub const MAX_TASKS: u32 = 100_000;
pub const MAX_INDEX: u32 = 4_000_000;
/// Bounds the work on a list that names the same indexes over and over.
const MAX_RANGES: usize = 4 * MAX_TASKS as usize;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Array {
    /// Never empty.
    pub indexes: IndexSet,
    /// The most tasks that may run at once.
    pub throttle: Option<u32>,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("the array has no indexes; write some, such as 0-99")]
    Empty,
    #[error("{0:?} is not an index or a range; write an array such as 0-99, 1,3,5-7 or 2-8:3")]
    Malformed(String),
    #[error("the range {0:?} runs backwards; put the lower index first, such as 1-5")]
    Backwards(String),
    #[error("the range {0:?} has a step of 0; write a step of 1 or more, such as 2-8:3")]
    ZeroStep(String),
    #[error("{0:?} is not a number of tasks to run at once; write an array such as 0-99%10")]
    Throttle(String),
    #[error("{0:?} goes past the highest index, {MAX_INDEX}; write lower indexes, such as 0-99")]
    IndexTooHigh(String),
    #[error("the array has more than {MAX_TASKS} tasks; split it into smaller ones, such as 0-99999")]
    TooManyTasks,
}

/// Reads `--array`. As in Slurm, brackets around the indexes are optional and `%0` is no throttle.
pub fn parse(text: &str) -> Result<Array, Error> {
    let (list, throttle) = unbracket(text).split_once('%').unwrap_or((unbracket(text), "0"));
    let limit = number(throttle.trim()).and_then(|limit| u32::try_from(limit).ok());
    let limit = limit.ok_or_else(|| Error::Throttle(excerpt(throttle)))?;
    let indexes = parse_indexes(unbracket(list))?;
    if indexes.is_empty() {
        return Err(Error::Empty);
    }
    Ok(Array { indexes, throttle: (limit > 0).then_some(limit) })
}

fn unbracket(text: &str) -> &str {
    let text = text.trim();
    text.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')).unwrap_or(text)
}

/// The inverse of [`format_indexes`], for any part of an array.
pub fn parse_indexes(text: &str) -> Result<IndexSet, Error> {
    if text.trim().is_empty() {
        return Ok(IndexSet::new());
    }
    let mut ranges = Vec::new();
    for item in text.split(',') {
        match parse_range(item.trim())? {
            (range, 1) => ranges.push(range),
            (range, step) => ranges.extend(range.step_by(step).take(MAX_RANGES + 1).map(|index| index..=index)),
        }
        if ranges.len() > MAX_RANGES {
            return Err(Error::TooManyTasks);
        }
    }
    let indexes = IndexSet::from_iter(ranges);
    if indexes.len() > u64::from(MAX_TASKS) { Err(Error::TooManyTasks) } else { Ok(indexes) }
}

fn parse_range(item: &str) -> Result<(RangeInclusive<u32>, usize), Error> {
    let (first, rest) = item.split_once('-').unwrap_or((item, item));
    let (last, step) = rest.split_once(':').unwrap_or((rest, "1"));
    let read = |field| match number(field) {
        Some(value) => Ok(u32::try_from(value).unwrap_or(u32::MAX)),
        None => Err(Error::Malformed(excerpt(item))),
    };
    match (read(first)?, read(last)?, read(step)?) {
        (first, last, _) if first > last => Err(Error::Backwards(excerpt(item))),
        (_, last, _) if last > MAX_INDEX => Err(Error::IndexTooHigh(excerpt(item))),
        (_, _, 0) => Err(Error::ZeroStep(excerpt(item))),
        (first, last, step) => Ok((first..=last, step as usize)),
    }
}

/// Prints `1-3,10-14:2,20`: three or more lone indexes an equal step apart make one item.
pub fn format_indexes(indexes: &IndexSet) -> String {
    indexes.to_string()
}

/// `SLURM_ARRAY_TASK_STEP`: the distance between indexes if it is always the same, else 1.
pub fn step(indexes: &IndexSet) -> u32 {
    indexes.iter().tuple_windows().map(|(index, next)| next - index).all_equal_value().unwrap_or(1)
}
