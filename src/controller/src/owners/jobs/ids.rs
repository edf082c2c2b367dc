//! Job ids. One is given out only once the stored counter covers it, so no leader can give it out again.

use hpcq_types::JobId;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::ResourceExt;

use crate::outbox::{Effect, Outbox, Target};
use crate::store::{self, COUNTER_NAME, Counter, Unreadable};
use crate::writes::Write;

/// Ids are reserved ahead, so that most jobs cost the counter no write. A new leader skips the unused ones.
const ID_BLOCK: u64 = 100;

#[derive(Default)]
pub struct JobIds {
    /// As stored, and the version of its ConfigMap.
    counter: Counter,
    version: Option<String>,
    last_id: u64,
    /// What the counter write on its way asks for.
    reserving: u64,
}

impl JobIds {
    /// `objects` are the controller's own ConfigMaps.
    pub fn open(objects: &[ConfigMap]) -> Result<Self, Unreadable> {
        let Some(object) = objects.iter().find(|object| object.name_any() == COUNTER_NAME) else {
            return Ok(Self::default());
        };
        let counter: Counter = store::read(object)?;
        Ok(Self { counter, version: object.resource_version(), last_id: counter.reserved_through, reserving: 0 })
    }

    /// Gives out no id up to this one, which is in use. The counter may have been lost, or restored from a backup.
    pub fn skip_through(&mut self, id: u64) {
        self.last_id = self.last_id.max(id);
    }

    /// The first of `count` ids, if so many are reserved.
    pub fn take(&mut self, count: u64) -> Option<JobId> {
        let last = self.last_id.checked_add(count).filter(|last| *last <= self.counter.reserved_through)?;
        Some(JobId(std::mem::replace(&mut self.last_id, last) + 1))
    }

    pub fn reserve(&mut self, count: u64, outbox: &mut Outbox) {
        if outbox.is_free(&Target::Counter) {
            self.reserving = self.last_id.saturating_add(count).saturating_add(ID_BLOCK);
            let counter = Counter { reserved_through: self.reserving };
            let object = store::object(COUNTER_NAME, self.version.clone(), &counter);
            outbox.post(Target::Counter, Effect::Stored, Write::Store(Box::new(object)));
        }
    }

    /// Takes in the counter as it is after a write. Returns whether that write is what it holds.
    pub fn stored(&mut self, object: Option<&ConfigMap>) -> bool {
        self.version = object.and_then(ResourceExt::resource_version);
        let Some(Ok(counter)) = object.map(store::read::<Counter>) else { return false };
        let ours = counter.reserved_through == self.reserving;
        if !ours {
            self.skip_through(counter.reserved_through);
        }
        self.counter = counter;
        ours
    }
}
