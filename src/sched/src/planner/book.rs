//! Finds the earliest later time at which a job has room, and words why it waits until then.

use std::cmp::Reverse;

use hpcq_types::{Instant, Job, Reservation, Seconds};

use super::cycle::{Cycle, too_short};
use super::fit::{fit, prefer_previous_nodes};
use super::openings::{Cause, Openings};
use super::placement::{Found, Miss, Placement};
use crate::catalog::{Catalog, Named};
use crate::cluster::{Member, View};
use crate::policy::Choice;
use crate::reason::{Reason, Release, Reserved};
use crate::shape::node_choice::{Offer, Supply};

/// A future start, and where it would be.
pub struct Slot<'a> {
    pub start: Instant,
    pub placement: Placement,
    pub cause: Cause<'a>,
    /// The reason to give, if only the job's preferred locality keeps it from starting sooner.
    pub locality_reason: Option<Reason>,
}

/// What each ready member offered when it was last looked at. It can only offer less until it next gains room.
struct Sweep<'s, 'a> {
    cycle: &'s Cycle<'a>,
    choice: &'s Choice<'a>,
    offers: Vec<Option<Offer<'s>>>,
    /// For each member, a time before which it offers nothing. This spares a node with hundreds of jobs a search at the
    /// end of each.
    full_until: Vec<Instant>,
    supply: Supply,
}

impl Sweep<'_, '_> {
    fn look(&mut self, member: usize, at: Instant) {
        if at < self.full_until[member] {
            return;
        }
        let (cluster, shape) = (&self.cycle.cluster, &self.choice.shape);
        let window = shape.pool.window(cluster, at, self.choice.time_limit);
        let old = self.offers[member];
        let new = shape.offer(&shape.pool.ready[member], View::new(cluster, window)).map(|mut new| {
            let unchanged = old.filter(|old| old.portion == new.portion);
            new.rank.free_from = unchanged.map_or(Reverse(at), |old| old.rank.free_from);
            new
        });
        old.iter().for_each(|old| self.supply -= old.supply());
        new.iter().for_each(|new| self.supply += new.supply());
        self.offers[member] = new;

        let Member { host, hardware, .. } = &shape.pool.ready[member];
        let timeline = &cluster.hosts[*host].timeline;
        if new.is_none() && timeline.is_long() {
            let too_full = |load| shape.demand.portion(hardware, hardware.less(load)).is_none();
            self.full_until[member] = timeline.full_until(window, shape.pool.gpu_resource, too_full);
        }
    }

    fn fit(&mut self, at: Instant) -> Found {
        let shape = &self.choice.shape;
        if !self.supply.covers(&shape.demand) || !shape.parts_have_offers(self.offers.iter().flatten()) {
            return Err(Miss::NoRoom);
        }
        for member in 0..self.offers.len() {
            if self.offers[member].is_some() {
                self.look(member, at);
            }
        }
        let mut offers: Vec<_> = self.offers.iter().flatten().copied().collect();
        let view = self.cycle.view(shape.pool.window(&self.cycle.cluster, at, self.choice.time_limit));
        prefer_previous_nodes(&mut offers, view);
        fit(self.cycle, self.choice, &mut offers, view, self.choice.time_limit)
    }
}

/// The first slot up to `latest`. It sweeps through the times at which a node gains room, and tries a fit only when the
/// offers add up to enough.
pub fn find_slot<'a>(cycle: &Cycle<'a>, choice: &Choice<'a>, latest: Instant) -> Result<Slot<'a>, Reason> {
    let (pool, now) = (&choice.shape.pool, cycle.cluster.now);
    let earliest = pool.reservation.and_then(|own| own.next_occurrence(now)).map_or(now, |(start, _)| start.max(now));
    let (offers, full_until) = (vec![None; pool.ready.len()], vec![earliest; pool.ready.len()]);
    let mut sweep = Sweep { cycle, choice, offers, full_until, supply: Supply::default() };
    (0..pool.ready.len()).for_each(|member| sweep.look(member, earliest));
    let shortages = cycle.cluster.licenses.shortages(choice.licenses, |_| false);
    let freed = shortages.iter().map(|shortage| (shortage.window.end, shortage.ended_by));

    let mut obstacle = Reason::Resources { need: choice.shape.need(), release: None };
    for together in Openings::new(&cycle.cluster, pool, freed, earliest, latest).by_time() {
        let (start, _, first_cause) = together[0];
        if let Some(own) = pool.reservation.filter(|own| !own.spans(start, choice.time_limit)) {
            if own.repeat.is_none() || own.start + choice.time_limit > own.end {
                return Err(too_short(own, now));
            }
            // Every member is looked at when the next occurrence begins.
            continue;
        }
        together.iter().for_each(|(_, member, _)| sweep.look(*member, start));
        let window = pool.window(&cycle.cluster, start, choice.time_limit);
        if shortages.iter().any(|shortage| shortage.window.meets(window)) {
            continue;
        }
        match sweep.fit(start) {
            Ok(placement) => {
                let is_used = |member: usize| placement.share_on(pool.ready[member].node).is_some();
                let cause = together.iter().find(|(_, member, _)| is_used(*member)).map_or(first_cause, |it| it.2);
                return Ok(Slot { start, placement, cause, locality_reason: None });
            }
            Err(Miss::Allowance(reason)) => return Err(reason),
            Err(Miss::Size(exceeded)) => obstacle = Reason::Limit(exceeded),
            Err(Miss::NoRoom) => {}
        }
    }
    Err(obstacle)
}

