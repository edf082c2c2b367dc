//! The state that every step of a cycle works on.

use hpcq_types::{Instant, Name, Reservation, TaskId};

use super::review::Review;
use crate::catalog::Named;
use crate::cluster::{Cluster, View, Window};
use crate::model::{Booking, Plan, Snapshot};
use crate::policy::{Budgets, Choice, GroupUsage, Router};
use crate::reason::Reason;
use crate::shape::{find_misfit, never_free_for};

/// The snapshot with this cycle's decisions laid over it.
pub struct Cycle<'a> {
    pub snapshot: &'a Snapshot,
    pub cluster: Cluster<'a>,
    pub router: Router<'a>,
    pub group_usage: GroupUsage<'a>,
    pub budgets: Budgets<'a>,
    pub review: Review<'a>,
    /// Each step fills in its part.
    pub plan: Plan,
    /// What the last plan booked for the task that is being tried.
    previous_booking: Option<&'a Booking>,
}

impl<'a> Cycle<'a> {
    pub fn new(snapshot: &'a Snapshot, first_fit: bool) -> Self {
        Self {
            snapshot,
            cluster: Cluster::new(snapshot, first_fit),
            router: Router::new(snapshot),
            group_usage: GroupUsage::new(snapshot),
            budgets: Budgets::new(snapshot),
            review: Review { snapshot, at: None },
            plan: Plan::default(),
            previous_booking: None,
        }
    }

    /// Fails if the job could not run even after all other work had ended.
    pub fn could_fit(&self, choice: &Choice) -> Result<(), Reason> {
        let Some(misfit) = find_misfit(&choice.shape, &self.cluster) else { return Ok(()) };
        Err(Reason::Unfit { partition: choice.partition.label(), need: choice.shape.need(), misfit: misfit.clone() })
    }

    /// Fails if something stops the job wherever and whenever it is placed, which spares it the search for room.
    pub fn precheck(&self, choice: &Choice) -> Result<(), Reason> {
        self.could_fit(choice)?;
        let Choice { shape, groups, .. } = choice;
        if let Some(own) = shape.pool.reservation {
            let now = self.cluster.now;
            // If this occurrence has too little left, the next has not.
            if !own.occurrences(now).take(2).any(|(start, end)| start.max(now) + choice.shortest <= end) {
                return Err(too_short(own, now));
            }
        }
        if let Some(held) = never_free_for(shape, &self.cluster, choice.shortest) {
            return Err(Reason::NeverFree { reservation: held.label() });
        }
        if !groups.is_empty() {
            let of_type = |model: &Name| choice.least_gpus_of(model);
            let admitted = self.group_usage.may_admit(groups, shape.extent().least, &of_type, shape.demand.exclusive);
            admitted.map_err(|exceeded| Reason::Limit(shape.mark_exclusive(exceeded)))?;
            if let Some(job) = self.group_usage.claimant(groups, shape.extent().least) {
                return Err(Reason::BehindStarving { job });
            }
        }
        let least_rates = || shape.extent().least_rates.with_usage_factor(choice.qos);
        self.budgets.affords(choice, least_rates, choice.shortest)
    }

    /// The reason to wait, if a licence keeps the job from starting now.
    pub fn lacks_license(&self, choice: &Choice) -> Option<Reason> {
        let window = choice.shape.pool.window(&self.cluster, self.cluster.now, choice.shortest);
        let shortage = self.view(window).shortage(choice.licenses)?;
        Some(Reason::Licenses { name: shortage.name.clone(), asked: shortage.asked })
    }

    /// Looks up what the last plan booked for the task that is tried next.
    pub fn load_previous_booking(&mut self, task: TaskId) {
        // A lone booking has none behind it, and is better chosen afresh to leave the most for backfill.
        let Snapshot { bookings, settings, .. } = self.snapshot;
        self.previous_booking = bookings.get(&task).filter(|_| settings.reservation_depth > 1);
    }

    /// The cluster during a window, for the task that is being tried.
    pub fn view(&self, window: Window) -> View<'_> {
        let previous_booking = self.previous_booking.filter(|booking| booking.start == window.start);
        View { previous_booking, ..View::new(&self.cluster, window) }
    }
}

pub fn too_short(own: &Reservation, now: Instant) -> Reason {
    let end = own.next_occurrence(now).map_or(own.end, |(_, end)| end);
    Reason::ReservationTooShort { reservation: own.label(), end }
}
