//! One job's entries in the history, and the queue's records in the same form.

use std::ops::ControlFlow;

use hpcq_protocol::history::{Entry, Query};
use hpcq_protocol::records::{Record, State};
use hpcq_types::IndexSet;
use hpcq_types::array::format_indexes;
use jiff::Timestamp;

use super::filter::{Filter, JobName, indexes};
use super::history_source::{HistorySource, NoAnswer};
use super::row::Row;

/// A job that is no array is the one task 0.
pub fn tasks_of(entry: &Entry) -> IndexSet {
    indexes(&entry.part.indexes)
}

/// The entries of the job or tasks with this id, in order of task and attempt. `namespace` leaves out others' jobs.
pub async fn by_id(
    history: &impl HistorySource,
    name: &JobName,
    namespace: Option<&str>,
    steps: bool,
) -> Result<Vec<Entry>, NoAnswer> {
    let query = Query { ids: vec![name.id], steps, ..Query::default() };
    let narrow = |entry: Entry| {
        // Only a task's own id needs the array's indexes.
        let all: Vec<_> = if name.id == entry.job.id { Vec::new() } else { indexes(&entry.job.array).iter().collect() };
        let is_its_own = name.indexes.is_none() && name.id == entry.task_id && name.id != entry.job.id;
        let named = if is_its_own { tasks_of(&entry) } else { name.tasks_of(&entry.job, &all) };
        only(entry, &named).filter(|entry| namespace.is_none_or(|namespace| entry.job.user.namespace == namespace))
    };
    newest(history, &query, narrow).await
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
    let tasks = wanted & &tasks_of(&entry);
    entry.part.indexes = entry.part.indexes.map(|_| format_indexes(&tasks));
    (!tasks.is_empty()).then_some(entry)
}

/// A name can be used again, and so can an id after an import. Then the job that was submitted last is meant.
async fn newest(
    history: &impl HistorySource,
    query: &Query,
    narrow: impl Fn(Entry) -> Option<Entry>,
) -> Result<Vec<Entry>, NoAnswer> {
    let mut found: Vec<Entry> = Vec::new();
    let keep = |entry| {
        match (narrow(entry), found.first().map(|first| &first.job)) {
            (Some(entry), Some(job)) if entry.job.object_uid == job.object_uid => found.push(entry),
            (Some(entry), job) if job.is_none_or(|job| entry.job.submitted >= job.submitted) => found = vec![entry],
            _ => {}
        }
        ControlFlow::Continue(())
    };
    history.history_entries(query, keep).await?;
    Ok(found)
}

/// The last attempt of each task.
pub fn latest(mut entries: Vec<Entry>) -> Vec<Entry> {
    entries.sort_by_key(|entry| std::cmp::Reverse(entry.attempt));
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

/// An entry for each task that has had nodes, and one for each job's waiting tasks. What has not ended ends `now`.
pub(super) fn of_queue(records: Vec<Record>, names: Vec<JobName>, now: Timestamp) -> impl Iterator<Item = Entry> {
    Filter::only(names).rows(records, false).into_iter().map(move |row: Row| {
        let mut entry = Entry {
            job: (*row.job).clone(),
            part: (*row.part).clone(),
            task_id: row.id,
            attempt: row.part.attempt.unwrap_or(0),
            eligible: row.eligible(),
            ..Entry::default()
        };
        entry.part.indexes = row.job.array.as_ref().map(|_| format_indexes(&row.tasks));
        entry.part.start = row.started();
        entry.part.end = if row.part.state.is_finished() { row.part.end } else { Some(now) };
        if row.part.state != State::Pending {
            entry.charge = (row.part.billing.unwrap_or(0.0) * 1000.0 * entry.elapsed() as f64) as u64;
        }
        entry
    })
}
