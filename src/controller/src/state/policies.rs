//! Partitions, QOSes, Accounts and Reservations. One that has no meaning counts as absent, so its jobs wait.

use std::collections::BTreeMap;

use hpcq_api::{Account, Meaning};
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
    pub(super) fn change_account(&mut self, change: Change<Account>) {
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
