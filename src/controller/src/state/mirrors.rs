//! The statuses of Partitions, QOSes, Accounts and Reservations, which only mirror what is kept elsewhere.

use std::collections::HashMap;

use hpcq_api::status::{AccountStatus, MonthUsage, PartitionStatus, UserUsage};
use hpcq_sched::{Balance, Snapshot};
use hpcq_types::{Name, Usage};
use kube::api::ApiResource;
use serde_json::{Value, json};

use super::State;
use crate::job::core_hours;
use crate::outbox::{Effect, Target};
use crate::writes::Write;

/// An object's kind and name.
pub type PolicyKey = (Name, Name);

const MOST_WARNINGS: usize = 20;

#[derive(Default)]
pub struct Mirrors {
    objects: HashMap<PolicyKey, Mirror>,
    /// `None` when a node or a policy has changed since it was made.
    survey: Option<Survey>,
}

pub struct Mirror {
    pub resource: ApiResource,
    /// What its status is believed to be.
    pub shown: Value,
    /// Why the planner does not know it.
    pub fault: Option<String>,
}

/// What changes only with nodes and policy.
#[derive(Default)]
struct Survey {
    warnings: HashMap<PolicyKey, Vec<String>>,
    partitions: HashMap<Name, PartitionStatus>,
}

impl Survey {
    fn of(snapshot: &Snapshot) -> Self {
        let mut survey = Self::default();
        for concern in hpcq_sched::lint(snapshot) {
            survey.warnings.entry((concern.kind.into(), concern.name)).or_default().push(concern.message);
        }
        for (name, partition) in &snapshot.partitions {
            let hpcq_sched::PartitionSize { nodes, ready_nodes, cores, gpus } =
                hpcq_sched::partition_size(snapshot, partition);
            survey
                .partitions
                .insert(name.clone(), PartitionStatus { nodes, ready_nodes, cores, gpus, warnings: Vec::new() });
        }
        survey
    }
}

impl Mirrors {
    pub fn survey_again(&mut self) {
        self.survey = None;
    }

    pub fn see(&mut self, key: PolicyKey, mirror: Mirror) {
        self.objects.insert(key, mirror);
    }

    pub fn forget(&mut self, key: &PolicyKey) {
        self.objects.remove(key);
    }

    pub fn written(&mut self, key: &PolicyKey, succeeded: bool) -> bool {
        if let Some(mirror) = self.objects.get_mut(key).filter(|_| !succeeded) {
            mirror.shown = json!({"warnings": "unknown"});
        }
        succeeded
    }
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
        warnings: Vec::new(),
    }
}

/// A merge patch removes a list only by naming it as null.
fn with_warnings(status: Value, warnings: Value) -> Value {
    let mut status = if status.is_object() { status } else { json!({}) };
    status["warnings"] = warnings;
    status
}

impl State {
    pub(super) fn post_mirrors(&mut self) {
        let (snapshot, balances) = (&self.snapshot, hpcq_sched::balances(&self.snapshot));
        let survey = self.mirrors.survey.get_or_insert_with(|| Survey::of(snapshot));
        for (key @ (kind, name), mirror) in &mut self.mirrors.objects {
            let figures = match &**kind {
                "Account" => balances.get(name).map(|balance| json!(account_status(balance, snapshot.usage.get(name)))),
                "Partition" => survey.partitions.get(name).map(|status| json!(status)),
                _ => None,
            };
            let warnings =
                mirror.fault.iter().chain(survey.warnings.get(key).into_iter().flatten()).take(MOST_WARNINGS);
            let warnings = Some(warnings.collect::<Vec<_>>()).filter(|warnings| !warnings.is_empty());
            let status = with_warnings(figures.unwrap_or_else(|| mirror.shown.clone()), json!(warnings));
            let target = Target::Policy(key.clone());
            if status != with_warnings(mirror.shown.clone(), mirror.shown["warnings"].clone())
                && self.outbox.is_free(&target)
            {
                mirror.shown = status.clone();
                let write = Write::PolicyStatus { resource: mirror.resource.clone(), name: name.to_string(), status };
                self.outbox.post(target, Effect::Stored, write);
            }
        }
    }
}
