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
use crate::{
    Budget, Environment, GroupLimits, IntOrString, Invalid, JobSize, UserBudget, UserPartition, Validate, grants,
    limits,
};

const MOST_USERS: usize = 1000;
const LISTED: &str =
    "each user must also be in namespaces, such as namespaces: [user-a] with users: [{namespace: user-a}]";
const LISTED_TOO: &str = "each user must also be in namespaces, such as namespaces: [user-a]";

/// Who may charge the account, its budget and its limits.
#[skip_serializing_none]
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "hpcq.io", version = "v1alpha1", kind = "Account", shortname = "acct", category = "hpcq")]
#[kube(status = "AccountStatus", derive = "PartialEq", derive = "Default")]
#[kube(doc = "A project that jobs are charged to. Its usage is kept elsewhere, so recreating it resets nothing.")]
#[serde(rename_all = "camelCase")]
#[schemars(transform = are_listed("users", LISTED))]
#[schemars(transform = are_listed("userPartitions", LISTED_TOO))]
pub struct AccountSpec {
    /// A second name, for one that Kubernetes does not allow, such as `IscrC_chem`. References accept either.
    #[schemars(transform = &text::NAME)]
    pub slurm_name: Option<String>,
    /// The namespaces that may charge it. A namespace is a user. Left out, nobody.
    #[schemars(transform = &text::NAMESPACES)]
    pub namespaces: Option<Vec<String>>,
    /// Chosen for a job that names no account, when several are open to its user and no entry in `users` says which.
    pub default: Option<bool>,
    /// The QOS of its jobs that name none. Left out, that of the Account above it, or else the partition's default.
    #[schemars(transform = &text::NAME)]
    pub default_qos: Option<String>,
    /// Grants QOSes to it and the Accounts below it, or withholds them, such as `{long: true, normal: false}`. The
    /// nearest entry for a QOS decides. With none, the QOS's own lists do.
    #[schemars(extend("maxProperties" = grants::MOST_GRANTS))]
    pub qoses: Option<BTreeMap<String, bool>>,
    /// The Account above it, for fair share and access lists. Its budget and `total` bind this one too.
    #[schemars(transform = &text::NAME)]
    pub parent: Option<String>,
    /// Its fair share, relative to the accounts with the same parent. Left out, 1.
    #[schemars(transform = &RANK)]
    pub shares: Option<u32>,
    /// What it and the accounts below it may spend together, and when. Left out, unlimited.
    pub budget: Option<Budget>,
    /// The longest time limit that a job may have, such as `24:00:00`. This and each limit in `perJob` and
    /// `perUser` also hold in the Accounts below it, unless one that is nearer sets the same limit.
    #[schemars(transform = &time::LIMIT)]
    pub max_time: Option<IntOrString>,
    /// The largest job.
    pub per_job: Option<JobSize>,
    /// Limits on one user's jobs in this account.
    pub per_user: Option<GroupLimits>,
    /// Limits on all its jobs and those of the Accounts below it, together.
    pub total: Option<GroupLimits>,
    /// Terms for single users. Each limit that is set here replaces the account's.
    #[schemars(length(max = MOST_USERS))]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["namespace"]))]
    pub users: Option<Vec<AccountUser>>,
    /// Terms for one user in one partition. There they take the place of the limits in that user's entry in `users`,
    /// and each limit that is set replaces the account's.
    #[schemars(length(max = MOST_USERS))]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["namespace", "partition"]))]
    pub user_partitions: Option<Vec<UserPartition>>,
    /// Mounts, variables and a profile for its jobs, laid over the partition's. In paths and values, `{user}`, `{uid}`,
    /// `{namespace}`, `{account}` and `{job}` stand for the job's own.
    pub environment: Option<Environment>,
}

/// The API server gives a rule a million steps, so very large accounts are left to the controller's check.
fn are_listed(field: &str, message: &str) -> Rule {
    let listed = format!(
        "size(self.{field}) * size(self.namespaces) > 500000 || \
        self.{field}.all(user, user.__namespace__ in self.namespaces)"
    );
    let rule = format!("!has(self.{field}) || size(self.{field}) == 0 || has(self.namespaces) && ({listed})");
    Rule::new(rule, message).at(field)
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
    /// Makes this the user's default account, ahead of any Account with `default: true`.
    pub default: Option<bool>,
    /// The QOS of this user's jobs that name none. Left out, the account's `defaultQos`.
    #[schemars(transform = &text::NAME)]
    pub default_qos: Option<String>,
    /// Grants QOSes to this user or withholds them, ahead of the account's `qoses`.
    #[schemars(extend("maxProperties" = grants::MOST_GRANTS))]
    pub qoses: Option<BTreeMap<String, bool>>,
    /// The only Partitions in which this user may charge the account. Left out, all.
    #[schemars(transform = &text::FEW_NAMES)]
    pub allow_partitions: Option<Vec<String>>,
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
            default: self.default.unwrap_or_default(),
            default_qos: text::NAME.name("defaultQos", &self.default_qos)?,
            qoses: grants::read(&self.qoses)?,
            allowed_partitions: text::FEW_NAMES.read("allowPartitions", &self.allow_partitions)?,
            partitions: Vec::new(),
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
        let entries = self.user_partitions.as_deref().unwrap_or_default();
        at_most(MOST_USERS, "userPartitions", entries.len())?;
        for (index, entry) in entries.iter().enumerate() {
            let (field, name) = (format!("userPartitions[{index}]"), entry.namespace.as_str().into());
            require(namespaces.contains(&name), &field, LISTED_TOO)?;
            let terms = entry.read().map_err(|error| error.within(&field))?;
            let own = &mut members.entry(name).or_default().partitions;
            let is_new = own.iter().all(|earlier| earlier.partition != terms.partition);
            require(is_new, &field, "repeats a namespace and partition; give each pair one entry")?;
            own.push(terms);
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
            default_qos: text::NAME.name("defaultQos", &spec.default_qos)?,
            qoses: grants::read(&spec.qoses)?,
            job_limits: limits::job_limits(&spec.max_time, &None, &spec.per_job)?,
            lifts_max_time: spec.max_time.is_some() && time::bound("maxTime", &spec.max_time)?.is_none(),
            per_user: limits::group_limits("perUser", &spec.per_user)?,
            total: limits::group_limits("total", &spec.total)?,
        })
    }
}
