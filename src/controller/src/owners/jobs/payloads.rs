//! The Secrets that hold jobs' scripts and variables. Each goes once no job names it.

use std::collections::{BTreeSet, HashMap};

use hpcq_types::{Instant, JobId, Name, Seconds};
use k8s_openapi::api::core::v1::Secret;
use kube::api::{DeleteParams, Preconditions};

use super::queue_limits::QueueLimits;
use crate::footprint::Footprint;
use crate::job::JobRecord;
use crate::observe::{Change, SecretView};
use crate::outbox::{Outbox, Target};
use crate::tenancy::Blocked;
use crate::writes::{Object, Operation, Write};

/// How long a Secret stays that no job names. A client writes it before its job, and gives up in half this time.
const UNUSED_FOR: Seconds = Seconds(60);
const DELETIONS_AT_ONCE: usize = 100;

/// A Secret's namespace and name.
type Key = (Name, String);

#[derive(Default)]
pub struct Payloads {
    /// Every Secret of the cluster, by uid.
    secrets: HashMap<String, SecretView>,
    /// The uid of each that is labelled as a payload.
    present: HashMap<Key, String>,
    named_by: HashMap<Key, BTreeSet<JobId>>,
    /// Those that are present and that no job names, and since when.
    unused: HashMap<Key, Instant>,
}

fn keys(job: &JobRecord) -> impl Iterator<Item = Key> {
    job.spec.payload_secrets().map(|name| (job.user().clone(), name.to_owned()))
}

fn footprint(secret: Option<&SecretView>) -> Footprint {
    match secret.map(|secret| secret.payload_bytes) {
        Some(Some(bytes)) => Footprint { bytes, ..Footprint::default() },
        Some(None) => Footprint { own_secrets: 1, ..Footprint::default() },
        None => Footprint::default(),
    }
}

impl Payloads {
    pub fn add_job(&mut self, job: &JobRecord) {
        for key in keys(job) {
            self.unused.remove(&key);
            self.named_by.entry(key).or_default().insert(job.id());
        }
    }

    pub fn remove_job(&mut self, job: &JobRecord) {
        for key in keys(job) {
            if self.named_by.get_mut(&key).is_some_and(|jobs| jobs.remove(&job.id()) && jobs.is_empty()) {
                self.named_by.remove(&key);
                // The time is not known here. The next call of `delete_unused` replaces this with its own.
                self.unused.extend(self.present.contains_key(&key).then_some((key, Instant(i64::MAX))));
            }
        }
    }

    pub fn check(&self, job: &JobRecord) -> Result<(), Blocked> {
        let Some((_, name)) = keys(job).find(|key| !self.present.contains_key(key)) else { return Ok(()) };
        let message =
            format!("Secret {name}, which holds its script or variables, does not exist; submit the job again");
        Err(Blocked("PayloadNotFound", message))
    }

    /// Returns the jobs whose script or variables have come or gone.
    pub fn change(&mut self, change: Change<SecretView>, limits: &mut QueueLimits, now: Instant) -> BTreeSet<JobId> {
        let (before, after) = match change {
            Change::Seen(secret) => (self.secrets.insert(secret.uid.clone(), (*secret).clone()), Some(*secret)),
            Change::Gone(uid) => (self.secrets.remove(&uid), None),
        };
        let Some(secret) = after.as_ref().or(before.as_ref()) else { return BTreeSet::new() };
        limits.recount(&secret.namespace, footprint(before.as_ref()), footprint(after.as_ref()));
        let key = (secret.namespace.clone(), secret.name.clone());
        let was_present = self.present.contains_key(&key);
        if after.as_ref().is_some_and(|secret| secret.payload_bytes.is_some()) {
            self.present.insert(key.clone(), secret.uid.clone());
            self.unused.extend((!self.named_by.contains_key(&key)).then(|| (key.clone(), now)));
        } else if self.present.get(&key) == Some(&secret.uid) {
            // The uid must match: after a broken watch, a new Secret of this name is seen before the old one is missed.
            self.present.remove(&key);
            self.unused.remove(&key);
        }
        let has_come_or_gone = was_present != self.present.contains_key(&key);
        self.named_by.get(&key).filter(|_| has_come_or_gone).cloned().unwrap_or_default()
    }

    pub fn delete_unused(&mut self, outbox: &mut Outbox, now: Instant) {
        self.unused.values_mut().for_each(|since| *since = now.min(*since));
        let due = self.unused.iter().filter(|(_, since)| **since + UNUSED_FOR <= now);
        for secret in due.filter_map(|(key, _)| self.secrets.get(self.present.get(key)?)).take(DELETIONS_AT_ONCE) {
            // A client changes a Secret just before it names it in a job, which makes this deletion fail.
            let unchanged =
                Preconditions { uid: Some(secret.uid.clone()), resource_version: Some(secret.version.clone()) };
            let object = Object::of::<Secret>(Some(&secret.namespace), &secret.name);
            let write =
                Write::Delete(Operation::DeletePayload, object, DeleteParams::default().preconditions(unchanged));
            outbox.post_if_free(Target::Secret(secret.uid.clone()), write);
        }
    }
}
