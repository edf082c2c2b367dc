//! Charges: each account's ledger, in which each attempt and each Adjustment is counted once.
//!
//! A ledger write is always the stored ledger plus whatever it still lacks, so it can be lost or repeated safely.

mod adjustments;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet, HashMap};

use hpcq_sched::{Snapshot, accounts_above};
use hpcq_types::{Account, Charge, Cost, Name, Usage};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::ResourceExt;
use tracing::error;

use self::adjustments::Adjustments;
use super::{Context, Planner};
use crate::attempt::{Attempt, departure};
use crate::outbox::{Effect, Target};
use crate::store::{self, COUNTER_NAME, Ledger, ledger_name};
use crate::writes::Write;

#[derive(Default)]
pub struct Ledgers {
    ledgers: BTreeMap<Name, Stored>,
    /// Ledgers that cannot be read, and so must never be overwritten, by the object's name.
    damaged: HashMap<String, String>,
    pub adjustments: Adjustments,
    /// Accounts whose ledgers lack something other than a charge.
    behind: BTreeSet<Name>,
    /// Accounts that something below them has been charged to.
    parents: BTreeSet<Name>,
}

/// A ledger as the API server has it.
#[derive(Default)]
struct Stored {
    content: Ledger,
    /// `None` if it is not there.
    version: Option<String>,
}

impl Ledgers {
    /// `objects` are the controller's own ConfigMaps.
    pub fn open(objects: &[ConfigMap], planner: &mut Planner) -> Self {
        let mut ledgers = Self::default();
        for object in objects.iter().filter(|object| object.name_any() != COUNTER_NAME) {
            ledgers.take_in_ledger(object, planner);
        }
        ledgers
    }

    fn take_in_ledger(&mut self, object: &ConfigMap, planner: &mut Planner) {
        let name = object.name_any();
        match store::read::<Ledger>(object) {
            // A copy under another name is somebody's backup.
            Ok(ledger) if ledger_name(&ledger.account) != name => {}
            Ok(ledger) => {
                show(&ledger, planner);
                self.parents.extend(ledger.usage.places.iter().flat_map(|place| place.above.iter().cloned()));
                let version = object.resource_version();
                self.ledgers.insert(ledger.account.clone(), Stored { content: ledger, version });
            }
            Err(unreadable) => {
                let damage =
                    format!("ConfigMap {name} cannot be read ({unreadable}); restore it and restart the controller");
                error!("{damage}");
                self.damaged.insert(name, damage);
            }
        }
    }

    /// Call once the Accounts are known, since charges that have no day are given one by their budgets and parents.
    pub fn show_all(&self, planner: &mut Planner) {
        let lacking_days = self.ledgers.values().filter(|stored| stored.content.usage.lacks_days());
        lacking_days.for_each(|stored| show(&stored.content, planner));
    }

    /// Why the account's ledger cannot be read, if it cannot.
    pub fn damage(&self, account: &str) -> Option<&str> {
        self.damaged.get(&ledger_name(account)).map(String::as_str)
    }

    /// Whether the stored ledger has the attempt. True as well for an ended attempt that would cost nothing. A refunded one
    /// is stored with no charge, since the next leader may not see that its node failed.
    pub fn has_charged(&self, attempt: &Attempt) -> bool {
        let ledger = || self.ledgers.get(&attempt.record.terms.account);
        attempt.ended.is_some()
            && (attempt.cost_before_refund() == Cost::default()
                || ledger().is_some_and(|ledger| ledger.content.charged.contains(&attempt.ledger_key())))
    }

    /// What the stored ledger has for the attempt, once it [has it](Self::has_charged).
    pub fn charge(&self, attempt: &Attempt) -> Option<Charge> {
        let amount = || self.ledgers.get(&attempt.record.terms.account)?.content.amounts.get(&attempt.ledger_key());
        self.has_charged(attempt).then(|| amount().copied().unwrap_or(attempt.charge()))
    }

    /// Finds the ledgers that lack an Adjustment, a budget or their charges' days.
    pub fn each_second(&mut self, context: &mut Context) {
        let Self { ledgers, damaged, adjustments, behind, parents } = self;
        let lacking_days = ledgers.iter().filter(|(_, stored)| stored.content.usage.lacks_days());
        behind.extend(lacking_days.map(|(account, _)| account.clone()));
        for (name, account) in &context.snapshot().accounts {
            let Some(budget) = &account.budget else { continue };
            if ledgers.get(name).map_or_else(|| parents.contains(name), |it| it.content.usage.lacks_budget(budget)) {
                behind.insert(name.clone());
            }
        }
        let ledger = |account: &Name| match damaged.get(&ledger_name(account)) {
            Some(damage) => Err(damage.clone()),
            None => Ok(ledgers.get(account).map(|stored| &stored.content)),
        };
        behind.extend(adjustments.review(ledger, context));
    }

