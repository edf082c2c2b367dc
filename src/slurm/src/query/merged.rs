//! The history's entries, joined with the live queue's tasks in the same form.
//!
//! The history has only what has ended, and gets it a moment after the queue shows it. Where both have an attempt, the
//! history's wins.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ops::{ControlFlow, RangeInclusive};
use std::rc::Rc;

use futures::{StreamExt, stream};
use hpcq_protocol::history::{Actor, Entry, Measured, Query};
use hpcq_protocol::records::{Part, Record, State};
use hpcq_types::IndexSet;
use hpcq_types::array::format_indexes;
use jiff::Timestamp;

use super::filter::indexes;
use super::history_source::{HistorySource, NoAnswer};
use super::row::Row;
use super::source::Source;

/// The most job ids in one request, which keeps its path short enough for any proxy.
const IDS_AT_ONCE: usize = 300;
const REQUESTS_AT_ONCE: usize = 16;

pub struct Attempt {
    pub entry: Entry,
    /// It comes from the queue, so it may not have ended, and it has no charge.
    pub is_live: bool,
}

/// Why the history's part of an answer is missing.
pub struct Shortfall {
    pub cause: NoAnswer,
    /// The history began to answer, so not even all that the queue has was handed over.
    pub is_cut_off: bool,
}

pub struct Merge {
    /// In order of job id.
    live: VecDeque<Entry>,
    /// Once the history has failed, it is asked nothing more.
    failure: Option<NoAnswer>,
    has_answered: bool,
}

impl Merge {
    /// With `task_times`, it reads the pods of those finished tasks of arrays that the history lacks.
    pub async fn new<Queue>(queue: &Queue, mut records: Vec<Record>, task_times: bool) -> Result<Self, Queue::Error>
    where
        Queue: Source + HistorySource,
    {
        // The queue has no times for these tasks, so only the history can tell which of them a period leaves out.
        let arrays = records.iter().filter(|it| it.job.array.is_some() && it.parts.iter().any(has_ended));
        let query = Query { ids: arrays.map(|record| record.job.id).collect(), ..Query::default() };
        let mut stored = BTreeMap::<String, Vec<RangeInclusive<u32>>>::new();
        let note = |entry: Entry| {
            if !entry.requeued {
                stored.entry(entry.job.object_uid).or_default().extend(indexes(&entry.part.indexes).ranges());
            }
            ControlFlow::Continue(())
        };
        let failure = if query.ids.is_empty() { None } else { entries(queue, &query, note).await.err() };
        let has_answered = failure.is_none() && !stored.is_empty();
        for record in records.iter_mut().filter(|_| has_answered) {
            let ended = IndexSet::from_iter(stored.remove(&record.job.object_uid).unwrap_or_default());
            record.parts.retain_mut(|part| !has_ended(part) || leave_out(part, &ended));
        }
        if task_times {
            queue.add_task_times(&mut records).await?;
        }
        records.sort_by_key(|record| record.job.id);
        Ok(Self { live: records.into_iter().flat_map(as_entries).collect(), failure, has_answered })
    }

    /// Gives the running attempts that are `wanted` the steps that they have reported so far, if the caller may see
    /// those. It stops at the first failure.
    pub async fn add_running_steps(
        &mut self,
        history: &impl HistorySource,
        wanted: impl Fn(&Entry) -> bool,
    ) -> Result<(), NoAnswer> {
        self.failure.clone().map_or(Ok(()), Err)?;
        add_steps(history, self.live.iter_mut().filter(|entry| entry.part.attempt.is_some() && wanted(entry))).await
    }

