//! Lets a job wait a limited time for the locality that it prefers: aligned CPUs and GPUs, or few racks.

use hpcq_types::{Instant, Job};

use super::book::{Slot, find_slot};
use super::cycle::Cycle;
use super::pass::{Pass, Step};
use super::placement::Placement;
use super::start::{PastFailures, find_start};
use crate::policy::Choice;
use crate::reason::Reason;
use crate::shape::{Demand, find_misfit};

/// The placement that a job prefers, and how long it waits for it.
#[derive(Clone, Copy)]
pub struct LocalityWait<'c, 'a> {
    preferred: &'c Choice<'a>,
    until: Instant,
}

impl<'c, 'a> LocalityWait<'c, 'a> {
    /// `None` if the job prefers nothing, has waited long enough, or could never get what it prefers.
    pub fn of(cycle: &Cycle<'a>, job: &Job, choice: &'c Choice<'a>) -> Option<Self> {
        let (preferred, snapshot) = (choice.preferred.as_deref()?, cycle.snapshot);
        let (own, longest) =
            (job.request.locality.wait.or(choice.partition.defaults.locality.wait), snapshot.settings.locality_wait);
        let until = job.waiting_since(snapshot.now) + own.map_or(longest, |own| own.min(longest));
        (snapshot.now < until && find_misfit(&preferred.shape, &cycle.cluster).is_none())
            .then_some(Self { preferred, until })
    }

    /// Decides whether a job that could start now on `placement` does so, or waits for better locality.
    pub fn start_or_wait(self, pass: &mut Pass<'_, 'a>, mut placement: Placement, failures: PastFailures) -> Step<'a> {
        if self.is_met_by(&mut placement) {
            return Step::Start(placement);
        }
        match find_start(pass.cycle, self.preferred, failures) {
            Ok(better) if better.time_limit >= placement.time_limit => return Step::Start(better),
            _ => pass.tries_left -= 1,
        }
        if pass.bookings_left == 0 {
            return Step::Wait(self.reason());
        }
        self.slot_in_time(pass.cycle).map_or(Step::Start(placement), Step::Book)
    }

    /// For a job that must wait anyway: a slot with the preferred locality if one comes in time, or else `slot`.
    pub fn closer_slot(self, cycle: &Cycle<'a>, mut slot: Slot<'a>) -> Slot<'a> {
        if self.is_met_by(&mut slot.placement) || slot.start > self.until {
            return slot;
        }
        match self.slot_in_time(cycle) {
            Some(closer) if closer.start <= slot.start => Slot { locality_reason: None, ..closer },
            Some(closer) => closer,
            None => slot,
        }
    }

    /// A slot with the preferred locality that is sure to come before the wait ends.
    fn slot_in_time(self, cycle: &Cycle<'a>) -> Option<Slot<'a>> {
        let slot = find_slot(cycle, self.preferred, self.until).ok()?;
        Some(Slot { locality_reason: Some(self.reason()), ..slot })
    }

    /// Whether the preferred shape, or any of its parts, has such a demand.
    fn asks(&self, test: fn(&Demand) -> bool) -> bool {
        let shape = &self.preferred.shape;
        shape.parts.iter().chain([shape]).any(|shape| test(&shape.demand))
    }

    /// If so, the placement is marked to stay aligned, should it be booked.
    fn is_met_by(&self, placement: &mut Placement) -> bool {
        let is_met = placement.is_aligned && !self.asks(|demand| demand.span_limit.is_some());
        placement.wants.iter_mut().for_each(|(_, want)| want.aligned |= is_met);
        is_met
    }

    fn reason(&self) -> Reason {
        let network = !self.asks(|demand| demand.aligned);
        Reason::Locality { need: self.preferred.shape.need(), network, until: self.until }
    }
}
