//! Keeps a booking on the nodes that the last plan gave it, as long as its time stays the same.
//!
//! Other nodes might do as well for that job, but would move the bookings behind it and make their estimates untrue.

use hpcq_types::{Instant, TaskId};

use super::Cycle;
use crate::shape::placement::Offer;

impl Cycle<'_> {
    pub(super) fn recall_promise(&mut self, task: TaskId) {
        // A lone booking has none behind it, and is better chosen afresh to leave the most for backfill.
        self.promise = self.snapshot.bookings.get(&task).filter(|_| self.snapshot.settings.reservation_depth > 1);
    }

    pub(super) fn favour_promised(&self, offers: &mut [Offer], start: Instant) {
        let Some(promise) = self.promise.filter(|promise| promise.start == start) else { return };
        for offer in offers {
            let name = &self.cluster.hosts[offer.member.host].node.name;
            offer.rank.penalty.0 = promise.share_on(name).is_none().into();
        }
    }
}