    /// Hands over the attempts of one job id at a time, as they arrive, until `each` breaks off. If the history fails,
    /// the rest of the queue's are still handed over.
    pub async fn each_job(
        mut self,
        history: &impl HistorySource,
        query: &Query,
        mut each: impl FnMut(Vec<Attempt>) -> ControlFlow<()>,
    ) -> Result<(), Shortfall> {
        let (mut held, mut flow) = (Vec::<Entry>::new(), ControlFlow::Continue(()));
        let failure = self.failure.take();
        let take = |entry: Entry| {
            self.has_answered = true;
            if let Some(id) = held.last().map(|last| last.job.id).filter(|id| *id != entry.job.id) {
                flow = hand_over(&mut self.live, id, std::mem::take(&mut held), &mut each);
            }
            held.push(entry);
            flow
        };
        let outcome = match failure {
            Some(cause) => Err(cause),
            None => entries(history, query, take).await,
        };
        if let Some(id) = held.last().map(|last| last.job.id).filter(|_| flow.is_continue()) {
            flow = hand_over(&mut self.live, id, held, &mut each);
        }
        if flow.is_break() || hand_over(&mut self.live, u64::MAX, Vec::new(), &mut each).is_break() {
            return Ok(());
        }
        outcome.map_err(|cause| Shortfall { cause, is_cut_off: self.has_answered })
    }
}

/// Fills in what running attempts have reported, if anything.
pub async fn add_steps(
    history: &impl HistorySource,
    running: impl Iterator<Item = &mut Entry>,
) -> Result<(), NoAnswer> {
    let mut answers =
        stream::iter(running).map(|entry| add_reported(history, entry)).buffer_unordered(REQUESTS_AT_ONCE);
    while let Some(answer) = answers.next().await {
        answer?;
    }
    Ok(())
}

async fn add_reported(history: &impl HistorySource, entry: &mut Entry) -> Result<(), NoAnswer> {
    let measured: Measured = match history.history(&entry.key().measured_path()).await {
        Err(NoAnswer::NotFound) => return Ok(()),
        answer => answer?,
    };
    (entry.steps, entry.gpu_use) = (measured.steps, measured.gpu_use);
    Ok(())
}

/// Asks for many ids in several requests.
pub async fn entries(
    history: &impl HistorySource,
    query: &Query,
    mut each: impl FnMut(Entry) -> ControlFlow<()>,
) -> Result<(), NoAnswer> {
    if query.ids.len() <= IDS_AT_ONCE {
        return history.history_entries(query, each).await;
    }
    let ids = Vec::from_iter(BTreeSet::from_iter(query.ids.iter().copied()));
    // One request may have an array's id, and another that of its task.
    let (mut seen, mut flow) = (BTreeSet::new(), ControlFlow::Continue(()));
    for ids in ids.chunks(IDS_AT_ONCE) {
        let once = |entry: Entry| {
            if seen.insert(entry.key()) {
                flow = each(entry);
            }
            flow
        };
        history.history_entries(&Query { ids: ids.to_vec(), ..query.clone() }, once).await?;
        if flow.is_break() {
            break;
        }
    }
    Ok(())
}

/// Hands over the queue's jobs before `id`, and then that one, whose entries in the history are `stored`.
fn hand_over(
    live: &mut VecDeque<Entry>,
    id: u64,
    stored: Vec<Entry>,
    each: &mut impl FnMut(Vec<Attempt>) -> ControlFlow<()>,
) -> ControlFlow<()> {
    let take = |live: &mut VecDeque<Entry>, id| {
        let count = live.iter().take_while(|entry| entry.job.id == id).count();
        Vec::from_iter(live.drain(..count))
    };
    while let Some(earlier) = live.front().map(|entry| entry.job.id).filter(|earlier| *earlier < id) {
        each(join(Vec::new(), take(live, earlier)))?;
    }
    each(join(stored, take(live, id)))
}

