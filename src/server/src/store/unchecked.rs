//! Finds the pods whose logs may never end by themselves, so that every output becomes complete.

use hpcq_protocol::history::Entry;
use itertools::Itertools;
use jiff::{SignedDuration, Timestamp};
use sqlx::Row;

use super::entries;
use super::keys::{AttemptKey, JobPod, OF_ATTEMPT, OF_POD, POD_COLUMNS, PodKey};
use crate::database::sql::sql;
use crate::database::{Database, Writer};
use crate::error::Result;

const AT_ONCE: usize = 200;
/// After this an entry that was taken and not done with is given out again.
const TAKEN_FOR: SignedDuration = SignedDuration::from_secs(60);
const QUIET_FOR: SignedDuration = SignedDuration::from_hours(1);
const MOST_NODES: u64 = 1 << 16;

/// An attempt that has ended.
pub struct Unchecked {
    pub number: i64,
    pub entry: Entry,
    /// How often it was taken before.
    pub tries: i64,
    /// The pods whose logs are not complete.
    pub ranks: Vec<i64>,
}

/// Some attempts that no other replica has taken. Each comes again until it is [`done`].
pub async fn take(database: &Database, now: Timestamp) -> Result<Vec<Unchecked>> {
    let due = format!("SELECT number FROM unchecked_entries WHERE due <= ? ORDER BY number LIMIT {AT_ONCE}");
    if sql(&due).bind(now.as_microsecond()).rows(&mut *database.read().await?).await?.is_empty() {
        return Ok(Vec::new());
    }
    let mut transaction = database.write(Writer::Reports).await?;
    let update = format!(
        "UPDATE unchecked_entries SET due = ?, tries = tries + 1 WHERE number IN ({due}) RETURNING number, tries"
    );
    let update = sql(update).bind((now + TAKEN_FOR).as_microsecond()).bind(now.as_microsecond());
    let taken: Vec<(i64, i64)> = update.all(&mut transaction).await?;
    transaction.commit().await?;

    let (mut connection, mut unchecked, mut gone) = (database.read().await?, Vec::new(), Vec::new());
    for (number, tries) in taken {
        let Some((_, entry)) = entries::numbered(&mut connection, &[number]).await?.pop() else {
            gone.push(number);
            continue;
        };
        let select = sql(format!("SELECT rank, is_complete FROM outputs WHERE {OF_ATTEMPT}"));
        let logs: Vec<(i64, i64)> =
            select.bind_all(AttemptKey::from(&entry.key()).values()).all(&mut connection).await?;
        // An attempt that never started has no log to miss, unless a launcher has begun one.
        let nodes =
            entry.part.start.map_or(0, |_| entry.part.allocated.map_or(1, |size| size.nodes.clamp(1, MOST_NODES)));
        let mut ranks = std::collections::BTreeMap::from_iter((0..nodes as i64).map(|rank| (rank, 0)));
        ranks.extend(logs);
        let ranks = ranks.into_iter().filter(|(_, is_complete)| *is_complete == 0).map(|(rank, _)| rank).collect();
        unchecked.push(Unchecked { number, entry, tries: tries - 1, ranks });
    }
    drop(connection);
    done(database, &gone).await?;
    Ok(unchecked)
}

pub async fn done(database: &Database, numbers: &[i64]) -> Result<()> {
    if numbers.is_empty() {
        return Ok(());
    }
    let mut transaction = database.write(Writer::Reports).await?;
    let delete = format!("DELETE FROM unchecked_entries WHERE number IN ({})", numbers.iter().join(", "));
    sql(delete).run(&mut transaction).await?;
    transaction.commit().await
}

/// Some pods whose logs are open and have been quiet for an hour. They are then left alone for another.
///
/// Most still run. But an attempt's entry may have been dropped from a full backlog, or have come with a restore.
pub async fn take_quiet(database: &Database, now: Timestamp) -> Result<Vec<JobPod>> {
    let select = format!(
        "SELECT {POD_COLUMNS}, namespace, pod FROM outputs WHERE is_complete = 0 AND updated < ? ORDER BY updated LIMIT {AT_ONCE}"
    );
    let (mut transaction, mut pods) = (database.write(Writer::Reports).await?, Vec::new());
    for row in sql(select).bind((now - QUIET_FOR).as_microsecond()).rows(&mut transaction).await? {
        let pod = JobPod { key: PodKey::read(&row)?, namespace: row.try_get(4)?, name: row.try_get(5)? };
        let update = sql(format!("UPDATE outputs SET updated = ? WHERE {OF_POD}")).bind(now.as_microsecond());
        update.bind_all(pod.key.values()).run(&mut transaction).await?;
        pods.push(pod);
    }
    transaction.commit().await?;
    Ok(pods)
}
