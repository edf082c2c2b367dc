//! Goes through the queue: each task starts, preempts, is booked, or waits.
//!
//! Backfill needs no step of its own: a later job starts if it has room for its whole time limit, bookings counted.

use std::collections::BTreeMap;

use hpcq_types::{Instant, Job, JobId, PartitionState, TaskId};
use itertools::Itertools;

use super::book::find_slot;
use super::candidate::{Candidate, WaitReason};
use super::cycle::Cycle;
use super::locality::LocalityWait;
use super::pass::{Decisions, Pass, Step};
use super::placement::{Miss, Placement};
use super::preempt::{Eviction, find_eviction, makes_earlier_victim_needless, outranks_any};
use super::queue::Queue;
use super::start::{PastFailures, find_start};
use super::{short_first, starving};
use crate::catalog::Named;
use crate::model::Booking;
use crate::policy::{Choice, Obstacle, Route};
use crate::reason::Reason;

pub fn schedule<'a>(cycle: &mut Cycle<'a>, queue: &mut Queue<'a>) -> Decisions {
    let mut pass = Pass::new(cycle);
    pass.serve_preemptors(queue);
    for position in 0..queue.entries.len() {
        let entry = queue.entries[position];
        if entry.known_reason(&pass.cycle.router).is_none() {
            pass.is_promoted = entry.order.is_promoted();
            let candidate = queue.candidate(position, &pass.cycle.router);
            pass.try_entry(candidate, entry.place());
        }
    }
    short_first::book_for_estimates(&mut pass, queue);
    pass.decisions
}

