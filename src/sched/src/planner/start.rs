//! Finds room for a job to start now.

use hpcq_types::Seconds;

use super::cycle::Cycle;
use super::fit::fit;
use super::placement::{Miss, Placement};
use crate::cluster::{OpenMember, Pool, View, Window};
use crate::policy::Choice;

/// Room for the full time limit, or else for the longest that the job's minimum time allows, found by bisection.
pub fn find_start<'a>(cycle: &Cycle<'a>, choice: &Choice<'a>, past_failures: PastFailures) -> Result<Placement, Miss> {
    let full = find_start_for(cycle, choice, choice.time_limit, past_failures);
    if full.is_ok() || choice.shortest == choice.time_limit {
        return full;
    }
    let mut best = find_start_for(cycle, choice, choice.shortest, past_failures)?;
    let mut too_long = choice.time_limit;
    while too_long.0 - best.time_limit.0 > 1 {
        let middle = Seconds(best.time_limit.0.midpoint(too_long.0));
        match find_start_for(cycle, choice, middle, past_failures) {
            Ok(longer) => best = longer,
            Err(_) => too_long = middle,
        }
    }
    Ok(best)
}

fn find_start_for<'a>(
    cycle: &Cycle<'a>,
    choice: &Choice<'a>,
    time_limit: Seconds,
    past_failures: PastFailures,
) -> Result<Placement, Miss> {
    let (shape, now) = (&choice.shape, cycle.cluster.now);
    let outside = shape.pool.reservation.is_some_and(|own| now < own.start || now + time_limit > own.end);
    if outside || past_failures == PastFailures::Valid && time_limit >= shape.no_room_for.get() {
        return Err(Miss::NoRoom);
    }

    let (mut open, nodes) = (shape.pool.open.borrow_mut(), shape.demand.min_nodes as usize);
    if open.len() >= nodes {
        open.retain_mut(|member| is_still_open(cycle, &shape.pool, member));
    }
    // Backfill: only what stays free for the whole time limit counts, so a start never delays a booking.
    let (view, gpus) = (View::of(cycle.cluster.window(now, time_limit)), shape.demand.fewest_gpus_on_a_node());
    let likely = open.iter().filter(|member| member.free_gpus >= gpus);
    let mut offers = Vec::new();
    if likely.clone().take(nodes).count() == nodes {
        offers.extend(likely.filter_map(|it| shape.offer(&cycle.cluster, &shape.pool.ready[it.position], view)));
    }
    cycle.prefer_previous_nodes(&mut offers, now);
    let found = fit(cycle, choice, &mut offers, (view, time_limit));
    if matches!(found, Err(Miss::NoRoom)) {
        shape.no_room_for.set(shape.no_room_for.get().min(time_limit));
    }
    found
}

/// Whether a member has a free core now. It is looked at again only if its load has changed.
fn is_still_open(cycle: &Cycle, pool: &Pool, member: &mut OpenMember) -> bool {
    let version = cycle.cluster.versions[member.host];
    if member.version.replace(version) == Some(version) {
        return true;
    }
    let instant = Window { start: cycle.cluster.now, end: cycle.cluster.now + Seconds(1) };
    let room = pool.room(&cycle.cluster, &pool.ready[member.position], View::of(instant));
    member.free_gpus = room.gpus;
    (room.cpus > 0 || room.sharable) && room.pods > 0
}

/// Whether it still holds that a shape found no room earlier in the cycle. It does not while the job's own booking is
/// lifted.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum PastFailures {
    Valid,
    Stale,
}