    /// Adds the charges of ended attempts, and drops the keys of released ones.
    pub fn post_charges<'a>(&mut self, attempts: impl Iterator<Item = &'a Attempt>, context: &mut Context) {
        let mut ended: BTreeMap<Name, Vec<&Attempt>> = BTreeMap::new();
        let with_keys = self.ledgers.iter().filter(|(_, ledger)| !ledger.content.charged.is_empty());
        ended.extend(with_keys.map(|(account, _)| (account.clone(), Vec::new())));
        ended.extend(std::mem::take(&mut self.behind).into_iter().map(|account| (account, Vec::new())));
        // After a change of leader an attempt may be charged and yet not known to have ended, so all keep their keys.
        for attempt in attempts {
            let account = &attempt.record.terms.account;
            if attempt.ended.is_some() || ended.contains_key(account) {
                ended.entry(account.clone()).or_default().push(attempt);
            }
        }
        for (account, attempts) in ended {
            let target = Target::Ledger(account.clone());
            if !context.outbox.is_free(&target) || self.damage(&account).is_some() {
                continue;
            }
            let blank = || {
                let origins = [crate::text::random_token()].into();
                Stored { content: Ledger { account: account.clone(), origins, ..Ledger::default() }, version: None }
            };
            let stored = self.ledgers.entry(account.clone()).or_insert_with(blank);
            let mut ledger = Ledger { charged: BTreeSet::new(), ..stored.content.clone() };
            let (snapshot, half_life) = (context.snapshot(), context.settings.planner.half_life);
            fill_in_days(&mut ledger.usage, &account, snapshot);
            for attempt in attempts {
                let key = attempt.ledger_key();
                if stored.content.charged.contains(&key) {
                    ledger.charged.insert(key);
                } else if let Some((start, span)) = attempt.billed()
                    && attempt.cost_before_refund() != Cost::default()
                {
                    if !attempt.is_refunded {
                        for (terms, span) in departure::priced(attempt, span) {
                            ledger.usage.record_attempt(&attempt.user, &terms, start, span, half_life);
                        }
                    }
                    ledger.amounts.insert(key.clone(), attempt.charge());
                    ledger.charged.insert(key);
                }
            }
            ledger.amounts.retain(|key, _| ledger.charged.contains(key));
            self.adjustments.apply_to(&mut ledger, snapshot);
            let own = snapshot.accounts.get(&account);
            if let Some(budget) = own.and_then(|own| own.budget) {
                ledger.usage.keep_grants(&budget, snapshot.now);
                ledger.usage.note_budget(budget);
            }
            if ledger != stored.content {
                let lineage: Vec<&Account> = own.into_iter().chain(accounts_above(snapshot, &account)).collect();
                ledger.usage.fold_days(&lineage, snapshot.now);
                let object = store::object(&ledger_name(&account), stored.version.clone(), &ledger);
                context.outbox.post(target, Effect::Stored, Write::Store(Box::new(object)));
            }
        }
    }

    /// Takes in a ledger as it is after a write, whether that won or lost. Returns false if it cannot be used.
    pub fn stored(&mut self, account: &Name, object: Option<&ConfigMap>, planner: &mut Planner) -> bool {
        match object {
            Some(object) => self.take_in_ledger(object, planner),
            // Somebody deleted it. The next write brings it back whole.
            None => self.ledgers.entry(account.clone()).or_default().version = None,
        }
        planner.replan();
        self.ledgers.get(account).is_some_and(|ledger| ledger.version == object.and_then(ResourceExt::resource_version))
    }
}

/// Gives the planner a stored ledger's usage.
fn show(ledger: &Ledger, planner: &mut Planner) {
    let mut usage = ledger.usage.clone();
    fill_in_days(&mut usage, &ledger.account, planner.snapshot());
    planner.set_usage(ledger.account.clone(), usage);
}

fn fill_in_days(usage: &mut Usage, account: &Name, snapshot: &Snapshot) {
    if usage.lacks_days() {
        let above: Vec<_> = accounts_above(snapshot, account).iter().map(|above| above.name.clone()).collect();
        usage.fill_in_days(snapshot.accounts.get(account).and_then(|own| own.budget), &above);
    }
}