/// Whether the time of a slot stays the same as the clock moves.
pub fn has_fixed_start(cycle: &Cycle, slot: &Slot) -> bool {
    match slot.cause {
        Cause::Release(holder) | Cause::IdsAssigned(holder) => cycle.cluster.holder(holder).has_fixed_end,
        Cause::ReservationEnds(_) | Cause::OwnReservationBegins(_) => true,
    }
}

/// Why the job waits until its slot. `first` says that no job is ahead of it in its partition.
pub fn slot_reason<'a>(cycle: &Cycle<'a>, job: &Job, choice: &Choice<'a>, slot: &Slot, first: bool) -> Reason {
    if let Some(reason) = &slot.locality_reason {
        return reason.clone();
    }
    let need = choice.shape.need();
    match slot.cause {
        Cause::Release(holder) => {
            let holder = cycle.cluster.holder(holder);
            let at = holder.has_fixed_end.then_some(slot.start);
            let partition = holder.attempt.and_then(|attempt| cycle.snapshot.partitions.get(&attempt.terms.partition));
            let has_epilog = partition.is_some_and(|partition| partition.epilog > Seconds(0));
            let release = Some(Release { job: holder.job, own: holder.job == job.id, has_epilog, at });
            match first && holder.window.start == cycle.cluster.now {
                true => Reason::Resources { need, release },
                false => Reason::Priority { need, release },
            }
        }
        Cause::IdsAssigned(_) => Reason::Priority { need, release: None },
        Cause::ReservationEnds(last) => Reason::NodesReserved(reserved(cycle, job, choice, slot, last).into()),
        Cause::OwnReservationBegins(own) => Reason::ReservationAhead { reservation: own.label(), start: slot.start },
    }
}

/// The reservations to name in the reason. The one that ends last sets the slot's time, but an earlier one may be what
/// stops the job now.
fn reserved<'a>(cycle: &Cycle<'a>, job: &Job, choice: &Choice<'a>, slot: &Slot, last: &Reservation) -> Reserved {
    let hosts = slot.placement.shares.iter().filter_map(|share| cycle.cluster.host_named(&share.node));
    let on_its_nodes = hosts.flat_map(|host| choice.shape.pool.foreign_reservations(&cycle.cluster.hosts[host]));
    let (last_start, last_end) = last.next_occurrence(Instant(slot.start.0 - 1)).unwrap_or((last.start, last.end));
    let next = on_its_nodes.filter_map(|held| Some((held.next(cycle.cluster.now)?, held.reservation)));
    let before = next.map(|(it, held)| (it.start, it.end, held)).filter(|(start, ..)| *start < last_start);
    let (start, end, first) =
        before.min_by_key(|(start, _, held)| (*start, &held.name)).unwrap_or((last_start, last_end, last));

    // A job that names no account would be given one that the reservation admits.
    let is_open = |held: &&Reservation| {
        let admits = |account| Catalog(cycle.snapshot).may_use(held, &job.user, account);
        let mut own = cycle.snapshot.accounts.values().filter(|account| account.users.contains(&job.user));
        admits(choice.account) || job.request.account.is_none() && !held.accounts.is_empty() && own.any(admits)
    };
    Reserved {
        reservation: first.label(),
        start,
        end,
        begun: start <= cycle.cluster.now,
        last: (first.name != last.name || end != last_end).then(|| (last.label(), last_end)),
        open: [first, last].into_iter().find(is_open).map(Named::label),
    }
}
