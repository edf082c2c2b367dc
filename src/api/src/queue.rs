//! What the queue API serves. Every user may read it, so it never holds a script, a variable or a job's output.

mod own;

pub use hpcq_protocol::history::{TOKEN_HEADER, TOKEN_PATH};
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
/// A token for this audience is of no use anywhere else.
pub const TOKEN_AUDIENCE: &str = "hpcq";
/// The shortest life that Kubernetes gives a token.
pub const TOKEN_SECONDS: i64 = 600;

/// `GET /v1/jobs/ID`. `/v1/jobs` lists the waiting jobs in queue order, then the other unfinished ones.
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
    /// Its user has had more than a fair share, so its parts for age and brevity are 0.
    #[serde(default)]
    pub over_share: bool,
    pub total: i64,
    #[serde(flatten)]
    pub parts: records::Weights,
    /// It includes what an administrator's priority or the `top` of another job has changed.
    pub nice: i64,
}

/// An item of `GET /v1/accounts`.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct AccountBalance {
    pub name: String,
    pub slurm_name: String,
    pub users: Vec<records::User>,
    pub budget_core_hours: Option<f64>,
    pub budget_gpu_hours: Option<f64>,
    pub first_day: Option<Date>,
    pub last_day: Option<Date>,
    #[serde(flatten)]
    pub balance: crate::status::AccountStatus,
}
