//! The readers' questions, and the answers. Each is a `GET` under `/v1`, and a question is JSON in the parameter `q`.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::batch::{Change, Submission};
use super::entry::Entry;
use super::measured::{GpuUse, Series, Step};

/// For `entries`, which streams [`Line`]s in order of job id, submission, task and attempt. An empty list admits all.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Query {
    /// Each is a job's, which gives all its tasks, or one task's own.
    pub ids: Vec<u64>,
    /// Only entries that ended at or after this.
    pub since: Option<Timestamp>,
    /// Only entries of jobs that were submitted at or before this.
    pub until: Option<Timestamp>,
    /// Logins, namespaces or uids.
    pub users: Vec<String>,
    /// Slurm names, as are the partitions. Case, and an underscore for a hyphen, make no difference.
    pub accounts: Vec<String>,
    pub partitions: Vec<String>,
    pub names: Vec<String>,
    /// Fill in [`Entry::steps`] and [`Entry::gpu_use`].
    pub steps: bool,
}

/// A line of a streamed answer, as JSON. An answer that lacks its `End` was cut off.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Line {
    Entry(Box<Entry>),
    Error(String),
    End,
}

/// For `usage`, which gives a list of [`UsageRow`]s. An attempt counts for its part between the two times.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct UsageQuery {
    pub since: Timestamp,
    pub until: Timestamp,
    /// As in [`Query`].
    pub users: Vec<String>,
    pub accounts: Vec<String>,
    /// There is a row for each combination of these that has any use.
    pub by: BTreeSet<Dimension>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Dimension {
    /// In UTC, as the ledgers' months are.
    Day,
    Account,
    User,
    /// How many CPUs an attempt had.
    Cpus,
}

/// The fields of dimensions that were not asked for are `None`. Without `User`, hidden users count too, but only in a
/// row that is not by `Account` or `Cpus` either.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct UsageRow {
    pub day: Option<jiff::civil::Date>,
    pub account: Option<String>,
    /// The namespace and the login.
    pub user: Option<(String, String)>,
    pub cpus: Option<u64>,
    /// Attempts that ran in this time. With `Day`, one that ran over midnight is in both rows.
    pub attempts: u64,
    pub cpu_seconds: u64,
    pub gpu_seconds: u64,
    pub node_seconds: u64,
    pub megabyte_seconds: u64,
    /// Thousandths of a core-second.
    pub charge: u64,
}

/// `measured/ID/UID/INDEX/ATTEMPT`, which also answers for an attempt that runs.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Measured {
    pub steps: Vec<Step>,
    /// One for each node, in order of rank, as is the next.
    pub series: Vec<Series>,
    pub gpu_series: Vec<Series>,
    pub gpu_use: Option<GpuUse>,
}

/// `requests/ID/UID`. `scripts/ID/UID` gives the script's bytes.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Request {
    pub submission: Option<Submission>,
    pub changes: Vec<Change>,
}

/// One pod's log, in the list `outputs/ID/UID/INDEX`, which is in order of attempt and rank.
///
/// `outputs/ID/UID/INDEX/ATTEMPT/RANK?from=N&to=N` streams those of its bytes, with a line in place of each gap.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Output {
    pub attempt: u32,
    pub rank: u32,
    /// How much the pod has printed, gaps included.
    pub bytes: u64,
    /// No more will come.
    pub complete: bool,
}
