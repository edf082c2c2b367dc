//! The state of one pass through the queue. It records each decision in the plan, and in what later jobs see.

use foldhash::HashSet;
use hpcq_types::{Instant, JobId, Share, TaskId};

use super::book::{Slot, has_fixed_start, slot_reason};
use super::candidate::{Candidate, WaitReason};
use super::cycle::Cycle;
use super::placement::Placement;
use super::preempt::{Evicted, Eviction, preemptibility};
use crate::cluster::{Holder, HolderId};
use crate::model::{Booking, Preemption, Start};
use crate::policy::Choice;
use crate::reason::Reason;

/// The most new preemptors in one cycle. Each preemption brings another cycle, which takes up the rest.
const PREEMPTORS_IN_A_CYCLE: u32 = 100;

pub struct Pass<'c, 'a> {
    pub cycle: &'c mut Cycle<'a>,
    pub decisions: Decisions,
    /// The preemptions that this pass has decided.
    pub evicted: Vec<Evicted<'a>>,
    /// How many more searches for room may fail, by the backfill depth.
    pub tries_left: u32,
    /// How many more tasks may be booked, by the reservation depth.
    pub bookings_left: u32,
    pub preemptors_left: u32,
    pub lowest_preemptible_tier: Option<u32>,
    /// Partitions in which a job already waits for room.
    pub contended: HashSet<&'a str>,
    /// Pools in which a job was booked for its weighted priority.
    pub protected_pools: HashSet<usize>,
    /// The job being tried was moved ahead for its long wait, so it is booked even if its pool has a booking.
    pub is_promoted: bool,
}

/// What a task can do in one partition.
pub enum Step<'a> {
    Start(Placement),
    Preempt(Eviction<'a>),
    Book(Slot<'a>),
    Wait(Reason),
}

#[derive(Default)]
pub struct Decisions {
    pub starts: Vec<Start>,
    pub preemptions: Vec<Preemption>,
    /// `None` where a job gave its booking up for something better in another partition.
    pub bookings: Vec<Option<Booking>>,
}

impl<'c, 'a> Pass<'c, 'a> {
    pub fn new(cycle: &'c mut Cycle<'a>) -> Self {
        let snapshot = cycle.snapshot;
        let preemptible = snapshot.attempts.values().filter_map(|attempt| preemptibility(snapshot, attempt));
        Self {
            cycle,
            decisions: Decisions::default(),
            evicted: Vec::new(),
            tries_left: snapshot.settings.backfill_depth.max(1),
            bookings_left: snapshot.settings.reservation_depth,
            preemptors_left: PREEMPTORS_IN_A_CYCLE,
            lowest_preemptible_tier: preemptible.map(|(_, tier)| tier).min(),
            contended: HashSet::default(),
            protected_pools: HashSet::default(),
            is_promoted: false,
        }
    }

    pub fn start(&mut self, candidate: &mut Candidate, task: TaskId, choice: &Choice<'a>, placement: Placement) {
        let holder = self.holder(task, choice, &placement, self.cycle.cluster.now);
        self.cycle.cluster.hold(holder, &placement.shares, &[]);
        self.count(choice, &placement);
        candidate.take(task.index);
        candidate.started += 1;
        let terms = choice.terms(placement.time_limit, placement.rate);
        self.decisions.starts.push(Start { task, terms, shares: by_part(placement) });
    }

    /// Takes the victims and books the preemptor. Its reason names `stopping` if there is no new victim.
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
        let placement = placement.into_booking(&self.cycle.cluster);
        for victim in &victims {
            self.cycle.cluster.evict(victim.holder, victim.gone_by, task);
            let (requeue, grace) = (victim.requeue, victim.grace);
            self.decisions.preemptions.push(Preemption { victim: victim.attempt.id, preemptor: task, requeue, grace });
        }
        let booked = self.holder(task, choice, &placement, start);
        let mut placeholder = Holder { is_placeholder: true, ..booked };
        (placeholder.window.start, placeholder.window.end) = (self.cycle.cluster.now, start);
        let holder = self.cycle.cluster.hold(booked, &placement.shares, &placement.wants);
        self.cycle.cluster.hold(placeholder, &placement.shares, &[]);
        self.count(choice, &placement);
        if !victims.is_empty() {
            self.evicted.push(Evicted { shape: choice.shape.clone(), eviction, holder });
        }

        candidate.take(task.index);
        candidate.preempting += 1;
        let victim = victims.iter().map(|victim| victim.attempt.id.task.job).min().unwrap_or(stopping);
        let reason = Reason::Preempting { need: choice.shape.need(), victim };
        candidate.waits(WaitReason { route, reason, start: Some(start) });
        self.record_booking(task, choice, start, placement);
    }

    pub fn book(&mut self, candidate: &mut Candidate, task: TaskId, route: usize, choice: &Choice<'a>, slot: Slot) {
        let first = self.contended.insert(&choice.partition.name);
        let reason = slot_reason(self.cycle, candidate.job, choice, &slot, first);
        candidate.waits(WaitReason { route, reason, start: Some(slot.start) });
        let holder = Holder {
            has_fixed_end: has_fixed_start(self.cycle, &slot),
            ..self.holder(task, choice, &slot.placement, slot.start)
        };
        let placement = slot.placement.into_booking(&self.cycle.cluster);
        let holder = self.cycle.cluster.hold(holder, &placement.shares, &placement.wants);
        candidate.booking = Some((self.decisions.bookings.len(), holder));
        self.bookings_left -= 1;
        self.record_booking(task, choice, slot.start, placement);
    }

    /// Takes a booking off its nodes, to be given up or put back.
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
            has_fixed_end: false,
            exclusive: choice.shape.demand.exclusive,
            gpu_resource: &choice.partition.gpu_resource,
            attempt: None,
            leaving: false,
            preemptor: None,
            is_placeholder: false,
        }
    }

    /// Counts a task against its limits and its budget.
    fn count(&mut self, choice: &Choice<'a>, placement: &Placement) {
        self.cycle.group_usage.add(&choice.groups, &placement.shares);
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
