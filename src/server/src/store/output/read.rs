//! Reads a pod's log, with a line in place of each gap.

use futures::Stream;
use hpcq_protocol::history::{Output, Viewer};

use super::rows::{Cause, Chunk, Log};
use crate::database::Database;
use crate::database::sql::sql;
use crate::error::{Error, Result};
use crate::store::keys::{Digest, PodKey, signed};

const ENDING_BYTES: usize = 1024;

/// How far a pod's log has come.
#[derive(Default)]
pub struct Progress {
    pub printed: u64,
    /// The length that its launcher reported.
    pub expected: Option<u64>,
    /// Its last bytes, if they are kept.
    pub ending: Vec<u8>,
    pub has_file: bool,
    pub is_complete: bool,
}

pub async fn progress(database: &Database, key: PodKey) -> Result<Progress> {
    let connection = &mut *database.read().await?;
    let Some(log) = Log::find(connection, key).await? else { return Ok(Progress::default()) };
    let last = Chunk::before(connection, key, log.printed).await?.filter(|last| last.end() == log.printed);
    let mut bytes = last.map(|last| last.bytes()).transpose()?.unwrap_or_default();
    Ok(Progress {
        printed: log.printed.unsigned_abs(),
        expected: log.expected.try_into().ok(),
        ending: bytes.split_off(bytes.len().saturating_sub(ENDING_BYTES)),
        has_file: log.has_file && log.printed > 0,
        is_complete: log.is_complete,
    })
}

/// The logs of one task, by attempt and rank. Another user's task has none.
pub async fn list(database: &Database, viewer: &Viewer, id: u64, uid: &str, index: u32) -> Result<Vec<Output>> {
    let select = "SELECT namespace, attempt, rank, printed, is_complete FROM outputs WHERE job = ? AND task_index = ?
        ORDER BY attempt, rank";
    let select = sql(select).bind(Digest::of_job(id, uid)).bind(i64::from(index));
    let rows: Vec<(String, i64, i64, i64, i64)> = select.all(&mut *database.read().await?).await?;
    let visible = rows.into_iter().filter(|(namespace, ..)| viewer.sees_private(namespace));
    let output = |(_, attempt, rank, printed, is_complete): (String, i64, i64, i64, i64)| Output {
        attempt: attempt as u32,
        rank: rank as u32,
        bytes: printed.unsigned_abs(),
        complete: is_complete == 1,
    };
    Ok(visible.map(output).collect())
}

struct Reader {
    database: Database,
    key: PodKey,
    from: i64,
    to: i64,
}

/// The bytes from one offset until just before another, or until the log's present end.
pub async fn read(
    database: Database,
    viewer: Viewer,
    key: PodKey,
    from: u64,
    to: Option<u64>,
) -> Result<impl Stream<Item = Result<Vec<u8>>> + Send> {
    let log = Log::find(&mut *database.read().await?, key).await?.filter(|log| viewer.sees_private(&log.namespace));
    let log = log.ok_or_else(|| Error::Missing("the history has no output of that pod".into()))?;
    let reader = Reader { database, key, from: signed(from), to: to.map_or(log.printed, signed).min(log.printed) };
    Ok(futures::stream::try_unfold(
        reader,
        |mut reader| async move { Ok(reader.page().await?.map(|page| (page, reader))) },
    ))
}

impl Reader {
    /// What one chunk has, or the line for one gap.
    async fn page(&mut self) -> Result<Option<Vec<u8>>> {
        if self.from >= self.to {
            return Ok(None);
        }
        let (from, connection) = (self.from, &mut *self.database.read().await?);
        let last = Chunk::before(connection, self.key, from + 1).await?;
        if let Some(chunk) = last.as_ref().filter(|chunk| chunk.end() > from) {
            self.from = self.to.min(chunk.end());
            let range = (from - chunk.first_byte) as usize..(self.from - chunk.first_byte) as usize;
            return Ok(Some(chunk.bytes()?[range].to_vec()));
        }
        let next = Chunk::select(connection, self.key, "first_byte > ? ORDER BY first_byte LIMIT 1", from).await?;
        self.from = next.first().map_or(self.to, |next| next.first_byte.min(self.to));
        let log = Log::find(connection, self.key).await?.unwrap_or_default();
        let before = last.filter(|last| last.end() == from).map(|last| last.bytes()).transpose()?;
        let start = if before.is_some_and(|bytes| !bytes.ends_with(b"\n")) { "\n" } else { "" };
        let (missing, cause) = (self.from - from, cause(&log, from, self.from));
        Ok(Some(format!("{start}hpcq: [{missing} bytes of output are not kept: {cause}]\n").into_bytes()))
    }
}

fn cause(log: &Log, from: i64, to: i64) -> &'static str {
    let causes = [
        (Cause::Cap, "the job printed more than the history keeps of one job"),
        (Cause::UserQuota, "the owner's newer output filled their quota"),
        (Cause::TotalQuota, "the room for all users' output was full"),
        (Cause::Age, "they are older than the history keeps output"),
    ];
    let found =
        causes.into_iter().find(|(cause, _)| *cause as i64 == log.dropped_by && log.has_dropped_within(from, to));
    let other =
        if from == 0 && log.dropped_by != 0 { "they were lost or removed" } else { "they did not reach the history" };
    found.map_or(other, |(_, words)| words)
}
