//! Reads what was measured, with the steps of an attempt's nodes merged.

use std::collections::{BTreeMap, HashMap};

use hpcq_protocol::history::{Entry, Key, Measured, Series, Step, StepId, Viewer};
use hpcq_protocol::records::State;
use itertools::Itertools;
use jiff::Timestamp;
use sqlx::AnyConnection;

use super::keys::{AttemptKey, Digest, OF_ATTEMPT};
use super::reports::Gpus;
use super::{codec, entries};
use crate::database::Database;
use crate::database::sql::{sql, with_rows};
use crate::error::{Error, Result};

const ROWS_AT_ONCE: usize = 4000;
/// Of one answer's steps, as JSON. Text that compresses well can be far larger here than in the database.
const MOST_BYTES: usize = 16 << 20;

/// An attempt's first steps, as many as fit in [`MOST_BYTES`].
#[derive(Default)]
struct Steps {
    /// Each with its bytes.
    kept: BTreeMap<StepId, (Step, usize)>,
    bytes: usize,
    /// It and all later ones are left out on every node, so that none is given in part.
    first_left_out: Option<StepId>,
}

impl Steps {
    /// `end` is the attempt's. A step that had not reported its own by then was killed with its launcher.
    fn add(&mut self, body: &[u8], end: Option<Timestamp>) -> Result<()> {
        let json = codec::decompress(body)?;
        let (mut step, mut bytes): (Step, _) = (serde_json::from_slice(&json).map_err(Error::damaged)?, json.len());
        if self.first_left_out.is_some_and(|first| step.id >= first) {
            return Ok(());
        }
        if let Some(end) = end.filter(|_| step.end.is_none()) {
            (step.end, step.state) = (Some(end.max(step.start)), State::Cancelled);
        }
        if let Some((others, before)) = self.kept.remove(&step.id) {
            (step, self.bytes) = (others.merge(step), self.bytes - before);
            bytes = serde_json::to_vec(&step).map_err(Error::damaged)?.len();
        }
        self.bytes += bytes;
        self.kept.insert(step.id, (step, bytes));
        while self.bytes > MOST_BYTES
            && let Some((id, (_, bytes))) = self.kept.pop_last()
        {
            (self.first_left_out, self.bytes) = (Some(id), self.bytes - bytes);
        }
        Ok(())
    }

    fn into_list(self) -> Vec<Step> {
        self.kept.into_values().map(|(step, _)| step).collect()
    }
}

async fn steps_of(connection: &mut AnyConnection, key: AttemptKey, end: Option<Timestamp>) -> Result<Vec<Step>> {
    let (mut steps, mut after) = (Steps::default(), (-2_i64, 0_i64));
    loop {
        let select = format!(
            "SELECT rank, step, body FROM steps WHERE {OF_ATTEMPT} AND (rank, step) > (?, ?)
            ORDER BY rank, step LIMIT {ROWS_AT_ONCE}"
        );
        let select = sql(select).bind_all(key.values()).bind(after.0).bind(after.1);
        let rows: Vec<(i64, i64, Vec<u8>)> = select.all(connection).await?;
        for (rank, step, body) in &rows {
            steps.add(body, end)?;
            after = (*rank, *step);
        }
        if rows.len() < ROWS_AT_ONCE {
            return Ok(steps.into_list());
        }
    }
}

/// The blobs in one column of `table` for each of these attempts, without the empty ones. `None` if they are too many
/// to hold at once.
async fn blobs(
    connection: &mut AnyConnection,
    keys: &[AttemptKey],
    table: &str,
    column: &str,
) -> Result<Option<HashMap<AttemptKey, Vec<Vec<u8>>>>> {
    let select = format!(
        ") SELECT t.job, t.task_index, t.attempt, t.rank, t.{column} FROM wanted w CROSS JOIN {table} t
        WHERE t.job = w.job AND t.task_index = w.task_index AND t.attempt = w.attempt
        AND LENGTH(t.{column}) > 0 LIMIT {ROWS_AT_ONCE}"
    );
    let (wanted, mut rows) = (keys.iter().map(|key| key.values()).collect(), Vec::new());
    for statement in with_rows("WITH wanted (job, task_index, attempt) AS (", wanted, &select) {
        rows.extend(statement.all::<(Digest, i64, i64, i64, Vec<u8>)>(connection).await?);
    }
    if rows.len() >= ROWS_AT_ONCE {
        return Ok(None);
    }
    rows.sort_by_key(|(_, _, _, rank, _)| *rank);
    let keyed = rows.into_iter().map(|(job, index, attempt, _, blob)| (AttemptKey { job, index, attempt }, blob));
    Ok(Some(keyed.into_group_map()))
}

