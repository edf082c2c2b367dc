//! Turns nodes' offers of room into shares that limits and budget allow.

use hpcq_types::{Rate, Seconds};

use super::cycle::Cycle;
use super::placement::{Miss, Placement};
use crate::billing;
use crate::cluster::View;
use crate::number::to_u32;
use crate::policy::Choice;
use crate::reason::{Breach, Fault, Reason};
use crate::shape::node_choice::Offer;
use crate::shape::{Context, Demand, Totals};

/// Places the job on the preferred offers or, if policy objects to those, on cheaper or fewer ones.
pub fn fit<'a, 'p>(
    cycle: &Cycle<'a>,
    choice: &'p Choice<'a>,
    offers: &mut [Offer<'p>],
    (view, time_limit): (View, Seconds),
) -> Result<Placement, Miss> {
    let demand = choice.shape.demand;
    let too_small = match fit_as(cycle, choice, &demand, offers, (view, time_limit)) {
        Err(Miss::Size(breach)) => breach.fault == Fault::TooSmall,
        Err(Miss::Allowance(_)) => false,
        settled => return settled,
    };
    for offer in offers.iter_mut() {
        let (hardware, node) = (&offer.member.hardware, &cycle.cluster.hosts[offer.member.host].node.name);
        let share = demand.share(node.clone(), hardware, demand.smallest_portion());
        let size = billing::rate(choice.partition.billing, hardware, &share, demand.exclusive).0;
        let size = size.saturating_add(u64::from(share.cpus) + u64::from(share.gpus));
        offer.rank.penalty =
            (cycle.group_usage.newly_held_by(&choice.groups, node), if too_small { !size } else { size });
    }
    if !demand.widest || too_small {
        return fit_as(cycle, choice, &demand, offers, (view, time_limit));
    }

    // The most nodes of its range that policy allows, by bisection.
    let mut best = Err(Miss::NoRoom);
    let (mut fewest, mut most) = (demand.min_nodes, demand.max_nodes.min(to_u32(offers.len())));
    while fewest <= most {
        let max_nodes = fewest.midpoint(most);
        match fit_as(cycle, choice, &Demand { max_nodes, ..demand }, offers, (view, time_limit)) {
            Ok(placement) => (best, fewest) = (Ok(placement), max_nodes + 1),
            Err(Miss::NoRoom | Miss::Size(Breach { fault: Fault::TooSmall, .. })) => fewest = max_nodes + 1,
            Err(miss) => (best, most) = (best.or(Err(miss)), max_nodes - 1),
        }
    }
    best
}

/// Arranges the offers for one demand, and checks the result against limits and budget.
fn fit_as<'a, 'p>(
    cycle: &Cycle<'a>,
    choice: &'p Choice<'a>,
    demand: &Demand,
    offers: &mut [Offer<'p>],
    (view, time_limit): (View, Seconds),
) -> Result<Placement, Miss> {
    let previous_booking = cycle.previous_booking.filter(|it| it.start == view.window.start);
    let context = Context { cluster: &cycle.cluster, view, previous_booking };
    let placed = choice.shape.arrange(demand, offers, context).ok_or(Miss::NoRoom)?;
    let rates = placed
        .iter()
        .map(|it| billing::rate(choice.partition.billing, &it.member.hardware, &it.share, demand.exclusive));
    let rate = rates.fold(0, |sum: u64, rate| sum.saturating_add(rate.0));
    let wants = placed.iter().filter_map(|placed| Some((placed.member.host, placed.want?))).collect();
    let is_aligned = placed.iter().all(|placed| placed.misalignment == 0);
    let shares: Vec<_> = placed.into_iter().map(|placed| placed.share).collect();
    let rate = billing::with_usage_factor(Rate(rate), choice.qos);

    let totals = Totals::of(&shares);
    choice
        .limits
        .check(time_limit, totals, totals)
        .map_err(|breach| Miss::Size(choice.shape.mark_exclusive(breach)))?;
    cycle.group_usage.admits(&choice.groups, &shares).map_err(|breach| match breach.fault {
        Fault::InUse => Miss::Allowance(Reason::Limit(choice.shape.mark_exclusive(breach))),
        _ => Miss::Size(choice.shape.mark_exclusive(breach)),
    })?;
    cycle.budgets.affords(choice, || rate, time_limit).map_err(Miss::Allowance)?;
    Ok(Placement { shares, wants, is_aligned, time_limit, rate })
}
