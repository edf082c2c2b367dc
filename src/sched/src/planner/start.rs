//! Finds room for a job to start now.

use hpcq_types::Seconds;

use super::cycle::Cycle;
use super::fit::{fit, prefer_previous_nodes};
use super::placement::{Found, Miss};
use crate::policy::Choice;

/// Room for the full time limit, or else for the longest that the job's minimum time allows, found by bisection.
pub fn find_start(cycle: &Cycle, choice: &Choice, past_failures: PastFailures) -> Found {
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

fn find_start_for(cycle: &Cycle, choice: &Choice, time_limit: Seconds, past_failures: PastFailures) -> Found {
    let (shape, now) = (&choice.shape, cycle.cluster.now);
    let outside = shape.pool.reservation.is_some_and(|own| !own.spans(now, time_limit));
    if outside || past_failures == PastFailures::Valid && time_limit >= shape.no_room_for.get() {
        return Err(Miss::NoRoom);
    }

    // Backfill: only what stays free for the whole time limit counts, so a start never delays a booking.
    let view = cycle.view(shape.pool.window(&cycle.cluster, now, time_limit));
    // Jobs that want other licences share the shape, so it must not remember this failure.
    if view.shortage(choice.licenses).is_some() {
        return Err(Miss::NoRoom);
    }

    let (nodes, gpus) = (shape.demand.min_nodes as usize, shape.demand.fewest_gpus_on_a_node());
    let open = shape.pool.open_members(&cycle.cluster, nodes);
    let likely = open.iter().filter(|member| member.free_gpus >= gpus);
    let mut offers = Vec::new();
    if likely.clone().take(nodes).count() == nodes {
        offers.extend(likely.filter_map(|member| shape.offer(&shape.pool.ready[member.position], view)));
    }
    prefer_previous_nodes(&mut offers, view);
    let found = fit(cycle, choice, &mut offers, view, time_limit);
    if matches!(found, Err(Miss::NoRoom)) {
        shape.no_room_for.set(shape.no_room_for.get().min(time_limit));
    }
    found
}

/// Whether it still holds that a shape found no room earlier in the cycle. It does not while the job's own booking is
/// lifted.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum PastFailures {
    Valid,
    Stale,
}
