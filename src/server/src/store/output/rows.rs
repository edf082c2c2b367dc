//! The rows of outputs and their chunks, and the sums that must change with them.

use serde::{Deserialize, Serialize};
use sqlx::any::AnyRow;
use sqlx::{AnyConnection, Row};

use crate::database::sql::{Value, insert, sql};
use crate::error::{Error, Result};
use crate::store::codec::{self, base64_text};
use crate::store::keys::{JobPod, OF_POD, POD_COLUMNS, PodKey, now, signed};

/// What a chunk's row and indexes take, beyond its data.
pub const ROW_BYTES: i64 = 200;

/// Why chunks were deleted.
#[derive(Clone, Copy)]
pub enum Cause {
    Cap = 1,
    UserQuota = 2,
    TotalQuota = 3,
    Age = 4,
}

/// One pod's log.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Log {
    pub namespace: String,
    /// The pod's name, until the log is complete.
    pub pod: String,
    pub updated: i64,
    /// The offset of its end so far.
    pub printed: i64,
    /// The length that its launcher reported, or -1.
    pub expected: i64,
    /// The offsets between which chunks were deleted, and the latest [`Cause`]. Other gaps never arrived.
    pub dropped_from: i64,
    pub dropped_to: i64,
    pub dropped_by: i64,
    pub has_file: bool,
    pub is_complete: bool,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Chunk {
    pub first_byte: i64,
    pub printed: i64,
    /// What it counts towards its attempt's cap.
    pub weight: i64,
    /// Orders the chunks of all an attempt's pods.
    pub arrival: i64,
    pub is_head: bool,
    #[serde(with = "base64_text")]
    pub data: Vec<u8>,
}

/// A change of an output's sums: the weight of its head, that of all its chunks, and their stored bytes.
#[derive(Default)]
pub struct Held {
    pub head: i64,
    pub weight: i64,
    pub size: i64,
}

impl Log {
    pub const COLUMNS: &str =
        "namespace, pod, updated, printed, expected, dropped_from, dropped_to, dropped_by, has_file, is_complete";

    /// From a row with the pod's key, and then [`Self::COLUMNS`].
    pub fn read(row: &AnyRow) -> Result<Self> {
        Ok(Self {
            namespace: row.try_get(4)?,
            pod: row.try_get(5)?,
            updated: row.try_get(6)?,
            printed: row.try_get(7)?,
            expected: row.try_get(8)?,
            dropped_from: row.try_get(9)?,
            dropped_to: row.try_get(10)?,
            dropped_by: row.try_get(11)?,
            has_file: row.try_get::<i64, _>(12)? == 1,
            is_complete: row.try_get::<i64, _>(13)? == 1,
        })
    }

    pub async fn find(connection: &mut AnyConnection, key: PodKey) -> Result<Option<Self>> {
        let select = sql(format!("SELECT {POD_COLUMNS}, {} FROM outputs WHERE {OF_POD}", Self::COLUMNS));
        select.bind_all(key.values()).rows(connection).await?.first().map(Self::read).transpose()
    }

    /// The pod's log as it stands, or an empty one.
    pub async fn open(connection: &mut AnyConnection, pod: &JobPod) -> Result<Self> {
        let new = || Self { namespace: pod.namespace.clone(), expected: -1, has_file: true, ..Self::default() };
        let log = Self::find(connection, pod.key).await?.unwrap_or_else(new);
        if log.namespace != pod.namespace {
            return Err(Error::NotOwner);
        }
        Ok(Self { pod: pod.name.clone(), updated: now(), ..log })
    }

    pub async fn store(&self, connection: &mut AnyConnection, key: PodKey) -> Result<()> {
        let names = [self.namespace.as_str(), if self.is_complete { "" } else { self.pod.as_str() }].map(Value::from);
        let numbers = [self.updated, self.printed, self.expected, self.dropped_from, self.dropped_to, self.dropped_by];
        let flags = [self.has_file, self.is_complete].map(Value::from);
        let row = key.row(names.into_iter().chain(numbers.map(Value::from)).chain(flags));
        let set = Vec::from_iter(Self::COLUMNS.split(", ").map(|name| format!("{name} = excluded.{name}"))).join(", ");
        let conflict = format!("ON CONFLICT ({POD_COLUMNS}) DO UPDATE SET {set}");
        insert(connection, &format!("outputs ({POD_COLUMNS}, {})", Self::COLUMNS), vec![row], &conflict).await
    }

