//! A count for each node, such as `2(x3),1`.

use crate::hostlist::MAX_NAMES;
use crate::text::{excerpt, number};

/// Each task is a process, with files and memory in the node's launcher.
pub const MAX_TASKS_ON_A_NODE: u32 = 4096;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("{0:?} is not a count; write counts such as 2(x3),1")]
    Malformed(String),
    #[error("there are counts for more than {MAX_NAMES} nodes; write fewer, such as 2(x3),1")]
    TooMany,
}

pub fn compress(counts: &[u32]) -> String {
    let print = |run: &[u32]| match run.len() {
        1 => run[0].to_string(),
        repeats => format!("{}(x{repeats})", run[0]),
    };
    counts.chunk_by(PartialEq::eq).map(print).collect::<Vec<_>>().join(",")
}

pub fn expand(text: &str) -> Result<Vec<u32>, Error> {
    let mut counts = Vec::new();
    if text.is_empty() {
        return Ok(counts);
    }
    for item in text.split(',') {
        let (count, repeats) = parse_item(item.trim()).ok_or_else(|| Error::Malformed(excerpt(item)))?;
        if repeats > (MAX_NAMES - counts.len()) as u64 {
            return Err(Error::TooMany);
        }
        counts.extend(std::iter::repeat_n(count, repeats as usize));
    }
    Ok(counts)
}

fn parse_item(item: &str) -> Option<(u32, u64)> {
    let (count, repeats) = item.strip_suffix(')').and_then(|rest| rest.split_once("(x")).unwrap_or((item, "1"));
    Some((number(count)?.try_into().ok()?, number(repeats).filter(|repeats| *repeats > 0)?))
}
