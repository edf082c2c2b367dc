//! The Account kind.

use std::collections::BTreeMap;

use hpcq_types as types;
use kube::{CustomResource, ResourceExt};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::invalid::{require, section};
use crate::status::AccountStatus;
use crate::validation::number::RANK;
use crate::validation::{Rule, at_most, text, time};
use crate::{Budget, Environment, GroupLimits, IntOrString, Invalid, JobSize, UserBudget, Validate, limits};

const MOST_USERS: usize = 1000;
const LISTED: &str =
    "each user must also be in namespaces, such as namespaces: [user-a] with users: [{namespace: user-a}]";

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
    /// What it and the accounts below it may spend together, and when. Left out, unlimited.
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
pub struct AccountUser {
    /// The user: one of the account's `namespaces`.
    #[schemars(transform = &text::NAMESPACE)]
    pub namespace: String,
    /// The user's fair share within the account. Left out, 1.
    #[schemars(transform = &RANK)]
    pub shares: Option<u32>,
    /// The most that this user may spend of the account, in each period of the nearest budget. The account's manager
    /// may set it.
    pub budget: Option<UserBudget>,
    /// The longest time limit that a job of this user may have, as a string such as `48:00:00`.
    #[schemars(transform = &time::LIMIT)]
    pub max_time: Option<String>,
    /// This user's largest job.
    pub per_job: Option<JobSize>,
    /// Limits on this user's jobs in the account.
    pub per_user: Option<GroupLimits>,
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
    fn caps(&self) -> Result<BTreeMap<types::Name, types::Cap>, Invalid> {
        let mut caps = BTreeMap::new();
        for (index, user) in self.users.iter().flatten().enumerate() {
            let Some(budget) = &user.budget else { continue };
            let cap = budget.read().map_err(|error| error.within(&format!("users[{index}].budget")))?;
            caps.insert(user.namespace.as_str().into(), cap);
        }
        Ok(caps)
    }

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
            caps: spec.caps()?,
            job_limits: limits::job_limits(&spec.max_time, &None, &spec.per_job)?,
            per_user: limits::group_limits("perUser", &spec.per_user)?,
            total: limits::group_limits("total", &spec.total)?,
        })
    }
}
