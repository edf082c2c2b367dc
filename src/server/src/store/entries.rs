//! Stores each attempt of each task once, by the rule that [`Entry`] gives.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use hpcq_protocol::history::Entry;
use hpcq_types::IndexSet;
use hpcq_types::array::{MAX_INDEX, format_indexes, parse_indexes};
use itertools::Itertools;
use sqlx::AnyConnection;

use super::associations::{self, Association};
use super::keys::{AttemptKey, Digest, signed};
use super::run::{self, Run};
use super::{codec, reports, rollups, tasks};
use crate::database::sql::{Value, insert, sql, with_rows};
use crate::error::Result;

const COLUMNS: &str =
    "job_id, task_id, task_index, attempt, submitted, span, is_summary, is_group, job, group_indexes, body";

/// The tasks that have an entry already, for one job and one number of attempt.
#[derive(Default)]
struct Taken {
    in_groups: IndexSet,
    alone: BTreeMap<u32, Holder>,
}

/// The entry of a single task.
#[derive(Clone, Copy)]
enum Holder {
    NewAttempt,
    /// By its row's number, as is the next.
    StoredAttempt {
        number: i64,
        steps: usize,
    },
    StoredSummary(i64),
    /// By its place among the batch's new entries.
    NewSummary(usize),
}

struct Candidate {
    entry: Entry,
    job: Digest,
    tasks: IndexSet,
}

/// Gives how many were new. With `has_pods`, the output of each attempt is checked later for its end.
pub async fn store(connection: &mut AnyConnection, entries: Vec<Entry>, has_pods: bool) -> Result<u64> {
    let candidate = |entry: Entry| Candidate {
        job: Digest::of_job(entry.job.id, &entry.job.object_uid),
        tasks: tasks::of(&entry),
        entry,
    };
    let candidates = Vec::from_iter(entries.into_iter().map(candidate));
    let taken = find_taken(connection, &candidates).await?;
    let (mut new, replaced) = choose(candidates, taken);
    if new.is_empty() {
        return Ok(0);
    }
    let mut sums = rollups::Changes::default();
    remove(connection, &replaced, &mut sums).await?;
    let owners = new.iter().map(|it| Association::of(&it.entry)).collect();
    associations::store(connection, owners).await?;
    reports::take_from_entries(connection, new.iter_mut().map(|it| &mut it.entry).collect()).await?;

    let (mut with_pods, mut others) = (Vec::new(), Vec::new());
    for candidate in &new {
        let (entry, run) = (&candidate.entry, Run::of(&candidate.entry, candidate.tasks.len()));
        let rows = if has_pods && !entry.summary && !entry.imported { &mut with_pods } else { &mut others };
        rows.push(row(candidate, run));
        sums.add(run);
    }
    let table = format!("entries ({}, {COLUMNS})", run::COLUMNS);
    insert(connection, &table, others, "").await?;
    for statement in with_rows(&format!("INSERT INTO {table}"), with_pods, "RETURNING number") {
        let numbers: Vec<(i64,)> = statement.all(connection).await?;
        let rows = numbers.into_iter().map(|(number,)| [number, 0, 0].map(Value::from).into()).collect();
        insert(connection, "unchecked_entries (number, due, tries)", rows, "").await?;
    }
    sums.store(connection).await?;
    Ok(new.len() as u64)
}

fn row(Candidate { entry, job, tasks }: &Candidate, run: Run) -> Vec<Value> {
    let (is_group, submitted) = (tasks.len() > 1, entry.job.submitted.as_second());
    let task_id = tasks.last().filter(|_| is_group).map_or(entry.task_id, |last| tasks::id(entry, last));
    let index = tasks.first().unwrap_or(0).into();
    let numbers = [signed(entry.job.id), signed(task_id), index, entry.attempt.into(), submitted, run.span(submitted)];
    let indexes = if is_group { format_indexes(tasks) } else { String::new() };
    let rest =
        [entry.summary.into(), is_group.into(), (*job).into(), indexes.as_str().into(), codec::encode(entry).into()];
    run.values().into_iter().chain(numbers.map(Value::from)).chain(rest).collect()
}

