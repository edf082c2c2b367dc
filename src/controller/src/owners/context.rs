//! What all owners share.

use hpcq_api::Settings;
use hpcq_sched::Snapshot;
use hpcq_types::Instant;

use super::Planner;
use crate::events::Events;
use crate::metrics::Metrics;
use crate::outbox::Outbox;

pub struct Context {
    pub settings: Settings,
    pub planner: Planner,
    pub outbox: Outbox,
    pub events: Events,
    pub metrics: Metrics,
}

impl Context {
    pub fn new(settings: Settings, events: Events, metrics: Metrics) -> Self {
        Self { planner: Planner::new(&settings), settings, outbox: Outbox::default(), events, metrics }
    }

    pub fn snapshot(&self) -> &Snapshot {
        self.planner.snapshot()
    }

    /// The time of this cycle.
    pub fn now(&self) -> Instant {
        self.snapshot().now
    }
}
