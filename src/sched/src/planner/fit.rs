//! Turns nodes' offers of room into shares that limits and budget allow.

use hpcq_types::{Name, Seconds};

use super::cycle::Cycle;
use super::placement::{Found, Miss, Placement};
use crate::billing::{self, Rates};
use crate::cluster::{Member, View};
use crate::number::to_u32;
use crate::policy::{Choice, gpu_types};
use crate::reason::{ExceededLimit, Fault, Reason};
use crate::shape::node_choice::Offer;
use crate::shape::{Demand, Placed, Totals};

/// Keeps a booking on the nodes that the last plan gave it, as long as its time stays the same. Other nodes might do as
/// well for that job, but would move the bookings behind it and make their estimates untrue.
pub fn prefer_previous_nodes(offers: &mut [Offer], view: View) {
    if view.previous_booking.is_some() {
        offers.iter_mut().for_each(|it| it.rank.penalty.0 = view.previous_share(it.member.node).is_none().into());
    }
}

/// Places the job on the preferred offers or, if policy objects to those, on cheaper or fewer ones.
pub fn fit(cycle: &Cycle, choice: &Choice, offers: &mut [Offer], view: View, time_limit: Seconds) -> Found {
    if view.shortage(choice.licenses).is_some() {
        return Err(Miss::NoRoom);
    }
    let demand = choice.shape.demand;
    let fit_as = |demand: &Demand, offers: &mut [Offer]| {
        allowed(cycle, choice, choice.shape.arrange(demand, offers, view).ok_or(Miss::NoRoom)?, time_limit)
    };
    let too_small = match fit_as(&demand, offers) {
        Err(Miss::Size(exceeded)) => exceeded.fault == Fault::TooSmall,
        Err(Miss::Allowance(_)) => false,
        settled => return settled,
    };
    let of_one_job = choice.limits.gpu_types().map(|(model, most)| (model, *most));
    let types_left: Vec<_> = of_one_job.chain(cycle.group_usage.gpu_types_left(&choice.groups)).collect();
    for Offer { member, rank, .. } in offers.iter_mut() {
        let Member { node, hardware, .. } = *member;
        let share = demand.share(node.name.clone(), hardware, demand.smallest_portion());
        let size = billing::rates(&choice.shape.pool, member, &share, demand.exclusive).cores.0;
        let size = size.saturating_add(u64::from(share.cpus_given()) + u64::from(share.gpus));
        let newly_held = cycle.group_usage.newly_held_by(&choice.groups, &node.name);
        // Nodes without GPUs of a limited type come first, and those with more than is left of one come last.
        let of_type = |(model, left): &(&Name, u64)| match gpu_types::held_on(node, &share, model) {
            gpus if gpus > *left => 1 << 32,
            gpus => gpus.min(1) << 16,
        };
        rank.penalty = (newly_held + types_left.iter().map(of_type).sum::<u64>(), if too_small { !size } else { size });
    }
    if !demand.widest || too_small {
        let cheapest = fit_as(&demand, offers);
        if too_small || demand.counts_nodes() || matches!(cheapest, Ok(_) | Err(Miss::NoRoom)) {
            return cheapest;
        }
        // A limit on nodes may still allow it on the largest ones.
        offers.iter_mut().for_each(|it| it.rank.penalty = ((!it.portion.gpus).into(), (!it.portion.tasks).into()));
        return fit_as(&demand, offers).or(cheapest);
    }

    // The most nodes of its range that policy allows, by bisection.
    let mut best = Err(Miss::NoRoom);
    let (mut fewest, mut most) = (demand.min_nodes, demand.max_nodes.min(to_u32(offers.len())));
    while fewest <= most {
        let max_nodes = fewest.midpoint(most);
        match fit_as(&Demand { max_nodes, ..demand }, offers) {
            Ok(placement) => (best, fewest) = (Ok(placement), max_nodes + 1),
            Err(Miss::NoRoom | Miss::Size(ExceededLimit { fault: Fault::TooSmall, .. })) => fewest = max_nodes + 1,
            Err(miss) => (best, most) = (best.or(Err(miss)), max_nodes - 1),
        }
    }
    best
}

/// Checks shares against limits and budget.
fn allowed(cycle: &Cycle, choice: &Choice, placed: Vec<Placed>, time_limit: Seconds) -> Found {
    let rates = placed.iter().fold(Rates::default(), |sum, placed| sum.combine(placed.rates, u64::saturating_add));
    let rates = rates.with_usage_factor(choice.qos);
    let wants = placed.iter().filter_map(|placed| Some((placed.host, placed.want?))).collect();
    let is_aligned = placed.iter().all(|placed| placed.misalignment == 0);
    let shares: Vec<_> = placed.into_iter().map(|placed| placed.share).collect();

    let (totals, marked) = (Totals::of(&shares), |exceeded| choice.shape.mark_exclusive(exceeded));
    let of_type = |model: &Name| gpu_types::held(cycle.snapshot, &shares, model);
    choice.limits.check(time_limit, totals, totals, &of_type).map_err(|exceeded| Miss::Size(marked(exceeded)))?;
    cycle.group_usage.admits(&choice.groups, &shares).map_err(|exceeded| match exceeded.fault {
        Fault::InUse => Miss::Allowance(Reason::Limit(marked(exceeded))),
        _ => Miss::Size(marked(exceeded)),
    })?;
    cycle.budgets.affords(choice, || rates, time_limit).map_err(Miss::Allowance)?;
    Ok(Placement { shares, wants, is_aligned, time_limit, rates })
}
