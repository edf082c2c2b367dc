//! Whether a shape could ever run on the nodes as they are, and if not, why.

use std::sync::Arc;

use super::placement::{self, Offer, Supply};
use super::{Demand, Shape, shortfall};
use crate::cluster::{Cluster, Hardware, Member, Room, Window, narrow, untolerated};
use crate::model::{Capacity, Instant};
use crate::reason::{Misfit, Outage, Shortfall, Untolerated};

/// When only what never ends is left.
const AFTER_ALL_WORK: Window = Window { start: Instant(i64::MAX - 1), end: Instant::NEVER };

pub fn find(shape: &Shape, cluster: &Cluster) -> Option<Misfit> {
    let Shape { demand, pool, .. } = shape;
    if pool.misfit.is_some() {
        return pool.misfit.clone();
    }
    if demand.min_nodes > demand.max_nodes {
        return Some(Misfit::Contradiction);
    }
    let at_last = |member: &Member| {
        let timeline = &cluster.hosts[member.host].timeline;
        member.hardware.usable.less(timeline.peak(AFTER_ALL_WORK, pool.gpu_resource, |_| false))
    };
    if fits(demand, shape, &pool.ready, at_last) {
        return None;
    }

    // Nodes that are too small on their own still count here, so that the cause is named rightly.
    let demand = &Demand { min_tasks_per_node: demand.tasks.map_or(demand.min_tasks_per_node, |_| 1), ..*demand };
    let usable = |member: &Member| member.hardware.usable;
    if fits(demand, shape, &pool.ready, usable) {
        let releases = pool.ready.iter().flat_map(|member| cluster.hosts[member.host].timeline.releases());
        let stuck = releases.filter(|(at, _)| *at == Instant::NEVER).map(|(_, holder)| cluster.holder(holder).job);
        return Some(
            stuck.min().map_or_else(|| Misfit::NodesTooSmall(Shortfall::Combination.into()), Misfit::StuckJob),
        );
    }

    let mut all = [&pool.ready[..], &pool.unavailable].concat();
    if fits(demand, shape, &all, usable) {
        let missed =
            pool.unavailable.iter().filter(|member| demand.portion(&member.hardware, usable(member)).is_some());
        let member = missed.min_by_key(|member| !pool.required.contains(&member.host))?;
        let node = cluster.hosts[member.host].node;
        return Some(match member.outage? {
            Outage::Down => Misfit::Down(node.name.clone()),
            Outage::Cordoned => Misfit::Cordoned(node.name.clone()),
            Outage::Tainted => Misfit::Tainted(Arc::new(Untolerated {
                node: node.name.clone(),
                taint: untolerated(node, pool.partition)?.clone(),
                tolerations: pool.partition.tolerations.clone(),
            })),
        });
    }
    for member in &mut all {
        let node = cluster.hosts[member.host].node;
        member.hardware = Hardware::of(node, &pool.partition.gpu_resource, &Capacity::default());
    }
    Some(if fits(demand, shape, &all, usable) {
        Misfit::ForeignPods
    } else if narrow(all.len()) < demand.min_nodes {
        Misfit::TooFewNodes(narrow(all.len()))
    } else {
        Misfit::NodesTooSmall(shortfall::find(demand, shape, cluster, all).into())
    })
}

pub fn fits(demand: &Demand, shape: &Shape, members: &[Member], room: impl Fn(&Member) -> Room) -> bool {
    let offers = || members.iter().filter_map(|member| Offer::new(demand, member, room(member), || Instant::NEVER));
    // The first few nodes nearly always settle it.
    let mut supply = Supply::default();
    let mut first = offers().take(if shape.pool.required.is_empty() { demand.max_nodes as usize } else { 0 });
    first.any(|offer| {
        supply.add(offer.portion);
        supply.covers(demand)
    }) || placement::choose(demand, &shape.pool.required, &mut offers().collect::<Vec<_>>()).is_some()
}
