//! Finding the earliest later time at which a job has room.

use std::cmp::Reverse;

use hpcq_types::{Instant, Job, Reservation};

use super::Cycle;
use super::fit::{Miss, Placement};
use crate::cluster::{HolderId, Member, View};
use crate::policy::{Catalog, Choice, Named};
use crate::reason::{Reason, Release, Reserved};
use crate::shape::placement::{Offer, Supply};

pub struct Slot<'a> {
    pub start: Instant,
    pub placement: Placement,
    pub cause: Cause<'a>,
    /// The reason to give if only the job's wish for locality keeps it from starting sooner.
    pub sooner_apart: Option<Reason>,
}

/// What makes room at some time.
#[derive(Clone, Copy)]
pub enum Cause<'a> {
    Release(HolderId),
    /// Once this booking has its ids, a job can no longer get them first.
    Seated(HolderId),
    ReservationEnds(&'a Reservation),
    OwnReservationBegins(&'a Reservation),
}

/// What each ready member offered when it was last looked at. Until its next opening it can only offer less.
struct Sweep<'s, 'a> {
    cycle: &'s Cycle<'a>,
    choice: &'s Choice<'a>,
    offers: Vec<Option<Offer<'s>>>,
    /// Before then it offers nothing. This spares a node with hundreds of jobs a search at each one's end.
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
        let new = shape.offer(cluster, &shape.pool.ready[member], View::of(window)).map(|mut new| {
            let unchanged = old.filter(|old| old.portion == new.portion);
            new.rank.free_from = unchanged.map_or(Reverse(at), |old| old.rank.free_from);
            new
        });
        old.iter().for_each(|old| self.supply.remove(old.portion));
        new.iter().for_each(|new| self.supply.add(new.portion));
        self.offers[member] = new;

        let Member { host, hardware, .. } = &shape.pool.ready[member];
        let timeline = &cluster.hosts[*host].timeline;
        if new.is_none() && timeline.is_long() {
            let too_full = |load| shape.demand.portion(hardware, hardware.less(load)).is_none();
            self.full_until[member] = timeline.full_until(window, shape.pool.gpu_resource, too_full);
        }
    }

    fn fit(&mut self, at: Instant) -> Result<Placement, Miss> {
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
        self.cycle.favour_promised(&mut offers, at);
        let view = View::of(self.cycle.cluster.window(at, self.choice.time_limit));
        self.cycle.fit(self.choice, &mut offers, (view, self.choice.time_limit))
    }
}

