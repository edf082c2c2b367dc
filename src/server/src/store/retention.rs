//! Removes what is older than the settings keep. Each transaction is short, so that storing goes on meanwhile.

use hpcq_api::HistorySettings;
use hpcq_types::Seconds;
use itertools::Itertools;
use jiff::Timestamp;
use sqlx::AnyConnection;

use super::keys::{Digest, OF_POD, POD_COLUMNS, PodKey, signed};
use super::{entries, nodes, output, requests, rollups, run};
use crate::database::sql::sql;
use crate::database::{Database, Writer};
use crate::error::Result;

const AT_ONCE: usize = 200;
const SECOND: i64 = 1_000_000;
/// A script's piece may come before the submission that names it.
const UNUSED_PIECES_FOR: i64 = 7 * run::DAY * SECOND;

#[derive(Clone, Copy)]
enum Kind {
    Entries,
    NodeEvents,
    EmptyOutputs,
    Measurements,
    Submissions,
    Pieces,
}

/// Nothing outlives its entry, so `keepFor` bounds the other spans.
pub async fn remove_old(database: &Database, settings: &HistorySettings, now: Timestamp) -> Result<()> {
    let now = now.as_microsecond();
    let before = |span: Seconds| (span.0 > 0).then(|| now.saturating_sub(signed(span.0).saturating_mul(SECOND)));
    let entries = before(settings.keep_for);
    let details = before(settings.keep_details_for).max(entries);
    if let Some(time) = before(settings.output.keep_for).max(entries) {
        output::remove_before(database, time).await?;
    }
    output::enforce_quotas(database, &settings.output).await?;
    for (kind, writer, time) in [
        (Kind::Measurements, Writer::Reports, details),
        (Kind::EmptyOutputs, Writer::Reports, entries),
        (Kind::Submissions, Writer::Records, details),
        (Kind::Entries, Writer::Records, entries),
        (Kind::NodeEvents, Writer::Records, entries),
        (Kind::Pieces, Writer::Records, details.map(|_| now - UNUSED_PIECES_FOR)),
    ] {
        let Some(time) = time else { continue };
        let mut removed = 1;
        while removed > 0 {
            let mut transaction = database.write(writer).await?;
            removed = remove_some(&mut transaction, kind, time).await?;
            transaction.commit().await?;
        }
    }
    Ok(())
}

async fn remove_some(connection: &mut AnyConnection, kind: Kind, time: i64) -> Result<u64> {
    match kind {
        Kind::Entries => remove_entries(connection, time).await,
        Kind::NodeEvents => nodes::remove_before(connection, time).await,
        Kind::EmptyOutputs => remove_pods(connection, &["outputs"], "size = 0 AND updated < ?", time).await,
        Kind::Measurements => remove_pods(connection, &["pods", "steps"], "updated < ?", time).await,
        Kind::Submissions => {
            // It stays while any entry of its job is recent, as in a long array, or none has come yet.
            let old = format!(
                "SELECT job FROM submissions s WHERE updated < ?
                AND (SELECT MAX(ended + 0) FROM entries e WHERE e.job = s.job) < ? LIMIT {AT_ONCE}"
            );
            let jobs: Vec<(Digest,)> = sql(old).bind(time).bind(time / SECOND).all(connection).await?;
            let jobs = Vec::from_iter(jobs.into_iter().map(|(job,)| job));
            requests::remove_from(connection, &["submissions", "piece_uses"], &jobs).await?;
            Ok(jobs.len() as u64)
        }
        Kind::Pieces => {
            let unused = format!(
                "SELECT piece FROM pieces p WHERE updated < ?
                AND NOT EXISTS (SELECT 1 FROM piece_uses u WHERE u.piece = p.piece) LIMIT {AT_ONCE}"
            );
            sql(format!("DELETE FROM pieces WHERE piece IN ({unused})")).bind(time).run(connection).await
        }
    }
}

/// The pods that meet `condition` in the first of `tables`, from all of them.
async fn remove_pods(connection: &mut AnyConnection, tables: &[&str], condition: &str, time: i64) -> Result<u64> {
    let select = sql(format!("SELECT {POD_COLUMNS} FROM {} WHERE {condition} LIMIT {AT_ONCE}", tables[0]));
    let rows = select.bind(time).rows(connection).await?;
    for row in &rows {
        for table in tables {
            sql(format!("DELETE FROM {table} WHERE {OF_POD}"))
                .bind_all(PodKey::read(row)?.values())
                .run(connection)
                .await?;
        }
    }
    Ok(rows.len() as u64)
}

/// A job's request goes with its last entry.
async fn remove_entries(connection: &mut AnyConnection, time: i64) -> Result<u64> {
    let ranges = run::ended_before(time / SECOND);
    let old = ranges.iter().map(|range| format!("SELECT number, job FROM entries WHERE {range}")).join(" UNION ALL ");
    let old: Vec<(i64, Digest)> = sql(format!("{old} LIMIT {AT_ONCE}")).all(connection).await?;
    let (numbers, mut jobs): (Vec<i64>, Vec<Digest>) = old.into_iter().unzip();
    let mut sums = rollups::Changes::default();
    entries::remove(connection, &numbers, &mut sums).await?;
    sums.store(connection).await?;
    jobs.sort_unstable();
    jobs.dedup();
    let mut gone = Vec::new();
    for job in jobs {
        if sql("SELECT number FROM entries WHERE job = ? LIMIT 1").bind(job).rows(connection).await?.is_empty() {
            gone.push(job);
        }
    }
    requests::remove_from(connection, &["submissions", "piece_uses", "changes"], &gone).await?;
    Ok(numbers.len() as u64)
}
