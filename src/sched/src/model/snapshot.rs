//! Everything that a plan depends on.

use std::collections::BTreeMap;
use std::sync::Arc;

use hpcq_types::{
    Account, Attempt, AttemptId, Instant, Job, JobId, Name, Partition, Qos, Reservation, Settings, TaskId, Usage,
};

use super::{Booking, Node, Plan};

/// Kept up to date event by event. Maps of named things are keyed by the object's own name.
#[derive(Clone, Debug, Default)]
pub struct Snapshot {
    pub now: Instant,
    pub settings: Settings,
    pub nodes: BTreeMap<Name, Node>,
    pub partitions: BTreeMap<Name, Partition>,
    pub qoses: BTreeMap<Name, Qos>,
    pub accounts: BTreeMap<Name, Account>,
    /// Only the names of those that exist but cannot be read. Jobs below one wait, since its budget and limits are unknown.
    pub invalid_accounts: BTreeMap<Name, Account>,
    pub reservations: BTreeMap<Name, Reservation>,
    /// By user: the numbers of their Unix groups, and the names of those that have one.
    pub unix_groups: BTreeMap<Name, Arc<[Name]>>,
    /// By account. It outlives the Account.
    pub usage: BTreeMap<Name, Usage>,
    /// Finished jobs too, as long as a dependency could name them.
    pub jobs: BTreeMap<JobId, Arc<Job>>,
    pub attempts: BTreeMap<AttemptId, Attempt>,
    /// The last plan's bookings. They break ties between nodes and keep a preemptor's place, so losing them costs at
    /// most one more preemption.
    pub bookings: BTreeMap<TaskId, Booking>,
}

impl Snapshot {
    pub fn remember_bookings(&mut self, plan: &Plan) {
        self.bookings = plan.bookings.iter().map(|booking| (booking.task, booking.clone())).collect();
    }
}
