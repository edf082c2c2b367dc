//! Going through the queue: each task starts, preempts, is booked, or waits.

use std::collections::BTreeMap;

use foldhash::HashSet;
use hpcq_types::{Instant, Job, JobId, PartitionState, TaskId};
use itertools::Itertools;

use super::Cycle;
use super::book::Slot;
use super::candidate::{Candidate, Verdict};
use super::decisions::Decisions;
use super::fit::{Miss, Placement};
use super::preempt::{Eviction, preemptibility};
use super::queue::Queue;
use super::start::Recall;
use crate::model::Booking;
use crate::policy::{Choice, Named, Obstacle, Route};
use crate::reason::Reason;

/// Each preemption changes the cluster and so brings another cycle, which takes up the rest.
const PREEMPTORS_IN_A_CYCLE: u32 = 100;

pub struct Pass<'c, 'a> {
    pub(super) cycle: &'c mut Cycle<'a>,
    pub decisions: Decisions,
    pub(super) tries_left: u32,
    pub bookings_left: u32,
    preemptors_left: u32,
    lowest_preemptible_tier: Option<u32>,
    /// Partitions in which a job already waits for room.
    pub contended: HashSet<&'a str>,
    /// Pools in which a job was booked for its weighted priority.
    pub(super) protected_pools: HashSet<usize>,
    pub(super) is_promoted_turn: bool,
}

