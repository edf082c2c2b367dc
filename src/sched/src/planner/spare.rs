//! The last word on victims: each must be in its preemptor's way at the booked time.

use std::cmp::Reverse;
use std::rc::Rc;

use foldhash::HashSet;

use super::Cycle;
use super::preempt::Eviction;
use super::victims::Prey;
use crate::cluster::{HolderId, View, planned_end};
use crate::shape::Shape;

/// A preemption that this cycle has decided.
pub struct Evicted<'a> {
    pub shape: Rc<Shape<'a>>,
    pub eviction: Eviction<'a>,
    /// The first holder that the preemptor got. It and all later ones came after its victims were chosen.
    pub holder: HolderId,
}

impl<'a> Cycle<'a> {
    /// Drops the victims that can stay because other work ends while the rest have their grace. Returns false if one
    /// is needed only because idle room is guarded for another preemptor, which is no ground to end a job.
    pub(super) fn spare_needless(&self, shape: &Shape, eviction: &mut Eviction<'a>) -> bool {
        let mut victims = std::mem::take(&mut eviction.victims);
        let mut gone: HashSet<_> = victims.iter().map(|victim| victim.holder).collect();
        victims.sort_by_key(|victim| Reverse(victim.work_lost));
        victims.retain(|victim| {
            gone.remove(&victim.holder);
            self.is_in_the_way(victim, shape, eviction, |holder| gone.contains(&holder)) && gone.insert(victim.holder)
        });
        eviction.victims = victims;
        eviction.victims.iter().all(|victim| {
            let is_gone =
                |holder| holder != victim.holder && gone.contains(&holder) || self.cluster.holder(holder).guard;
            self.is_in_the_way(victim, shape, eviction, is_gone)
        })
    }

    /// Whether these victims would leave so much room that an earlier one of this cycle was not needed.
    pub(super) fn undercuts_earlier(&mut self, victims: &[Prey<'a>]) -> bool {
        let nodes: HashSet<_> = victims.iter().flat_map(|it| &it.attempt.shares).map(|share| &share.node).collect();
        let evicted = std::mem::take(&mut self.evicted);
        victims.iter().for_each(|victim| self.cluster.move_end(victim.holder, victim.gone_by));

        let is_near = |earlier: &&Evicted| earlier.eviction.placement.shares.iter().any(|it| nodes.contains(&it.node));
        let undercuts = evicted.iter().filter(is_near).any(|earlier| {
            earlier.eviction.victims.iter().any(|victim| {
                self.cluster.move_end(victim.holder, planned_end(victim.attempt, self.snapshot));
                let is_gone = |holder| holder >= earlier.holder || self.cluster.holder(holder).guard;
                let needed = self.is_in_the_way(victim, &earlier.shape, &earlier.eviction, is_gone);
                self.cluster.move_end(victim.holder, victim.gone_by);
                !needed
            })
        });

        victims.iter().for_each(|it| self.cluster.move_end(it.holder, planned_end(it.attempt, self.snapshot)));
        self.evicted = evicted;
        undercuts
    }

    fn is_in_the_way(
        &self,
        victim: &Prey,
        shape: &Shape,
        eviction: &Eviction,
        gone: impl Fn(HolderId) -> bool,
    ) -> bool {
        let (cluster, shares) = (&self.cluster, &eviction.placement.shares);
        let view = View::of(cluster.window(eviction.start, eviction.placement.time_limit)).without(&gone);
        victim.members.iter().map(|member| &shape.pool.ready[*member]).any(|member| {
            let name = &cluster.hosts[member.host].node.name;
            shares.binary_search_by_key(&name, |share| &share.node).is_ok_and(|share| {
                let want = eviction.placement.wants.iter().find(|(host, _)| *host == member.host).map(|it| it.1);
                !shape.still_holds(cluster, member, &shares[share], want, view)
            })
        })
    }
}
