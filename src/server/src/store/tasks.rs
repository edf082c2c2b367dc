//! The tasks of an entry, which may stand for a group of an array's.

use hpcq_protocol::history::Entry;
use hpcq_types::IndexSet;
use hpcq_types::array::{format_indexes, parse_indexes};

fn parse(text: Option<&str>) -> Option<IndexSet> {
    parse_indexes(text?).ok().filter(|tasks| !tasks.is_empty())
}

/// Never empty: a job that is no array has the task 0.
pub fn of(entry: &Entry) -> IndexSet {
    parse(entry.part.indexes.as_deref()).unwrap_or_else(|| IndexSet::from([0]))
}

/// The job's id, plus the task's place in the array.
pub fn id(entry: &Entry, index: u32) -> u64 {
    entry.job.id.saturating_add(parse(entry.job.array.as_deref()).map_or(0, |all| all.count_below(index)))
}

/// Those of its tasks that have one of these ids, which are in order.
pub fn with_ids(entry: &Entry, ids: &[u64]) -> IndexSet {
    let all = parse(entry.job.array.as_deref()).unwrap_or_default();
    let is_asked = |(place, _): &(usize, u32)| ids.binary_search(&entry.job.id.saturating_add(*place as u64)).is_ok();
    of(entry) & IndexSet::from_iter(all.iter().enumerate().filter(is_asked).map(|(_, index)| index))
}

/// Makes it the entry of only some of its tasks.
pub fn narrow(entry: &mut Entry, tasks: &IndexSet) {
    entry.charge = (u128::from(entry.charge) * u128::from(tasks.len()) / u128::from(of(entry).len())) as u64;
    entry.part.indexes = Some(format_indexes(tasks));
    if let Some(index) = tasks.first().filter(|_| tasks.len() == 1) {
        entry.task_id = id(entry, index);
    }
}
