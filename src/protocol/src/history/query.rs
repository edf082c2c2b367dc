//! The readers' questions, and the answers. Each is a `GET` under `/v1`, and a question is JSON in the parameter `q`.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::batch::{Change, Site, Submission};
use super::entry::Entry;
use super::measured::{GpuUse, Series, Step};

/// What users may not see of each other, as in Slurm's `PrivateData`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct PrivateData {
    pub jobs: bool,
    pub usage: bool,
}

/// A caller, and what they may see. The queue and the history both go by it.
#[derive(Clone, Debug, Default)]
pub struct Viewer {
    namespace: String,
    is_administrator: bool,
    hidden: PrivateData,
    /// By their Slurm names.
    manages: BTreeSet<String>,
}

impl Viewer {
    pub fn administrator() -> Self {
        Self { is_administrator: true, ..Self::default() }
    }

    /// `is_guest`: an administrator lets them view the queue, although they may be no user.
    pub fn user(namespace: &str, is_guest: bool, site: &Site) -> Self {
        let is_known = is_guest || site.users.contains(namespace);
        Self {
            namespace: namespace.into(),
            is_administrator: false,
            hidden: if is_known { site.private_data } else { PrivateData { jobs: true, usage: true } },
            manages: site.managers.get(namespace).cloned().unwrap_or_default(),
        }
    }

    /// Scripts, output, directories, comments and messages.
    pub fn sees_private(&self, owner: &str) -> bool {
        self.is_administrator || self.namespace == owner
    }

    pub fn sees_job(&self, owner: &str, account: Option<&str>) -> bool {
        !self.hidden.jobs || self.is_concerned(owner, account)
    }

    /// What one user has used of one account.
    pub fn sees_usage(&self, owner: &str, account: Option<&str>) -> bool {
        !self.hidden.usage || self.is_concerned(owner, account)
    }

    /// What all users have used of an account.
    pub fn sees_account(&self, account: &str) -> bool {
        !self.hidden.usage || self.manages.contains(account)
    }

    fn is_concerned(&self, owner: &str, account: Option<&str>) -> bool {
        self.sees_private(owner) || account.is_some_and(|account| self.manages.contains(account))
    }
}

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

/// `measured/UID/INDEX/ATTEMPT`, which also answers for an attempt that runs.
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

/// `requests/UID`. `scripts/UID` gives the script's bytes.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Request {
    pub submission: Option<Submission>,
    pub changes: Vec<Change>,
}

/// One pod's log, in the list `outputs/UID/INDEX`, which is in order of attempt and rank.
///
/// `outputs/UID/INDEX/ATTEMPT/RANK?from=N&to=N` streams those of its bytes, with a line in place of each gap.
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
