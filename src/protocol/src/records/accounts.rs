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

/// An account's budget and use, in core-hours.
#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Balance {
    pub account: String,
    pub users: Vec<User>,
    pub start: Option<jiff::civil::Date>,
    pub end: Option<jiff::civil::Date>,
    pub total: Option<f64>,
    pub consumed: f64,
    pub committed: f64,
    pub month_total: Option<f64>,
    pub month_consumed: f64,
}

/// A line of the fair share tree.
#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Share {
    pub account: String,
    pub user: Option<User>,
    /// Zero for a top-level account.
    pub depth: u32,
    pub shares: u32,
    pub normalized_shares: f64,
    pub usage_core_hours: f64,
    pub effective_usage: f64,
    pub factor: Option<f64>,
}
