//! The state that every step of a cycle works on.

use hpcq_types::{Instant, TaskId};

use crate::billing;
use crate::catalog::Named;
use crate::cluster::Cluster;
use crate::model::{Booking, Rank, Snapshot};
use crate::policy::{Budgets, Choice, GroupUsage, Router};
use crate::reason::Reason;
use crate::shape::find_misfit;
use crate::shape::node_choice::Offer;

/// The snapshot with this cycle's decisions laid over it.
pub struct Cycle<'a> {
    pub snapshot: &'a Snapshot,
    pub cluster: Cluster<'a>,
    pub router: Router<'a>,
    pub group_usage: GroupUsage<'a>,
    pub budgets: Budgets<'a>,
    /// What the last plan booked for the task that is being tried.
    pub previous_booking: Option<&'a Booking>,
}

impl<'a> Cycle<'a> {
    pub fn new(snapshot: &'a Snapshot, rerank: Option<fn(Rank) -> Rank>) -> Self {
        Self {
            snapshot,
            cluster: Cluster::new(snapshot, rerank),
            router: Router::new(snapshot),
            group_usage: GroupUsage::new(snapshot),
            budgets: Budgets::new(snapshot),
            previous_booking: None,
        }
    }

    /// Fails if something stops the job wherever and whenever it is placed, which spares it the search for room.
    pub fn precheck(&self, choice: &Choice<'a>) -> Result<(), Reason> {
        let shape = &choice.shape;
        if let Some(misfit) = find_misfit(shape, &self.cluster) {
            let (partition, need) = (choice.partition.label(), shape.need());
            return Err(Reason::Unfit { partition, need, misfit: misfit.clone() });
        }
        if let Some(own) = shape.pool.reservation
            && own.start.max(self.cluster.now) + choice.shortest > own.end
        {
            return Err(Reason::ReservationTooShort { reservation: own.label(), end: own.end });
        }
        if !choice.groups.is_empty() {
            self.group_usage
                .may_admit(&choice.groups, shape.extent().least, shape.demand.exclusive)
                .map_err(|breach| Reason::Limit(shape.mark_exclusive(breach)))?;
            if let Some(job) = self.group_usage.claimant(&choice.groups, shape.extent().least) {
                return Err(Reason::BehindStarving { job });
            }
        }
        let least_rate = || billing::with_usage_factor(shape.extent().least_rate, choice.qos);
        self.budgets.affords(choice, least_rate, choice.shortest)
    }

    /// Looks up what the last plan booked for the task that is tried next.
    pub fn load_previous_booking(&mut self, task: TaskId) {
        // A lone booking has none behind it, and is better chosen afresh to leave the most for backfill.
        self.previous_booking =
            self.snapshot.bookings.get(&task).filter(|_| self.snapshot.settings.reservation_depth > 1);
    }

    /// Keeps a booking on the nodes that the last plan gave it, as long as its time stays the same. Other nodes might
    /// do as well for that job, but would move the bookings behind it and make their estimates untrue.
    pub fn prefer_previous_nodes(&self, offers: &mut [Offer], start: Instant) {
        let Some(previous) = self.previous_booking.filter(|it| it.start == start) else {
            return;
        };
        for offer in offers {
            let name = &self.cluster.hosts[offer.member.host].node.name;
            offer.rank.penalty.0 = previous.share_on(name).is_none().into();
        }
    }
}
