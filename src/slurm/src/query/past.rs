//! Finds one job among the history's entries, by its id or its name.

use std::cmp::Reverse;
use std::ops::ControlFlow;

use hpcq_protocol::history::{Entry, Query};
use hpcq_types::IndexSet;
use hpcq_types::array::format_indexes;

use super::filter::{JobName, indexes};
use super::history_source::{HistorySource, NoAnswer};

/// A job that is no array is the one task 0.
pub fn tasks_of(entry: &Entry) -> IndexSet {
    indexes(&entry.part.indexes)
}

/// The entries of the job or tasks with this id, in order of task and attempt. `namespace` leaves out others' jobs.
pub async fn by_id(
    history: &impl HistorySource,
    name: &JobName,
    namespace: Option<&str>,
) -> Result<Vec<Entry>, NoAnswer> {
    let query = Query { ids: vec![name.id], ..Query::default() };
    let is_theirs = |entry: &Entry| namespace.is_none_or(|namespace| entry.job.user.namespace == namespace);
    newest(history, &query, |entry| named(entry, name).filter(is_theirs)).await
}

/// The entry with only those of its tasks that `name` means.
pub(super) fn named(entry: Entry, name: &JobName) -> Option<Entry> {
    // Each component of an imported heterogeneous job goes by its own id.
    if entry.from_slurm.as_ref().is_some_and(|slurm| slurm.component.is_some()) {
        return (name.id == entry.task_id && name.indexes.is_none()).then_some(entry);
    }
    if name.id == entry.job.id {
        let tasks = name.tasks_of(&entry.job, &[]);
        return only(entry, &tasks);
    }
    if name.id == entry.task_id && name.indexes.is_none() {
        return Some(entry);
    }
    let tasks = name.tasks_of(&entry.job, &Vec::from_iter(indexes(&entry.job.array).iter()));
    only(entry, &tasks)
}

/// The same for the name of an HpcJob, or else a job's name.
pub async fn by_name(
    history: &impl HistorySource,
    name: &str,
    index: Option<u32>,
    namespace: &str,
) -> Result<Vec<Entry>, NoAnswer> {
    let tasks = index.map_or_else(|| IndexSet::from_iter([0..=u32::MAX]), |index| [index].into());
    let narrow = |entry: Entry| {
        let is_it = entry.job.user.namespace == namespace && (entry.job.object_name == name || entry.job.name == name);
        only(entry, &tasks).filter(|_| is_it)
    };
    // The history can search only by a job's name, which is most often its object's too.
    let query = Query { users: vec![namespace.into()], names: vec![name.into()], ..Query::default() };
    match newest(history, &query, narrow).await? {
        found if found.is_empty() => newest(history, &Query { names: Vec::new(), ..query }, narrow).await,
        found => Ok(found),
    }
}

fn only(mut entry: Entry, wanted: &IndexSet) -> Option<Entry> {
    let all = tasks_of(&entry);
    let tasks = wanted & &all;
    if let Some(index) = tasks.first().filter(|_| tasks.len() == 1 && all.len() > 1) {
        entry.task_id = entry.job.id.saturating_add(indexes(&entry.job.array).count_below(index));
    }
    entry.part.indexes = entry.part.indexes.map(|_| format_indexes(&tasks));
    (!tasks.is_empty()).then_some(entry)
}

async fn newest(
    history: &impl HistorySource,
    query: &Query,
    narrow: impl Fn(Entry) -> Option<Entry>,
) -> Result<Vec<Entry>, NoAnswer> {
    let mut found: Vec<Entry> = Vec::new();
    let keep = |entry| {
        narrow(entry).into_iter().for_each(|entry| keep_newest(&mut found, entry));
        ControlFlow::Continue(())
    };
    history.history_entries(query, keep).await?;
    Ok(found)
}

/// A name can be used again, and so can an id after an import. Then the job that was submitted last is meant.
pub(super) fn keep_newest(found: &mut Vec<Entry>, entry: Entry) {
    match found.last() {
        Some(last) if is_same_job(last, &entry) => found.push(entry),
        Some(last) if entry.job.submitted < last.job.submitted => {}
        _ => *found = vec![entry],
    }
}

/// An imported job's uid holds its time of submission, which Slurm renews with each requeue.
fn is_same_job(left: &Entry, right: &Entry) -> bool {
    let (one, other) = (&left.job, &right.job);
    let is_alike = (one.id, &one.cluster, &one.user.login, &one.name)
        == (other.id, &other.cluster, &other.user.login, &other.name);
    one.object_uid == other.object_uid || left.imported && right.imported && is_alike
}

/// The last attempt of each task.
pub fn latest(mut entries: Vec<Entry>) -> Vec<Entry> {
    // An import without the field Restarts numbers every attempt 1.
    entries.sort_by_key(|entry| Reverse((entry.imported.then_some(entry.job.submitted), entry.attempt)));
    first_of_each(entries)
}

/// Takes from each entry the tasks that an earlier one has.
pub(super) fn first_of_each(entries: impl IntoIterator<Item = Entry>) -> Vec<Entry> {
    let mut seen = IndexSet::new();
    let unseen = |entry: Entry| {
        let tasks: IndexSet = tasks_of(&entry).iter().filter(|index| !seen.contains(*index)).collect();
        tasks.iter().for_each(|index| _ = seen.insert(index));
        only(entry, &tasks)
    };
    entries.into_iter().filter_map(unseen).collect()
}
