//! Recording what a task is given, in the plan and in what the rest of the cycle sees.

use hpcq_types::{Instant, JobId, Share, TaskId};

use super::book::Slot;
use super::candidate::{Candidate, Verdict};
use super::fit::Placement;
use super::preempt::Eviction;
use super::schedule::Pass;
use super::spare::Evicted;
use crate::cluster::{Holder, HolderId};
use crate::model::{Booking, Preemption, Start};
use crate::policy::Choice;
use crate::reason::Reason;

#[derive(Default)]
pub struct Decisions {
    pub starts: Vec<Start>,
    pub preemptions: Vec<Preemption>,
    /// `None` where a job gave its booking up for something better in another partition.
    pub bookings: Vec<Option<Booking>>,
}

impl<'a> Pass<'_, 'a> {
    pub fn start(&mut self, candidate: &mut Candidate, task: TaskId, choice: &Choice<'a>, placement: Placement) {
        let holder = self.holder(task, choice, &placement, self.cycle.cluster.now);
        self.cycle.cluster.hold(holder, &placement.shares, &[]);
        self.count(choice, &placement);
        candidate.take(task.index);
        candidate.started += 1;
        let terms = choice.terms(placement.time_limit, placement.rate);
        self.decisions.starts.push(Start { task, terms, shares: by_part(placement) });
    }

    /// `stopping` is the victim to name if there is no new one.
    pub fn preempt(
        &mut self,
        candidate: &mut Candidate,
        task: TaskId,
        route: usize,
        choice: &Choice<'a>,
        eviction: Eviction<'a>,
        stopping: JobId,
    ) {
        let Eviction { victims, start, placement } = eviction.clone();
        let placement = self.cycle.as_booking(placement);
        for victim in &victims {
            self.cycle.cluster.evict(victim.holder, victim.gone_by, task);
            let (requeue, grace) = (victim.requeue, victim.grace);
            self.decisions.preemptions.push(Preemption { victim: victim.attempt.id, preemptor: task, requeue, grace });
        }
        let booked = self.holder(task, choice, &placement, start);
        let mut guard = Holder { guard: true, ..booked };
        (guard.window.start, guard.window.end) = (self.cycle.cluster.now, start);
        let holder = self.cycle.cluster.hold(booked, &placement.shares, &placement.wants);
        self.cycle.cluster.hold(guard, &placement.shares, &[]);
        self.count(choice, &placement);
        if !victims.is_empty() {
            self.cycle.evicted.push(Evicted { shape: choice.shape.clone(), eviction, holder });
        }

        candidate.take(task.index);
        candidate.preempting += 1;
        let victim = victims.iter().map(|victim| victim.attempt.id.task.job).min().unwrap_or(stopping);
        let reason = Reason::Preempting { need: choice.shape.need(), victim };
        candidate.waits(Verdict { route, reason, start: Some(start) });
        self.record_booking(task, choice, start, placement);
    }

    pub fn book(&mut self, candidate: &mut Candidate, task: TaskId, route: usize, choice: &Choice<'a>, slot: Slot) {
        let first = self.contended.insert(&choice.partition.name);
        let reason = self.cycle.slot_reason(candidate.job, choice, &slot, first);
        candidate.waits(Verdict { route, reason, start: Some(slot.start) });
        let holder =
            Holder { firm: self.cycle.is_firm(&slot), ..self.holder(task, choice, &slot.placement, slot.start) };
        let placement = self.cycle.as_booking(slot.placement);
        let holder = self.cycle.cluster.hold(holder, &placement.shares, &placement.wants);
        candidate.booking = Some((self.decisions.bookings.len(), holder));
        self.bookings_left -= 1;
        self.record_booking(task, choice, slot.start, placement);
    }

    /// Takes a booking out, to be given up or put back.
    pub fn lift(&mut self, place: usize, holder: HolderId) -> Option<(usize, HolderId, Booking)> {
        let booking = self.decisions.bookings[place].take()?;
        self.cycle.cluster.lift(holder, &booking.shares);
        self.bookings_left += 1;
        Some((place, holder, booking))
    }

    pub fn put_back(&mut self, candidate: &mut Candidate, place: usize, holder: HolderId, booking: Booking) {
        self.cycle.cluster.put_back(holder, &booking.shares);
        self.decisions.bookings[place] = Some(booking);
        self.bookings_left -= 1;
        candidate.booking = Some((place, holder));
    }

    fn holder(&self, task: TaskId, choice: &Choice<'a>, placement: &Placement, start: Instant) -> Holder<'a> {
        Holder {
            job: task.job,
            window: self.cycle.cluster.window(start, placement.time_limit),
            firm: false,
            exclusive: choice.shape.demand.exclusive,
            gpu_resource: &choice.partition.gpu_resource,
            attempt: None,
            leaving: false,
            preemptor: None,
            guard: false,
        }
    }

    /// Counts a task against its limits and its budget.
    fn count(&mut self, choice: &Choice<'a>, placement: &Placement) {
        self.cycle.tally.add(&choice.groups, &placement.shares);
        self.cycle.budgets.commit(&choice.account.name, placement.rate.over(placement.time_limit));
    }

    fn record_booking(&mut self, task: TaskId, choice: &Choice, start: Instant, placement: Placement) {
        let terms = choice.terms(placement.time_limit, placement.rate);
        self.decisions.bookings.push(Some(Booking { task, start, terms, shares: by_part(placement) }));
    }
}

fn by_part(mut placement: Placement) -> Vec<Share> {
    placement.shares.sort_by_key(|share| share.component);
    placement.shares
}