/// Both have entries of one job id, which an imported job may share.
fn join(stored: Vec<Entry>, mut live: Vec<Entry>) -> Vec<Attempt> {
    let uid = live.first().map(|entry| entry.job.object_uid.clone());
    let same = || stored.iter().filter(|entry| Some(&entry.job.object_uid) == uid.as_ref());
    let finals = same().filter(|entry| !entry.requeued);
    let ended = IndexSet::from_iter(finals.flat_map(|it| Vec::from_iter(indexes(&it.part.indexes).ranges())));
    let by_key = BTreeMap::from_iter(same().map(|entry| ((entry.key().index, entry.attempt), entry)));
    live.retain_mut(|entry| {
        let index = entry.key().index;
        let last = by_key.range((index, 0)..=(index, u32::MAX)).next_back().map(|(_, last)| *last);
        if indexes(&entry.part.indexes).len() == 1 {
            entry.eligible = entry.eligible.map(|it| it.max(last.and_then(|last| last.part.end).unwrap_or(it)));
        }
        match (entry.part.state, last) {
            (State::Pending, _) => true,
            (state, _) if state.is_finished() => {
                last.is_some_and(|last| ran_again(entry, last)) || leave_out(&mut entry.part, &ended)
            }
            (_, Some(last)) if last.attempt >= entry.attempt => {
                wait_after(entry, last);
                last.requeued
            }
            _ => true,
        }
    });
    let tag = |is_live| move |entry| Attempt { entry, is_live };
    stored.into_iter().map(tag(false)).chain(live.into_iter().map(tag(true))).collect()
}

/// Whether a finished job was requeued, and has ended again, since the history's `last` entry. The queue cannot tell
/// this of an array's tasks.
fn ran_again(live: &Entry, last: &Entry) -> bool {
    live.job.array.is_none() && live.part.restarts > last.part.restarts && live.part.end > last.part.end
}

/// Makes a task wait that the queue still showed running. Tools would take a lone `NODE_FAIL` for its end.
fn wait_after(live: &mut Entry, last: &Entry) {
    let Part { indexes, partition, qos, account, time_limit_seconds, .. } = std::mem::take(&mut live.part);
    let (state, restarts) = (State::Pending, last.part.restarts.saturating_add(1));
    live.part = Part { state, restarts, indexes, partition, qos, account, time_limit_seconds, ..Part::default() };
    (live.attempt, live.steps, live.gpu_use) = (last.attempt.saturating_add(1), Vec::new(), None);
}

fn has_ended(part: &Part) -> bool {
    part.state.is_finished()
}

/// Returns whether the part has any task left.
fn leave_out(part: &mut Part, tasks: &IndexSet) -> bool {
    let left = indexes(&part.indexes) - tasks.clone();
    part.indexes = part.indexes.as_ref().map(|_| format_indexes(&left));
    !left.is_empty()
}

/// One for each of the record's parts.
pub fn as_entries(Record { job, parts, cancelled_by }: Record) -> impl Iterator<Item = Entry> {
    let (all, job) = (indexes(&job.array), Rc::new(job));
    parts.into_iter().map(move |part| {
        let tasks = indexes(&part.indexes);
        let place = tasks.first().filter(|_| tasks.len() == 1).map_or(0, |index| all.count_below(index));
        let id = job.id.saturating_add(place);
        let row = Row::new(id, job.clone(), Rc::new(part), tasks);
        Entry {
            task_id: id,
            attempt: row.part.attempt.unwrap_or(row.part.restarts.saturating_add(1)),
            summary: has_ended(&row.part),
            eligible: row.eligible(),
            cancelled_by: cancelled_by
                .filter(|_| row.part.state == State::Cancelled)
                .map(|uid| Actor { uid: Some(uid), ..Actor::default() }),
            job: (*job).clone(),
            part: Rc::unwrap_or_clone(row.part),
            ..Entry::default()
        }
    })
}

/// An entry of the queue as if it had ended `now`, if it has not, with its charge.
pub fn so_far(mut entry: Entry, now: Timestamp) -> Entry {
    // The start of a waiting task is an estimate.
    entry.part.start = entry.part.start.filter(|_| entry.part.state != State::Pending);
    if !has_ended(&entry.part) {
        entry.part.end = Some(now);
    }
    entry.charge = (entry.part.billing.unwrap_or(0.0) * 1000.0 * entry.run_seconds() as f64) as u64;
    entry
}
