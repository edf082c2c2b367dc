//! Looking up policy objects by either of their names, and who may use them.

use std::collections::BTreeMap;

use hpcq_types::{Access, Account, Name, Partition, Qos, Reservation};
use smallvec::{SmallVec, smallvec};

use crate::model::Snapshot;
use crate::reason::{Kind, Reason};

/// An object that has a Slurm name beside its own.
pub trait Named: Sized {
    const KIND: Kind;

    fn names(&self) -> (&Name, Option<&Name>);

    /// Slurm ignores letter case in the names of accounts and QOSes.
    fn is_spelt_like(&self, reference: &str) -> bool {
        let (name, slurm_name) = self.names();
        let plain = |byte: u8| if byte == b'_' { b'-' } else { byte.to_ascii_lowercase() };
        matches!(Self::KIND, Kind::Account | Kind::Qos)
            && (reference.bytes().map(plain).eq(name.bytes())
                || slurm_name.is_some_and(|it| it.eq_ignore_ascii_case(reference)))
    }

    /// The name that users know it by.
    fn label(&self) -> Name {
        let (name, slurm_name) = self.names();
        slurm_name.unwrap_or(name).clone()
    }

    /// Whether one of the references means this object. `all` is every object of its kind.
    fn is_among(&self, references: &[Name], all: &BTreeMap<Name, Self>) -> bool {
        let (name, slurm_name) = self.names();
        references.iter().any(|reference| {
            let is_respelt = || {
                (reference.bytes().map(|byte| if byte == b'_' { b'-' } else { byte }).eq(name.bytes())
                    || self.is_spelt_like(reference))
                    && find(all, reference).is_ok_and(|found| found.names().0 == name)
            };
            reference == name || Some(reference) == slurm_name || is_respelt()
        })
    }
}

macro_rules! named {
    ($($kind:ident),*) => {$(
        impl Named for $kind {
            const KIND: Kind = Kind::$kind;

            fn names(&self) -> (&Name, Option<&Name>) {
                (&self.name, self.slurm_name.as_ref())
            }
        }
    )*};
}
named!(Partition, Qos, Account, Reservation);

/// The object that a reference means. It tries, in order: the object's own name, its Slurm name, the name with hyphens
/// for underscores, and another letter case.
pub fn find<'a, T: Named>(objects: &'a BTreeMap<Name, T>, reference: &Name) -> Result<&'a T, Reason> {
    let by_slurm_name = || objects.values().find(|object| object.names().1 == Some(reference));
    objects
        .get(reference)
        .or_else(by_slurm_name)
        .or_else(|| objects.get(&*reference.replace('_', "-")))
        .or_else(|| objects.values().find(|object| object.is_spelt_like(reference)))
        .ok_or_else(|| Reason::Missing { kind: T::KIND, name: reference.clone() })
}

/// Answers questions that span several policy objects.
#[derive(Clone, Copy)]
pub struct Catalog<'a>(pub &'a Snapshot);

impl<'a> Catalog<'a> {
    pub fn partition(self, reference: &Name) -> Option<&'a Partition> {
        find(&self.0.partitions, reference).ok()
    }

    pub fn parent(self, account: &Account) -> Option<&'a Account> {
        find(&self.0.accounts, account.parent.as_ref()?).ok()
    }

    /// The account and then those above it, each once even if parents form a cycle.
    pub fn lineage(self, account: &'a Account) -> SmallVec<[&'a Account; 4]> {
        let mut lineage = smallvec![account];
        let mut last = account;
        while let Some(parent) =
            self.parent(last).filter(|it| lineage.iter().all(|seen: &&Account| seen.name != it.name))
        {
            lineage.push(parent);
            last = parent;
        }
        lineage
    }

    /// Fails if an account above it exists but cannot be read.
    pub fn require_valid_parents(self, account: &'a Account) -> Result<(), Reason> {
        if self.0.invalid_accounts.is_empty() {
            return Ok(());
        }
        match self.lineage(account).last().and_then(|top| top.parent.as_ref()) {
            Some(parent) if find(&self.0.invalid_accounts, parent).is_ok() => find(&self.0.accounts, parent).map(drop),
            _ => Ok(()),
        }
    }

    /// Whether the list has the account or one above it.
    pub fn lists(self, references: &[Name], account: &'a Account) -> bool {
        self.lineage(account).iter().any(|account| account.is_among(references, &self.0.accounts))
    }

    pub fn admits<T: Named>(self, owner: &T, access: &Access, user: &Name, account: &'a Account) -> Result<(), Reason> {
        if access.users.as_ref().is_some_and(|users| !users.contains(user)) {
            return Err(Reason::UserNotAllowed { kind: T::KIND, name: owner.label(), user: user.clone() });
        }
        if access.groups.as_ref().is_some_and(|groups| !self.is_in_any(user, groups)) {
            return Err(Reason::GroupNotAllowed { kind: T::KIND, name: owner.label(), user: user.clone() });
        }
        if access.accounts.as_ref().is_some_and(|accounts| !self.lists(accounts, account)) {
            return Err(Reason::AccountNotAllowed { kind: T::KIND, name: owner.label(), account: account.label() });
        }
        Ok(())
    }

    /// Whether the user is in one of these Unix groups.
    pub fn is_in_any(self, user: &Name, groups: &[Name]) -> bool {
        self.0.unix_groups.get(user).is_some_and(|own| own.iter().any(|group| groups.contains(group)))
    }

    /// Whether a reservation lists the user or the account.
    pub fn may_use(self, reservation: &Reservation, user: &Name, account: &'a Account) -> bool {
        reservation.users.contains(user) || self.lists(&reservation.accounts, account)
    }

    /// The QOSes that this one preempts, those that they preempt, and so on.
    pub fn below(self, qos: &'a Qos) -> Vec<&'a Qos> {
        let (mut reached, mut next) = (Vec::<&Qos>::new(), vec![qos]);
        while let Some(qos) = next.pop() {
            for lower in qos.preempts.iter().filter_map(|name| find(&self.0.qoses, name).ok()) {
                if !reached.iter().any(|known| known.name == lower.name) {
                    reached.push(lower);
                    next.push(lower);
                }
            }
        }
        reached
    }

    /// Whether jobs of `qos` may preempt those of `victim`. Not if the victim's list leads back to `qos`, or they would
    /// preempt each other for ever.
    pub fn preempts(self, qos: &Qos, victim: &'a Qos) -> bool {
        victim.is_among(&qos.preempts, &self.0.qoses) && !self.below(victim).iter().any(|lower| lower.name == qos.name)
    }
}
