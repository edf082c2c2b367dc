//! Users, and the budgets and fair shares of their accounts.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct User {
    pub namespace: String,
    pub login: String,
    pub uid: u32,
    pub gid: u32,
    /// The name of that group, if it has one of its own.
    pub group: Option<String>,
}

impl User {
    /// As in its jobs' `/etc/group`.
    pub fn group(&self) -> &str {
        self.group.as_deref().unwrap_or(&self.login)
    }

    /// By login, namespace or uid. An empty filter admits everybody.
    pub fn is_among(&self, filter: &[String]) -> bool {
        let is_called = |name: &String| *name == self.login || *name == self.namespace || name.parse() == Ok(self.uid);
        filter.is_empty() || filter.iter().any(is_called)
    }
}

/// What saldo reads of an account in `GET /v1/accounts`, in core-hours. `saldo --json` prints the shorter names.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Balance {
    #[serde(alias = "slurmName")]
    pub account: String,
    pub users: Vec<User>,
    #[serde(alias = "firstDay")]
    pub start: Option<jiff::civil::Date>,
    #[serde(alias = "lastDay")]
    pub end: Option<jiff::civil::Date>,
    #[serde(alias = "budgetCoreHours")]
    pub total: Option<f64>,
    #[serde(alias = "consumedCoreHours")]
    pub consumed: f64,
    #[serde(alias = "committedCoreHours")]
    pub committed: f64,
    #[serde(alias = "monthQuotaCoreHours")]
    pub month_total: Option<f64>,
    #[serde(alias = "monthConsumedCoreHours")]
    pub month_consumed: f64,
    /// These three are in GPU-hours.
    #[serde(alias = "budgetGpuHours", default, skip_serializing_if = "Option::is_none")]
    pub gpu_total: Option<f64>,
    #[serde(alias = "consumedGpuHours", default)]
    pub gpu_consumed: f64,
    #[serde(alias = "committedGpuHours", default)]
    pub gpu_committed: f64,
}

/// A line of the fair share tree, which `GET /v1/shares` lists depth first.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Share {
    /// The Account's name in Kubernetes.
    pub account: String,
    pub slurm_name: String,
    /// The namespace, on a user's line.
    pub user: Option<String>,
    pub identity: Option<User>,
    /// Zero for a top-level account.
    pub depth: u32,
    pub shares: u32,
    pub normalized_shares: f64,
    /// Usage after decay.
    pub usage_core_hours: f64,
    pub effective_usage: f64,
    /// A user's rank, from just above 0 to 1.
    pub factor: Option<f64>,
}
