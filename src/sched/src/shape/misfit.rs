//! Whether a shape could ever run on the nodes as they are, and if not, why.

use hpcq_types::Instant;
use itertools::Itertools;

use super::node_choice::{self, Offer, Supply};
use super::{Demand, Shape, shortfall};
use crate::cluster::{Cluster, Member, View, outage};
use crate::number::to_u32;
use crate::reason::{Misfit, Shortfall};

/// Why the shape could not run even after all other work had ended. It is worked out once for each shape.
pub fn find_misfit<'s>(shape: &'s Shape, cluster: &Cluster) -> Option<&'s Misfit> {
    let find = || shape.pool.misfit.clone().or_else(|| diagnose(shape, View::new(cluster, View::AFTER_ALL_WORK)));
    shape.misfit.get_or_init(find).as_ref()
}

/// Removes one obstacle after another until the shape fits: stuck jobs, unavailable nodes, other schedulers' pods.
fn diagnose(shape: &Shape, view: View) -> Option<Misfit> {
    let (Shape { demand, pool, parts, .. }, cluster) = (shape, view.cluster);
    if !parts.is_empty() {
        let mut own = (0..).zip(parts).filter_map(|(number, part)| Some((number, find_misfit(part, cluster)?)));
        let together = || shape.arrange(demand, &mut shape.offers(view), view).is_none().then_some(Misfit::Parts);
        return own.next().map(|(number, misfit)| Misfit::Part(number, misfit.clone().into())).or_else(together);
    }
    if demand.min_nodes > demand.max_nodes {
        return Some(Misfit::Contradiction);
    }
    if holds(demand, shape, &pool.ready, view) {
        return None;
    }

    // Nodes that are too small on their own still count here, so that the cause is named rightly.
    let demand = &Demand {
        min_tasks_per_node: demand.tasks.map_or(demand.min_tasks_per_node, |_| 1),
        span_limit: demand.span_limit.filter(|span_limit| span_limit.domains.is_some()),
        ..*demand
    };
    let idle = view.without(&|_| true);
    if holds(demand, shape, &pool.ready, idle) {
        let releases = pool.ready.iter().flat_map(|member| cluster.hosts[member.host].timeline.releases());
        let stuck = releases.filter(|(at, _)| *at == Instant::NEVER).map(|(_, holder)| cluster.holder(holder).job);
        return Some(stuck.min().map_or(Misfit::NodesTooSmall(Shortfall::Combination.into()), Misfit::StuckJob));
    }

    let mut all = [&pool.ready[..], &pool.unavailable].concat();
    if holds(demand, shape, &all, idle) {
        let missed = pool.unavailable.iter().filter(|member| shape.offer_as(demand, member, idle).is_some());
        return outage(missed.min_by_key(|member| !pool.required.contains(&member.host))?.node, pool.partition);
    }
    all.iter_mut().for_each(|member| pool.remove_foreign(member, cluster));
    let empty = View { without_foreign: true, ..idle };
    Some(if holds(demand, shape, &all, empty) {
        Misfit::ForeignPods
    } else if to_u32(all.len()) < demand.min_nodes {
        Misfit::TooFewNodes(to_u32(all.len()))
    } else if shortfall::fits(demand, shape, &all, |member| member.hardware.usable) {
        beyond_amounts(demand, shape, &all, empty)
    } else {
        Misfit::NodesTooSmall(shortfall::find(demand, shape, all).into())
    })
}

/// What stops a shape for which there is enough of everything.
fn beyond_amounts(demand: &Demand, shape: &Shape, members: &[Member], view: View) -> Misfit {
    if let Some(span_limit) = demand.span_limit
        && let Some((level, domains)) = view.cluster.topology_labels.get(span_limit.level).zip(span_limit.domains)
        && holds(&Demand { span_limit: None, ..*demand }, shape, members, view)
    {
        return Misfit::Spread { level: level.clone(), domains };
    }
    if let Some(rules) = &shape.pool.rules {
        let mut offers: Vec<_> = members.iter().filter_map(|member| shape.offer_as(demand, member, view)).collect();
        if node_choice::choose(demand, &shape.pool.required, &mut offers).is_some() {
            return Misfit::NoSuchSet(rules.describe().into());
        }
    }
    let refusal = |member: &Member| {
        let portions = [demand.portion(&member.hardware, member.hardware.usable)?, demand.smallest_portion()];
        let error = portions.into_iter().find_map(|portion| shape.place(demand, member, portion, view).err())?;
        Some(Misfit::Layout(member.node.name.clone(), error))
    };
    match members.iter().find_map(refusal) {
        Some(misfit) => misfit,
        None if shape.pool.mixes_architectures => Misfit::Architectures,
        None => Misfit::NodesTooSmall(Shortfall::Combination.into()),
    }
}

/// Whether the shape could be placed on these members, under every rule.
fn holds(demand: &Demand, shape: &Shape, members: &[Member], view: View) -> bool {
    let mut rest = members.iter().filter_map(|member| shape.offer_as(demand, member, view));
    // The first few nodes nearly always settle it.
    let mut supply = Supply::default();
    let is_short = |offer: &Offer| {
        supply += offer.supply();
        !supply.covers(demand)
    };
    let mut offers: Vec<_> = rest.by_ref().take_while_inclusive(is_short).collect();
    let is_plain = !shape.pool.mixes_architectures && demand.span_limit.is_none() && shape.pool.required.is_empty();
    let is_counted = |offer: &Offer| offer.member.node.report.is_none();
    let is_exact = demand.tasks.is_none() && demand.total_gpus() == 0 || offers.iter().all(is_counted);
    if is_plain && shape.pool.rules.is_none() && is_exact && supply.covers(demand) && supply.nodes <= demand.max_nodes {
        return true;
    }
    shape.arrange(demand, &mut offers, view).is_some() || {
        offers.extend(rest);
        shape.arrange(demand, &mut offers, view).is_some()
    }
}
