//! Whether reservations that repeat ever leave a shape's nodes alone for long enough.

use std::ptr;

use hpcq_types::{Instant, Reservation, Seconds};

use super::Shape;
use crate::cluster::{Cluster, OVER_A_WEEK, Reserved, View};

/// A repeating reservation on nodes that the shape cannot do without, if those are never free for this time limit.
pub fn never_free_for<'a>(shape: &Shape, cluster: &Cluster<'a>, time_limit: Seconds) -> Option<&'a Reservation> {
    let repeats = |held: &Reserved| held.reservation.repeat.is_some();
    if time_limit <= shape.fits_between_repeats.get() || !cluster.reservations.iter().any(|held| repeats(held)) {
        return None;
    }
    let (mut closed, mut culprit, mut last) = (Vec::new(), None, (Vec::<&Reserved>::new(), true));
    for member in &shape.pool.ready {
        let own = shape.pool.foreign_reservations(&cluster.hosts[member.host]).filter(|held| repeats(held));
        // Neighbours mostly have the same reservations.
        if !own.clone().map(ptr::from_ref).eq(last.0.iter().copied().map(ptr::from_ref)) {
            let own: Vec<_> = own.collect();
            last = (own.clone(), has_gap(&own, cluster, shape.pool.with_hooks(time_limit)));
        }
        if !last.1 {
            closed.push(member.host);
            culprit = culprit.or(last.0.first().map(|held| held.reservation));
        }
    }
    let culprit = culprit.filter(|_| {
        let view = View::new(cluster, View::AFTER_ALL_WORK);
        let mut offers = shape.offers(view);
        offers.retain(|offer| closed.binary_search(&offer.member.host).is_err());
        shape.arrange(&shape.demand, &mut offers, view).is_none()
    });
    if culprit.is_none() {
        shape.fits_between_repeats.set(time_limit);
    }
    culprit
}

/// Whether a job could start now, or as an occurrence ends in the next fortnight, and meet none.
fn has_gap(all: &[&Reserved], cluster: &Cluster, span: Seconds) -> bool {
    let now = cluster.now;
    let ends = all.iter().flat_map(|held| {
        held.reservation
            .occurrences(now)
            .map(|(_, end)| end)
            .take_while(move |end| *end <= now + OVER_A_WEEK + OVER_A_WEEK)
    });
    let is_free = |start: Instant| !all.iter().any(|held| held.meets(cluster.window(start, span)));
    [now].into_iter().chain(ends).any(is_free)
}
