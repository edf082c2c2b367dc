//! The later times at which a pool's nodes gain room, in order.

use std::borrow::Cow;

use hpcq_types::{Instant, Reservation};
use itertools::Itertools;

use crate::cluster::{Cluster, HolderId, OVER_A_WEEK, Pool};

/// A booking is not sought beyond this many occurrences of a reservation.
const MOST_OCCURRENCES: usize = 400;

/// What makes room at some time.
#[derive(Clone, Copy)]
pub enum Cause<'a> {
    Release(HolderId),
    /// This booking begins and gets its ids, so a job that starts later can no longer take them.
    IdsAssigned(HolderId),
    ReservationEnds(&'a Reservation),
    OwnReservationBegins(&'a Reservation),
}

/// When, and on which of the pool's ready members.
pub type Opening<'a> = (Instant, usize, Cause<'a>);

pub struct Openings<'a> {
    /// In order of time.
    single: Vec<Opening<'a>>,
    /// In order of time, each with an index into `repeating`. There would be too many to list for each member.
    repeats: Vec<(Instant, usize)>,
    repeating: Vec<(Cause<'a>, Vec<usize>)>,
}

impl<'a> Openings<'a> {
    /// Those after `earliest` and up to `latest`, and the start of the pool's own reservation if that is `earliest`.
    /// `freed` has the times at which licences cease to be short.
    pub fn new(
        cluster: &Cluster<'a>,
        pool: &Pool<'a>,
        freed: impl Iterator<Item = (Instant, HolderId)>,
        earliest: Instant,
        latest: Instant,
    ) -> Self {
        let is_later = |at| earliest < at && at < Instant::NEVER && at <= latest;
        let mut single = Vec::with_capacity(pool.ready.len());
        let mut repeating = Vec::<(Cause, Vec<usize>)>::new();
        for (position, member) in pool.ready.iter().enumerate() {
            let host = &cluster.hosts[member.host];
            let releases = host.timeline.releases().map(|(at, holder)| (at, Cause::Release(holder)));
            let foreign = pool.foreign_reservations(host).map(|held| held.reservation);
            let once = foreign.clone().filter(|held| held.repeat.is_none());
            let ends = once.map(|held| (held.end, Cause::ReservationEnds(held)));
            let assignments = host.predicted_starts().map(|(at, holder)| (at, Cause::IdsAssigned(holder)));
            let later = releases.chain(ends).chain(assignments).filter(|(at, _)| is_later(*at));
            single.extend(later.map(|(at, cause)| (at, position, cause)));
            if let Some(own) =
                pool.reservation.filter(|_| position == 0 && cluster.now < earliest && earliest <= latest)
            {
                single.push((earliest, position, Cause::OwnReservationBegins(own)));
            }
            for held in foreign.filter(|held| held.repeat.is_some()) {
                let is_same = |cause: &Cause| matches!(cause, Cause::ReservationEnds(it) if it.name == held.name);
                match repeating.iter_mut().find(|(cause, _)| is_same(cause)) {
                    Some((_, members)) => members.push(position),
                    None => repeating.push((Cause::ReservationEnds(held), vec![position])),
                }
            }
        }
        let freed = freed.filter(|(at, _)| is_later(*at) && !pool.ready.is_empty());
        single.extend(freed.map(|(at, holder)| (at, 0, Cause::Release(holder))));
        single.sort_by_key(|(at, ..)| *at);
        let own = pool.reservation.filter(|own| own.repeat.is_some());
        repeating.extend(own.map(|own| (Cause::OwnReservationBegins(own), (0..pool.ready.len()).collect())));

        // Once all else is over, each week is like the one before.
        let horizon = single.last().map_or(earliest, |(at, ..)| *at) + OVER_A_WEEK + OVER_A_WEEK;
        let mut repeats = Vec::new();
        for (index, (cause, _)) in repeating.iter().enumerate() {
            let (Cause::ReservationEnds(held) | Cause::OwnReservationBegins(held)) = *cause else { continue };
            let is_own = matches!(cause, Cause::OwnReservationBegins(_));
            let times = held.occurrences(earliest).map(|(start, end)| if is_own { start } else { end });
            let times = times.take(MOST_OCCURRENCES).take_while(|at| *at <= horizon).filter(|at| is_later(*at));
            repeats.extend(times.map(|at| (at, index)));
        }
        repeats.sort_unstable();
        Self { single, repeats, repeating }
    }

    /// Each item has all those of one time, and is not empty.
    pub fn by_time(&self) -> impl Iterator<Item = Cow<'_, [Opening<'a>]>> {
        let single = self.single.chunk_by(|left, right| left.0 == right.0).map(Cow::Borrowed);
        let repeats = self.repeats.iter().map(|&(at, index)| {
            let (cause, members) = &self.repeating[index];
            members.iter().map(|member| (at, *member, *cause)).collect::<Cow<[_]>>()
        });
        let merged = single.merge_by(repeats.filter(|it| !it.is_empty()), |left, right| left[0].0 <= right[0].0);
        merged.coalesce(|left, right| match left[0].0 == right[0].0 {
            true => Ok([left, right].concat().into()),
            false => Err((left, right)),
        })
    }
}
