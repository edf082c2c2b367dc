//! Adjustments. One is applied by the ledger write that also stores its name, and its status only repeats that.

use std::collections::{BTreeMap, BTreeSet};

use hpcq_api::{AdjustmentStatus, Validate};
use hpcq_sched::{Catalog, Snapshot, accounts_above};
use hpcq_types::{Adjustment, Name};
use kube::ResourceExt;
use serde_json::json;

use crate::observe::Change;
use crate::outbox::Target;
use crate::owners::Context;
use crate::store::Ledger;
use crate::text::shorten;
use crate::writes::{Object, Write};

/// An import brings thousands, whose statuses must not hold up jobs.
const STATUSES_A_SECOND: usize = 50;

#[derive(Default)]
pub struct Adjustments {
    /// By account, and then by name.
    by_account: BTreeMap<Name, BTreeMap<Name, Known>>,
    /// Each one's account.
    accounts: BTreeMap<Name, Name>,
    /// Those that are not yet both applied and shown to be.
    open: BTreeSet<Name>,
}

struct Known {
    /// Its name in the ledger.
    key: String,
    adjustment: Result<Adjustment, String>,
    shown: AdjustmentStatus,
}

impl Adjustments {
    pub fn change(&mut self, change: Change<hpcq_api::Adjustment>) {
        let name: Name = match &change {
            Change::Seen(object) => object.name_any().into(),
            Change::Gone(name) => name.as_str().into(),
        };
        self.open.remove(&name);
        if let Some(account) = self.accounts.remove(&name) {
            self.by_account.entry(account).or_default().remove(&name);
        }
        let Change::Seen(object) = change else { return };
        let adjustment = object.validate().map_err(|invalid| invalid.to_string());
        let (account, shown) = (Name::from(&*object.spec.account), object.status.unwrap_or_default());
        let known = Known { key: shorten(&name, 63), adjustment, shown };
        self.by_account.entry(account.clone()).or_default().insert(name.clone(), known);
        self.accounts.insert(name.clone(), account);
        self.open.insert(name);
    }

    /// Posts the statuses that lag, and returns the accounts that have an Adjustment to apply. `ledger_of` gives what
    /// is stored, or why that cannot be read.
    pub(super) fn review<'a>(
        &mut self,
        ledger_of: impl Fn(&Name) -> Result<Option<&'a Ledger>, String>,
        context: &mut Context,
    ) -> BTreeSet<Name> {
        let (mut due, mut posted, mut has_room) = (BTreeSet::new(), 0, BTreeMap::new());
        self.open.retain(|name| {
            let account = &self.accounts[name];
            let all = &self.by_account[account];
            let known = &all[name];
            let is_applied = ledger_of(account).and_then(|ledger| {
                if ledger.is_none() && !context.snapshot().accounts.contains_key(account) {
                    return Err(format!(
                        "waits for Account {account}, which does not exist or is invalid; give its own name"
                    ));
                }
                let is_applied = is_applied(known, ledger)?;
                // Its parents may be in the same `kubectl apply`, and would never get their part.
                if let Some(parent) = missing_parent(known, account, context.snapshot()).filter(|_| !is_applied) {
                    return Err(format!("waits for Account {parent}, which is above {account} and does not exist"));
                }
                let room = || ledger.is_none_or(|it| !is_full(it) || !deleted(it, all).is_empty());
                if !is_applied && !*has_room.entry(account).or_insert_with(room) {
                    return Err(format!("waits until some of the applied Adjustments of {account} are deleted"));
                }
                Ok(is_applied)
            });
            if is_applied == Ok(false) {
                due.insert(account.clone());
                return true;
            }
            let status = AdjustmentStatus { applied: is_applied.is_ok(), message: is_applied.err() };
            if status != known.shown && posted < STATUSES_A_SECOND {
                let write = Write::PolicyStatus(Object::of::<hpcq_api::Adjustment>(None, name), json!(status));
                posted += usize::from(context.outbox.post_if_free(Target::Adjustment(name.clone()), write));
            }
            !(status.applied && known.shown == status)
        });
        due
    }

    /// Adds those that the ledger lacks.
    pub(super) fn apply_to(&self, ledger: &mut Ledger, snapshot: &Snapshot) {
        let Some(all) = self.by_account.get(&ledger.account) else { return };
        let mut forgettable = None;
        for known in all.iter().filter(|(name, _)| self.open.contains(*name)).map(|(_, known)| known) {
            let (Ok(adjustment), false) = (&known.adjustment, ledger.adjustments.contains_key(&known.key)) else {
                continue;
            };
            if missing_parent(known, &ledger.account, snapshot).is_some() {
                continue;
            }
            if is_full(ledger) {
                let Some(oldest) = forgettable.get_or_insert_with(|| deleted(ledger, all)).pop() else { return };
                ledger.adjustments.remove(&oldest);
            }
            let present = || accounts_above(snapshot, &ledger.account).iter().map(|it| it.name.clone()).collect();
            let adjustment =
                Adjustment { above: Some(adjustment.above.clone().unwrap_or_else(present)), ..adjustment.clone() };
            ledger.usage.adjust(&adjustment, snapshot.now, snapshot.settings.half_life);
            ledger.adjustments.insert(known.key.clone(), adjustment);
        }
    }
}

/// Fails if it never will be.
fn is_applied(known: &Known, ledger: Option<&Ledger>) -> Result<bool, String> {
    let own = known.adjustment.as_ref()?;
    let Some(stored) = ledger.and_then(|ledger| ledger.adjustments.get(&known.key)) else {
        return Ok(false);
    };
    // The time and the accounts above may have been left out, and then differ if it is created again.
    let amounts = |it: &Adjustment| (it.user.clone(), it.cores, it.gpus, it.fair_share);
    let is_same = amounts(stored) == amounts(own);
    if is_same { Ok(true) } else { Err("another Adjustment of this name was applied before; use a new name".into()) }
}

/// A parent that is named and unknown, if the Adjustment counts for whichever accounts are above.
fn missing_parent<'a>(known: &Known, account: &Name, snapshot: &'a Snapshot) -> Option<&'a Name> {
    known.adjustment.as_ref().ok().filter(|adjustment| adjustment.above.is_none())?;
    let highest = *Catalog(snapshot).lineage(snapshot.accounts.get(account)?).last()?;
    highest.parent.as_ref().filter(|_| Catalog(snapshot).parent(highest).is_none())
}

fn is_full(ledger: &Ledger) -> bool {
    ledger.adjustments.len() >= Ledger::MOST_ADJUSTMENTS
}

/// The keys of the ledger's Adjustments that no longer exist, the oldest last.
fn deleted(ledger: &Ledger, all: &BTreeMap<Name, Known>) -> Vec<String> {
    let existing: BTreeSet<_> = all.values().map(|known| &known.key).collect();
    let mut deleted: Vec<_> = ledger.adjustments.iter().filter(|(key, _)| !existing.contains(key)).collect();
    deleted.sort_by_key(|(_, applied)| std::cmp::Reverse(applied.end));
    deleted.into_iter().map(|(key, _)| key.clone()).collect()
}
