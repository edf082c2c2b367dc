//! Everything that a plan depends on.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{
    Account, Attempt, AttemptId, Instant, Job, JobId, Name, Node, Partition, Qos, Reservation, Settings, Usage,
};

/// Kept up to date event by event. Maps of named things are keyed by the object's own name.
#[derive(Clone, Debug, Default)]
pub struct Snapshot {
    pub now: Instant,
    pub settings: Settings,
    pub nodes: BTreeMap<Name, Node>,
    pub partitions: BTreeMap<Name, Partition>,
    pub qoses: BTreeMap<Name, Qos>,
    pub accounts: BTreeMap<Name, Account>,
    pub reservations: BTreeMap<Name, Reservation>,
    /// By account. It outlives the Account.
    pub usage: BTreeMap<Name, Usage>,
    /// Finished jobs too, as long as a dependency could name them.
    pub jobs: BTreeMap<JobId, Arc<Job>>,
    pub attempts: BTreeMap<AttemptId, Attempt>,
}
