//! Accounts and QOSes as sacctmgr shows them.

use std::collections::BTreeMap;

use hpcq_protocol::records::{self, Association, Limits, Policy};
use hpcq_sched::{self as sched, Catalog};
use hpcq_types::{Account, GroupLimits, JobLimits, Name, Partition, Qos};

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
        let own = all.iter().find(|account| account.is_default_of(user));
        own.or_else(|| all.iter().find(|account| account.default || all.len() == 1))
            .map(|it| view.account_name(&it.name))
    };
    let mut associations = Vec::new();
    for account in view.snapshot.accounts.values() {
        associations.push(association(view, account, None, None));
        for user in &account.users {
            let lines =
                partitions_of(view, account, user).into_iter().map(|it| association(view, account, Some(user), it));
            associations.extend(lines.map(|line| Association { default_account: default_account(user), ..line }));
        }
    }
    let qoses = view.snapshot.qoses.values().map(|qos| qos_record(view, qos)).collect();
    Policy { cluster: view.config.cluster.clone(), associations, qoses }
}

/// As in Slurm, a user has a line for each partition with terms of its own, and one with no partition unless they are
/// kept to some.
fn partitions_of<'v>(view: &'v View, account: &Account, user: &Name) -> Vec<Option<&'v Partition>> {
    let Some(member) = account.members.get(user) else { return vec![None] };
    let with_terms = || member.partitions.iter().map(|terms| terms.partition.clone()).collect();
    let names = member.allowed_partitions.clone().unwrap_or_else(with_terms);
    let partitions = names.iter().filter_map(|name| Catalog(&view.snapshot).partition(name)).map(Some);
    member.allowed_partitions.is_none().then_some(None).into_iter().chain(partitions).collect()
}

fn association(view: &View, account: &Account, user: Option<&Name>, partition: Option<&Partition>) -> Association {
    let catalog = Catalog(&view.snapshot);
    let is_listed = |qos: &Qos| {
        qos.access.users.as_ref().is_none_or(|users| user.is_some_and(|user| users.contains(user)))
            && qos.access.groups.as_ref().is_none_or(|groups| user.is_some_and(|it| catalog.is_in_any(it, groups)))
            && qos.access.accounts.as_ref().is_none_or(|accounts| catalog.lists(accounts, account))
    };
    let member = user.and_then(|user| account.members.get(user));
    let terms = sched::Association::new(catalog, account, user.map(|user| &**user), partition);
    let is_open = |qos: &&Qos| terms.grant(qos).unwrap_or_else(|| is_listed(qos));
    let (job_limits, per_user) = (terms.job_limits(), terms.group_limits());
    // What a user's jobs may hold together is, to Slurm, a group limit on that user's line.
    let total = if user.is_some() { GroupLimits::on(per_user.amounts.clone()) } else { account.total.clone() };
    let cap = user.map_or(account.budget.map(|budget| budget.grant()), |user| account.caps.get(user).copied());
    Association {
        account: view.account_name(&account.name),
        parent: catalog.parent(account).filter(|_| user.is_none()).map(|parent| view.account_name(&parent.name)),
        user: user.map(|user| view.user(user)),
        partition: partition.map(|partition| view.partition_name(&partition.name)),
        default_account: None,
        default_qos: terms.default_qos().map(|name| view.qos_name(name)),
        shares: if user.is_some() { member.and_then(|member| member.shares).unwrap_or(1) } else { account.shares },
        budget_core_hours: cap.and_then(|cap| cap.cores).map(core_hours),
        budget_gpu_hours: cap.and_then(|cap| cap.gpus).map(core_hours),
        qoses: view.snapshot.qoses.values().filter(is_open).map(|qos| view.qos_name(&qos.name)).collect(),
        limits: Limits { per_user, total, ..of_jobs(&job_limits) },
    }
}

fn qos_record(view: &View, qos: &Qos) -> records::Qos {
    let Qos { per_user, per_account, total, .. } = qos.clone();
    records::Qos {
        name: view.qos_name(&qos.name),
        priority: qos.priority,
        usage_factor: qos.usage_factor.unwrap_or(1000) as f64 / 1000.0,
        grace_seconds: qos.preemption.as_ref().map_or(0, |preemption| preemption.grace.0),
        preempts: qos.preempts.iter().map(|name| view.qos_name(name)).collect(),
        preempt_mode: qos.preemption.as_ref().map(|preemption| preempt_mode(preemption.mode)),
        overrides_partition_qos: qos.overrides_partition_qos,
        limits: Limits { per_user, per_account, total, ..of_jobs(&qos.job_limits) },
    }
}

fn of_jobs(limits: &JobLimits) -> Limits {
    Limits {
        max_time_seconds: limits.max_time.map(|limit| limit.0),
        min_per_job: GroupLimits::on(limits.minimum.clone()),
        per_job: GroupLimits::on(limits.maximum.clone()),
        ..Limits::default()
    }
}
