//! What names a job, an attempt and a pod in the tables.

use hpcq_protocol::history::Key;
use serde::{Deserialize, Serialize};
use sqlx::any::{AnyRow, AnyTypeInfo, AnyValueRef};
use sqlx::error::BoxDynError;
use sqlx::{Any, Decode, Row, Type};

use super::codec::base64_text;
use crate::database::sql::Value;
use crate::error::Result;

pub const POD_COLUMNS: &str = "job, task_index, attempt, rank";
pub const OF_ATTEMPT: &str = "job = ? AND task_index = ? AND attempt = ?";
pub const OF_POD: &str = "job = ? AND task_index = ? AND attempt = ? AND rank = ?";

/// Stands for a text, such as a uid. It is short whatever the text holds, so any database can index it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Digest(#[serde(with = "base64_text")] [u8; 16]);

impl Digest {
    pub fn of(text: &str) -> Self {
        let digest = ring::digest::digest(&ring::digest::SHA256, text.as_bytes());
        Self(std::array::from_fn(|place| digest.as_ref()[place]))
    }

    /// It starts with the id. So the rows of jobs that run at one time share pages, and storing them writes few.
    pub fn of_job(id: u64, uid: &str) -> Self {
        let mut digest = Self::of(uid);
        digest.0[..8].copy_from_slice(&id.to_be_bytes());
        digest
    }

    pub fn as_number(self) -> i64 {
        (u128::from_be_bytes(self.0) >> 65) as i64
    }
}

impl From<Digest> for Value {
    fn from(digest: Digest) -> Self {
        Self::Bytes(digest.0.into())
    }
}

impl Type<Any> for Digest {
    fn type_info() -> AnyTypeInfo {
        <Vec<u8> as Type<Any>>::type_info()
    }
}

impl<'row> Decode<'row, Any> for Digest {
    fn decode(value: AnyValueRef<'row>) -> Result<Self, BoxDynError> {
        Ok(Self(<Vec<u8> as Decode<Any>>::decode(value)?.as_slice().try_into()?))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct AttemptKey {
    pub job: Digest,
    pub index: i64,
    pub attempt: i64,
}

impl From<&Key> for AttemptKey {
    fn from(key: &Key) -> Self {
        Self { job: Digest::of_job(key.job_id, &key.job_uid), index: key.index.into(), attempt: key.attempt.into() }
    }
}

impl AttemptKey {
    pub fn pod(self, rank: i64) -> PodKey {
        PodKey { attempt: self, rank }
    }

    pub(crate) fn values(self) -> Vec<Value> {
        vec![self.job.into(), self.index.into(), self.attempt.into()]
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct PodKey {
    #[serde(flatten)]
    pub attempt: AttemptKey,
    pub rank: i64,
}

impl PodKey {
    /// From a row that starts with [`POD_COLUMNS`].
    pub(crate) fn read(row: &AnyRow) -> Result<Self> {
        Ok(AttemptKey { job: row.try_get(0)?, index: row.try_get(1)?, attempt: row.try_get(2)? }.pod(row.try_get(3)?))
    }

    pub(crate) fn values(self) -> Vec<Value> {
        self.row([])
    }

    pub(crate) fn row(self, rest: impl IntoIterator<Item = Value>) -> Vec<Value> {
        self.attempt.values().into_iter().chain([self.rank.into()]).chain(rest).collect()
    }
}

/// A job's pod, as the API server describes it.
#[derive(Clone, Debug)]
pub struct JobPod {
    pub key: PodKey,
    pub namespace: String,
    pub name: String,
}

/// The databases' integers have a sign.
pub fn signed(number: u64) -> i64 {
    number.try_into().unwrap_or(i64::MAX)
}

pub fn cut(text: &str, bytes: usize) -> &str {
    &text[..text.floor_char_boundary(bytes)]
}

pub fn now() -> i64 {
    jiff::Timestamp::now().as_microsecond()
}
