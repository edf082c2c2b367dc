//! The QOS kind.

use hpcq_types::{self as types, PreemptMode};
use kube::{CustomResource, ResourceExt};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::invalid::require;
use crate::partition::preemptibility;
use crate::status::PolicyStatus;
use crate::validation::number::{FACTOR, RANK};
use crate::validation::{Rule, text, time};
use crate::{GroupLimits, IntOrString, Invalid, JobSize, Validate, limits};

const NEEDS_MODE: &str = "must be set with graceTime or minRunTime, such as preemptMode: Requeue";

/// The priority, limits and rights of jobs with this QOS.
#[skip_serializing_none]
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "hpcq.io", version = "v1alpha1", kind = "QOS", root = "Qos", singular = "qos", plural = "qoses")]
#[kube(shortname = "hq", category = "hpcq", status = "PolicyStatus", derive = "PartialEq", derive = "Default")]
#[kube(doc = "A quality of service: a priority, with limits for a job, a user, an account and all its jobs together.")]
#[serde(rename_all = "camelCase")]
#[schemars(transform = limits::sizes_in_order())]
#[schemars(transform = limits::no_least_of_a_type())]
#[schemars(transform = times_have_a_mode())]
pub struct QosSpec {
    /// A second name, for one that Kubernetes does not allow, such as `qos_dbg`. References accept either.
    #[schemars(transform = &text::NAME)]
    pub slurm_name: Option<String>,
    /// Its part in a job's weighted priority, relative to the highest of any QOS. Left out, 0.
    #[schemars(transform = &RANK)]
    pub priority: Option<u32>,
    /// The longest time limit that a job may have, such as `2:00:00`.
    #[schemars(transform = &time::LIMIT)]
    pub max_time: Option<IntOrString>,
    /// The smallest job.
    pub min_per_job: Option<JobSize>,
    /// The largest job.
    pub per_job: Option<JobSize>,
    /// Limits on one user's jobs with this QOS.
    pub per_user: Option<GroupLimits>,
    /// Limits on one account's jobs with this QOS.
    pub per_account: Option<GroupLimits>,
    /// Limits on all jobs with this QOS together.
    pub total: Option<GroupLimits>,
    /// The partition's `maxTime` does not apply to its jobs.
    pub lifts_partition_time: Option<bool>,
    /// The partition's `minPerJob` and `perJob` do not apply to its jobs.
    pub lifts_partition_size: Option<bool>,
    /// Each limit that it sets replaces the same limit of the partition's `qos`, for its jobs.
    pub overrides_partition_qos: Option<bool>,
    /// The Accounts that it is granted to, each with those below it. Left out, all.
    #[schemars(transform = &text::NAMES)]
    pub allow_accounts: Option<Vec<String>>,
    /// The namespaces that it is granted to. Left out, all. With `allowAccounts`, a job must pass both.
    #[schemars(transform = &text::NAMESPACES)]
    pub allow_users: Option<Vec<String>>,
    /// The Unix groups whose members may use it, by name or number, as their namespaces' `hpcq.io/gid` and
    /// `hpcq.io/groups` give them. Left out, all. A job must pass each list that is set.
    #[schemars(transform = &text::GROUPS)]
    pub allow_groups: Option<Vec<String>>,
    /// Multiplies what its jobs cost, to three decimal places. Left out, 1.
    #[schemars(transform = &FACTOR)]
    pub usage_factor: Option<f64>,
    /// Its jobs start whatever is left of the budget, as long as the account is in date.
    pub ignores_budget: Option<bool>,
    /// The QOSes whose jobs its own may preempt, in the same tier or a lower one.
    #[schemars(transform = &text::NAMES)]
    pub preempts: Option<Vec<String>>,
    /// What happens to its jobs as victims: `Never`, `Requeue`, `Cancel` or `Suspend`. If set, this, `graceTime` and
    /// `minRunTime` replace all three of the partition's.
    #[schemars(with = "Option<String>", extend("enum" = ["Never", "Requeue", "Cancel", "Suspend"]))]
    pub preempt_mode: Option<PreemptMode>,
    /// The time between a victim's warning and its TERM, such as `120s`. Needs `preemptMode`.
    #[schemars(transform = &time::SPAN_WITH_UNIT)]
    pub grace_time: Option<IntOrString>,
    /// How long a job runs before it may be preempted, such as `10m`. Needs `preemptMode`.
    #[schemars(transform = &time::SPAN)]
    pub min_run_time: Option<IntOrString>,
}

fn times_have_a_mode() -> Rule {
    Rule::new("has(self.preemptMode) || !has(self.graceTime) && !has(self.minRunTime)", NEEDS_MODE).at("preemptMode")
}

impl Validate for Qos {
    type Output = types::Qos;

    fn read_spec(&self) -> Result<types::Qos, Invalid> {
        let spec = &self.spec;
        let has_times = spec.grace_time.is_some() || spec.min_run_time.is_some();
        require(spec.preempt_mode.is_some() || !has_times, "preemptMode", NEEDS_MODE)?;
        let preemption = spec.preempt_mode.map(|mode| preemptibility(mode, &spec.grace_time, &spec.min_run_time));
        Ok(types::Qos {
            name: self.name_any().into(),
            slurm_name: text::NAME.name("slurmName", &spec.slurm_name)?,
            priority: RANK.read("priority", spec.priority)?.unwrap_or_default(),
            job_limits: limits::job_limits(&spec.max_time, &spec.min_per_job, &spec.per_job)?,
            per_user: limits::group_limits("perUser", &spec.per_user)?,
            per_account: limits::group_limits("perAccount", &spec.per_account)?,
            total: limits::group_limits("total", &spec.total)?,
            lifts_partition_time: spec.lifts_partition_time.unwrap_or_default(),
            lifts_partition_size: spec.lifts_partition_size.unwrap_or_default(),
            overrides_partition_qos: spec.overrides_partition_qos.unwrap_or_default(),
            access: limits::access(&spec.allow_accounts, &spec.allow_users, &spec.allow_groups)?,
            usage_factor: FACTOR.thousandths("usageFactor", spec.usage_factor)?,
            ignores_budget: spec.ignores_budget.unwrap_or_default(),
            preempts: text::NAMES.read("preempts", &spec.preempts)?.unwrap_or_default(),
            preemption: preemption.transpose()?,
        })
    }
}
