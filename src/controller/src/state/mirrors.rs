//! The statuses of Accounts and Partitions, which only mirror what is kept elsewhere.

use std::collections::HashMap;

use hpcq_api::status::{AccountStatus, MonthUsage, PartitionStatus, UserUsage};
use hpcq_api::{Account, Partition};
use hpcq_sched::{Balance, Name, Usage};
use kube::ResourceExt;

use super::State;
use crate::job::core_hours;
use crate::observe::Change;
use crate::outbox::{Effect, Target};
use crate::writes::Write;

/// What each object is believed to show.
#[derive(Default)]
pub struct Mirrors {
    accounts: HashMap<Name, AccountStatus>,
    partitions: HashMap<Name, PartitionStatus>,
    partitions_are_current: bool,
}

impl Mirrors {
    pub fn review_partitions(&mut self) {
        self.partitions_are_current = false;
    }

    pub fn see_account(&mut self, change: &Change<Account>) {
        see(&mut self.accounts, change, |account| account.status.clone());
    }

    pub fn see_partition(&mut self, change: &Change<Partition>) {
        see(&mut self.partitions, change, |partition| partition.status.clone());
        self.review_partitions();
    }

    pub fn written(&mut self, target: &Target, succeeded: bool) -> bool {
        match target {
            Target::Account(name) if !succeeded => drop(self.accounts.remove(name)),
            Target::Partition(name) if !succeeded => {
                self.partitions.remove(name);
                self.review_partitions();
            }
            _ => {}
        }
        succeeded
    }
}

fn see<K: ResourceExt, S>(shown: &mut HashMap<Name, S>, change: &Change<K>, status: fn(&K) -> Option<S>) {
    let (name, status) = match change {
        Change::Seen(object) => (object.name_any(), status(object)),
        Change::Gone(name) => (name.clone(), None),
    };
    match status {
        Some(status) => shown.insert(name.into(), status),
        None => shown.remove(name.as_str()),
    };
}

pub fn account_status(balance: &Balance, usage: Option<&Usage>) -> AccountStatus {
    let months = usage.into_iter().flat_map(|usage| &usage.months);
    let users = usage.into_iter().flat_map(|usage| &usage.users);
    AccountStatus {
        consumed_core_hours: core_hours(balance.consumed),
        committed_core_hours: core_hours(balance.committed),
        remaining_core_hours: balance.remaining.map(core_hours),
        month_quota_core_hours: balance.month_quota.map(core_hours),
        month_consumed_core_hours: core_hours(balance.month_consumed),
        usage_by_month: months
            .map(|(month, charge)| MonthUsage { month: month.clone(), core_hours: core_hours(*charge) })
            .collect(),
        usage_by_user: users
            .map(|(user, usage)| UserUsage { namespace: user.to_string(), core_hours: core_hours(usage.consumed) })
            .collect(),
    }
}

impl State {
    pub(super) fn mirror_accounts(&mut self) {
        for (name, balance) in hpcq_sched::balances(&self.snapshot) {
            let (status, target) =
                (account_status(&balance, self.snapshot.usage.get(&name)), Target::Account(name.clone()));
            if self.mirrors.accounts.get(&name) != Some(&status) && self.outbox.is_free(&target) {
                self.outbox.post(target, Effect::Stored, Write::AccountStatus(name.to_string(), status.clone()));
                self.mirrors.accounts.insert(name, status);
            }
        }
    }

    pub(super) fn mirror_partitions(&mut self) {
        if std::mem::replace(&mut self.mirrors.partitions_are_current, true) {
            return;
        }
        for (name, partition) in &self.snapshot.partitions {
            let size = hpcq_sched::partition_size(&self.snapshot, partition);
            let status = PartitionStatus {
                nodes: size.nodes,
                ready_nodes: size.ready_nodes,
                cores: size.cores,
                gpus: size.gpus,
            };
            let target = Target::Partition(name.clone());
            if !self.outbox.is_free(&target) {
                self.mirrors.review_partitions();
            } else if self.mirrors.partitions.get(name) != Some(&status) {
                self.outbox.post(target, Effect::Stored, Write::PartitionStatus(name.to_string(), status.clone()));
                self.mirrors.partitions.insert(name.clone(), status);
            }
        }
    }
}
