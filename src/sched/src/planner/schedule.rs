//! Going through the queue: each task starts, preempts, is booked, or waits.

use std::collections::BTreeMap;

use foldhash::HashSet;

use super::Cycle;
use super::book::Slot;
use super::fit::{Miss, Placement};
use super::preempt::{Eviction, preemptibility};
use super::queue::{Candidate, Queue, Verdict};
use super::start::Recall;
use crate::cluster::{Holder, HolderId, Window};
use crate::model::{Booking, Instant, JobId, PartitionState, Preemption, Start, TaskId};
use crate::policy::{Choice, Named, Obstacle};
use crate::reason::Reason;

/// Each preemption changes the cluster and so brings another cycle, which takes up the rest.
const PREEMPTORS_IN_A_CYCLE: u32 = 100;

#[derive(Default)]
pub struct Decisions {
    pub starts: Vec<Start>,
    pub preemptions: Vec<Preemption>,
    /// `None` where a job gave its booking up for something better in another partition.
    pub bookings: Vec<Option<Booking>>,
}

struct Pass<'c, 'a> {
    cycle: &'c mut Cycle<'a>,
    decisions: Decisions,
    tries_left: u32,
    bookings_left: u32,
    preemptors_left: u32,
    lowest_preemptible_tier: Option<u32>,
    /// Partitions in which a job already waits for room.
    contended: HashSet<&'a str>,
}

