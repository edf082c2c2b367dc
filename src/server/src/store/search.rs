//! Finds the entries that a [`Query`] asks for, a page at a time. No connection is held between pages.
//!
//! The answer is in order of job id, but the indexes that narrow it are by time. So a small answer is found through
//! those and sorted here. For a large one they give the lowest and highest id, and the index of ids is read in between.

use std::collections::VecDeque;
use std::sync::Arc;

use futures::Stream;
use hpcq_protocol::history::{Entry, Query, Viewer};
use hpcq_types::array::MAX_TASKS;
use itertools::Itertools;
use sqlx::AnyConnection;

use super::associations::{self, Association, is_named};
use super::keys::signed;
use super::{entries, measured, run, tasks};
use crate::database::Database;
use crate::database::sql::sql;
use crate::error::{Error, Result};

const ORDER: &str = "job_id, submitted, task_index, attempt, number";
/// A row's values for [`ORDER`].
type Place = (i64, i64, i64, i64, i64);
const PLACES_AT_ONCE: usize = 20_000;
const ENTRIES_AT_ONCE: usize = 400;
/// Before and after every time, in seconds.
const EVER: i64 = 1 << 40;

/// What the database is asked. It may admit more than the query does.
#[derive(Default)]
struct Selection {
    /// Conditions that each have an index. An entry meets at least one.
    ranges: Vec<String>,
    /// What every entry meets. `+ 0` keeps a column's index from being chosen.
    filter: String,
}

enum Progress {
    NotBegun,
    /// Reading the index of ids.
    Scanning {
        filter: String,
        after: Place,
        last_id: i64,
    },
    AllFound,
}

/// Who asks for what.
struct Question {
    database: Database,
    viewer: Viewer,
    query: Query,
}

struct Search {
    question: Arc<Question>,
    progress: Progress,
    /// The rows that are found and not yet read.
    numbers: VecDeque<i64>,
    /// Entries with so many steps that each is a page by itself.
    large: VecDeque<Entry>,
}

/// A page may be empty.
pub fn search(database: Database, viewer: Viewer, mut query: Query) -> impl Stream<Item = Result<Vec<Entry>>> + Send {
    query.ids.sort_unstable();
    let (question, (numbers, large)) = (Arc::new(Question { database, viewer, query }), Default::default());
    let search = Search { question, progress: Progress::NotBegun, numbers, large };
    futures::stream::try_unfold(search, |mut search| async move { Ok(search.page().await?.map(|page| (page, search))) })
}

impl Search {
    async fn page(&mut self) -> Result<Option<Vec<Entry>>> {
        let mut page = Vec::new();
        if let Some(mut entry) = self.large.pop_front() {
            measured::fill_in(&mut *self.question.database.read().await?, &mut entry).await?;
            page.push(entry);
        } else {
            if self.numbers.is_empty() {
                if matches!(self.progress, Progress::AllFound) {
                    return Ok(None);
                }
                self.find_more(&mut *self.question.database.read().await?).await?;
            }
            page = self.read_next().await?;
        }
        page.iter_mut()
            .filter(|entry| !self.question.viewer.sees_private(&entry.job.user.namespace))
            .for_each(Entry::make_public);
        Ok(Some(page))
    }

    /// Reads two halves side by side, so that one is unpacked while the database looks for the other.
    async fn read_next(&mut self) -> Result<Vec<Entry>> {
        let numbers = Vec::from_iter(self.numbers.drain(..self.numbers.len().min(ENTRIES_AT_ONCE)));
        let halves = numbers.chunks(numbers.len().div_ceil(2).max(1));
        let reads = halves.map(|half| tokio::spawn(self.question.clone().read(half.to_vec())));
        let mut page = Vec::new();
        for read in futures::future::join_all(reads).await {
            match read.map_err(Error::damaged)?? {
                (entries, true) if self.large.is_empty() => page.extend(entries),
                (entries, _) => self.large.extend(entries),
            }
        }
        Ok(page)
    }

    async fn begin(&mut self, connection: &mut AnyConnection) -> Result<()> {
        let Selection { ranges, filter } = self.question.selection(connection).await?;
        self.progress = Progress::AllFound;
        if ranges.is_empty() {
            return Ok(());
        }
        let all = ranges
            .iter()
            .map(|range| format!("SELECT {ORDER} FROM entries WHERE {range} AND {filter}"))
            .join(" UNION ALL ");
        let places: Vec<Place> = sql(format!("{all} LIMIT {PLACES_AT_ONCE}")).all(connection).await?;
        if places.len() < PLACES_AT_ONCE {
            self.numbers = places.into_iter().sorted_unstable().dedup().map(|place| place.4).collect();
            return Ok(());
        }
        let all = ranges
            .iter()
            .map(|range| format!("SELECT job_id + 0 AS id FROM entries WHERE {range}"))
            .join(" UNION ALL ");
        let bounds = format!("SELECT COALESCE(MIN(id), 0), COALESCE(MAX(id), 0) FROM ({all}) AS found");
        let (first_id, last_id) = sql(bounds).one(connection).await?;
        self.progress = Progress::Scanning { filter, after: (first_id, -EVER, 0, 0, 0), last_id };
        Ok(())
    }

