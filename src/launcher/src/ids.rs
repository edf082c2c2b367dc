//! Lists of CPUs, NUMA nodes, GPUs and ranks as text.

use std::collections::BTreeSet;

use hpcq_types::binding::MAX_IDS;

/// Reads the kernel's form, such as `0-7,16`.
pub fn parse(text: &str) -> Option<BTreeSet<u32>> {
    let mut ids = BTreeSet::new();
    for item in text.trim().split_terminator(',') {
        let (first, last) = item.split_once('-').unwrap_or((item, item));
        ids.extend(first.parse::<u32>().ok()?..=last.parse::<u32>().ok().filter(|last| *last < MAX_IDS)?);
    }
    Some(ids)
}

/// Prints rising ids in the kernel's form.
pub fn ranges(ids: &[u32]) -> String {
    comma_list(ids.chunk_by(|id, next| next.checked_sub(*id) == Some(1)).map(|run| match run {
        [first, .., last] => format!("{first}-{last}"),
        only => comma_list(only),
    }))
}

pub fn comma_list(items: impl IntoIterator<Item = impl ToString>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(",")
}

/// Rising, and each once.
pub fn sorted(ids: impl IntoIterator<Item = u32>) -> Vec<u32> {
    BTreeSet::from_iter(ids).into_iter().collect()
}
