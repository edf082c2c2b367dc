//! A set of victims, each of which must be in its preemptor's way at the booked time.

use std::cmp::Reverse;
use std::rc::Rc;

use foldhash::HashSet;
use hpcq_types::{Attempt, Instant, Licenses, Seconds};

use crate::cluster::{Cluster, HolderId, View, compete};
use crate::planner::cycle::Cycle;
use crate::planner::placement::Placement;
use crate::shape::Shape;

/// An attempt that the job may preempt.
#[derive(Clone)]
pub struct Victim<'a> {
    pub holder: HolderId,
    pub attempt: &'a Attempt,
    /// If it is to be suspended, `holder` has only its cores, and this one all that it keeps.
    pub rest: Option<HolderId>,
    /// When `holder` would end if it were spared.
    pub end: Instant,
    pub requeue: bool,
    pub grace: Seconds,
    pub gone_by: Instant,
    pub cores: u64,
    /// In core-seconds.
    pub work_lost: u64,
    /// Its nodes, as indexes into the pool's ready members.
    pub members: Vec<usize>,
}

/// Victims, and when and where their preemptor then starts.
pub struct Eviction<'a> {
    /// Empty if the attempts that are already stopping make enough room.
    pub victims: Vec<Victim<'a>>,
    pub shape: Rc<Shape<'a>>,
    pub licenses: &'a Licenses,
    pub start: Instant,
    pub placement: Placement,
}

impl Eviction<'_> {
    /// Drops the victims that can stay because other work ends while the rest have their grace. `None` if one is needed
    /// only because idle room is held for another preemptor, which is no ground to end a job.
    pub(super) fn without_needless(mut self, cluster: &Cluster) -> Option<Self> {
        let mut victims = std::mem::take(&mut self.victims);
        let mut gone: HashSet<_> = victims.iter().map(|victim| victim.holder).collect();
        victims.sort_by_key(|victim| Reverse(victim.work_lost));
        victims.retain(|victim| {
            gone.remove(&victim.holder);
            self.needs(cluster, victim, |holder| gone.contains(&holder)) && gone.insert(victim.holder)
        });
        let is_needed = |victim: &Victim| {
            let is_other_victim = |holder| holder != victim.holder && gone.contains(&holder);
            self.needs(cluster, victim, |holder| is_other_victim(holder) || cluster.holder(holder).is_placeholder)
        };
        victims.iter().all(is_needed).then_some(Self { victims, ..self })
    }

    /// Whether its victims would leave so much room that one of an earlier eviction was not needed. Each of those comes
    /// with the first holder that was added after its victims were chosen.
    pub fn makes_earlier_needless(&self, cycle: &mut Cycle, earlier: &[(HolderId, Eviction)]) -> bool {
        let cluster = &mut cycle.cluster;
        let nodes: HashSet<_> = self.victims.iter().flat_map(|it| &it.attempt.shares).map(|it| &it.node).collect();
        self.victims.iter().for_each(|victim| cluster.move_end(victim.holder, victim.gone_by));

        let is_near = |earlier: &Eviction| {
            earlier.placement.shares.iter().any(|share| nodes.contains(&share.node))
                || self.victims.iter().any(|victim| compete(earlier.licenses, &victim.attempt.terms.licenses))
        };
        let mut near = earlier.iter().filter(|(_, it)| is_near(it));
        let is_any_needless = near.any(|(first_later, eviction)| {
            eviction.victims.iter().any(|victim| {
                cluster.move_end(victim.holder, victim.end);
                let is_gone = |holder| holder >= *first_later || cluster.holder(holder).is_placeholder;
                let needed = eviction.needs(cluster, victim, is_gone);
                cluster.move_end(victim.holder, victim.gone_by);
                !needed
            })
        });

        self.victims.iter().for_each(|it| cluster.move_end(it.holder, it.end));
        is_any_needless
    }

    /// Whether a victim is in the preemptor's way, without the holders that are `gone`.
    fn needs(&self, cluster: &Cluster, victim: &Victim, gone: impl Fn(HolderId) -> bool) -> bool {
        let Self { shape, placement, .. } = self;
        let view = View::new(cluster, shape.pool.window(cluster, self.start, placement.time_limit)).without(&gone);
        let holder = cluster.holder(victim.holder);
        if let Some(held) = holder.licenses.filter(|held| compete(self.licenses, held)) {
            let shortages = cluster.licenses.shortages(self.licenses, &gone);
            let mut felt = shortages.iter().filter(|it| it.window.meets(view.window) && it.window.meets(holder.window));
            if holder.window.meets(view.window) && felt.any(|it| held.get(it.name).is_some_and(|count| *count > 0)) {
                return true;
            }
        }
        victim.members.iter().map(|member| &shape.pool.ready[*member]).any(|member| {
            let want = || placement.wants.iter().find(|(host, _)| *host == member.host).map(|(_, want)| *want);
            placement.share_on(member.node).is_some_and(|share| !shape.still_holds(member, share, want(), view))
        })
    }
}