/// What a task can do in one partition.
pub enum Step<'a> {
    Start(Placement),
    Preempt(Eviction<'a>),
    Book(Slot<'a>),
    Wait(Reason),
}

impl<'a> Cycle<'a> {
    pub(super) fn schedule(&mut self, queue: &mut Queue<'a>) -> Decisions {
        let snapshot = self.snapshot;
        let preemptible = snapshot.attempts.values().filter_map(|attempt| preemptibility(snapshot, attempt));
        let mut pass = Pass {
            cycle: self,
            decisions: Decisions::default(),
            tries_left: snapshot.settings.backfill_depth.max(1),
            bookings_left: snapshot.settings.reservation_depth,
            preemptors_left: PREEMPTORS_IN_A_CYCLE,
            lowest_preemptible_tier: preemptible.map(|(_, tier)| tier).min(),
            contended: HashSet::default(),
            protected_pools: HashSet::default(),
            is_promoted_turn: false,
        };
        pass.serve_preemptors(queue);
        for position in 0..queue.turns.len() {
            let turn = queue.turns[position];
            if turn.behind(&pass.cycle.router).is_none() {
                pass.is_promoted_turn = turn.order.is_promoted();
                let candidate = queue.candidate(position, &pass.cycle.router);
                pass.take_turn(candidate, turn.place());
            }
        }
        pass.forecast(queue);
        pass.decisions
    }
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
        for (may_take_more, turn) in [false, true].into_iter().cartesian_product(&queue.turns) {
            let Some(candidate) = turn.candidate().map(|position| &mut queue.candidates[position]) else { continue };
            let routes = candidate.routes.clone();
            let (Some(tasks), Ok(choice)) = (claims.get(&candidate.job.id), &routes[turn.place()].choice) else {
                continue;
            };
            for (&index, &victim) in tasks {
                let task = TaskId { job: candidate.job.id, index };
                let may_run = candidate.ready.contains(index) && candidate.throttled().is_none();
                if !may_run || choice.settled.get().is_some() || self.cycle.precheck(choice).is_err() {
                    continue;
                }
                if let Ok(placement) = self.cycle.find_start(choice, Recall::Trusted) {
                    self.start(candidate, task, choice, placement);
                } else if let Some(eviction) = self.cycle.find_eviction(choice, task)
                    && (eviction.victims.is_empty()
                        || may_take_more && !self.cycle.undercuts_earlier(&eviction.victims))
                {
                    self.preempt(candidate, task, turn.place(), choice, eviction, victim);
                }
            }
        }
    }

    /// Tries a job's tasks in one partition until one must wait. Its siblings would fare no better.
    fn take_turn(&mut self, candidate: &mut Candidate<'a>, route: usize) {
        let routes = candidate.routes.clone();
        while let Some(index) = candidate.ready.first() {
            let task = TaskId { job: candidate.job.id, index };
            let choice = match usable(candidate, &routes[route].choice) {
                Ok(choice) => choice,
                Err(reason) => return candidate.waits(Verdict { route, reason, start: None }),
            };

            // A booking from an earlier turn must not stand in the job's own way. But victims may have been chosen
            // around it, and then it stays until the next cycle.
            let latest_preemptor = self.cycle.evicted.last().map(|evicted| evicted.holder);
            if candidate.booking.is_some_and(|(_, holder)| Some(holder) < latest_preemptor) {
                return;
            }
            let booked = candidate.booking.take().and_then(|(place, holder)| self.lift(place, holder));
            self.cycle.recall_promise(task);
            let recall = if booked.is_some() { Recall::Stale } else { Recall::Trusted };
            let step = self.decide(candidate.job, choice, task, recall);
            let keeps_booking = |booking: &Booking| match &step {
                Step::Start(_) | Step::Preempt(_) => false,
                Step::Book(slot) => slot.start >= booking.start,
                Step::Wait(_) => true,
            };
            if let Some((place, holder, booking)) = booked.filter(|(.., booking)| keeps_booking(booking)) {
                return self.put_back(candidate, place, holder, booking);
            }

            let waits_for_locality = matches!(&step, Step::Book(slot) if slot.sooner_apart.is_some());
            let is_settled_for = |_: &Choice| !waits_for_locality;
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
                // It would give this booking up at a later turn, and take the room of those that it had kept waiting.
                Step::Book(_) if routes.len() > 1 && self.idle_room(candidate, &routes, is_settled_for).is_some() => {
                    let reason = Reason::Priority { need: choice.shape.need(), release: None };
                    return candidate.waits(Verdict { route, reason, start: None });
                }
                Step::Book(slot) => {
                    self.protected_pools.extend((!self.is_promoted_turn).then_some(choice.shape.pool.id));
                    self.keep_allowance(candidate.job, &routes[route], choice, &slot.placement);
                    return self.book(candidate, task, route, choice, slot);
                }
                Step::Wait(reason) => {
                    self.claim_allowance(candidate.job, &routes[route], choice, &reason);
                    return candidate.waits(Verdict { route, reason, start: None });
                }
            }
        }
    }

    fn decide(&mut self, job: &Job, choice: &Choice<'a>, task: TaskId, recall: Recall) -> Step<'a> {
        if let Some(reason) = choice.settled.get() {
            return Step::Wait(reason.clone());
        }
        let step = self.cycle.precheck(choice).and_then(|()| self.search(job, choice, task, recall));
        step.unwrap_or_else(|reason| {
            // Only one job is next in a partition.
            let for_the_rest = match reason {
                Reason::Resources { need, .. } => Reason::Priority { need, release: None },
                ref reason => reason.clone(),
            };
            choice.settled.get_or_init(|| for_the_rest);
            Step::Wait(reason)
        })
    }

    fn search(&mut self, job: &Job, choice: &Choice<'a>, task: TaskId, recall: Recall) -> Result<Step<'a>, Reason> {
        let (cycle, need) = (&*self.cycle, choice.shape.need());
        if self.tries_left == 0 {
            return Err(Reason::Priority { need, release: None });
        }
        let known_to_fail = recall == Recall::Trusted && choice.shortest >= choice.shape.no_room_for.get();
        let miss = match cycle.find_start(choice, recall) {
            Ok(placement) => {
                return Ok(match self.patience(job, choice) {
                    Some(patience) => self.start_or_wait(patience, placement, recall),
                    None => Step::Start(placement),
                });
            }
            Err(miss) => miss,
        };
        let may_preempt = self.preemptors_left > 0 && cycle.outranks_any(choice, self.lowest_preemptible_tier);
        let may_book = self.bookings_left > 0 && (may_preempt || self.protects(choice));
        if !known_to_fail || may_preempt || may_book {
            self.tries_left -= 1;
        }
        if let Miss::Allowance(reason) = miss {
            return Err(reason);
        }

        let slot = may_book.then(|| cycle.find_slot(choice, Instant::NEVER));
        let eviction = may_preempt.then(|| cycle.find_eviction(choice, task)).flatten();
        let gains = |eviction: &Eviction| {
            !eviction.victims.is_empty() && !matches!(&slot, Some(Ok(slot)) if slot.start <= eviction.start)
        };
        // Such a job has its turn in the next cycle, when the earlier victims are on their way out.
        let eviction = eviction.filter(gains).filter(|eviction| !self.cycle.undercuts_earlier(&eviction.victims));
        match (eviction, slot, miss) {
            (Some(eviction), ..) => Ok(Step::Preempt(eviction)),
            (None, Some(Ok(slot)), _) => Ok(Step::Book(match self.patience(job, choice) {
                Some(patience) => self.closer_slot(patience, slot),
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
        let open = choices.filter(|choice| choice.settled.get().is_none() && self.cycle.precheck(choice).is_ok());
        let starts = open.filter_map(|choice| Some((choice, self.cycle.find_start(choice, Recall::Trusted).ok()?)));
        starts.min_by_key(|(choice, _)| std::cmp::Reverse(choice.partition.priority_tier))
    }
}

/// A job that moved to where it is easier to preempt would take that room ahead of its own preemptor, again and again.
fn is_as_safe(there: &Choice, here: &Choice) -> bool {
    let rank = |choice: &Choice| (choice.partition.priority_tier, choice.qos.map(|qos| qos.name.clone()));
    !there.is_preemptible() || rank(there) == rank(here)
}

/// The choice, unless something keeps this job from it.
fn usable<'r, 'a>(candidate: &Candidate, choice: &'r Result<Choice<'a>, Obstacle>) -> Result<&'r Choice<'a>, Reason> {
    match choice {
        Err(Obstacle::Absence(reason) | Obstacle::Policy(reason)) => Err(reason.clone()),
        Ok(choice) if choice.partition.state == PartitionState::Draining && !candidate.job.accepted => {
            Err(Reason::PartitionDraining { partition: choice.partition.label() })
        }
        Ok(choice) => candidate.throttled().map_or(Ok(choice), Err),
    }
}
