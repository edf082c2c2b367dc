//! Drops needless victims: each must be in its preemptor's way at the booked time.

use std::cmp::Reverse;

use foldhash::HashSet;

use super::eviction::{Evicted, Eviction, Victim};
use crate::cluster::{Cluster, HolderId, View, planned_end};
use crate::planner::cycle::Cycle;
use crate::shape::Shape;

/// Drops the victims that can stay because other work ends while the rest have their grace. Returns false if one
/// is needed only because idle room is guarded for another preemptor, which is no ground to end a job.
pub fn drop_needless(cluster: &Cluster, shape: &Shape, eviction: &mut Eviction) -> bool {
    let mut victims = std::mem::take(&mut eviction.victims);
    let mut gone: HashSet<_> = victims.iter().map(|victim| victim.holder).collect();
    victims.sort_by_key(|victim| Reverse(victim.work_lost));
    victims.retain(|victim| {
        gone.remove(&victim.holder);
        is_in_the_way(cluster, victim, shape, eviction, |holder| gone.contains(&holder)) && gone.insert(victim.holder)
    });
    eviction.victims = victims;
    eviction.victims.iter().all(|victim| {
        let is_gone =
            |holder| holder != victim.holder && gone.contains(&holder) || cluster.holder(holder).is_placeholder;
        is_in_the_way(cluster, victim, shape, eviction, is_gone)
    })
}

/// Whether these victims would leave so much room that an earlier one of this cycle was not needed.
pub fn makes_earlier_victim_needless(cycle: &mut Cycle, evicted: &[Evicted], victims: &[Victim]) -> bool {
    let (cluster, snapshot) = (&mut cycle.cluster, cycle.snapshot);
    let nodes: HashSet<_> = victims.iter().flat_map(|it| &it.attempt.shares).map(|share| &share.node).collect();
    victims.iter().for_each(|victim| cluster.move_end(victim.holder, victim.gone_by));

    let is_near = |earlier: &&Evicted| earlier.eviction.placement.shares.iter().any(|it| nodes.contains(&it.node));
    let is_any_needless = evicted.iter().filter(is_near).any(|earlier| {
        earlier.eviction.victims.iter().any(|victim| {
            cluster.move_end(victim.holder, planned_end(victim.attempt, snapshot));
            let is_gone = |holder| holder >= earlier.holder || cluster.holder(holder).is_placeholder;
            let needed = is_in_the_way(cluster, victim, &earlier.shape, &earlier.eviction, is_gone);
            cluster.move_end(victim.holder, victim.gone_by);
            !needed
        })
    });

    victims.iter().for_each(|it| cluster.move_end(it.holder, planned_end(it.attempt, snapshot)));
    is_any_needless
}

fn is_in_the_way(
    cluster: &Cluster,
    victim: &Victim,
    shape: &Shape,
    eviction: &Eviction,
    gone: impl Fn(HolderId) -> bool,
) -> bool {
    let shares = &eviction.placement.shares;
    let view = View::of(cluster.window(eviction.start, eviction.placement.time_limit)).without(&gone);
    victim.members.iter().map(|member| &shape.pool.ready[*member]).any(|member| {
        let name = &cluster.hosts[member.host].node.name;
        shares.binary_search_by_key(&name, |share| &share.node).is_ok_and(|share| {
            let want = eviction.placement.wants.iter().find(|(host, _)| *host == member.host).map(|it| it.1);
            !shape.still_holds(cluster, member, &shares[share], want, view)
        })
    })
}
