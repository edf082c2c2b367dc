//! Merges a backup into what is there. Nothing is removed, and restoring twice changes nothing.

use futures::{Stream, StreamExt};
use sqlx::AnyConnection;

use super::backup_format::{Reader, Record};
use super::keys::PodKey;
use super::output::rows::{Chunk, Held, Log};
use super::reports::{PODS, STEPS, step_row};
use super::{items, requests};
use crate::database::sql::{Value, insert};
use crate::database::{Database, Writer};
use crate::error::Result;

/// Gives the number of entries that were new. If the backup turns out to be damaged, what came before stays.
pub async fn restore(
    database: &Database,
    mut backup: impl Stream<Item = Result<impl AsRef<[u8]>>> + Unpin,
) -> Result<u64> {
    let (mut reader, mut stored) = (Reader::new()?, 0);
    while let Some(bytes) = backup.next().await {
        let bytes = bytes?;
        let mut input = bytes.as_ref();
        while let Some(records) = reader.records(&mut input)? {
            stored += merge(database, records).await?;
        }
    }
    reader.end().map(|()| stored)
}

async fn merge(database: &Database, records: Vec<Record>) -> Result<u64> {
    let (mut batch, mut submissions, mut pieces, mut pods, mut steps, mut logs, mut chunks) =
        (Vec::new(), Vec::new(), Vec::new(), Vec::new(), Vec::new(), Vec::new(), Vec::new());
    for record in records {
        match record {
            Record::Item(item) => batch.push(item),
            Record::Submission(updated, submission) => submissions.push((updated, *submission)),
            Record::Piece(key, data) => pieces.push((key, data)),
            Record::Pod { key, namespace, updated, gpus, series } => {
                pods.push(key.row([Value::from(namespace.as_str()), updated.into(), gpus.into(), series.into()]));
            }
            Record::Step(key, step) => steps.push(step_row(key, &step)),
            Record::Log(key, log) => logs.push((key, log)),
            Record::Chunk(key, chunk) => chunks.push((key, chunk)),
            Record::Backup { .. } | Record::End => {}
        }
    }
    let mut transaction = database.write(Writer::Reports).await?;
    insert(&mut transaction, PODS, pods, "ON CONFLICT DO NOTHING").await?;
    insert(&mut transaction, STEPS, steps, "ON CONFLICT DO NOTHING").await?;
    for (key, log) in logs {
        merge_log(&mut transaction, key, log).await?;
    }
    for (key, chunk) in chunks {
        merge_chunk(&mut transaction, key, chunk).await?;
    }
    transaction.commit().await?;

    let mut transaction = database.write(Writer::Records).await?;
    let stored = items::store(&mut transaction, batch, false).await?;
    requests::store_submissions(&mut transaction, submissions).await?;
    for (key, data) in pieces {
        requests::put_piece(&mut transaction, key, data).await?;
    }
    transaction.commit().await?;
    Ok(stored)
}

/// The one that has come further holds.
async fn merge_log(connection: &mut AnyConnection, key: PodKey, log: Log) -> Result<()> {
    let is_behind =
        |own: Log| own.namespace == log.namespace && (own.printed, own.is_complete) < (log.printed, log.is_complete);
    if Log::find(connection, key).await?.is_none_or(is_behind) { log.store(connection, key).await } else { Ok(()) }
}

/// A chunk fills a gap, or replaces a shorter one that starts where it does. What was deleted here stays so.
async fn merge_chunk(connection: &mut AnyConnection, key: PodKey, chunk: Chunk) -> Result<()> {
    let Some(log) = Log::find(connection, key).await? else { return Ok(()) };
    if log.dropped_from <= chunk.first_byte && chunk.end() <= log.dropped_to {
        return Ok(());
    }
    let mut held = Held::default();
    match Chunk::before(connection, key, chunk.end()).await?.filter(|own| own.end() > chunk.first_byte) {
        Some(own) if own.first_byte == chunk.first_byte && own.printed < chunk.printed => held.count(&own, -1),
        Some(_) => return Ok(()),
        None => {}
    }
    held.count(&chunk, 1);
    chunk.store(connection, key).await?;
    held.store(connection, key, &log.namespace).await
}
