//! What the controller reports of an Account.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

/// A mirror of the account's ledger, which outlives this object.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct AccountStatus {
    /// What ended attempts, its own and those of accounts below it, were charged for time between the budget's `start`
    /// and `end`, with Adjustments. If the budget renews, only for the present period.
    pub consumed_core_hours: f64,
    /// What running attempts will cost if they reach their time limits.
    pub committed_core_hours: f64,
    /// The budget, with what was carried over, less what is consumed and committed. Absent if there is no limit.
    pub remaining_core_hours: Option<f64>,
    /// As `consumedCoreHours`, in GPU-hours.
    pub consumed_gpu_hours: f64,
    /// As `committedCoreHours`, in GPU-hours.
    pub committed_gpu_hours: f64,
    /// As `remainingCoreHours`, in GPU-hours.
    pub remaining_gpu_hours: Option<f64>,
    /// The part of `consumedCoreHours` that Adjustments make up. Below zero for refunds.
    pub adjusted_core_hours: f64,
    /// The present period of a budget that renews.
    pub period: Option<BudgetPeriod>,
    /// Up to 36 periods before the present one, oldest first. They include those of budgets whose dates have moved on.
    pub earlier_periods: Vec<BudgetPeriod>,
    /// Where each user who has a cap stands.
    pub caps: Vec<CapStatus>,
    /// The monthly quota of a linearized budget.
    pub month_quota_core_hours: Option<f64>,
    /// Consumed in the current month, in UTC.
    pub month_consumed_core_hours: f64,
    /// What its own jobs were charged for each month, without Adjustments.
    pub usage_by_month: Vec<MonthUsage>,
    /// What each user's jobs were ever charged, without Adjustments.
    pub usage_by_user: Vec<UserUsage>,
    /// Likely mistakes in it, such as a name that matches nothing, and what happens instead.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
}

/// One period of a budget.
// Absent fields are written as null, since a merge patch removes nothing else.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct BudgetPeriod {
    /// Its first day.
    pub start: Option<String>,
    /// Its last day.
    pub end: Option<String>,
    /// What it had to spend, with what was carried over.
    pub core_hours: Option<f64>,
    /// The same in GPU-hours.
    pub gpu_hours: Option<f64>,
    /// What was consumed in it.
    pub consumed_core_hours: f64,
    /// The same in GPU-hours.
    pub consumed_gpu_hours: f64,
}

/// One user's cap, in the present period.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct CapStatus {
    /// The user's namespace.
    pub namespace: String,
    /// What the user has consumed.
    pub consumed_core_hours: f64,
    /// The same in GPU-hours.
    pub consumed_gpu_hours: f64,
    /// The cap, less what the user has consumed and committed.
    pub remaining_core_hours: Option<f64>,
    /// The same in GPU-hours.
    pub remaining_gpu_hours: Option<f64>,
}

/// One month's charges.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct MonthUsage {
    /// Such as 2027-03.
    pub month: String,
    /// Charged for time in that month.
    pub core_hours: f64,
}

/// One user's charges.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct UserUsage {
    /// The user's namespace.
    pub namespace: String,
    /// Charged for that user's jobs.
    pub core_hours: f64,
}
