//! Goes through the queue: each task starts, preempts, is booked, or waits.
//!
//! Backfill needs no step of its own: a later job starts if it has room for its whole time limit, bookings counted.

use std::collections::BTreeMap;

use hpcq_types::{Instant, JobId, PartitionState, TaskId};
use itertools::Itertools;

use super::book::find_slot;
use super::candidate::Candidate;
use super::cycle::Cycle;
use super::locality::LocalityWait;
use super::pass::{Pass, Step, Trial};
use super::placement::{Miss, Placement};
use super::preempt::{Eviction, find_eviction, outranks_any};
use super::queue::{Entry, Queue};
use super::resume::plan_resumptions;
use super::short_first;
use super::start::{PastFailures, find_start};
use crate::catalog::Named;
use crate::model::Booking;
use crate::policy::{Choice, Obstacle, Route};
use crate::reason::{ExceededLimit, Fault, Reason};

pub fn schedule<'a>(cycle: &mut Cycle<'a>, queue: &mut Queue<'a>) {
    let mut pass = Pass::new(cycle);
    pass.protected_users = queue.is_flooded.then(Default::default);
    pass.serve_preemptors(queue);
    plan_resumptions(pass.cycle, |task| pass.bookings.values().any(|booking| booking.task == task));
    for position in 0..queue.entries.len() {
        let entry = queue.entries[position];
        if entry.known_reason(&pass.cycle.router).is_none() {
            pass.try_entry(queue.candidate(position, &pass.cycle.router), &entry);
        }
    }
    short_first::book_for_estimates(&mut pass, queue);
    pass.cycle.plan.bookings = pass.bookings.into_values().collect();
}

