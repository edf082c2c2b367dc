//! What the queue API serves. Every user may read it, so it never holds a script, a variable or a job's output.

mod own;

use hpcq_protocol::records;
use jiff::Timestamp;
use jiff::civil::Date;
use serde::{Deserialize, Serialize};

pub use self::own::{add_task_times, private};
use crate::status::JobState;

/// The Service, and its port, that leads to the leader.
pub const SERVICE: &str = "hpcq-queue:http";
/// The same Service's port for the leader's metrics.
pub const METRICS_SERVICE: &str = "hpcq-queue:metrics";
/// Holds the caller's token. The API server's proxy drops `Authorization`.
pub const TOKEN_HEADER: &str = "X-Hpcq-Token";
/// A token for this audience is of no use anywhere else.
pub const TOKEN_AUDIENCE: &str = "hpcq";
/// The shortest life that Kubernetes gives a token.
pub const TOKEN_SECONDS: i64 = 600;
/// Where a job that has Slurm's commands finds its token.
pub const TOKEN_DIRECTORY: &str = "/.hpcq/queue";
pub const TOKEN_FILE: &str = "token";

/// `GET /v1/jobs`: waiting jobs in queue order, then the other unfinished ones.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct JobList {
    pub jobs: Vec<QueuedJob>,
}

/// `GET /v1/jobs/ID`
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct QueuedJob {
    pub id: u64,
    pub user: String,
    pub name: String,
    pub job_name: String,
    pub state: JobState,
    pub submitted: Timestamp,
    pub partition: Option<String>,
    pub qos: Option<String>,
    pub account: Option<String>,
    pub time_limit_seconds: Option<u64>,
    /// Array tasks that wait; 1 or 0 for other jobs.
    pub pending_tasks: u64,
    /// What its running attempts hold together.
    pub holds: Holding,
    pub waiting: Option<Wait>,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Holding {
    pub nodes: u64,
    pub cores: u64,
    pub memory_bytes: u64,
    pub gpus: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Wait {
    pub reason: String,
    pub message: String,
    /// 1 is the head of the queue.
    pub position: usize,
    pub estimated_start: Option<Timestamp>,
    pub priority: PriorityParts,
    /// Changes that would start it sooner. Filled in only when one job is asked for.
    pub advice: Vec<String>,
}

impl Wait {
    /// Stands for a message that names a user's images, claims or Secrets.
    pub const PRIVATE_MESSAGE: &str = "the job's status has the cause, for those who may read it";
}

/// `tier`, `over_quota` and `starving` order jobs ahead of `total`, which is the sum of the rest less `nice`.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PriorityParts {
    pub tier: u32,
    pub over_quota: bool,
    pub starving: bool,
    pub total: i64,
    pub age: u32,
    pub size: u32,
    pub partition: u32,
    pub qos: u32,
    pub fair_share: u32,
    pub quota: u32,
    #[serde(default)]
    pub brevity: u32,
    pub nice: u32,
}

/// `GET /v1/accounts`
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct AccountList {
    pub accounts: Vec<AccountBalance>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct AccountBalance {
    pub name: String,
    pub slurm_name: Option<String>,
    #[serde(default)]
    pub users: Vec<records::User>,
    pub budget_core_hours: Option<f64>,
    pub first_day: Option<Date>,
    pub last_day: Option<Date>,
    #[serde(flatten)]
    pub balance: crate::status::AccountStatus,
}

/// `GET /v1/shares`: the fair share tree, depth first.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ShareList {
    pub shares: Vec<Share>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Share {
    pub account: String,
    pub slurm_name: Option<String>,
    pub user: Option<String>,
    pub identity: Option<records::User>,
    pub depth: u32,
    pub shares: u32,
    pub normalized_shares: f64,
    /// Usage after decay.
    pub usage_core_hours: f64,
    pub effective_usage: f64,
    /// A user's rank, from just above 0 to 1.
    pub factor: Option<f64>,
}

impl From<ShareList> for Vec<records::Share> {
    fn from(list: ShareList) -> Self {
        let convert = |share: Share| records::Share {
            account: share.slurm_name.unwrap_or(share.account),
            user: share.identity,
            depth: share.depth,
            shares: share.shares,
            normalized_shares: share.normalized_shares,
            usage_core_hours: share.usage_core_hours,
            effective_usage: share.effective_usage,
            factor: share.factor,
        };
        list.shares.into_iter().map(convert).collect()
    }
}