/// What a task can do in one partition.
enum Step<'a> {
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
        };
        pass.serve_preemptors(queue);
        for turn in &queue.turns {
            pass.take_turn(&mut queue.jobs[turn.job], turn.route);
        }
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
        for turn in &queue.turns {
            let candidate = &mut queue.jobs[turn.job];
            let routes = candidate.routes.clone();
            let (Some(tasks), Ok(choice)) = (claims.get(&candidate.job.id), &routes[turn.route].choice) else {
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
                } else if let Some(eviction) = self.cycle.find_eviction(choice, task) {
                    self.preempt(candidate, task, turn.route, choice, eviction, victim);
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

            // A booking from an earlier turn must not stand in the job's own way.
            let booked = candidate.booking.take().and_then(|(place, holder)| self.lift(place, holder));
            let step = self.decide(choice, task, if booked.is_some() { Recall::Stale } else { Recall::Trusted });
            let keeps_booking = |booking: &Booking| match &step {
                Step::Start(_) | Step::Preempt(_) => false,
                Step::Book(slot) => slot.start >= booking.start,
                Step::Wait(_) => true,
            };
            if let Some((place, holder, booking)) = booked.filter(|(.., booking)| keeps_booking(booking)) {
                self.cycle.cluster.put_back(holder, &booking.shares);
                self.decisions.bookings[place] = Some(booking);
                self.bookings_left -= 1;
                return candidate.booking = Some((place, holder));
            }

            match step {
                Step::Start(placement) => self.start(candidate, task, choice, placement),
                Step::Preempt(eviction) => match self.idle_room_elsewhere(candidate, &routes) {
                    Some((other, placement)) => self.start(candidate, task, other, placement),
                    None => {
                        self.preemptors_left -= 1;
                        self.preempt(candidate, task, route, choice, eviction, task.job);
                    }
                },
                Step::Book(slot) => return self.book(candidate, task, route, choice, slot),
                Step::Wait(reason) => return candidate.waits(Verdict { route, reason, start: None }),
            }
        }
    }

    fn decide(&mut self, choice: &Choice<'a>, task: TaskId, recall: Recall) -> Step<'a> {
        if let Some(reason) = choice.settled.get() {
            return Step::Wait(reason.clone());
        }
        let step = self.cycle.precheck(choice).and_then(|()| self.search(choice, task, recall));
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

    fn search(&mut self, choice: &Choice<'a>, task: TaskId, recall: Recall) -> Result<Step<'a>, Reason> {
        let (cycle, need) = (&*self.cycle, choice.shape.demand.need());
        if self.tries_left == 0 {
            return Err(Reason::Priority { need, release: None });
        }
        let known_to_fail = recall == Recall::Trusted && choice.shortest >= choice.shape.no_room_for.get();
        let miss = match cycle.find_start(choice, recall) {
            Ok(placement) => return Ok(Step::Start(placement)),
            Err(miss) => miss,
        };
        let may_preempt = self.preemptors_left > 0 && cycle.outranks_any(choice, self.lowest_preemptible_tier);
        if !known_to_fail || may_preempt || self.bookings_left > 0 {
            self.tries_left -= 1;
        }
        if let Miss::Allowance(reason) = miss {
            return Err(reason);
        }

        let slot = (self.bookings_left > 0).then(|| cycle.find_slot(choice));
        let eviction = may_preempt.then(|| cycle.find_eviction(choice, task)).flatten();
        let gains = |eviction: &Eviction| {
            !eviction.victims.is_empty() && !matches!(&slot, Some(Ok(slot)) if slot.start <= eviction.start)
        };
        match (eviction.filter(gains), slot, miss) {
            (Some(eviction), ..) => Ok(Step::Preempt(eviction)),
            (None, Some(Ok(slot)), _) => Ok(Step::Book(slot)),
            (None, Some(Err(Reason::Resources { .. })), Miss::Size(breach)) => Err(Reason::Limit(breach)),
            (None, Some(Err(reason)), _) => Err(reason),
            (None, None, _) => Err(match choice.shape.pool.reservation.filter(|own| own.start > cycle.cluster.now) {
                Some(own) => Reason::ReservationAhead { reservation: own.label(), start: own.start },
                None if self.contended.insert(&choice.partition.name) => Reason::Resources { need, release: None },
                None => Reason::Priority { need, release: None },
            }),
        }
    }

    /// Nothing is preempted for a job that has room in another partition that it lists.
    fn idle_room_elsewhere<'r>(
        &self,
        candidate: &Candidate<'a>,
        routes: &'r [crate::policy::Route<'a>],
    ) -> Option<(&'r Choice<'a>, Placement)> {
        let choices = routes.iter().filter_map(|route| usable(candidate, &route.choice).ok());
        let open = choices.filter(|choice| choice.settled.get().is_none() && self.cycle.precheck(choice).is_ok());
        let starts = open.filter_map(|choice| Some((choice, self.cycle.find_start(choice, Recall::Trusted).ok()?)));
        starts.min_by_key(|(choice, _)| std::cmp::Reverse(choice.partition.priority_tier))
    }

    fn hold(
        &mut self,
        task: TaskId,
        choice: &Choice<'a>,
        placement: &Placement,
        window: Window,
        firm: bool,
    ) -> HolderId {
        let holder = Holder {
            job: task.job,
            window,
            firm,
            exclusive: choice.shape.demand.exclusive,
            gpu_resource: &choice.partition.gpu_resource,
            attempt: None,
            leaving: false,
            preemptor: None,
        };
        self.cycle.cluster.hold(holder, &placement.shares)
    }

    /// Gives a task its room from now on, and counts it against limits and budget.
    fn grant(&mut self, task: TaskId, choice: &Choice<'a>, placement: &Placement, start: Instant) {
        let cluster = &self.cycle.cluster;
        let window = Window { start: cluster.now, end: cluster.window(start, placement.time_limit).end };
        self.hold(task, choice, placement, window, false);
        self.cycle.tally.add(&choice.groups, &placement.shares);
        self.cycle.budgets.commit(&choice.account.name, placement.rate.over(placement.time_limit));
    }

    fn start(&mut self, candidate: &mut Candidate, task: TaskId, choice: &Choice<'a>, placement: Placement) {
        self.grant(task, choice, &placement, self.cycle.cluster.now);
        candidate.take(task.index);
        candidate.started += 1;
        let terms = choice.terms(placement.time_limit, placement.rate);
        self.decisions.starts.push(Start { task, terms, shares: placement.shares });
    }

    /// `stopping` is the victim to name if there is no new one.
    fn preempt(
        &mut self,
        candidate: &mut Candidate,
        task: TaskId,
        route: usize,
        choice: &Choice<'a>,
        eviction: Eviction<'a>,
        stopping: JobId,
    ) {
        let Eviction { victims, start, placement } = eviction;
        let victim = victims.iter().map(|victim| victim.attempt.id.task.job).min().unwrap_or(stopping);
        for victim in victims {
            self.cycle.cluster.evict(victim.holder, victim.gone_by, task);
            let (requeue, grace) = (victim.requeue, victim.grace);
            self.decisions.preemptions.push(Preemption { victim: victim.attempt.id, preemptor: task, requeue, grace });
        }
        self.grant(task, choice, &placement, start);
        candidate.take(task.index);
        candidate.preempting += 1;
        let reason = Reason::Preempting { need: choice.shape.demand.need(), victim };
        candidate.waits(Verdict { route, reason, start: Some(start) });
        self.record_booking(task, choice, start, placement);
    }

    fn book(&mut self, candidate: &mut Candidate, task: TaskId, route: usize, choice: &Choice<'a>, slot: Slot) {
        let first = self.contended.insert(&choice.partition.name);
        candidate.waits(Verdict {
            route,
            reason: self.cycle.slot_reason(choice, &slot, first),
            start: Some(slot.start),
        });
        let window = self.cycle.cluster.window(slot.start, slot.placement.time_limit);
        let holder = self.hold(task, choice, &slot.placement, window, self.cycle.is_firm(&slot));
        candidate.booking = Some((self.decisions.bookings.len(), holder));
        self.bookings_left -= 1;
        self.record_booking(task, choice, slot.start, slot.placement);
    }

    fn record_booking(&mut self, task: TaskId, choice: &Choice, start: Instant, placement: Placement) {
        let terms = choice.terms(placement.time_limit, placement.rate);
        self.decisions.bookings.push(Some(Booking { task, start, terms, shares: placement.shares }));
    }

    fn lift(&mut self, place: usize, holder: HolderId) -> Option<(usize, HolderId, Booking)> {
        let booking = self.decisions.bookings[place].take()?;
        self.cycle.cluster.lift(holder, &booking.shares);
        self.bookings_left += 1;
        Some((place, holder, booking))
    }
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