impl<'a> Cycle<'a> {
    /// Sweeps through the times at which a node gains room, keeping a total that says when a fit is worth trying.
    pub(super) fn find_slot(&self, choice: &Choice<'a>, latest: Instant) -> Result<Slot<'a>, Reason> {
        let (pool, now) = (&choice.shape.pool, self.cluster.now);
        let earliest = pool.reservation.map_or(now, |own| own.start.max(now));
        let (offers, full_until) = (vec![None; pool.ready.len()], vec![earliest; pool.ready.len()]);
        let mut sweep = Sweep { cycle: self, choice, offers, full_until, supply: Supply::default() };
        let mut openings = Vec::with_capacity(pool.ready.len());
        for (position, member) in pool.ready.iter().enumerate() {
            sweep.look(position, earliest);
            let host = &self.cluster.hosts[member.host];
            let releases = host.timeline.releases().map(|(at, holder)| (at, Cause::Release(holder)));
            let ends = pool.foreign_reservations(host).map(|held| (held.end, Cause::ReservationEnds(held)));
            let seatings = host.forecasts().map(|(at, holder)| (at, Cause::Seated(holder)));
            let later = releases
                .chain(ends)
                .chain(seatings)
                .filter(|(at, _)| earliest < *at && *at < Instant::NEVER && *at <= latest);
            openings.extend(later.map(|(at, cause)| (at, position, cause)));
            if let Some(own) = pool.reservation.filter(|_| position == 0 && now < earliest && earliest <= latest) {
                openings.push((earliest, position, Cause::OwnReservationBegins(own)));
            }
        }
        openings.sort_by_key(|(at, ..)| *at);

        let mut obstacle = Reason::Resources { need: choice.shape.need(), release: None };
        for together in openings.chunk_by(|left, right| left.0 == right.0) {
            let (start, _, first_cause) = together[0];
            if let Some(own) = pool.reservation.filter(|own| start + choice.time_limit > own.end) {
                obstacle = Reason::ReservationTooShort { reservation: own.label(), end: own.end };
                break;
            }
            together.iter().for_each(|(_, member, _)| sweep.look(*member, start));
            match sweep.fit(start) {
                Ok(placement) => {
                    let is_used = |member: usize| {
                        let name = &self.cluster.hosts[pool.ready[member].host].node.name;
                        placement.shares.binary_search_by_key(&name, |share| &share.node).is_ok()
                    };
                    let cause = together.iter().find(|(_, member, _)| is_used(*member)).map_or(first_cause, |it| it.2);
                    return Ok(Slot { start, placement, cause, sooner_apart: None });
                }
                Err(Miss::Allowance(reason)) => return Err(reason),
                Err(Miss::Size(breach)) => obstacle = Reason::Limit(breach),
                Err(Miss::NoRoom) => {}
            }
        }
        Err(obstacle)
    }

    /// Whether the time of a slot stays put as the clock moves.
    pub(super) fn is_firm(&self, slot: &Slot) -> bool {
        match slot.cause {
            Cause::Release(holder) | Cause::Seated(holder) => self.cluster.holder(holder).firm,
            Cause::ReservationEnds(_) | Cause::OwnReservationBegins(_) => true,
        }
    }

    /// `first` says that no job is ahead of this one in its partition.
    pub(super) fn slot_reason(&self, job: &Job, choice: &Choice<'a>, slot: &Slot, first: bool) -> Reason {
        if let Some(reason) = &slot.sooner_apart {
            return reason.clone();
        }
        match slot.cause {
            Cause::Release(holder) => {
                let holder = self.cluster.holder(holder);
                let need = choice.shape.need();
                let release =
                    Some(Release { job: holder.job, own: holder.job == job.id, at: holder.firm.then_some(slot.start) });
                match first && holder.window.start == self.cluster.now {
                    true => Reason::Resources { need, release },
                    false => Reason::Priority { need, release },
                }
            }
            Cause::Seated(_) => Reason::Priority { need: choice.shape.need(), release: None },
            Cause::ReservationEnds(last) => Reason::NodesReserved(self.reserved(job, choice, slot, last).into()),
            Cause::OwnReservationBegins(own) => Reason::ReservationAhead { reservation: own.label(), start: own.start },
        }
    }

    /// The reservation that ends last sets the time of a slot, but it may be an earlier one that stops the job now.
    fn reserved(&self, job: &Job, choice: &Choice<'a>, slot: &Slot, last: &Reservation) -> Reserved {
        let hosts = slot.placement.shares.iter().filter_map(|share| self.cluster.host_named(&share.node));
        let on_its_nodes = hosts.flat_map(|host| choice.shape.pool.foreign_reservations(&self.cluster.hosts[host]));
        let before = on_its_nodes.filter(|held| held.start < last.start);
        let first = before.min_by_key(|held| (held.start, &held.name)).unwrap_or(last);

        // A job that names no account would be given one that the reservation admits.
        let is_open = |held: &&Reservation| {
            let admits = |account| Catalog(self.snapshot).is_guest(held, &job.user, account);
            let mut own = self.snapshot.accounts.values().filter(|account| account.users.contains(&job.user));
            admits(choice.account) || job.request.account.is_none() && !held.accounts.is_empty() && own.any(admits)
        };
        Reserved {
            reservation: first.label(),
            start: first.start,
            end: first.end,
            begun: first.start <= self.cluster.now,
            last: (first.name != last.name).then(|| (last.label(), last.end)),
            open: [first, last].into_iter().find(is_open).map(Named::label),
        }
    }
}
