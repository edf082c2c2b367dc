//! Charges and job ids.
//!
//! A ledger write is always the stored ledger plus whatever it still lacks, so it can be lost or repeated safely.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use hpcq_sched::Snapshot;
use hpcq_types::{Charge, JobId, Name};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::ResourceExt;
use tracing::error;

use super::State;
use crate::attempt::Attempt;
use crate::outbox::{Effect, Outbox, Target};
use crate::store::{self, COUNTER_NAME, Counter, Ledger, Unreadable, ledger_name};
use crate::writes::Write;

/// Ids are reserved ahead, so that most jobs cost the counter no write. A new leader skips the unused ones.
const ID_BLOCK: u64 = 100;

#[derive(Default)]
pub struct Books {
    ledgers: BTreeMap<Name, Stored<Ledger>>,
    /// Ledgers that cannot be read, and so must never be overwritten, by the object's name.
    damaged: HashMap<String, String>,
    counter: Stored<Counter>,
    last_id: u64,
    /// What the counter write on its way asks for.
    reserving: u64,
}

#[derive(Default)]
struct Stored<T> {
    content: T,
    version: Option<String>,
}

impl Books {
    pub fn open(objects: &[ConfigMap], snapshot: &mut Snapshot) -> Result<Self, Unreadable> {
        let mut books = Self::default();
        for object in objects {
            if object.name_any() == COUNTER_NAME {
                books.counter = Stored { content: store::read(object)?, version: object.resource_version() };
                books.last_id = books.counter.content.reserved_through;
            } else {
                books.take_in_ledger(object, snapshot);
            }
        }
        Ok(books)
    }

    fn take_in_ledger(&mut self, object: &ConfigMap, snapshot: &mut Snapshot) {
        match store::read::<Ledger>(object) {
            // A copy under another name is somebody's backup.
            Ok(ledger) if ledger_name(&ledger.account) != object.name_any() => {}
            Ok(ledger) => {
                snapshot.usage.insert(ledger.account.clone(), ledger.usage.clone());
                self.ledgers
                    .insert(ledger.account.clone(), Stored { content: ledger, version: object.resource_version() });
            }
            Err(unreadable) => {
                let name = object.name_any();
                let damage =
                    format!("ConfigMap {name} cannot be read ({unreadable}); restore it and restart the controller");
                error!("{damage}");
                self.damaged.insert(name, damage);
            }
        }
    }

    pub fn damage(&self, account: &str) -> Option<&str> {
        self.damaged.get(&ledger_name(account)).map(String::as_str)
    }

    /// True as well for an ended attempt that costs nothing.
    pub fn has_charged(&self, attempt: &Attempt) -> bool {
        let ledger = || self.ledgers.get(&attempt.record.terms.account);
        attempt.ended.is_some()
            && (attempt.charge() == Charge(0)
                || ledger().is_some_and(|ledger| ledger.content.charged.contains(&attempt.ledger_key())))
    }

    /// Guards against a counter that was lost, or restored from an older backup than the jobs.
    pub fn skip_ids_through(&mut self, id: u64) {
        self.last_id = self.last_id.max(id);
    }

    /// The first of `count` ids, if so many are reserved.
    pub fn take_ids(&mut self, count: u64) -> Option<JobId> {
        let last = self.last_id.checked_add(count).filter(|last| *last <= self.counter.content.reserved_through)?;
        Some(JobId(std::mem::replace(&mut self.last_id, last) + 1))
    }

    pub fn reserve_ids(&mut self, count: u64, outbox: &mut Outbox) {
        if outbox.is_free(&Target::Counter) {
            self.reserving = self.last_id.saturating_add(count).saturating_add(ID_BLOCK);
            let counter = Counter { reserved_through: self.reserving };
            let object = store::object(COUNTER_NAME, self.counter.version.clone(), &counter);
            outbox.post(Target::Counter, Effect::Stored, Write::Store(Box::new(object)));
        }
    }

    pub fn counter_stored(&mut self, object: Option<&ConfigMap>) -> bool {
        self.counter.version = object.and_then(ResourceExt::resource_version);
        let Some(Ok(counter)) = object.map(store::read::<Counter>) else { return false };
        let ours = counter.reserved_through == self.reserving;
        if !ours {
            self.skip_ids_through(counter.reserved_through);
        }
        self.counter.content = counter;
        ours
    }
}

impl State {
    /// Adds the charges of ended attempts, and drops the keys of released ones.
    pub(super) fn post_charges(&mut self) {
        let mut ended: BTreeMap<Name, Vec<&Attempt>> = BTreeMap::new();
        let with_keys = self.books.ledgers.iter().filter(|(_, ledger)| !ledger.content.charged.is_empty());
        ended.extend(with_keys.map(|(account, _)| (account.clone(), Vec::new())));
        // After a change of leader an attempt may be charged and yet not known to have ended, so all keep their keys.
        for attempt in self.attempts.values() {
            let account = &attempt.record.terms.account;
            if attempt.ended.is_some() || ended.contains_key(account) {
                ended.entry(account.clone()).or_default().push(attempt);
            }
        }
        for (account, attempts) in ended {
            let target = Target::Ledger(account.clone());
            if !self.outbox.is_free(&target) || self.books.damage(&account).is_some() {
                continue;
            }
            let blank = || {
                let origins = [crate::text::random_token()].into();
                Stored { content: Ledger { account: account.clone(), origins, ..Ledger::default() }, version: None }
            };
            let stored = self.books.ledgers.entry(account.clone()).or_insert_with(blank);
            let mut ledger = Ledger { charged: BTreeSet::new(), ..stored.content.clone() };
            for attempt in attempts {
                let key = attempt.ledger_key();
                if stored.content.charged.contains(&key) {
                    ledger.charged.insert(key);
                } else if let Some((start, span)) = attempt.billed().filter(|_| attempt.charge() > Charge(0)) {
                    let (rate, half_life) = (attempt.record.terms.rate, self.settings.planner.half_life);
                    ledger.usage.record(&attempt.user, start, span, rate, half_life);
                    ledger.charged.insert(key);
                }
            }
            if ledger != stored.content {
                let object = store::object(&ledger_name(&account), stored.version.clone(), &ledger);
                self.outbox.post(target, Effect::Stored, Write::Store(Box::new(object)));
            }
        }
    }

    pub(super) fn ledger_stored(&mut self, account: &Name, object: Option<&ConfigMap>) -> bool {
        match object {
            Some(object) => self.books.take_in_ledger(object, &mut self.snapshot),
            // Somebody deleted it. The next write brings it back whole.
            None => self.books.ledgers.entry(account.clone()).or_default().version = None,
        }
        self.replan();
        self.books
            .ledgers
            .get(account)
            .is_some_and(|ledger| ledger.version == object.and_then(ResourceExt::resource_version))
    }
}
