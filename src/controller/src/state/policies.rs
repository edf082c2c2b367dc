//! Partitions, QOSes, Accounts and Reservations. One that has no meaning counts as absent, so its jobs wait.

use std::collections::{BTreeMap, HashMap};

use hpcq_api::{Account, Meaning, Partition};
use hpcq_sched::{Name, Snapshot};
use kube::api::ApiResource;
use kube::core::object::HasStatus;
use kube::{Resource, ResourceExt};
use serde::Serialize;

use super::State;
use super::mirrors::Mirror;
use crate::observe::Change;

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
        self.change_policy(change, |snapshot| &mut snapshot.partitions, None);
    }

    pub(super) fn change_account(&mut self, change: Change<Account>) {
        let (name, environment) = match &change {
            Change::Seen(account) => (account.name_any(), account.spec.environment.clone()),
            Change::Gone(name) => (name.clone(), None),
        };
        self.outdated.everybody |= replace(&mut self.tenancy.accounts, name.into(), environment);
        // Without its ledger an account's budget cannot be enforced.
        let damage = match &change {
            Change::Seen(account) => self.books.damage(&account.name_any()).map(String::from),
            Change::Gone(_) => None,
        };
        self.change_policy(change, |snapshot| &mut snapshot.accounts, damage);
    }

    /// `fault` is a reason to ignore the object that is not in its own spec.
    pub(super) fn change_policy<K: Policy>(&mut self, change: Change<K>, shelf: Shelf<K>, fault: Option<String>) {
        let kind = Name::from(K::kind(&()));
        let (name, meaning) = match change {
            Change::Gone(name) => {
                self.mirrors.forget(&(kind, name.as_str().into()));
                (name.into(), None)
            }
            Change::Seen(object) => {
                let name = Name::from(object.name_any());
                let meaning = fault.map_or_else(|| object.meaning().map_err(|invalid| invalid.to_string()), Err);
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