/// Fills in the steps and the GPU use of all these entries, or of none if they have too many steps together.
pub async fn fill_in_all(connection: &mut AnyConnection, entries: &mut [Entry]) -> Result<bool> {
    let keys = Vec::from_iter(entries.iter().map(|entry| AttemptKey::from(&entry.key())));
    let Some(steps) = blobs(connection, &keys, "steps", "body").await? else { return Ok(false) };
    let Some(gpus) = blobs(connection, &keys, "pods", "gpus").await? else { return Ok(false) };
    let (mut found, mut bytes) = (Vec::new(), 0);
    for (entry, key) in entries.iter().zip(&keys) {
        let (mut merged, mut total) = (Steps::default(), Gpus::default());
        for body in steps.get(key).into_iter().flatten() {
            merged.add(body, entry.part.end)?;
        }
        for blob in gpus.get(key).into_iter().flatten() {
            total.join(&codec::decode_optional(blob)?.unwrap_or_default());
        }
        bytes += merged.bytes;
        // A page has two such parts.
        if bytes > MOST_BYTES / 2 {
            return Ok(false);
        }
        found.push((merged.into_list(), total.total()));
    }
    for (entry, found) in entries.iter_mut().zip(found) {
        (entry.steps, entry.gpu_use) = found;
    }
    Ok(true)
}

/// The same for one entry, however many steps it has.
pub async fn fill_in(connection: &mut AnyConnection, entry: &mut Entry) -> Result<()> {
    let key = AttemptKey::from(&entry.key());
    let mut total = Gpus::default();
    let select = sql(format!("SELECT gpus FROM pods WHERE {OF_ATTEMPT}")).bind_all(key.values());
    for (blob,) in select.all::<(Vec<u8>,)>(connection).await? {
        total.join(&codec::decode_optional(&blob)?.unwrap_or_default());
    }
    (entry.steps, entry.gpu_use) = (steps_of(connection, key, entry.part.end).await?, total.total());
    Ok(())
}

/// Of an attempt that runs or has ended. Its account, and so who manages it, is known only once it has an entry.
pub async fn measured(database: &Database, viewer: &Viewer, key: &Key) -> Result<Measured> {
    let (key, connection) = (AttemptKey::from(key), &mut *database.read().await?);
    let entry = entries::find(connection, key).await?;
    let select = sql(format!("SELECT namespace, rank, gpus, series FROM pods WHERE {OF_ATTEMPT} ORDER BY rank"));
    let pods: Vec<(String, i64, Vec<u8>, Vec<u8>)> = select.bind_all(key.values()).all(connection).await?;
    let owner = entry.as_ref().map(|entry| &entry.job.user.namespace).or(pods.first().map(|(namespace, ..)| namespace));
    let part = entry.as_ref().map(|entry| &entry.part);
    let owner = owner.filter(|owner| viewer.sees_job(owner, part.and_then(|part| part.account.as_deref())));
    let owner = owner.ok_or_else(|| Error::Missing("the history has no measurements of that attempt".into()))?;

    let steps = steps_of(connection, key, part.and_then(|part| part.end)).await?;
    let (mut measured, mut total) = (Measured { steps, ..Measured::default() }, Gpus::default());
    if !viewer.sees_private(owner) {
        measured.steps.iter_mut().for_each(|step| step.submit_line = None);
    }
    for (_, rank, gpus, series) in &pods {
        let gpus: Option<Gpus> = codec::decode_optional(gpus)?;
        gpus.iter().for_each(|gpus| total.join(gpus));
        place(&mut measured.series, *rank, codec::decode_optional(series)?);
        place(&mut measured.gpu_series, *rank, gpus.map(|gpus| gpus.series));
    }
    Ok(Measured { gpu_use: total.total(), ..measured })
}

/// A lower rank that reported nothing gets an empty series, so that each stays at its node's place.
fn place(all: &mut Vec<Series>, rank: i64, series: Option<Series>) {
    if let (Ok(rank), Some(series)) = (u16::try_from(rank), series) {
        all.resize(rank.into(), Series::new(series.start));
        all.push(series);
    }
}
