//! The Account kind.

use std::collections::BTreeMap;

use hpcq_types as types;
use kube::{CustomResource, ResourceExt};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::invalid::{require, section};
use crate::status::AccountStatus;
use crate::validation::number::{CORE_HOURS, RANK};
use crate::validation::{Rule, at_most, text, time};
use crate::{Environment, GroupLimits, IntOrString, Invalid, JobSize, Validate, limits};

const MOST_USERS: usize = 1000;
const LISTED: &str =
    "each user must also be in namespaces, such as namespaces: [user-a] with users: [{namespace: user-a}]";
const IN_ORDER: &str = "must not be before start, such as start: 2027-01-01 with end: 2027-12-31";
const NEEDS_QUOTA: &str =
    "needs coreHours, start and end, such as {coreHours: 39000, start: 2027-01-01, end: 2027-12-31}";

/// Who may charge the account, its budget and its limits.
#[skip_serializing_none]
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "hpcq.io", version = "v1alpha1", kind = "Account", shortname = "acct", category = "hpcq")]
#[kube(status = "AccountStatus", derive = "PartialEq", derive = "Default")]
#[kube(doc = "A project that jobs are charged to. Its usage is kept elsewhere, so recreating it resets nothing.")]
#[serde(rename_all = "camelCase")]
#[schemars(transform = users_are_listed())]
pub struct AccountSpec {
    /// A second name, for one that Kubernetes does not allow, such as `IscrC_chem`. References accept either.
    #[schemars(transform = &text::NAME)]
    pub slurm_name: Option<String>,
    /// The namespaces that may charge it. A namespace is a user. Left out, nobody.
    #[schemars(transform = &text::NAMESPACES)]
    pub namespaces: Option<Vec<String>>,
    /// Chosen for a job that names no account, when several are open to its user.
    pub default: Option<bool>,
    /// The Account above it, for fair share and access lists. Budgets and limits are each account's own.
    #[schemars(transform = &text::NAME)]
    pub parent: Option<String>,
    /// Its fair share, relative to the accounts with the same parent. Left out, 1.
    #[schemars(transform = &RANK)]
    pub shares: Option<u32>,
    /// What it may spend, and when. Left out, unlimited.
    pub budget: Option<Budget>,
    /// The longest time limit that a job may have, such as `24:00:00`.
    #[schemars(transform = &time::LIMIT)]
    pub max_time: Option<IntOrString>,
    /// The largest job.
    pub per_job: Option<JobSize>,
    /// Limits on one user's jobs in this account.
    pub per_user: Option<GroupLimits>,
    /// Limits on all its jobs together.
    pub total: Option<GroupLimits>,
    /// Terms for single users. Each limit that is set here replaces the account's.
    #[schemars(length(max = MOST_USERS))]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["namespace"]))]
    pub users: Option<Vec<AccountUser>>,
    /// Mounts, variables and a profile for its jobs, laid over the partition's. In paths and values, `{user}`, `{uid}`,
    /// `{namespace}`, `{account}` and `{job}` stand for the job's own.
    pub environment: Option<Environment>,
}

