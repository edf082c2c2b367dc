//! Partitions, QOSes, Accounts and Reservations. One that has no meaning counts as absent, so its jobs wait.

use std::collections::{BTreeMap, HashMap};

use hpcq_api::{Account, Meaning, Partition};
use hpcq_sched::Snapshot;
use hpcq_types::Name;
use kube::api::ApiResource;
use kube::core::object::HasStatus;
use kube::{Resource, ResourceExt};
use serde::Serialize;

use super::State;
use super::mirrors::Mirror;
use crate::observe::{Change, RuntimeClassView};

pub trait Policy: Resource<DynamicType = ()> + HasStatus<Status: Serialize> + Meaning<Output: PartialEq> {}

impl<K: Resource<DynamicType = ()> + HasStatus<Status: Serialize> + Meaning<Output: PartialEq>> Policy for K {}

type Shelf<K> = fn(&mut Snapshot) -> &mut BTreeMap<Name, <K as Meaning>::Output>;

impl State {
    pub(super) fn change_partition(&mut self, change: Change<Partition>) {
        let (name, spec) = match &change {
            Change::Seen(partition) => (partition.name_any(), Some(partition.spec.clone())),
            Change::Gone(name) => (name.clone(), None),
        };
        self.outdated.everybody |= replace(&mut self.tenancy.partitions, name.into(), spec);
        self.change_policy(change, |snapshot| &mut snapshot.partitions, Self::meaning_of_partition);
    }

    /// With what its RuntimeClass adds to each pod.
    fn meaning_of_partition(&self, partition: &Partition) -> Result<hpcq_types::Partition, String> {
        let mut meaning = partition.meaning().map_err(|invalid| invalid.to_string())?;
        let class =
            partition.spec.pods.as_ref().and_then(|pods| self.runtime_classes.get(pods.runtime_class_name.as_ref()?));
        if let Some(class) = class {
            meaning.overhead = class.overhead;
            let labels = class.node_labels.iter().cloned();
            meaning.selector.0.extend(labels.map(|(key, value)| hpcq_types::Requirement::In(key, vec![value])));
        }
        Ok(meaning)
    }

    pub(super) fn change_runtime_class(&mut self, change: Change<RuntimeClassView>) {
        match change {
            Change::Seen(class) => self.runtime_classes.insert(class.name.clone(), *class),
            Change::Gone(name) => self.runtime_classes.remove(&name),
        };
        for (name, spec) in &self.tenancy.partitions {
            if let Ok(meaning) = self.meaning_of_partition(&Partition::new(name, spec.clone())) {
                self.snapshot.partitions.insert(name.clone(), meaning);
            }
        }
        self.mirrors.survey_again();
        self.replan();
    }

    pub(super) fn change_account(&mut self, change: Change<Account>) {
        let (name, environment) = match &change {
            Change::Seen(account) => (account.name_any(), account.spec.environment.clone()),
            Change::Gone(name) => (name.clone(), None),
        };
        self.outdated.everybody |= replace(&mut self.tenancy.accounts, name.into(), environment);
        // Without its ledger an account's budget cannot be enforced.
        self.change_policy(
            change,
            |snapshot| &mut snapshot.accounts,
            |state, account| match state.books.damage(&account.name_any()) {
                Some(damage) => Err(damage.into()),
                None => account.meaning().map_err(|invalid| invalid.to_string()),
            },
        );
    }

    pub(super) fn change_plain_policy<K: Policy>(&mut self, change: Change<K>, shelf: Shelf<K>) {
        self.change_policy(change, shelf, |_, object| object.meaning().map_err(|invalid| invalid.to_string()));
    }

    /// `read` gives the object's meaning, or the reason to ignore it.
    fn change_policy<K: Policy>(
        &mut self,
        change: Change<K>,
        shelf: Shelf<K>,
        read: fn(&Self, &K) -> Result<K::Output, String>,
    ) {
        let kind = Name::from(K::kind(&()));
        let (name, meaning) = match change {
            Change::Gone(name) => {
                self.mirrors.forget(&(kind, name.as_str().into()));
                (name.into(), None)
            }
            Change::Seen(object) => {
                let name = Name::from(object.name_any());
                let meaning = read(self, &object);
                let fault = meaning.as_ref().err().map(|cause| format!("ignored until this is corrected: {cause}"));
                let (resource, shown) = (ApiResource::erase::<K>(&()), serde_json::json!(object.status()));
                self.mirrors.see((kind, name.clone()), Mirror { resource, shown, fault });
                (name, meaning.ok())
            }
        };
        let all = shelf(&mut self.snapshot);
        if all.get(&name) != meaning.as_ref() {
            match meaning {
                Some(meaning) => all.insert(name, meaning),
                None => all.remove(&name),
            };
            self.mirrors.survey_again();
            self.replan();
        }
    }
}

/// Returns whether that is a change.
fn replace<T: PartialEq>(all: &mut HashMap<Name, T>, name: Name, value: Option<T>) -> bool {
    let changed = all.get(&name) != value.as_ref();
    match value {
        Some(value) => all.insert(name, value),
        None => all.remove(&name),
    };
    changed
}
