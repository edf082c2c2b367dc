//! Partitions, QOSes, Accounts and Reservations. One that has no meaning counts as absent, so its jobs wait.

use std::collections::BTreeMap;

use hpcq_api::{Account, Meaning, Partition};
use hpcq_sched::{Name, Snapshot};
use kube::{Resource, ResourceExt};

use super::State;
use crate::observe::Change;

impl State {
    pub(super) fn change_partition(&mut self, change: Change<Partition>) {
        self.mirrors.see_partition(&change);
        self.change_policy(change, |snapshot| &mut snapshot.partitions);
    }

    pub(super) fn change_account(&mut self, change: Change<Account>) {
        self.mirrors.see_account(&change);
        // Without its ledger an account's budget cannot be enforced.
        if let Change::Seen(account) = &change
            && let Some(damage) = self.books.damage(&account.name_any())
        {
            return self.events.warning(account.object_ref(&()), "LedgerUnreadable", damage);
        }
        self.change_policy(change, |snapshot| &mut snapshot.accounts);
    }

    pub(super) fn change_policy<K>(
        &mut self,
        change: Change<K>,
        all: fn(&mut Snapshot) -> &mut BTreeMap<Name, K::Output>,
    ) where
        K: Resource<DynamicType = ()> + Meaning<Output: PartialEq>,
    {
        let all = all(&mut self.snapshot);
        match change {
            Change::Gone(name) => drop(all.remove(name.as_str())),
            Change::Seen(object) => match (object.name_any(), object.meaning()) {
                (name, Ok(meaning)) if all.get(name.as_str()) == Some(&meaning) => return,
                (name, Ok(meaning)) => drop(all.insert(name.into(), meaning)),
                (name, Err(invalid)) => {
                    all.remove(name.as_str());
                    let note = format!("ignored until it is corrected: {invalid}");
                    self.events.warning(object.object_ref(&()), "InvalidSpec", &note);
                }
            },
        }
        self.replan();
    }
}
