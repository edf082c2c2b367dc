//! Deletes output: past an attempt's cap, past a quota, or from age.

use std::collections::BTreeMap;

use hpcq_api::OutputSettings;
use sqlx::{AnyConnection, Row};

use super::rows::{Cause, Held, Log, ROW_BYTES};
use crate::database::sql::{sql, sum};
use crate::database::{Database, Writer};
use crate::error::Result;
use crate::store::keys::{AttemptKey, OF_ATTEMPT, OF_POD, POD_COLUMNS, PodKey, signed};

/// What one transaction deletes, so that other writers wait only briefly.
const OUTPUTS_AT_ONCE: i64 = 100;
const BYTES_AT_ONCE: i64 = 32 << 20;

/// In bytes.
#[derive(Clone, Copy)]
pub struct Limits {
    per_job: u64,
    per_user: u64,
    total: u64,
}

impl Limits {
    /// Output never takes over half of SQLite's disk.
    pub fn new(database: &Database, settings: &OutputSettings) -> Self {
        let total = settings.bytes.min(database.disk().map_or(u64::MAX, |disk| disk.size / 2));
        let per_user = settings.bytes_per_user.min(total);
        // Chunks that do not compress take a little more than they hold, and one job alone must fit in the quota.
        Self { per_job: settings.bytes_per_job.min(per_user - per_user / 16), per_user, total }
    }

    pub fn cap(self) -> i64 {
        signed(self.per_job)
    }
}

/// Deletes the attempt's oldest chunks outside its head, until they come to `excess`.
pub async fn trim(connection: &mut AnyConnection, attempt: AttemptKey, mut excess: i64) -> Result<()> {
    let mut dropped = BTreeMap::<i64, (i64, i64, Held)>::new();
    while excess > 0 {
        let select = format!(
            "SELECT rank, first_byte, printed, weight, LENGTH(data) FROM chunks WHERE {OF_ATTEMPT} AND is_head = 0
            ORDER BY arrival LIMIT 16"
        );
        let oldest: Vec<(i64, i64, i64, i64, i64)> = sql(select).bind_all(attempt.values()).all(connection).await?;
        if oldest.is_empty() {
            break;
        }
        for (rank, first_byte, printed, weight, size) in oldest {
            if excess <= 0 {
                break;
            }
            let delete = sql(format!("DELETE FROM chunks WHERE {OF_POD} AND first_byte = ?"));
            delete.bind_all(attempt.pod(rank).values()).bind(first_byte).run(connection).await?;
            let (_, end, held) = dropped.entry(rank).or_insert((first_byte, 0, Held::default()));
            (*end, held.weight, held.size) = (first_byte + printed, held.weight - weight, held.size - size - ROW_BYTES);
            excess -= weight;
        }
    }
    for (rank, (from, to, held)) in dropped {
        let key = attempt.pod(rank);
        let Some(mut log) = Log::find(connection, key).await? else { continue };
        log.note_dropped(from, to, Cause::Cap);
        log.store(connection, key).await?;
        held.store(connection, key, &log.namespace).await?;
    }
    Ok(())
}

/// Empties some of a user's oldest outputs from before a time, until they come to `excess`. Gives the bytes freed.
///
/// Those that are also in a file go first, since the others are the only copy.
async fn remove_oldest(
    connection: &mut AnyConnection,
    namespace: &str,
    before: i64,
    excess: i64,
    cause: Cause,
) -> Result<i64> {
    let select = format!(
        "SELECT {POD_COLUMNS}, {}, head, weight, size FROM outputs
        WHERE namespace = ? AND has_file = ? AND updated < ? AND size > 0 ORDER BY updated LIMIT {OUTPUTS_AT_ONCE}",
        Log::COLUMNS
    );
    let mut freed = 0;
    let oldest = |has_file: bool| sql(select.clone()).bind(namespace).bind(has_file).bind(before);
    let mut rows = oldest(true).rows(connection).await?;
    if rows.is_empty() {
        rows = oldest(false).rows(connection).await?;
    }
    for row in rows {
        if freed >= excess.min(BYTES_AT_ONCE) {
            break;
        }
        let (key, mut log) = (PodKey::read(&row)?, Log::read(&row)?);
        let (head, weight, size): (i64, i64, i64) =
            (row.try_get("head")?, row.try_get("weight")?, row.try_get("size")?);
        sql(format!("DELETE FROM chunks WHERE {OF_POD}")).bind_all(key.values()).run(connection).await?;
        log.note_dropped(0, log.printed, cause);
        log.store(connection, key).await?;
        Held { head: -head, weight: -weight, size: -size }.store(connection, key, namespace).await?;
        freed += size;
    }
    Ok(freed)
}

/// The bytes by which one user is over their quota, and by which all are over theirs.
pub async fn excess(connection: &mut AnyConnection, limits: Limits, namespace: &str) -> Result<(i64, i64)> {
    let select =
        format!("SELECT {}, {} FROM output_sizes", sum("CASE WHEN namespace = ? THEN size ELSE 0 END"), sum("size"));
    let (own, all): (i64, i64) = sql(select).bind(namespace).one(connection).await?;
    Ok((own - signed(limits.per_user), all - signed(limits.total)))
}

async fn largest_user(connection: &mut AnyConnection) -> Result<String> {
    let select = sql("SELECT namespace FROM output_sizes ORDER BY size DESC LIMIT 1");
    let (namespace,) = select.optional(connection).await?.unwrap_or_default();
    Ok(namespace)
}

/// One bounded step towards both quotas. Gives the bytes freed.
pub async fn make_room(connection: &mut AnyConnection, limits: Limits, namespace: &str) -> Result<i64> {
    match excess(connection, limits, namespace).await? {
        (own @ 1.., _) => remove_oldest(connection, namespace, i64::MAX, own, Cause::UserQuota).await,
        (_, all @ 1..) => {
            let largest = largest_user(connection).await?;
            remove_oldest(connection, &largest, i64::MAX, all, Cause::TotalQuota).await
        }
        _ => Ok(0),
    }
}

/// For quotas that were lowered, or a restore that passed them.
pub async fn enforce_quotas(database: &Database, settings: &OutputSettings) -> Result<()> {
    loop {
        let mut transaction = database.write(Writer::Reports).await?;
        let largest = largest_user(&mut transaction).await?;
        let freed = make_room(&mut transaction, Limits::new(database, settings), &largest).await?;
        transaction.commit().await?;
        if freed == 0 {
            return Ok(());
        }
    }
}

/// Empties the outputs that last grew before `time`.
pub async fn remove_before(database: &Database, time: i64) -> Result<()> {
    let select = sql("SELECT namespace FROM output_sizes WHERE size > 0");
    let users: Vec<(String,)> = select.all(&mut *database.read().await?).await?;
    for (namespace,) in users {
        let mut freed = 1;
        while freed > 0 {
            let mut transaction = database.write(Writer::Reports).await?;
            freed = remove_oldest(&mut transaction, &namespace, time, i64::MAX, Cause::Age).await?;
            transaction.commit().await?;
        }
    }
    Ok(())
}

/// The stored bytes of all output.
pub async fn size(database: &Database) -> Result<i64> {
    let (bytes,) = sql(format!("SELECT {} FROM output_sizes", sum("size"))).one(&mut *database.read().await?).await?;
    Ok(bytes)
}
