//! What every user may know of the site's settings and policy.

use hpcq_types::GroupLimits;
pub use hpcq_types::Weights;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::accounts::User;

/// `GET /v1/config`
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Config {
    pub cluster: String,
    pub kill_grace_seconds: u64,
    pub node_lost_after_seconds: u64,
    pub keep_finished_seconds: u64,
    pub backfill_depth: u32,
    /// Jobs start in order of arrival, whatever the weights.
    pub by_arrival: bool,
    pub half_life_seconds: u64,
    pub max_age_seconds: u64,
    pub weights: Weights,
    pub start_deadline_seconds: u64,
    pub private_jobs: bool,
    pub private_usage: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Reservation {
    pub name: String,
    pub start: Timestamp,
    pub end: Timestamp,
    /// In the order of a sorted host list.
    pub nodes: Vec<String>,
    pub accounts: Vec<String>,
    pub users: Vec<String>,
    /// If it repeats, `start` and `end` are those of the occurrence that is under way or next.
    pub repeat: Option<hpcq_types::RepeatDays>,
    /// Its nodes were chosen for a count.
    pub counted: bool,
    /// They are not replaced if they fail.
    pub fixed: bool,
    pub magnetic: bool,
}

/// `GET /v1/policy`
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Policy {
    pub cluster: String,
    /// Each account, followed by its users.
    pub associations: Vec<Association>,
    pub qoses: Vec<Qos>,
}

/// An account, or one user's membership of it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Association {
    pub account: String,
    pub parent: Option<String>,
    pub user: Option<User>,
    /// Set on the line of a user's terms for one partition.
    pub partition: Option<String>,
    /// What the user's jobs charge if they name no account.
    pub default_account: Option<String>,
    pub default_qos: Option<String>,
    pub shares: u32,
    /// For each period. On a user's line it is their cap.
    pub budget_core_hours: Option<f64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub budget_gpu_hours: Option<f64>,
    /// Those that are open to it.
    pub qoses: Vec<String>,
    pub limits: Limits,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Qos {
    pub name: String,
    pub priority: u32,
    pub usage_factor: f64,
    pub grace_seconds: u64,
    pub preempts: Vec<String>,
    /// `None` leaves it to the partition.
    pub preempt_mode: Option<String>,
    pub overrides_partition_qos: bool,
    pub limits: Limits,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Limits {
    pub max_time_seconds: Option<u64>,
    pub min_per_job: GroupLimits,
    pub per_job: GroupLimits,
    pub per_user: GroupLimits,
    pub per_account: GroupLimits,
    pub total: GroupLimits,
}
