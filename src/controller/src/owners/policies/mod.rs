//! Partitions, QOSes, Accounts and Reservations. One that is invalid counts as absent, so its jobs wait.

mod account_status;
mod statuses;
#[cfg(test)]
mod tests;

use std::collections::HashMap;

pub use account_status::account_status;
use hpcq_api::{Account, Partition, Reservation, Validate};
use hpcq_types::Name;
use kube::core::object::HasStatus;
use kube::{Resource, ResourceExt};
use serde::Serialize;

use self::statuses::{PolicyStatus, PolicyStatuses};
use super::planner::SiteMap;
use super::{Ledgers, Planner, Users};
use crate::observe::{Change, RuntimeClassView};
use crate::submission::Rule;
use crate::writes::Object;

pub trait Policy: Resource<DynamicType = ()> + HasStatus<Status: Serialize> + Validate<Output: PartialEq> {}

impl<K: Resource<DynamicType = ()> + HasStatus<Status: Serialize> + Validate<Output: PartialEq>> Policy for K {}

#[derive(Default)]
pub struct Policies {
    runtime_classes: HashMap<String, RuntimeClassView>,
    pub statuses: PolicyStatuses,
}

impl Policies {
    pub fn change_partition(&mut self, change: Change<Partition>, users: &mut Users, planner: &mut Planner) {
        let (name, partition) = parts(&change);
        users.set_partition(name, partition.map(|partition| partition.spec.clone()));
        self.change_with(change, |snapshot| &mut snapshot.partitions, Self::read_partition, planner);
    }

    /// With what its RuntimeClass adds to each pod.
    fn read_partition(&self, object: &Partition) -> Result<hpcq_types::Partition, String> {
        let mut partition = read(object)?;
        let class =
            object.spec.pods.as_ref().and_then(|pods| self.runtime_classes.get(pods.runtime_class_name.as_ref()?));
        if let Some(class) = class {
            partition.overhead = class.overhead;
            let labels = class.node_labels.iter().cloned();
            partition.selector.0.extend(labels.map(|(key, value)| hpcq_types::Requirement::In(key, vec![value])));
        }
        Ok(partition)
    }

    pub fn change_runtime_class(&mut self, change: Change<RuntimeClassView>, users: &Users, planner: &mut Planner) {
        match change {
            Change::Seen(class) => self.runtime_classes.insert(class.name.clone(), *class),
            Change::Gone(name) => self.runtime_classes.remove(&name),
        };
        for (name, spec) in &users.tenancy().partitions {
            if let Ok(partition) = self.read_partition(&Partition::new(name, spec.clone())) {
                planner.set_in_site(|snapshot| &mut snapshot.partitions, name.clone(), Some(partition));
            }
        }
        planner.note_site_change();
    }

    pub fn change_account(
        &mut self,
        change: Change<Account>,
        users: &mut Users,
        ledgers: &Ledgers,
        planner: &mut Planner,
    ) {
        let (name, account) = parts(&change);
        users.set_account(name.clone(), account.and_then(|account| account.spec.environment.clone()));
        // Without its ledger an account's budget cannot be enforced.
        let read_account = |_: &Self, account: &Account| match ledgers.damage(&account.name_any()) {
            Some(damage) => Err(damage.into()),
            None => read(account),
        };
        let slurm_name = account.map(|account| account.spec.slurm_name.as_deref().map(Name::from));
        self.change_with(change, |snapshot| &mut snapshot.accounts, read_account, planner);
        let invalid = slurm_name.filter(|_| !planner.snapshot().accounts.contains_key(&name));
        let names =
            invalid.map(|slurm_name| hpcq_types::Account { name: name.clone(), slurm_name, ..Default::default() });
        planner.set_in_site(|snapshot| &mut snapshot.invalid_accounts, name, names);
    }

    /// A rule with a mistake is not ignored as other policy is, since that would let in what it guards against.
    pub fn change_submission_rule(&mut self, change: Change<Rule>, users: &mut Users) {
        let (name, rule) = match change {
            Change::Seen(rule) => (rule.object.name_any(), Some(*rule)),
            Change::Gone(name) => (name, None),
        };
        let status = rule.as_ref().map(|rule| PolicyStatus {
            object: Object::of::<hpcq_api::SubmissionRule>(None, &name),
            shown: serde_json::json!(rule.object.status),
            fault: rule
                .fault()
                .map(|cause| format!("refuses the jobs that it is for until this is corrected: {cause}")),
        });
        self.statuses.set(("SubmissionRule".into(), name.as_str().into()), status);
        match rule.as_ref().and_then(|rule| rule.object.metadata.generation) {
            Some(generation) => self.statuses.rule_generations.insert(name.as_str().into(), generation),
            None => self.statuses.rule_generations.remove(name.as_str()),
        };
        users.set_submission_rule(&name, rule);
    }

    /// Its status tells a new leader which nodes were chosen. After that the status only follows this leader's choice.
    pub fn change_reservation(&mut self, change: Change<Reservation>, planner: &mut Planner) {
        let known = planner.snapshot().reservations.get(&parts(&change).0).and_then(|known| known.count.as_ref());
        let chosen = known.map(|count| count.chosen.clone()).filter(|chosen| !chosen.is_empty());
        let read_reservation = |_: &Self, object: &Reservation| {
            let mut reservation = read(object)?;
            if let Some((count, chosen)) = reservation.count.as_mut().zip(chosen) {
                count.chosen = chosen;
            }
            Ok(reservation)
        };
        self.change_with(change, |snapshot| &mut snapshot.reservations, read_reservation, planner);
    }

    /// For the kinds that concern the planner alone.
    pub fn change<K: Policy>(&mut self, change: Change<K>, map: SiteMap<K::Output>, planner: &mut Planner) {
        self.change_with(change, map, |_, object| read(object), planner);
    }

    /// `read` gives the object in the planner's terms, or the reason to ignore it.
    fn change_with<K: Policy>(
        &mut self,
        change: Change<K>,
        map: SiteMap<K::Output>,
        read: impl FnOnce(&Self, &K) -> Result<K::Output, String>,
        planner: &mut Planner,
    ) {
        let (name, object) = parts(&change);
        let policy = object.map(|object| read(self, object));
        let status = object.zip(policy.as_ref()).map(|(object, policy)| PolicyStatus {
            object: Object::of::<K>(None, &name),
            shown: serde_json::json!(object.status()),
            fault: policy.as_ref().err().map(|cause| format!("ignored until this is corrected: {cause}")),
        });
        self.statuses.set((K::kind(&()).into(), name.clone()), status);
        planner.set_in_site(map, name, policy.and_then(Result::ok));
    }
}

/// The object's name, and the object unless it is gone.
fn parts<K: Policy>(change: &Change<K>) -> (Name, Option<&K>) {
    match change {
        Change::Seen(object) => (object.name_any().into(), Some(&**object)),
        Change::Gone(name) => (name.as_str().into(), None),
    }
}

fn read<K: Policy>(object: &K) -> Result<K::Output, String> {
    object.validate().map_err(|invalid| invalid.to_string())
}
