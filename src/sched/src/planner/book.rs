//! Finds the earliest later time at which a job has room, and words why it waits until then.

use std::cmp::Reverse;

use hpcq_types::{Instant, Job, Reservation};

use super::cycle::Cycle;
use super::fit::{fit, prefer_previous_nodes};
use super::placement::{Found, Miss, Placement};
use crate::catalog::{Catalog, Named};
use crate::cluster::{HolderId, Member, View};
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

/// What makes room at some time.
#[derive(Clone, Copy)]
pub enum Cause<'a> {
    Release(HolderId),
    /// This booking begins and gets its ids, so a job that starts later can no longer take them.
    IdsAssigned(HolderId),
    ReservationEnds(&'a Reservation),
    OwnReservationBegins(&'a Reservation),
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
        let window = cluster.window(at, self.choice.time_limit);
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
        let view = self.cycle.view(self.cycle.cluster.window(at, self.choice.time_limit));
        prefer_previous_nodes(&mut offers, view);
        fit(self.cycle, self.choice, &mut offers, view, self.choice.time_limit)
    }
}

/// The first slot up to `latest`. It sweeps through the times at which a node gains room, and tries a fit only when the
/// offers add up to enough.
pub fn find_slot<'a>(cycle: &Cycle<'a>, choice: &Choice<'a>, latest: Instant) -> Result<Slot<'a>, Reason> {
    let (pool, now) = (&choice.shape.pool, cycle.cluster.now);
    let earliest = pool.reservation.map_or(now, |own| own.start.max(now));
    let (offers, full_until) = (vec![None; pool.ready.len()], vec![earliest; pool.ready.len()]);
    let mut sweep = Sweep { cycle, choice, offers, full_until, supply: Supply::default() };
    let is_later = |at| earliest < at && at < Instant::NEVER && at <= latest;
    let mut openings = Vec::with_capacity(pool.ready.len());
    for (position, member) in pool.ready.iter().enumerate() {
        sweep.look(position, earliest);
        let host = &cycle.cluster.hosts[member.host];
        let releases = host.timeline.releases().map(|(at, holder)| (at, Cause::Release(holder)));
        let ends = pool.foreign_reservations(host).map(|held| (held.end, Cause::ReservationEnds(held)));
        let assignments = host.predicted_starts().map(|(at, holder)| (at, Cause::IdsAssigned(holder)));
        let later = releases.chain(ends).chain(assignments).filter(|(at, _)| is_later(*at));
        openings.extend(later.map(|(at, cause)| (at, position, cause)));
        if let Some(own) = pool.reservation.filter(|_| position == 0 && now < earliest && earliest <= latest) {
            openings.push((earliest, position, Cause::OwnReservationBegins(own)));
        }
    }
    let shortages = cycle.cluster.licenses.shortages(choice.licenses, |_| false);
    let freed = shortages.iter().filter(|shortage| is_later(shortage.window.end) && !pool.ready.is_empty());
    openings.extend(freed.map(|shortage| (shortage.window.end, 0, Cause::Release(shortage.ended_by))));
    openings.sort_by_key(|(at, ..)| *at);

    let mut obstacle = Reason::Resources { need: choice.shape.need(), release: None };
    for together in openings.chunk_by(|left, right| left.0 == right.0) {
        let (start, _, first_cause) = together[0];
        if let Some(own) = pool.reservation.filter(|own| start + choice.time_limit > own.end) {
            return Err(Reason::ReservationTooShort { reservation: own.label(), end: own.end });
        }
        together.iter().for_each(|(_, member, _)| sweep.look(*member, start));
        let window = cycle.cluster.window(start, choice.time_limit);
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
            let release = Some(Release { job: holder.job, own: holder.job == job.id, at });
            match first && holder.window.start == cycle.cluster.now {
                true => Reason::Resources { need, release },
                false => Reason::Priority { need, release },
            }
        }
        Cause::IdsAssigned(_) => Reason::Priority { need, release: None },
        Cause::ReservationEnds(last) => Reason::NodesReserved(reserved(cycle, job, choice, slot, last).into()),
        Cause::OwnReservationBegins(own) => Reason::ReservationAhead { reservation: own.label(), start: own.start },
    }
}

/// The reservations to name in the reason. The one that ends last sets the slot's time, but an earlier one may be what
/// stops the job now.
fn reserved<'a>(cycle: &Cycle<'a>, job: &Job, choice: &Choice<'a>, slot: &Slot, last: &Reservation) -> Reserved {
    let hosts = slot.placement.shares.iter().filter_map(|share| cycle.cluster.host_named(&share.node));
    let on_its_nodes = hosts.flat_map(|host| choice.shape.pool.foreign_reservations(&cycle.cluster.hosts[host]));
    let before = on_its_nodes.filter(|held| held.start < last.start);
    let first = before.min_by_key(|held| (held.start, &held.name)).unwrap_or(last);

    // A job that names no account would be given one that the reservation admits.
    let is_open = |held: &&Reservation| {
        let admits = |account| Catalog(cycle.snapshot).may_use(held, &job.user, account);
        let mut own = cycle.snapshot.accounts.values().filter(|account| account.users.contains(&job.user));
        admits(choice.account) || job.request.account.is_none() && !held.accounts.is_empty() && own.any(admits)
    };
    Reserved {
        reservation: first.label(),
        start: first.start,
        end: first.end,
        begun: first.start <= cycle.cluster.now,
        last: (first.name != last.name).then(|| (last.label(), last.end)),
        open: [first, last].into_iter().find(is_open).map(Named::label),
    }
}
