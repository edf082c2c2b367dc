//! Adds to a pod's log, and ends it.

use hpcq_api::OutputSettings;
use sqlx::AnyConnection;

use super::limits::{self, Limits};
use super::read::progress;
use super::rows::{Chunk, Held, Log};
use crate::database::sql::{sql, sum};
use crate::database::{Database, Writer};
use crate::error::{Error, Result};
use crate::store::codec;
use crate::store::keys::{JobPod, OF_ATTEMPT};

/// No log comes near this, and the offsets of all an attempt's pods still add up within 64 bits.
const HIGHEST_OFFSET: u64 = 1 << 46;
const LARGEST_CHUNK: i64 = 256 << 10;
/// A chunk under this size is extended by what follows it, so that small posts make few rows.
const SMALL_CHUNK: i64 = 32 << 10;
/// What follows a gap needs a row of its own, and so counts this much more towards the cap.
const GAP_WEIGHT: i64 = 4096;

fn checked(offset: u64) -> Result<i64> {
    if offset > HIGHEST_OFFSET {
        return Err(Error::Invalid(format!("a log may have at most {HIGHEST_OFFSET} bytes")));
    }
    Ok(offset as i64)
}

/// Bytes that the log has already are ignored, as is all once it is complete. An offset past its end leaves a gap.
pub async fn append(
    database: &Database,
    settings: &OutputSettings,
    pod: &JobPod,
    offset: u64,
    bytes: &[u8],
    has_file: bool,
) -> Result<()> {
    let (offset, limits) = (checked(offset)?, Limits::new(database, settings));
    let mut transaction = database.write_report().await?;
    let mut log = Log::open(&mut transaction, pod).await?;
    if log.is_complete || offset + bytes.len() as i64 <= log.printed {
        return transaction.commit().await;
    }
    // Room is made in bounded steps. Were more taken in the meantime, a fast job could outrun them.
    if limits::make_room(&mut transaction, limits, &pod.namespace).await? > 0 {
        let (own, all) = limits::excess(&mut transaction, limits, &pod.namespace).await?;
        if own.max(all) > 0 {
            return transaction.commit().await.and(Err(Error::OverQuota));
        }
        log = Log::open(&mut transaction, pod).await?;
    }
    log.has_file = has_file;
    let new = &bytes[(log.printed - offset).max(0) as usize..];
    add_chunks(&mut transaction, limits, pod, log, offset, new).await?;
    limits::make_room(&mut transaction, limits, &pod.namespace).await?;
    transaction.commit().await
}

async fn add_chunks(
    connection: &mut AnyConnection,
    limits: Limits,
    pod: &JobPod,
    mut log: Log,
    offset: i64,
    mut bytes: &[u8],
) -> Result<()> {
    let [head, weight, printed] = ["head", "weight", "printed"].map(sum);
    let select = sql(format!("SELECT {head}, {weight}, {printed} FROM outputs WHERE {OF_ATTEMPT}"));
    let (head, weight, earlier): (i64, i64, i64) = select.bind_all(pod.key.attempt.values()).one(connection).await?;
    let cap = limits.cap();
    let largest = (cap / 16).clamp(1024, LARGEST_CHUNK);
    let arrival_at_zero = earlier - log.printed;
    let mut gap = if offset > log.printed { GAP_WEIGHT } else { 0 };
    log.printed = log.printed.max(offset);

    let last = Chunk::before(connection, pod.key, log.printed).await?;
    let mut small = last.filter(|last| last.end() == log.printed && last.printed < SMALL_CHUNK.min(largest));
    let mut held = Held::default();
    while !bytes.is_empty() {
        let head_room = cap / 2 - head - held.head;
        let is_head = head_room > 0;
        let (mut content, mut extra) = (Vec::new(), std::mem::take(&mut gap));
        if let Some(small) = small.take().filter(|small| small.is_head == is_head) {
            (content, extra) = (small.bytes()?, small.weight - small.printed);
            held.count(&small, -1);
        }
        let room = (largest - content.len() as i64).min(if is_head { head_room } else { i64::MAX });
        let (taken, rest) = bytes.split_at(bytes.len().min(room as usize));
        content.extend(taken);
        (bytes, log.printed) = (rest, log.printed + taken.len() as i64);
        let (printed, arrival) = (content.len() as i64, arrival_at_zero + log.printed);
        let data = codec::compress(&content);
        let chunk =
            Chunk { first_byte: log.printed - printed, printed, weight: printed + extra, arrival, is_head, data };
        held.count(&chunk, 1);
        chunk.store(connection, pod.key).await?;
    }
    let excess = weight + held.weight - cap;
    log.is_complete = (0..=log.printed).contains(&log.expected);
    log.store(connection, pod.key).await?;
    held.store(connection, pod.key, &pod.namespace).await?;
    limits::trim(connection, pod.key.attempt, excess).await
}

/// The log has ended after `length` bytes. It is complete once they have all come.
pub async fn finish(database: &Database, pod: &JobPod, length: u64) -> Result<()> {
    let length = checked(length)?;
    let mut transaction = database.write(Writer::Reports).await?;
    let mut log = Log::open(&mut transaction, pod).await?;
    if !log.is_complete {
        (log.expected, log.is_complete) = (length, log.printed >= length);
        log.store(&mut transaction, pod.key).await?;
    }
    transaction.commit().await
}

/// Adds a line of hpcq's own to the log, and gives the log's new length.
pub async fn append_line(database: &Database, settings: &OutputSettings, pod: &JobPod, words: &str) -> Result<u64> {
    let so_far = progress(database, pod.key).await?;
    let start = if so_far.ending.last().is_none_or(|byte| *byte == b'\n') { "" } else { "\n" };
    let line = format!("{start}hpcq: [{words}]\n");
    append(database, settings, pod, so_far.printed.min(HIGHEST_OFFSET), line.as_bytes(), so_far.has_file).await?;
    Ok(so_far.printed + line.len() as u64)
}

/// No more will come. The log is complete, and says that its rest is missing.
pub async fn give_up(database: &Database, settings: &OutputSettings, pod: &JobPod) -> Result<()> {
    let so_far = progress(database, pod.key).await?;
    if so_far.is_complete {
        return Ok(());
    }
    if so_far.expected.is_none() {
        let words = "any further output is not kept: its end did not reach the history, and the pod's log is gone";
        append_line(database, settings, pod, words).await?;
    }
    let mut transaction = database.write(Writer::Reports).await?;
    let mut log = Log::open(&mut transaction, pod).await?;
    (log.printed, log.is_complete) = (log.printed.max(log.expected), true);
    log.store(&mut transaction, pod.key).await?;
    transaction.commit().await
}
