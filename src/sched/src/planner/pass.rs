//! The state of one pass through the queue. It records each decision in the plan, and in what later jobs see.

use std::collections::BTreeMap;

use foldhash::HashSet;
use hpcq_types::{Instant, JobId, Name, TaskId, Terms};

use super::book::{Slot, has_fixed_start, slot_reason};
use super::candidate::Candidate;
use super::cycle::Cycle;
use super::placement::Placement;
use super::preempt::Eviction;
use super::queue::Entry;
use super::resume::plan_resumption;
use crate::cluster::{Holder, HolderId, Tenant, Window, preemptibility};
use crate::model::{Booking, Node, Preemption, Start};
use crate::policy::Budgets;
use crate::policy::Choice;
use crate::reason::Reason;

/// The most new preemptors in one cycle. Each preemption brings another cycle, which takes up the rest.
const PREEMPTORS_IN_A_CYCLE: u32 = 100;

pub struct Pass<'c, 'a> {
    pub cycle: &'c mut Cycle<'a>,
    /// By holder, which is the order in which they were made.
    pub bookings: BTreeMap<HolderId, Booking>,
    /// The preemptions that this pass has decided, each with the first holder that its preemptor got.
    pub evictions: Vec<(HolderId, Eviction<'a>)>,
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
    /// Licences for which one was.
    pub protected_licenses: HashSet<Name>,
    /// Users who have such a booking. It is kept only while the queue is flooded.
    pub protected_users: Option<HashSet<&'a str>>,
}

/// A task that is being tried in one partition.
#[derive(Clone, Copy)]
pub struct Trial<'t, 'a> {
    pub task: TaskId,
    pub entry: &'t Entry<'a>,
    pub choice: &'t Choice<'a>,
}

/// What a task can do in one partition.
pub enum Step<'a> {
    Start(Placement),
    Preempt(Eviction<'a>),
    Book(Slot<'a>),
    Wait(Reason),
}

impl<'c, 'a> Pass<'c, 'a> {
    pub fn new(cycle: &'c mut Cycle<'a>) -> Self {
        let snapshot = cycle.snapshot;
        let preemptible = snapshot.attempts.values().filter_map(|attempt| preemptibility(snapshot, attempt));
        Self {
            cycle,
            bookings: BTreeMap::new(),
            evictions: Vec::new(),
            tries_left: snapshot.settings.backfill_depth.max(1),
            bookings_left: snapshot.settings.reservation_depth,
            preemptors_left: PREEMPTORS_IN_A_CYCLE,
            lowest_preemptible_tier: preemptible.map(|(_, tier)| tier).min(),
            contended: HashSet::default(),
            protected_pools: HashSet::default(),
            protected_licenses: HashSet::default(),
            protected_users: None,
        }
    }

    pub fn start(&mut self, candidate: &mut Candidate, trial: Trial<'_, 'a>, placement: Placement) {
        let holder = self.holder(trial, &placement, self.cycle.cluster.now);
        self.cycle.cluster.hold(holder, &placement.shares, &[]);
        self.count(trial.choice, &placement);
        candidate.take(trial.task.index);
        candidate.started += 1;
        let mut start = start_of(trial, placement, &self.cycle.budgets);
        // The script runs on the first node.
        if let Some(wanted) = &trial.choice.request.rules.batch {
            let suits = |node: &Node| wanted.matches(&|feature| node.has_feature(feature));
            let mut own = start.shares.iter().take_while(|share| share.component == 0);
            let first = own.position(|share| self.cycle.snapshot.nodes.get(&share.node).is_some_and(suits));
            first.into_iter().for_each(|first| start.shares[..=first].rotate_right(1));
        }
        self.cycle.plan.starts.push(start);
    }

    /// Takes the victims and books the preemptor. Its reason names `stopping` if there is no new victim.
    pub fn preempt(&mut self, candidate: &mut Candidate, trial: Trial<'_, 'a>, found: Eviction<'a>, stopping: JobId) {
        let (preemptor, start) = (trial.task, found.start);
        let placement = found.placement.clone().into_booking(&self.cycle.cluster);
        for victim in &found.victims {
            self.cycle.cluster.evict(victim.holder, victim.gone_by, preemptor);
            let (requeue, suspend, grace) = (victim.requeue, victim.rest.is_some(), victim.grace);
            self.cycle.plan.preemptions.push(Preemption {
                victim: victim.attempt.id,
                preemptor,
                requeue,
                suspend,
                grace,
            });
        }
        self.count(trial.choice, &placement);
        let (booked, shares) = (self.holder(trial, &placement, start), placement.shares.clone());
        let victim = found.victims.iter().map(|victim| victim.attempt.id.task.job).min().unwrap_or(stopping);
        let holder = self.add_booking(trial, booked, placement, Some(victim));
        let window = Window { start: self.cycle.cluster.now, end: start };
        self.cycle.cluster.hold(Holder { window, is_placeholder: true, ..booked }, &shares, &[]);
        for rest in found.victims.iter().filter_map(|victim| victim.rest) {
            plan_resumption(self.cycle, rest, Some(preemptor));
        }

        candidate.take(preemptor.index);
        candidate.preempting += 1;
        candidate.waits(trial.entry.waits(Reason::Preempting { need: trial.choice.shape.need(), victim }, Some(start)));
        self.evictions.extend((!found.victims.is_empty()).then_some((holder, found)));
    }

    pub fn book(&mut self, candidate: &mut Candidate, trial: Trial<'_, 'a>, slot: Slot) {
        let reason = self.cycle.lacks_license(trial.choice).unwrap_or_else(|| {
            let first = self.contended.insert(&trial.choice.partition.name);
            slot_reason(self.cycle, candidate.job, trial.choice, &slot, first)
        });
        candidate.waits(trial.entry.waits(reason, Some(slot.start)));
        let has_fixed_end = has_fixed_start(self.cycle, &slot);
        let holder = Holder { has_fixed_end, ..self.holder(trial, &slot.placement, slot.start) };
        let placement = slot.placement.into_booking(&self.cycle.cluster);
        candidate.booking = Some(self.add_booking(trial, holder, placement, None));
        self.bookings_left = self.bookings_left.saturating_sub(1);
    }

    /// Takes a job's booking off its nodes, to be given up or put back.
    pub fn lift(&mut self, candidate: &mut Candidate) -> Option<(HolderId, Booking)> {
        let (holder, booking) = self.bookings.remove_entry(&candidate.booking.take()?)?;
        self.cycle.cluster.lift(holder, &booking.shares);
        self.bookings_left += 1;
        Some((holder, booking))
    }

    pub fn put_back(&mut self, candidate: &mut Candidate, holder: HolderId, booking: Booking) {
        self.cycle.cluster.put_back(holder, &booking.shares);
        self.bookings.insert(holder, booking);
        self.bookings_left -= 1;
        candidate.booking = Some(holder);
    }

    fn holder(&self, Trial { task, choice, .. }: Trial<'_, 'a>, placement: &Placement, start: Instant) -> Holder<'a> {
        let window = choice.shape.pool.window(&self.cycle.cluster, start, placement.time_limit);
        let (exclusive, gpu_resource) = (choice.shape.demand.exclusive, &choice.partition.gpu_resource);
        let licenses = Some(choice.licenses).filter(|licenses| !licenses.is_empty());
        let tenant = Tenant::of_job(choice.user, choice.request);
        Holder { job: task.job, window, exclusive, tenant, gpu_resource, licenses, ..Holder::default() }
    }

    /// Counts a task against its limits and its budget.
    fn count(&mut self, choice: &Choice<'a>, placement: &Placement) {
        self.cycle.group_usage.add(&choice.groups, &placement.shares);
        self.cycle.budgets.commit(choice, placement.rates.over(placement.time_limit));
    }

    fn add_booking(
        &mut self,
        trial: Trial,
        holder: Holder<'a>,
        placement: Placement,
        victim: Option<JobId>,
    ) -> HolderId {
        let id = self.cycle.cluster.hold(holder, &placement.shares, &placement.wants);
        let Start { task, terms, shares } = start_of(trial, placement, &self.cycle.budgets);
        self.bookings.insert(id, Booking { task, start: holder.window.start, terms, shares, victim });
        id
    }
}

fn start_of(Trial { task, choice, .. }: Trial, placement: Placement, budgets: &Budgets) -> Start {
    let Placement { mut shares, time_limit, rates, .. } = placement;
    shares.sort_by_key(|share| share.component);
    if let [only] = &mut shares[..] {
        (only.rate, only.gpu_rate) = (0, 0);
    }
    let (gpu_rate, above) = (rates.gpus, budgets.above(choice.account));
    Start { task, terms: Terms { gpu_rate, above, ..choice.terms(time_limit, rates.cores) }, shares }
}