/// The API server gives a rule a million steps, so very large accounts are left to the controller's check.
fn users_are_listed() -> Rule {
    let listed = "size(self.users) * size(self.namespaces) > 500000 || \
        self.users.all(user, user.__namespace__ in self.namespaces)";
    Rule::new(format!("!has(self.users) || size(self.users) == 0 || has(self.namespaces) && ({listed})"), LISTED)
        .at("users")
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(transform = dates_in_order())]
#[schemars(transform = quota_is_computable())]
pub struct Budget {
    /// The core-hours that it may spend. A job starts only if its whole time limit is affordable. Left out, unlimited.
    #[schemars(transform = &CORE_HOURS)]
    pub core_hours: Option<f64>,
    /// Its first day, in UTC, such as `2027-01-01`.
    #[schemars(transform = &time::DATE)]
    pub start: Option<String>,
    /// Its last day, in UTC, such as `2027-12-31`. That day is included.
    #[schemars(transform = &time::DATE)]
    pub end: Option<String>,
    /// Gives it a monthly quota of `coreHours` times 30, over the days from `start` to `end`. Its priority falls as it
    /// uses the quota, and past the quota its jobs go behind those of every account that has some left.
    pub linearize: Option<bool>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AccountUser {
    /// The user: one of the account's `namespaces`.
    #[schemars(transform = &text::NAMESPACE)]
    pub namespace: String,
    /// The user's fair share within the account. Left out, 1.
    #[schemars(transform = &RANK)]
    pub shares: Option<u32>,
    /// The longest time limit that a job of this user may have, as a string such as `48:00:00`.
    #[schemars(transform = &time::LIMIT)]
    pub max_time: Option<String>,
    /// This user's largest job.
    pub per_job: Option<JobSize>,
    /// Limits on this user's jobs in the account.
    pub per_user: Option<GroupLimits>,
}

fn dates_in_order() -> Rule {
    Rule::new("!has(self.start) || !has(self.end) || self.start <= self.end + 'T00:00:00Z'", IN_ORDER).at("end")
}

fn quota_is_computable() -> Rule {
    Rule::new("!self.?linearize.orValue(false) || has(self.coreHours) && has(self.start) && has(self.end)", NEEDS_QUOTA)
        .at("linearize")
}

impl Budget {
    fn read(&self) -> Result<Option<types::Budget>, Invalid> {
        let total = CORE_HOURS.read("coreHours", self.core_hours)?.map(types::Charge::from_core_hours);
        let (start, last_day) = (time::midnight("start", &self.start)?, time::midnight("end", &self.end)?);
        require(last_day.is_none() || start <= last_day, "end", IN_ORDER)?;
        let linearize = self.linearize.unwrap_or_default();
        require(!linearize || total.is_some() && start.is_some() && last_day.is_some(), "linearize", NEEDS_QUOTA)?;
        Ok(Some(types::Budget { total, start, end: last_day.map(|midnight| midnight + time::DAY), linearize }))
    }
}

impl AccountUser {
    fn read(&self) -> Result<types::Member, Invalid> {
        Ok(types::Member {
            shares: RANK.read("shares", self.shares)?,
            job_limits: types::JobLimits {
                // "Unlimited" has to replace the account's maximum, so it cannot be left unset.
                max_time: time::request("maxTime", &self.max_time)?,
                ..limits::job_limits(&self.max_time, &None, &self.per_job)?
            },
            per_user: limits::group_limits("perUser", &self.per_user)?,
        })
    }
}

impl AccountSpec {
    fn members(&self, namespaces: &[types::Name]) -> Result<BTreeMap<types::Name, types::Member>, Invalid> {
        let users = self.users.as_deref().unwrap_or_default();
        at_most(MOST_USERS, "users", users.len())?;
        let mut members = BTreeMap::new();
        for (index, user) in users.iter().enumerate() {
            let (field, name) = (format!("users[{index}]"), user.namespace.as_str().into());
            require(namespaces.contains(&name), &field, LISTED)?;
            let earlier = members.insert(name, user.read().map_err(|error| error.within(&field))?);
            require(earlier.is_none(), &field, "repeats a namespace; give each user one entry")?;
        }
        Ok(members)
    }
}

impl Validate for Account {
    type Output = types::Account;

    fn read_spec(&self) -> Result<types::Account, Invalid> {
        let spec = &self.spec;
        let users = text::NAMESPACES.read("namespaces", &spec.namespaces)?.unwrap_or_default();
        section("environment", &spec.environment, Environment::check)?;
        Ok(types::Account {
            name: self.name_any().into(),
            slurm_name: text::NAME.name("slurmName", &spec.slurm_name)?,
            members: spec.members(&users)?,
            users: users.into_iter().collect(),
            default: spec.default.unwrap_or_default(),
            parent: text::NAME.name("parent", &spec.parent)?,
            shares: RANK.read("shares", spec.shares)?.unwrap_or(1),
            budget: section("budget", &spec.budget, Budget::read)?,
            job_limits: limits::job_limits(&spec.max_time, &None, &spec.per_job)?,
            per_user: limits::group_limits("perUser", &spec.per_user)?,
            total: limits::group_limits("total", &spec.total)?,
        })
    }
}