async fn find_taken(connection: &mut AnyConnection, candidates: &[Candidate]) -> Result<HashMap<(Digest, i64), Taken>> {
    let mut ranges = BTreeSet::new();
    for Candidate { entry, job, tasks } in candidates {
        ranges.insert((*job, [0, entry.attempt, tasks.first().unwrap_or(0), tasks.last().unwrap_or(0)]));
        ranges.insert((*job, [1, entry.attempt, 0, MAX_INDEX]));
    }
    let row =
        |(job, rest): (Digest, [u32; 4])| [job.into()].into_iter().chain(rest.map(|it| i64::from(it).into())).collect();
    let select = ") SELECT e.job, e.attempt, e.task_index, e.number, e.is_summary, e.group_indexes,
        (SELECT COUNT(*) FROM steps s WHERE s.job = e.job AND s.task_index = e.task_index AND s.attempt = e.attempt)
        FROM wanted w CROSS JOIN entries e WHERE e.job = w.job AND e.is_group = w.is_group AND e.attempt = w.attempt
        AND e.task_index BETWEEN w.low AND w.high";
    let mut taken = HashMap::<_, Taken>::new();
    let rows = ranges.into_iter().map(row).collect();
    for statement in with_rows("WITH wanted (job, is_group, attempt, low, high) AS (", rows, select) {
        let take =
            |(job, attempt, index, number, is_summary, group, steps): (Digest, i64, i64, i64, i64, String, i64)| {
                let taken = taken.entry((job, attempt)).or_default();
                if group.is_empty() {
                    let holder = if is_summary == 1 {
                        Holder::StoredSummary(number)
                    } else {
                        Holder::StoredAttempt { number, steps: steps as usize }
                    };
                    taken.alone.insert(index as u32, holder);
                } else {
                    taken.in_groups |= parse_indexes(&group).unwrap_or_default();
                }
            };
        statement.each(connection, take).await?;
    }
    Ok(taken)
}

/// The entries to add, and the numbers of the stored ones that they replace.
fn choose(candidates: Vec<Candidate>, mut taken: HashMap<(Digest, i64), Taken>) -> (Vec<Candidate>, Vec<i64>) {
    let (mut new, mut replaced) = (Vec::<Candidate>::new(), Vec::new());
    for mut candidate in candidates {
        let taken = taken.entry((candidate.job, candidate.entry.attempt.into())).or_default();
        let (first, last) = (candidate.tasks.first().unwrap_or(0), candidate.tasks.last().unwrap_or(0));
        if first == last && !candidate.entry.summary {
            match taken.alone.get(&first).copied() {
                Some(Holder::StoredSummary(number)) => {
                    replaced.push(number);
                    taken.alone.remove(&first);
                }
                // The file that it first came from was cut off among its steps, or had none.
                Some(Holder::StoredAttempt { number, steps })
                    if candidate.entry.imported && candidate.entry.steps.len() > steps =>
                {
                    replaced.push(number);
                    taken.alone.remove(&first);
                }
                Some(Holder::NewSummary(place)) => {
                    new[place] = candidate;
                    taken.alone.insert(first, Holder::NewAttempt);
                    continue;
                }
                _ => {}
            }
        }
        let alone = IndexSet::from_iter(taken.alone.range(first..=last).map(|(index, _)| *index));
        let left = &candidate.tasks - &taken.in_groups - alone;
        let Some(first) = left.first() else { continue };
        if left.len() > 1 {
            taken.in_groups |= &left;
        } else {
            taken.alone.insert(
                first,
                if candidate.entry.summary { Holder::NewSummary(new.len()) } else { Holder::NewAttempt },
            );
        }
        if left.len() < candidate.tasks.len() {
            tasks::narrow(&mut candidate.entry, &left);
            candidate.tasks = left;
        }
        new.push(candidate);
    }
    (new, replaced)
}

/// Deletes the rows with these numbers, and notes that in `sums`.
pub async fn remove(connection: &mut AnyConnection, numbers: &[i64], sums: &mut rollups::Changes) -> Result<()> {
    if numbers.is_empty() {
        return Ok(());
    }
    let delete =
        format!("DELETE FROM entries WHERE number IN ({}) RETURNING {}", numbers.iter().join(", "), run::COLUMNS);
    sql(delete).each(connection, |columns: run::Columns| sums.remove(columns.into())).await
}

/// The entry of a single task's attempt.
pub async fn find(connection: &mut AnyConnection, key: AttemptKey) -> Result<Option<Entry>> {
    let select = sql("SELECT body FROM entries WHERE job = ? AND task_index = ? AND attempt = ? AND is_group = 0");
    let body: Option<(Vec<u8>,)> = select.bind_all(key.values()).optional(connection).await?;
    body.map(|(body,)| codec::decode(&body)).transpose()
}

/// In the order of `numbers`, without those that have been removed.
pub async fn numbered(connection: &mut AnyConnection, numbers: &[i64]) -> Result<Vec<(i64, Entry)>> {
    if numbers.is_empty() {
        return Ok(Vec::new());
    }
    let select = sql(format!("SELECT number, body FROM entries WHERE number IN ({})", numbers.iter().join(", ")));
    let bodies: HashMap<i64, Vec<u8>> = select.all(connection).await?.into_iter().collect();
    numbers.iter().filter_map(|number| Some(codec::decode(bodies.get(number)?).map(|entry| (*number, entry)))).collect()
}