impl<'a> Pass<'_, 'a> {
    /// Tasks that have preempted go before everything else until they start, and keep their room whatever the depths.
    /// Otherwise a victim that has gone could start there again while the task waits for other attempts to leave.
    fn serve_preemptors(&mut self, queue: &mut Queue<'a>) {
        let mut claims = BTreeMap::<JobId, BTreeMap<u32, JobId>>::new();
        for (_, victim) in self.cycle.cluster.holders() {
            let suspended_for = || victim.attempt?.suspension?.preemptor;
            if let Some(task) = victim.preemptor.filter(|_| victim.leaving).or_else(suspended_for) {
                claims.entry(task.job).or_default().entry(task.index).or_insert(victim.job);
            }
        }
        for Booking { task, victim, .. } in self.cycle.snapshot.bookings.values() {
            if let Some(victim) = victim {
                claims.entry(task.job).or_default().entry(task.index).or_insert(*victim);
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
                let trial = Trial { task: TaskId { job: candidate.job.id, index }, entry, choice };
                let may_run = candidate.ready.contains(index) && candidate.throttled().is_none();
                if !may_run || choice.wait_reason.get().is_some() || self.cycle.precheck(choice).is_err() {
                    continue;
                }
                if let Ok(placement) = find_start(self.cycle, choice, PastFailures::Valid) {
                    self.start(candidate, trial, placement);
                } else if let Some(eviction) = find_eviction(self.cycle, choice, trial.task)
                    && (eviction.victims.is_empty()
                        || may_take_more && !eviction.makes_earlier_needless(self.cycle, &self.evictions))
                {
                    self.preempt(candidate, trial, eviction, victim);
                }
            }
        }
    }

    /// Tries a job's tasks in one partition until one must wait. The rest are equal to it, so they are skipped.
    fn try_entry(&mut self, candidate: &mut Candidate<'a>, entry: &Entry<'a>) {
        let routes = candidate.routes.clone();
        let route = &routes[entry.place()];
        while let Some(index) = candidate.ready.first() {
            let task = TaskId { job: candidate.job.id, index };
            let trial @ Trial { choice, .. } = match usable(candidate, route) {
                Ok(choice) => Trial { task, entry, choice },
                Err(reason) => return candidate.waits(entry.waits(reason, None)),
            };

            // The job's booking in another partition is lifted, so that it does not stand in its own way. If victims
            // have been chosen around that booking since, it stays until the next cycle.
            if candidate.booking.zip(self.evictions.last()).is_some_and(|(own, (preemptor, _))| own < *preemptor) {
                return;
            }
            let booked = self.lift(candidate);
            self.cycle.load_previous_booking(task);
            let step = self.decide(trial, if booked.is_some() { PastFailures::Stale } else { PastFailures::Valid });
            let keeps_booking = |booking: &Booking| match &step {
                Step::Start(_) | Step::Preempt(_) => false,
                Step::Book(slot) => slot.start >= booking.start,
                Step::Wait(_) => true,
            };
            if let Some((holder, booking)) = booked.filter(|(_, booking)| keeps_booking(booking)) {
                return self.put_back(candidate, holder, booking);
            }

            let is_starving = |cycle: &Cycle| cycle.router.priorities.of_job(entry.factors, route).starving;
            match step {
                Step::Start(placement) => self.start(candidate, trial, placement),
                // Nothing is preempted for a job that has room in another partition that it lists.
                Step::Preempt(eviction) => match self.idle_room(candidate, &routes, |it| is_as_safe(it, choice)) {
                    Some((choice, placement)) => self.start(candidate, Trial { choice, ..trial }, placement),
                    None => {
                        self.preemptors_left -= 1;
                        self.preempt(candidate, trial, eviction, task.job);
                    }
                },
                Step::Book(slot) => {
                    // If it has room now in another partition, a booking would keep others waiting for nothing.
                    let may_go_elsewhere = routes.len() > 1 && slot.locality_reason.is_none();
                    if may_go_elsewhere && self.idle_room(candidate, &routes, |_| true).is_some() {
                        let reason = Reason::Priority { need: choice.shape.need(), release: None };
                        return candidate.waits(entry.waits(reason, None));
                    }
                    short_first::note_booking(self, trial);
                    // A starving job's booking counts against its groups' limits. Other bookings hold only nodes.
                    if is_starving(self.cycle) {
                        self.cycle.group_usage.add(&choice.groups, &slot.placement.shares);
                    }
                    return self.book(candidate, trial, slot);
                }
                Step::Wait(reason) => {
                    // If a group's limit stops a starving job, later jobs take no more of it, so that enough comes free.
                    if let Reason::Limit(exceeded @ ExceededLimit { fault: Fault::InUse, .. }) = &reason
                        && is_starving(self.cycle)
                    {
                        self.cycle.group_usage.claim(&choice.groups, exceeded, task.job);
                    }
                    return candidate.waits(entry.waits(reason, None));
                }
            }
        }
    }

    /// What a task can do. If it must wait, that is remembered for all jobs with the same choice.
    fn decide(&mut self, trial @ Trial { choice, .. }: Trial<'_, 'a>, past_failures: PastFailures) -> Step<'a> {
        if let Some(reason) = choice.wait_reason.get() {
            return Step::Wait(reason.clone());
        }
        let step = self.cycle.precheck(choice).and_then(|()| self.search(trial, past_failures));
        step.unwrap_or_else(|reason| {
            // As in Slurm, only a partition's first waiting job shows Resources.
            let for_the_rest = match reason {
                Reason::Resources { need, .. } => Reason::Priority { need, release: None },
                ref reason => reason.clone(),
            };
            choice.wait_reason.get_or_init(|| for_the_rest);
            Step::Wait(reason)
        })
    }

    /// Looks for room now, and then for a booking or a preemption, whichever starts the task sooner.
    fn search(&mut self, trial: Trial<'_, 'a>, past_failures: PastFailures) -> Result<Step<'a>, Reason> {
        let Trial { task, entry, choice } = trial;
        let (cycle, now, need) = (&*self.cycle, self.cycle.cluster.now, choice.shape.need());
        if self.tries_left == 0 {
            return Err(Reason::Priority { need, release: None });
        }
        let known_to_fail = past_failures == PastFailures::Valid && choice.shortest >= choice.shape.no_room_for.get();
        let miss = match find_start(cycle, choice, past_failures) {
            Ok(placement) if let Some(locality) = LocalityWait::of(cycle, entry.job, choice) => {
                return Ok(locality.start_or_wait(self, placement, past_failures));
            }
            Ok(placement) => return Ok(Step::Start(placement)),
            Err(miss) => miss,
        };
        let may_preempt = self.preemptors_left > 0 && outranks_any(choice, self.lowest_preemptible_tier);
        let may_book = self.bookings_left > 0 && (may_preempt || short_first::protects(self, trial));
        if !known_to_fail || may_preempt || may_book {
            self.tries_left -= 1;
        }
        if let Miss::Allowance(reason) = miss {
            return Err(reason);
        }

        let slot = may_book.then(|| find_slot(cycle, choice, Instant::NEVER));
        let eviction = may_preempt.then(|| find_eviction(cycle, choice, task)).flatten();
        // Room that attempts are already leaving is booked whatever the depth. Otherwise a victim of this job that has gone
        // sooner than they would start there again, only to be preempted again.
        let vacated = eviction.as_ref().filter(|eviction| eviction.victims.is_empty());
        let slot = slot.or_else(|| find_slot(cycle, choice, vacated?.start).ok().map(Ok));
        let gains = |eviction: &Eviction| {
            !eviction.victims.is_empty() && !matches!(&slot, Some(Ok(slot)) if slot.start <= eviction.start)
        };
        // A job that would make an earlier victim needless waits for the next cycle, when that one is on its way out.
        let eviction = eviction.filter(|it| gains(it) && !it.makes_earlier_needless(self.cycle, &self.evictions));
        match (eviction, slot, miss) {
            (Some(eviction), ..) => Ok(Step::Preempt(eviction)),
            (None, Some(Ok(slot)), _) => Ok(Step::Book(match LocalityWait::of(self.cycle, entry.job, choice) {
                Some(locality) => locality.closer_slot(self.cycle, slot),
                None => slot,
            })),
            (None, None | Some(Err(Reason::Resources { .. })), _)
                if let Some(it) = self.cycle.lacks_license(choice) =>
            {
                Err(it)
            }
            (None, Some(Err(Reason::Resources { .. })), Miss::Size(exceeded)) => Err(Reason::Limit(exceeded)),
            (None, Some(Err(reason)), _) => Err(reason),
            (None, None, _)
                if let Some(own) = choice.shape.pool.reservation
                    && let Some((start, _)) = own.next_occurrence(now).filter(|(start, _)| *start > now) =>
            {
                Err(Reason::ReservationAhead { reservation: own.label(), start })
            }
            _ if self.contended.insert(&choice.partition.name) => Err(Reason::Resources { need, release: None }),
            _ => Err(Reason::Priority { need, release: None }),
        }
    }

    /// A start in the highest of the job's partitions that `suits` and has room now.
    fn idle_room<'r>(
        &self,
        candidate: &Candidate<'a>,
        routes: &'r [Route<'a>],
        suits: impl Fn(&Choice) -> bool,
    ) -> Option<(&'r Choice<'a>, Placement)> {
        let choices = routes.iter().filter_map(|route| usable(candidate, route).ok()).filter(|it| suits(it));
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
fn usable<'r, 'a>(candidate: &Candidate, route: &'r Route<'a>) -> Result<&'r Choice<'a>, Reason> {
    match &route.choice {
        Err(Obstacle::Absence(reason) | Obstacle::Policy(reason)) => Err(reason.clone()),
        Ok(choice) if choice.partition.state == PartitionState::Draining && !candidate.job.accepted => {
            Err(Reason::PartitionDraining { partition: choice.partition.label() })
        }
        Ok(choice) => candidate.throttled().map_or(Ok(choice), Err),
    }
}
