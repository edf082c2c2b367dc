//! Whether a shape could ever run on the nodes as they are, and if not, why.

use std::sync::Arc;

use hpcq_types::Instant;

use super::node_choice::{Offer, Supply};
use super::{Context, Demand, Shape, shortfall};
use crate::cluster::{Cluster, Member, View, untolerated};
use crate::number::to_u32;
use crate::reason::{Misfit, Outage, Shortfall, Untolerated};

/// Nodes with nothing on them, not even other schedulers' pods.
const BARE: View = View { without_foreign: true, ..View::IDLE };

/// Why the shape could not run even after all other work had ended. It is worked out once for each shape.
pub fn find_misfit<'s>(shape: &'s Shape, cluster: &Cluster) -> Option<&'s Misfit> {
    shape.misfit.get_or_init(|| diagnose(shape, cluster)).as_ref()
}

/// Lifts one obstacle after another until the shape fits: stuck jobs, unavailable nodes, other schedulers' pods.
fn diagnose(shape: &Shape, cluster: &Cluster) -> Option<Misfit> {
    let Shape { demand, pool, .. } = shape;
    if pool.misfit.is_some() {
        return pool.misfit.clone();
    }
    if !shape.parts.is_empty() {
        return of_parts(shape, cluster);
    }
    if demand.min_nodes > demand.max_nodes {
        return Some(Misfit::Contradiction);
    }
    if holds(demand, shape, cluster, &pool.ready, View::AFTER_ALL_WORK) {
        return None;
    }

    // Nodes that are too small on their own still count here, so that the cause is named rightly.
    let demand = &Demand {
        min_tasks_per_node: demand.tasks.map_or(demand.min_tasks_per_node, |_| 1),
        span_limit: demand.span_limit.filter(|span_limit| span_limit.domains.is_some()),
        ..*demand
    };
    if holds(demand, shape, cluster, &pool.ready, View::IDLE) {
        let releases = pool.ready.iter().flat_map(|member| cluster.hosts[member.host].timeline.releases());
        let stuck = releases.filter(|(at, _)| *at == Instant::NEVER).map(|(_, holder)| cluster.holder(holder).job);
        return Some(
            stuck.min().map_or_else(|| Misfit::NodesTooSmall(Shortfall::Combination.into()), Misfit::StuckJob),
        );
    }

    let mut all = [&pool.ready[..], &pool.unavailable].concat();
    if holds(demand, shape, cluster, &all, View::IDLE) {
        let missed = pool.unavailable.iter().filter(|it| shape.offer_as(demand, cluster, it, View::IDLE).is_ok());
        return outage(shape, cluster, missed.min_by_key(|member| !pool.required.contains(&member.host))?);
    }
    for member in &mut all {
        member.hardware = pool.without_foreign(&cluster.hosts[member.host]);
    }
    Some(if holds(demand, shape, cluster, &all, BARE) {
        Misfit::ForeignPods
    } else if to_u32(all.len()) < demand.min_nodes {
        Misfit::TooFewNodes(to_u32(all.len()))
    } else if shortfall::fits(demand, shape, &all, |member| member.hardware.usable) {
        beyond_amounts(demand, shape, cluster, &all)
    } else {
        Misfit::NodesTooSmall(shortfall::find(demand, shape, cluster, all).into())
    })
}

fn outage(shape: &Shape, cluster: &Cluster, member: &Member) -> Option<Misfit> {
    let (node, partition) = (cluster.hosts[member.host].node, shape.pool.partition);
    Some(match member.outage? {
        Outage::Down => Misfit::Down(node.name.clone()),
        Outage::Drained => Misfit::Drained { node: node.name.clone(), reason: node.drain.clone()? },
        Outage::Cordoned => Misfit::Cordoned(node.name.clone()),
        Outage::Tainted => Misfit::Tainted(Arc::new(Untolerated {
            node: node.name.clone(),
            taint: untolerated(node, partition)?.clone(),
            tolerations: partition.tolerations.clone(),
        })),
    })
}

/// What stops a shape for which there is enough of everything.
fn beyond_amounts(demand: &Demand, shape: &Shape, cluster: &Cluster, members: &[Member]) -> Misfit {
    if let Some(span_limit) = demand.span_limit
        && let Some((level, domains)) = cluster.topology_labels.get(span_limit.level).zip(span_limit.domains)
        && holds(&Demand { span_limit: None, ..*demand }, shape, cluster, members, BARE)
    {
        return Misfit::Spread { level: level.clone(), domains };
    }
    let context = Context { cluster, view: BARE, previous_booking: None };
    let error = members.iter().find_map(|member| {
        let offer = Offer::new(demand, member, member.hardware.usable, || Instant::NEVER)?;
        let portions = [offer.portion, demand.smallest_portion()];
        let mut refusals =
            portions.into_iter().map(|it| shape.place(demand, cluster, (member, it), context.view, None));
        Some(Misfit::Layout(cluster.hosts[member.host].node.name.clone(), refusals.find_map(Result::err)?))
    });
    match error {
        Some(misfit) => misfit,
        None if shape.pool.mixes_architectures => Misfit::Architectures,
        None => Misfit::NodesTooSmall(Shortfall::Combination.into()),
    }
}

fn of_parts(shape: &Shape, cluster: &Cluster) -> Option<Misfit> {
    let mut parts = (0..).zip(&shape.parts);
    let own = parts.find_map(|(number, part)| Some(Misfit::Part(number, find_misfit(part, cluster)?.clone().into())));
    own.or_else(|| {
        let context = Context { cluster, view: View::AFTER_ALL_WORK, previous_booking: None };
        let mut offers: Vec<_> =
            shape.pool.ready.iter().filter_map(|it| shape.offer(cluster, it, context.view)).collect();
        shape.arrange(&shape.demand, &mut offers, context).is_none().then_some(Misfit::Parts)
    })
}

/// Whether the shape could be placed on these members, under every rule.
fn holds(demand: &Demand, shape: &Shape, cluster: &Cluster, members: &[Member], view: View) -> bool {
    let context = Context { cluster, view, previous_booking: None };
    let mut rest = members.iter().filter_map(|member| shape.offer_as(demand, cluster, member, view).ok());
    // The first few nodes nearly always settle it.
    let (mut offers, mut supply) = (Vec::new(), Supply::default());
    for offer in rest.by_ref() {
        offers.push(offer);
        supply.add(offer.portion);
        if supply.covers(demand) {
            break;
        }
    }
    let is_plain = !shape.pool.mixes_architectures && demand.span_limit.is_none() && shape.pool.required.is_empty();
    let is_counted = |offer: &Offer| cluster.hosts[offer.member.host].machine.is_none();
    let is_exact = demand.tasks.is_none() && demand.total_gpus() == 0 || offers.iter().all(is_counted);
    if is_plain && is_exact && supply.covers(demand) && supply.nodes <= demand.max_nodes {
        return true;
    }
    shape.arrange(demand, &mut offers, context).is_some() || {
        offers.extend(rest);
        shape.arrange(demand, &mut offers, context).is_some()
    }
}
