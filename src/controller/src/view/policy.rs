//! Accounts and QOSes as sacctmgr shows them.

use std::collections::BTreeMap;

use hpcq_protocol::records::{self, Association, Limits, Policy};
use hpcq_sched::Catalog;
use hpcq_types::{Account, GroupLimits, JobLimits, Name, Qos};

use super::View;
use super::cluster::preempt_mode;
use crate::job::core_hours;

pub fn of(view: &View) -> Policy {
    let mut open: BTreeMap<&Name, Vec<&Account>> = BTreeMap::new();
    for account in view.snapshot.accounts.values() {
        account.users.iter().for_each(|user| open.entry(user).or_default().push(account));
    }
    let default_account = |user: &Name| {
        let all = open.get(user)?;
        all.iter().find(|account| account.default || all.len() == 1).map(|it| view.account_name(&it.name))
    };
    let mut associations = Vec::new();
    for account in view.snapshot.accounts.values() {
        associations.push(association(view, account, None));
        associations.extend(account.users.iter().map(|user| Association {
            default_account: default_account(user),
            ..association(view, account, Some(user))
        }));
    }
    let qoses = view.snapshot.qoses.values().map(|qos| qos_record(view, qos)).collect();
    Policy { cluster: view.config.cluster.clone(), associations, qoses }
}

fn association(view: &View, account: &Account, user: Option<&Name>) -> Association {
    let catalog = Catalog(&view.snapshot);
    let is_open = |qos: &&Qos| {
        qos.access.users.as_ref().is_none_or(|users| user.is_some_and(|user| users.contains(user)))
            && qos.access.accounts.as_ref().is_none_or(|accounts| catalog.lists(accounts, account))
    };
    let member = user.and_then(|user| account.members.get(user));
    let job_limits = user.map_or(account.job_limits, |user| account.job_limits_of(user));
    let per_user = user.map_or(account.per_user, |user| account.group_limits_of(user));
    // What a user's jobs may hold together is, to Slurm, a group limit on that user's line.
    let total = if user.is_some() { GroupLimits::on(per_user.amounts) } else { account.total };
    Association {
        account: view.account_name(&account.name),
        parent: catalog.parent(account).filter(|_| user.is_none()).map(|parent| view.account_name(&parent.name)),
        user: user.map(|user| view.user(user)),
        default_account: None,
        shares: if user.is_some() { member.and_then(|member| member.shares).unwrap_or(1) } else { account.shares },
        budget_core_hours: account.budget.filter(|_| user.is_none()).and_then(|it| it.total).map(core_hours),
        qoses: view.snapshot.qoses.values().filter(is_open).map(|qos| view.qos_name(&qos.name)).collect(),
        limits: Limits { per_user, total, ..of_jobs(&job_limits) },
    }
}

fn qos_record(view: &View, qos: &Qos) -> records::Qos {
    let Qos { per_user, per_account, total, .. } = *qos;
    records::Qos {
        name: view.qos_name(&qos.name),
        priority: qos.priority,
        usage_factor: qos.usage_factor.unwrap_or(1000) as f64 / 1000.0,
        grace_seconds: qos.preemption.as_ref().map_or(0, |preemption| preemption.grace.0),
        preempts: qos.preempts.iter().map(|name| view.qos_name(name)).collect(),
        preempt_mode: qos.preemption.as_ref().map(|preemption| preempt_mode(preemption.mode)),
        limits: Limits { per_user, per_account, total, ..of_jobs(&qos.job_limits) },
    }
}

fn of_jobs(limits: &JobLimits) -> Limits {
    Limits {
        max_time_seconds: limits.max_time.map(|limit| limit.0),
        min_per_job: GroupLimits::on(limits.minimum),
        per_job: GroupLimits::on(limits.maximum),
        ..Limits::default()
    }
}
