//! Terse entries, and the questions that most tests ask.

use futures::TryStreamExt;
use hpcq_api::{HistorySettings, Settings};
use hpcq_protocol::history::{Dimension, Entry, Item, Key, PrivateData, Query, Site, UsageQuery, UsageRow, Viewer};
use hpcq_protocol::records::{Private, Size, State};
use hpcq_server::Database;
use hpcq_server::store::{self, AttemptKey, JobPod, output};
use jiff::Timestamp;

pub const HOUR: i64 = 3600;
pub const DAY: i64 = 24 * HOUR;

/// Seconds from the start of 2026, in UTC.
pub fn at(seconds: i64) -> Timestamp {
    Timestamp::from_second(1_767_225_600 + seconds).unwrap()
}

/// A job of 2 CPUs in the account `physics`, which is charged for both.
pub fn job(id: u64, user: &str, start: i64, end: i64) -> Entry {
    let mut entry = Entry { task_id: id, attempt: 1, charge: 2000 * (end - start) as u64, ..Entry::default() };
    (entry.job.id, entry.job.name, entry.job.object_uid, entry.job.submitted) =
        (id, "solve".into(), format!("uid-{id}"), at(start - 60));
    (entry.job.user.namespace, entry.job.user.login, entry.job.user.uid) =
        (format!("ns-{user}"), user.into(), 1000 + user.len() as u32);
    entry.job.private = Some(Private { directory: Some("/home".into()), ..Private::default() });
    (entry.part.start, entry.part.end, entry.part.state) = (Some(at(start)), Some(at(end)), State::Completed);
    (entry.part.account, entry.part.partition) = (Some("physics".into()), Some("big_mem".into()));
    entry.part.allocated = Some(Size { nodes: 1, cpus: 2, gpus: 0, memory_megabytes: Some(100) });
    entry
}

/// The attempt of one task of Ann's array 100, which has the tasks 10 to 19.
pub fn task(index: u32) -> Entry {
    let mut entry = job(100, "ann", 0, 10);
    (entry.job.array, entry.part.indexes, entry.task_id) =
        (Some("10-19".into()), Some(index.to_string()), 90 + u64::from(index));
    entry
}

/// Tasks of that array that were cancelled while they waited.
pub fn summary(indexes: &str) -> Entry {
    let mut entry = Entry { summary: true, charge: 0, task_id: 100, ..task(10) };
    (entry.part.indexes, entry.part.start, entry.part.state) = (Some(indexes.into()), None, State::Cancelled);
    entry
}

pub fn items(entries: impl IntoIterator<Item = Entry>) -> Vec<Item> {
    entries.into_iter().map(|entry| Item::Entry(entry.into())).collect()
}

pub async fn add(database: &Database, entries: impl IntoIterator<Item = Entry>) -> u64 {
    store::store_items(database, items(entries)).await.unwrap()
}

pub async fn find_as(database: &Database, viewer: Viewer, query: Query) -> Vec<Entry> {
    store::search(database.clone(), viewer, query).try_concat().await.unwrap()
}

pub async fn find(database: &Database, query: Query) -> Vec<Entry> {
    find_as(database, Viewer::administrator(), query).await
}

pub async fn ids(database: &Database, query: Query) -> Vec<u64> {
    find(database, query).await.iter().map(|entry| entry.task_id).collect()
}

pub async fn usage_as(database: &Database, viewer: Viewer, query: UsageQuery) -> Vec<UsageRow> {
    store::usage(database.clone(), viewer, query).await.unwrap().try_concat().await.unwrap()
}

pub fn period(since: i64, until: i64, by: &[Dimension]) -> UsageQuery {
    UsageQuery { since: at(since), until: at(until), by: by.iter().copied().collect(), ..UsageQuery::default() }
}

pub async fn usage(database: &Database, since: i64, until: i64, by: &[Dimension]) -> Vec<UsageRow> {
    usage_as(database, Viewer::administrator(), period(since, until, by)).await
}

/// One of Ann, Bob and Meg, who manages `physics`. Any other name is no user's.
pub fn user(name: &str, is_private: bool) -> Viewer {
    let site = Site {
        private_data: PrivateData { jobs: is_private, usage: is_private },
        users: ["ns-ann", "ns-bob", "ns-meg"].map(String::from).into(),
        managers: [("ns-meg".into(), ["physics".into()].into())].into(),
        ..Site::default()
    };
    Viewer::user(&format!("ns-{name}"), false, &site)
}

pub fn key(id: u64) -> Key {
    Key { job_id: id, job_uid: format!("uid-{id}"), index: 0, attempt: 1 }
}

pub fn pod(id: u64, user: &str, rank: i64) -> JobPod {
    JobPod {
        key: AttemptKey::from(&key(id)).pod(rank),
        namespace: format!("ns-{user}"),
        name: format!("solve-{id}-1-{rank}"),
    }
}

/// From what follows `history:` in the settings file.
pub fn settings(history: &str) -> HistorySettings {
    Settings::from_yaml(&format!("history: {history}")).unwrap().history
}

pub async fn print(database: &Database, pod: &JobPod, offset: u64, bytes: &[u8]) {
    output::append(database, &settings("{}").output, pod, offset, bytes, false).await.unwrap();
}

pub async fn log_from(database: &Database, pod: &JobPod, from: u64, to: Option<u64>) -> Vec<u8> {
    output::read(database.clone(), Viewer::administrator(), pod.key, from, to)
        .await
        .unwrap()
        .try_concat()
        .await
        .unwrap()
}

pub async fn log(database: &Database, pod: &JobPod) -> String {
    String::from_utf8_lossy(&log_from(database, pod, 0, None).await).into()
}

/// Bytes that do not compress.
pub fn noise(length: usize) -> Vec<u8> {
    let next = |state: &u64| Some(state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1));
    std::iter::successors(Some(1), next).map(|state| (state >> 56) as u8).take(length).collect()
}