impl<'a> Pass<'_, 'a> {
    /// Tasks whose victims are stopping go before everything else, and keep their room whatever the depths.
    fn serve_preemptors(&mut self, queue: &mut Queue<'a>) {
        let mut claims = BTreeMap::<JobId, BTreeMap<u32, JobId>>::new();
        for (_, victim) in self.cycle.cluster.holders().filter(|(_, holder)| holder.leaving) {
            if let Some(task) = victim.preemptor {
                claims.entry(task.job).or_default().entry(task.index).or_insert(victim.job);
            }
        }
        if claims.is_empty() {
            return;
        }
        // No more victims are taken until each task has had the chance to do without.
        for (may_take_more, entry) in [false, true].into_iter().cartesian_product(&queue.entries) {
            let Some(candidate) = entry.candidate().map(|position| &mut queue.candidates[position]) else { continue };
            let routes = candidate.routes.clone();
            let (Some(tasks), Ok(choice)) = (claims.get(&candidate.job.id), &routes[entry.place()].choice) else {
                continue;
            };
            for (&index, &victim) in tasks {
                let task = TaskId { job: candidate.job.id, index };
                let may_run = candidate.ready.contains(index) && candidate.throttled().is_none();
                if !may_run || choice.wait_reason.get().is_some() || self.cycle.precheck(choice).is_err() {
                    continue;
                }
                if let Ok(placement) = find_start(self.cycle, choice, PastFailures::Valid) {
                    self.start(candidate, task, choice, placement);
                } else if let Some(eviction) = find_eviction(self.cycle, choice, task)
                    && (eviction.victims.is_empty()
                        || may_take_more
                            && !makes_earlier_victim_needless(self.cycle, &self.evicted, &eviction.victims))
                {
                    self.preempt(candidate, task, entry.place(), choice, eviction, victim);
                }
            }
        }
    }

    /// Tries a job's tasks in one partition until one must wait. The rest are equal to it, so they are skipped.
    fn try_entry(&mut self, candidate: &mut Candidate<'a>, route: usize) {
        let routes = candidate.routes.clone();
        while let Some(index) = candidate.ready.first() {
            let task = TaskId { job: candidate.job.id, index };
            let choice = match usable(candidate, &routes[route].choice) {
                Ok(choice) => choice,
                Err(reason) => return candidate.waits(WaitReason { route, reason, start: None }),
            };

            // The job's booking in another partition is lifted, so that it does not stand in its own way. If victims
            // have been chosen around that booking since, it stays until the next cycle.
            let latest_preemptor = self.evicted.last().map(|evicted| evicted.holder);
            if candidate.booking.is_some_and(|(_, holder)| Some(holder) < latest_preemptor) {
                return;
            }
            let booked = candidate.booking.take().and_then(|(place, holder)| self.lift(place, holder));
            self.cycle.load_previous_booking(task);
            let past_failures = if booked.is_some() { PastFailures::Stale } else { PastFailures::Valid };
            let step = self.decide(candidate.job, choice, task, past_failures);
            let keeps_booking = |booking: &Booking| match &step {
                Step::Start(_) | Step::Preempt(_) => false,
                Step::Book(slot) => slot.start >= booking.start,
                Step::Wait(_) => true,
            };
            if let Some((place, holder, booking)) = booked.filter(|(.., booking)| keeps_booking(booking)) {
                return self.put_back(candidate, place, holder, booking);
            }

            let waits_for_locality = matches!(&step, Step::Book(slot) if slot.locality_reason.is_some());
            let may_go_elsewhere = |_: &Choice| !waits_for_locality;
            match step {
                Step::Start(placement) => self.start(candidate, task, choice, placement),
                // Nothing is preempted for a job that has room in another partition that it lists.
                Step::Preempt(eviction) => {
                    match self.idle_room(candidate, &routes, |other| is_as_safe(other, choice)) {
                        Some((other, placement)) => self.start(candidate, task, other, placement),
                        None => {
                            self.preemptors_left -= 1;
                            self.preempt(candidate, task, route, choice, eviction, task.job);
                        }
                    }
                }
                // It has room now in another partition. A booking here would keep others waiting, only to be given up.
                Step::Book(_) if routes.len() > 1 && self.idle_room(candidate, &routes, may_go_elsewhere).is_some() => {
                    let reason = Reason::Priority { need: choice.shape.need(), release: None };
                    return candidate.waits(WaitReason { route, reason, start: None });
                }
                Step::Book(slot) => {
                    self.protected_pools.extend((!self.is_promoted).then_some(choice.shape.pool.id));
                    starving::keep_allowance(self.cycle, candidate.job, &routes[route], choice, &slot.placement);
                    return self.book(candidate, task, route, choice, slot);
                }
                Step::Wait(reason) => {
                    starving::claim_allowance(self.cycle, candidate.job, &routes[route], choice, &reason);
                    return candidate.waits(WaitReason { route, reason, start: None });
                }
            }
        }
    }

    /// What a task can do. If it must wait, that is remembered for all jobs with the same choice.
    fn decide(&mut self, job: &Job, choice: &Choice<'a>, task: TaskId, past_failures: PastFailures) -> Step<'a> {
        if let Some(reason) = choice.wait_reason.get() {
            return Step::Wait(reason.clone());
        }
        let step = self.cycle.precheck(choice).and_then(|()| self.search(job, choice, task, past_failures));
        step.unwrap_or_else(|reason| {
            // Only one job is next in a partition.
            let for_the_rest = match reason {
                Reason::Resources { need, .. } => Reason::Priority { need, release: None },
                ref reason => reason.clone(),
            };
            choice.wait_reason.get_or_init(|| for_the_rest);
            Step::Wait(reason)
        })
    }

    /// Looks for room now, and then for a booking or a preemption, whichever starts the task sooner.
    fn search(
        &mut self,
        job: &Job,
        choice: &Choice<'a>,
        task: TaskId,
        past_failures: PastFailures,
    ) -> Result<Step<'a>, Reason> {
        let (cycle, need) = (&*self.cycle, choice.shape.need());
        if self.tries_left == 0 {
            return Err(Reason::Priority { need, release: None });
        }
        let known_to_fail = past_failures == PastFailures::Valid && choice.shortest >= choice.shape.no_room_for.get();
        let miss = match find_start(cycle, choice, past_failures) {
            Ok(placement) => {
                return Ok(match LocalityWait::of(self.cycle, job, choice) {
                    Some(locality) => locality.start_or_wait(self, placement, past_failures),
                    None => Step::Start(placement),
                });
            }
            Err(miss) => miss,
        };
        let may_preempt = self.preemptors_left > 0 && outranks_any(choice, self.lowest_preemptible_tier);
        let may_book = self.bookings_left > 0 && (may_preempt || short_first::protects(self, choice));
        if !known_to_fail || may_preempt || may_book {
            self.tries_left -= 1;
        }
        if let Miss::Allowance(reason) = miss {
            return Err(reason);
        }

        let slot = may_book.then(|| find_slot(cycle, choice, Instant::NEVER));
        let eviction = may_preempt.then(|| find_eviction(cycle, choice, task)).flatten();
        let gains = |eviction: &Eviction| {
            !eviction.victims.is_empty() && !matches!(&slot, Some(Ok(slot)) if slot.start <= eviction.start)
        };
        // A job that would make an earlier victim needless waits for the next cycle,
        // when the earlier victims are on their way out.
        let eviction = eviction
            .filter(gains)
            .filter(|eviction| !makes_earlier_victim_needless(self.cycle, &self.evicted, &eviction.victims));
        match (eviction, slot, miss) {
            (Some(eviction), ..) => Ok(Step::Preempt(eviction)),
            (None, Some(Ok(slot)), _) => Ok(Step::Book(match LocalityWait::of(self.cycle, job, choice) {
                Some(locality) => locality.closer_slot(self.cycle, slot),
                None => slot,
            })),
            (None, Some(Err(Reason::Resources { .. })), Miss::Size(breach)) => Err(Reason::Limit(breach)),
            (None, Some(Err(reason)), _) => Err(reason),
            (None, None, _) => {
                Err(match choice.shape.pool.reservation.filter(|own| own.start > self.cycle.cluster.now) {
                    Some(own) => Reason::ReservationAhead { reservation: own.label(), start: own.start },
                    None if self.contended.insert(&choice.partition.name) => Reason::Resources { need, release: None },
                    None => Reason::Priority { need, release: None },
                })
            }
        }
    }

    /// A start in the highest of the job's partitions that `suits` and has room now.
    fn idle_room<'r>(
        &self,
        candidate: &Candidate<'a>,
        routes: &'r [Route<'a>],
        suits: impl Fn(&Choice) -> bool,
    ) -> Option<(&'r Choice<'a>, Placement)> {
        let choices = routes.iter().filter_map(|route| usable(candidate, &route.choice).ok()).filter(|it| suits(it));
        let open = choices.filter(|choice| choice.wait_reason.get().is_none() && self.cycle.precheck(choice).is_ok());
        let starts =
            open.filter_map(|choice| Some((choice, find_start(self.cycle, choice, PastFailures::Valid).ok()?)));
        starts.min_by_key(|(choice, _)| std::cmp::Reverse(choice.partition.priority_tier))
    }
}

/// Whether a job is no easier to preempt `there` than `here`. If it were, it would take that room ahead of its own
/// preemptor again and again.
fn is_as_safe(there: &Choice, here: &Choice) -> bool {
    let rank = |choice: &Choice| (choice.partition.priority_tier, choice.qos.map(|qos| qos.name.clone()));
    !there.is_preemptible() || rank(there) == rank(here)
}

/// The route's choice, or the reason why this job may not use it now.
fn usable<'r, 'a>(candidate: &Candidate, choice: &'r Result<Choice<'a>, Obstacle>) -> Result<&'r Choice<'a>, Reason> {
    match choice {
        Err(Obstacle::Absence(reason) | Obstacle::Policy(reason)) => Err(reason.clone()),
        Ok(choice) if choice.partition.state == PartitionState::Draining && !candidate.job.accepted => {
            Err(Reason::PartitionDraining { partition: choice.partition.label() })
        }
        Ok(choice) => candidate.throttled().map_or(Ok(choice), Err),
    }
}