    async fn find_more(&mut self, connection: &mut AnyConnection) -> Result<()> {
        if matches!(self.progress, Progress::NotBegun) {
            self.begin(connection).await?;
        }
        let Progress::Scanning { filter, after, last_id } = &mut self.progress else { return Ok(()) };
        let (id, submitted, index, attempt, number) = *after;
        let select = format!(
            "SELECT {ORDER} FROM entries WHERE job_id BETWEEN {id} AND {last_id} AND {filter}
            AND (job_id + 0, submitted, task_index, attempt, number) > ({id}, {submitted}, {index}, {attempt}, {number})
            ORDER BY {ORDER} LIMIT {PLACES_AT_ONCE}"
        );
        let places: Vec<Place> = sql(select).all(connection).await?;
        match places.get(PLACES_AT_ONCE - 1) {
            Some(last) => *after = *last,
            None => self.progress = Progress::AllFound,
        }
        self.numbers = places.into_iter().map(|place| place.4).collect();
        Ok(())
    }
}

impl Question {
    /// Those of these rows that it admits, and whether they are whole. If not, their steps are too many to read at once.
    async fn read(self: Arc<Self>, numbers: Vec<i64>) -> Result<(Vec<Entry>, bool)> {
        let connection = &mut *self.database.read().await?;
        let found = entries::numbered(connection, &numbers).await?;
        let mut entries = Vec::from_iter(found.into_iter().filter_map(|(_, entry)| self.admitted(entry)));
        let is_whole = !self.query.steps || measured::fill_in_all(connection, &mut entries).await?;
        Ok((entries, is_whole))
    }

    fn admits(&self, owner: &Association) -> bool {
        owner.is_among(&self.query.users, &self.query.accounts)
            && self.viewer.sees_job(&owner.namespace, owner.account())
    }

    /// The whole of the query, and the viewer's rights.
    fn admitted(&self, mut entry: Entry) -> Option<Entry> {
        let Query { ids, since, until, partitions, names, .. } = &self.query;
        let partition = entry.part.partition.as_deref().unwrap_or_default();
        let is_admitted = self.admits(&Association::of(&entry))
            && since.is_none_or(|since| entry.part.end.unwrap_or(entry.job.submitted) >= since)
            && until.is_none_or(|until| entry.job.submitted <= until)
            && partition.split(',').any(|partition| is_named(Some(partition), partitions))
            && (names.is_empty() || names.contains(&entry.job.name));
        if !is_admitted {
            return None;
        }
        if !ids.is_empty() && [entry.job.id, entry.task_id].iter().all(|id| ids.binary_search(id).is_err()) {
            let asked = Some(tasks::with_ids(&entry, ids)).filter(|asked| !asked.is_empty())?;
            tasks::narrow(&mut entry, &asked);
        }
        Some(entry)
    }

    async fn selection(&self, connection: &mut AnyConnection) -> Result<Selection> {
        let since = self.query.since.map_or(-EVER, |since| since.as_second());
        let until = self.query.until.map_or(EVER, |until| until.as_second());
        let times = format!("ended + 0 >= {since} AND submitted <= {until}");
        if let Some((&lowest, &highest)) = self.query.ids.first().zip(self.query.ids.last()) {
            let ids = self.query.ids.iter().map(|id| signed(*id)).join(", ");
            let [lowest, highest, beyond] = [lowest, highest, highest.saturating_add(MAX_TASKS.into())].map(signed);
            let ranges = vec![
                format!("job_id IN ({ids})"),
                format!("task_id IN ({ids}) AND task_id <> job_id"),
                format!("is_group = 1 AND task_id BETWEEN {lowest} AND {beyond} AND job_id + 0 <= {highest}"),
            ];
            let filter = format!("{times} AND (job_id + 0 IN ({ids}) OR task_id + 0 IN ({ids}) OR is_group + 0 = 1)");
            return Ok(Selection { ranges, filter });
        }
        let known = associations::of_users(connection, &self.query.users).await?;
        let owners = Vec::from_iter(known.iter().filter(|(_, owner)| self.admits(owner)).map(|(id, _)| id));
        if owners.is_empty() {
            return Ok(Selection::default());
        }
        let ranges = run::periods(since, until);
        if self.query.users.is_empty() && owners.len() == known.len() {
            return Ok(Selection { ranges, filter: times });
        }
        let owners = owners.iter().join(", ");
        let ranges = ranges.iter().map(|range| format!("association IN ({owners}) AND {range}")).collect();
        Ok(Selection { ranges, filter: format!("{times} AND association + 0 IN ({owners})") })
    }
}
