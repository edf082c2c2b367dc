//! A bounded wait for the locality that a job prefers.

use hpcq_types::{Instant, Job};

use super::book::Slot;
use super::fit::Placement;
use super::schedule::{Pass, Step};
use super::start::Recall;
use crate::policy::Choice;
use crate::reason::Reason;

/// A job's stricter choice, and when it gives that up.
#[derive(Clone, Copy)]
pub struct Patience<'c, 'a> {
    keen: &'c Choice<'a>,
    until: Instant,
}

impl<'a> Pass<'_, 'a> {
    pub(super) fn patience<'c>(&self, job: &Job, choice: &'c Choice<'a>) -> Option<Patience<'c, 'a>> {
        let (keen, snapshot) = (choice.keen.as_deref()?, self.cycle.snapshot);
        let until = job.waiting_since(snapshot.now) + snapshot.settings.locality_wait;
        (snapshot.now < until && keen.shape.misfit(&self.cycle.cluster).is_none()).then_some(Patience { keen, until })
    }

    /// For a job that could start now.
    pub(super) fn start_or_wait(
        &mut self,
        patience: Patience<'_, 'a>,
        mut placement: Placement,
        recall: Recall,
    ) -> Step<'a> {
        if patience.is_met_by(&mut placement) {
            return Step::Start(placement);
        }
        match self.cycle.find_start(patience.keen, recall) {
            Ok(better) if better.time_limit >= placement.time_limit => return Step::Start(better),
            _ => self.tries_left -= 1,
        }
        if self.bookings_left == 0 {
            return Step::Wait(patience.reason());
        }
        self.slot_in_time(patience).map_or(Step::Start(placement), Step::Book)
    }

    /// For a job that must wait anyway.
    pub(super) fn closer_slot(&self, patience: Patience<'_, 'a>, mut slot: Slot<'a>) -> Slot<'a> {
        if patience.is_met_by(&mut slot.placement) || slot.start > patience.until {
            return slot;
        }
        match self.slot_in_time(patience) {
            Some(closer) if closer.start <= slot.start => Slot { sooner_apart: None, ..closer },
            Some(closer) => closer,
            None => slot,
        }
    }

    /// It is no use to wait for room that is not sure to come before its patience ends.
    fn slot_in_time(&self, patience: Patience<'_, 'a>) -> Option<Slot<'a>> {
        let slot = self.cycle.find_slot(patience.keen, patience.until).ok()?;
        Some(Slot { sooner_apart: Some(patience.reason()), ..slot })
    }
}

impl Patience<'_, '_> {
    fn wants_network(&self) -> bool {
        let shape = &self.keen.shape;
        shape.parts.iter().chain([shape]).any(|shape| shape.demand.reach.is_some())
    }

    /// If so, the placement is marked to stay aligned, should it be booked.
    fn is_met_by(&self, placement: &mut Placement) -> bool {
        let is_met = placement.is_aligned && !self.wants_network();
        placement.wants.iter_mut().for_each(|(_, want)| want.aligned |= is_met);
        is_met
    }

    fn reason(&self) -> Reason {
        let shape = &self.keen.shape;
        let network = !shape.parts.iter().chain([shape]).any(|shape| shape.demand.aligned);
        Reason::Locality { need: shape.need(), network, until: self.until }
    }
}
