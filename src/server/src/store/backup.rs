//! Writes everything as it stood at one moment, while storing goes on.

use std::time::Duration;

use futures::Stream;
use hpcq_protocol::history::Item;
use sqlx::any::AnyRow;
use sqlx::{AnyConnection, Row};
use tokio::sync::mpsc;

use super::backup_format::{self, FRAME_BYTES, Record, VERSION};
use super::codec::decode;
use super::keys::{POD_COLUMNS, PodKey};
use super::output::rows::{Chunk, Log};
use crate::database::Database;
use crate::database::sql::{Value, marks, sql};
use crate::error::{Error, Result};

/// The database cannot let go of old rows while a backup is open, so one that nobody reads is ended.
const PATIENCE: Duration = Duration::from_secs(120);

struct Table {
    name: &'static str,
    key: &'static str,
    other_columns: &'static str,
    rows_at_once: usize,
    /// From a row with the key and then the other columns.
    record: fn(&AnyRow) -> Result<Record>,
}

fn body<Body: serde::de::DeserializeOwned>(row: &AnyRow) -> Result<Body> {
    decode(&row.try_get::<Vec<u8>, _>("body")?)
}

/// In the order in which they can be restored. The other tables follow from these.
fn tables() -> [Table; 10] {
    let of_chunks = Chunk::COLUMNS.trim_start_matches("first_byte, ");
    let table =
        |name, key, other_columns, rows_at_once, record| Table { name, key, other_columns, rows_at_once, record };
    [
        table("node_events", "node, since", "body", 1000, |row| Ok(Record::Item(Item::Node(body(row)?)))),
        table("site", "id", "body", 1, |row| Ok(Record::Item(Item::Site(body(row)?)))),
        table("entries", "number", "body", 500, |row| Ok(Record::Item(Item::Entry(body(row)?)))),
        table("changes", "job, generation", "body", 50, |row| Ok(Record::Item(Item::Change(body(row)?)))),
        table("submissions", "job", "updated, body", 50, |row| Ok(Record::Submission(row.try_get(1)?, body(row)?))),
        table("pieces", "piece", "data", 16, |row| Ok(Record::Piece(row.try_get(0)?, row.try_get(1)?))),
        table("pods", POD_COLUMNS, "namespace, updated, gpus, series", 500, |row| {
            let (key, namespace, updated) = (PodKey::read(row)?, row.try_get(4)?, row.try_get(5)?);
            Ok(Record::Pod { key, namespace, updated, gpus: row.try_get(6)?, series: row.try_get(7)? })
        }),
        table("steps", "job, task_index, attempt, rank, step", "body", 500, |row| {
            Ok(Record::Step(PodKey::read(row)?, body(row)?))
        }),
        table("outputs", POD_COLUMNS, Log::COLUMNS, 500, |row| Ok(Record::Log(PodKey::read(row)?, Log::read(row)?))),
        table("chunks", "job, task_index, attempt, rank, first_byte", of_chunks, 32, |row| {
            Ok(Record::Chunk(PodKey::read(row)?, Chunk::read(row)?))
        }),
    ]
}

struct Writer {
    frames: mpsc::Sender<Result<Vec<u8>>>,
    lines: Vec<u8>,
}

impl Writer {
    async fn add(&mut self, record: Record) -> Result<()> {
        self.lines.extend(backup_format::line(&record));
        if self.lines.len() < FRAME_BYTES && !matches!(record, Record::Backup { .. } | Record::End) {
            return Ok(());
        }
        let frame = backup_format::frame(&std::mem::take(&mut self.lines));
        self.frames
            .send_timeout(Ok(frame), PATIENCE)
            .await
            .map_err(|_| Error::Invalid("the backup was not read in time".into()))
    }

    async fn add_table(&mut self, connection: &mut AnyConnection, table: Table) -> Result<()> {
        let Table { name, key, other_columns, rows_at_once, record } = table;
        let mut after = Vec::<Value>::new();
        loop {
            let filter =
                if after.is_empty() { String::new() } else { format!("WHERE ({key}) > ({})", marks(after.len())) };
            let select =
                format!("SELECT {key}, {other_columns} FROM {name} {filter} ORDER BY {key} LIMIT {rows_at_once}");
            let rows = sql(select).bind_all(after).rows(connection).await?;
            let Some(last) = rows.last() else { return Ok(()) };
            after = (0..key.split(',').count()).map(|column| value(last, column)).collect::<Result<_>>()?;
            for row in &rows {
                self.add(record(row)?).await?;
            }
        }
    }

    async fn add_all(&mut self, database: &Database) -> Result<()> {
        let mut connection = database.snapshot().await?;
        self.add(Record::Backup { version: VERSION }).await?;
        for table in tables() {
            self.add_table(&mut connection, table).await?;
        }
        self.add(Record::End).await
    }
}

fn value(row: &AnyRow, column: usize) -> Result<Value> {
    let value = row.try_get(column).map(Value::Integer).or_else(|_| row.try_get(column).map(Value::Bytes));
    Ok(value.or_else(|_| row.try_get(column).map(Value::Text))?)
}

/// The frames of a backup. If one fails, the last is that error.
pub fn backup(database: Database) -> impl Stream<Item = Result<Vec<u8>>> + Send {
    let (frames, receiver) = mpsc::channel(2);
    tokio::spawn(async move {
        let mut writer = Writer { frames, lines: Vec::new() };
        if let Err(error) = writer.add_all(&database).await {
            // This fails only if nobody is left to tell.
            writer.frames.send(Err(error)).await.ok();
        }
    });
    tokio_stream::wrappers::ReceiverStream::new(receiver)
}