    pub fn note_dropped(&mut self, from: i64, to: i64, cause: Cause) {
        // A running job whose output a quota removed has a new head, which the range must not take in.
        let continues = self.dropped_by == cause as i64;
        self.dropped_from = if continues { self.dropped_from.min(from) } else { from };
        (self.dropped_to, self.dropped_by) = (self.dropped_to.max(to), cause as i64);
    }

    pub fn has_dropped_within(&self, from: i64, to: i64) -> bool {
        from < self.dropped_to && self.dropped_from < to
    }
}

impl Chunk {
    pub const COLUMNS: &str = "first_byte, printed, weight, arrival, is_head, data";

    /// From a row with the pod's key, and then [`Self::COLUMNS`].
    pub fn read(row: &AnyRow) -> Result<Self> {
        Ok(Self {
            first_byte: row.try_get(4)?,
            printed: row.try_get(5)?,
            weight: row.try_get(6)?,
            arrival: row.try_get(7)?,
            is_head: row.try_get::<i64, _>(8)? == 1,
            data: row.try_get(9)?,
        })
    }

    /// `rest` follows the condition on the pod, and has one `?` for `offset`.
    pub async fn select(connection: &mut AnyConnection, key: PodKey, rest: &str, offset: i64) -> Result<Vec<Self>> {
        let select = sql(format!("SELECT {POD_COLUMNS}, {} FROM chunks WHERE {OF_POD} AND {rest}", Self::COLUMNS));
        select.bind_all(key.values()).bind(offset).rows(connection).await?.iter().map(Self::read).collect()
    }

    /// The last one that starts before `offset`.
    pub async fn before(connection: &mut AnyConnection, key: PodKey, offset: i64) -> Result<Option<Self>> {
        Ok(Self::select(connection, key, "first_byte < ? ORDER BY first_byte DESC LIMIT 1", offset).await?.pop())
    }

    pub fn end(&self) -> i64 {
        self.first_byte.saturating_add(self.printed)
    }

    pub fn bytes(&self) -> Result<Vec<u8>> {
        let bytes = codec::decompress(&self.data)?;
        if signed(bytes.len() as u64) == self.printed {
            Ok(bytes)
        } else {
            Err(Error::damaged("a chunk has the wrong length"))
        }
    }

    /// Replaces the one that starts at the same byte.
    pub async fn store(self, connection: &mut AnyConnection, key: PodKey) -> Result<()> {
        let numbers = [self.first_byte, self.printed, self.weight, self.arrival].map(Value::from);
        let row = key.row(numbers.into_iter().chain([self.is_head.into(), self.data.into()]));
        let conflict = format!(
            "ON CONFLICT ({POD_COLUMNS}, first_byte) DO UPDATE SET printed = excluded.printed, weight = excluded.weight,
            arrival = excluded.arrival, is_head = excluded.is_head, data = excluded.data"
        );
        insert(connection, &format!("chunks ({POD_COLUMNS}, {})", Self::COLUMNS), vec![row], &conflict).await
    }
}

impl Held {
    /// `sign` is 1 for a chunk that is stored, and -1 for one that it replaces.
    pub fn count(&mut self, chunk: &Chunk, sign: i64) {
        self.head += if chunk.is_head { sign * chunk.weight } else { 0 };
        self.weight += sign * chunk.weight;
        self.size += sign * (chunk.data.len() as i64 + ROW_BYTES);
    }

    pub async fn store(self, connection: &mut AnyConnection, key: PodKey, namespace: &str) -> Result<()> {
        let update =
            sql(format!("UPDATE outputs SET head = head + ?, weight = weight + ?, size = size + ? WHERE {OF_POD}"));
        update.bind(self.head).bind(self.weight).bind(self.size).bind_all(key.values()).run(connection).await?;
        let conflict = "ON CONFLICT (namespace) DO UPDATE SET size = output_sizes.size + excluded.size";
        insert(connection, "output_sizes (namespace, size)", vec![vec![namespace.into(), self.size.into()]], conflict)
            .await
    }
}
