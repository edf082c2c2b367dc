//! Which attempts a job may preempt, and when it would then start.

use std::cmp::Reverse;

use hpcq_types::{Attempt, Instant, Phase, PreemptMode, Preemptibility, Seconds, TaskId};

use super::Cycle;
use super::fit::Placement;
use super::victims::{Prey, Search};
use crate::cluster::{Holder, HolderId, Window};
use crate::model::Snapshot;
use crate::policy::{Catalog, Choice};

#[derive(Clone)]
pub struct Eviction<'a> {
    /// Empty where what is leaving anyway is enough.
    pub victims: Vec<Prey<'a>>,
    pub start: Instant,
    pub placement: Placement,
}

/// How an attempt fares as a victim, and its tier. `None` if it cannot be one.
pub fn preemptibility(snapshot: &Snapshot, attempt: &Attempt) -> Option<(Preemptibility, u32)> {
    let partition = snapshot.partitions.get(&attempt.terms.partition)?;
    let qos = attempt.terms.qos.as_ref().and_then(|name| snapshot.qoses.get(name));
    let terms = partition.preemption_under(qos);
    (attempt.phase == Phase::Active && terms.mode != PreemptMode::Never).then_some((terms, partition.priority_tier))
}

impl<'a> Cycle<'a> {
    /// Whether any attempt ranks below jobs with this choice. It spares most jobs the search.
    pub(super) fn outranks_any(&self, choice: &Choice, lowest_preemptible_tier: Option<u32>) -> bool {
        let tier = choice.partition.priority_tier;
        let by_qos = choice.qos.is_some_and(|qos| !qos.preempts.is_empty());
        lowest_preemptible_tier.is_some_and(|lowest| lowest < tier || lowest == tier && by_qos)
    }

    fn prey(&self, choice: &Choice<'a>, task: TaskId, id: HolderId, holder: &Holder<'a>) -> Option<Prey<'a>> {
        let (snapshot, now) = (self.snapshot, self.cluster.now);
        let attempt = holder.attempt.filter(|_| holder.job != task.job && holder.window.end != Instant::NEVER)?;
        let (terms, tier) = preemptibility(snapshot, attempt)?;
        let by_qos = || {
            let qos = attempt.terms.qos.as_ref().and_then(|name| snapshot.qoses.get(name));
            choice.qos.zip(qos).is_some_and(|(own, theirs)| Catalog(snapshot).preempts(own, theirs))
        };
        let own_tier = choice.partition.priority_tier;
        let run_time = now - attempt.started.unwrap_or(now);
        if !(tier < own_tier || tier == own_tier && by_qos()) || run_time < terms.minimum_run_time {
            return None;
        }

        let members = attempt.shares.iter().filter_map(|share| {
            let host = self.cluster.host_named(&share.node)?;
            choice.shape.pool.position(host)
        });
        let members: Vec<_> = members.collect();
        let cores: u64 = attempt.shares.iter().map(|share| u64::from(share.cores)).sum();
        // Tasks that have not started have nothing to save.
        let grace = if attempt.started.is_some() { terms.grace } else { Seconds(0) };
        (!members.is_empty()).then(|| Prey {
            holder: id,
            attempt,
            requeue: terms.mode == PreemptMode::Requeue && attempt.terms.requeue,
            grace,
            gone_by: self.cluster.window(now, grace).end,
            work_lost: cores.saturating_mul(run_time.0),
            members,
        })
    }

    pub(super) fn find_eviction(&self, choice: &Choice<'a>, task: TaskId) -> Option<Eviction<'a>> {
        let (cluster, pool) = (&self.cluster, &choice.shape.pool);
        let mut prey = Vec::new();
        let mut leaving = Vec::new();
        for (id, holder) in cluster.holders() {
            let found = if holder.leaving { None } else { self.prey(choice, task, id, holder) };
            let ends_first = found.as_ref().is_some_and(|found| holder.window.end <= found.gone_by);
            leaving.push(holder.leaving || ends_first);
            prey.extend(found.filter(|_| !ends_first));
        }
        prey.sort_by_key(|prey| (prey.work_lost, Reverse(prey.holder)));

        // The room is held from now, so that nothing takes the idle part, to the latest that the job could end.
        let releases = pool.ready.iter().flat_map(|member| cluster.hosts[member.host].timeline.releases());
        let departures = releases.filter(|(_, holder)| leaving[*holder as usize]).map(|(at, _)| at);
        let latest = departures.chain(prey.iter().map(|prey| prey.gone_by)).max()?;
        let window = Window { start: cluster.now, end: cluster.window(latest, choice.time_limit).end };
        let mut search = Search::new(self, choice, task, window, &prey, leaving.clone());
        let (chosen, placement) = search.run()?;

        let hosts = placement.shares.iter().filter_map(|share| cluster.host_named(&share.node));
        let releases = hosts.flat_map(|host| cluster.hosts[host].timeline.releases());
        let departures = releases.filter(|(_, holder)| leaving[*holder as usize]).map(|(at, _)| at);
        let start = departures.chain(chosen.iter().map(|victim| prey[*victim].gone_by)).max();
        let start = start.unwrap_or(cluster.now + Seconds(1));
        if pool.reservation.is_some_and(|own| cluster.now < own.start || start + choice.time_limit > own.end) {
            return None;
        }
        let victims = chosen.into_iter().map(|victim| prey[victim].clone()).collect();
        let mut eviction = Eviction { victims, start, placement };
        self.spare_needless(&choice.shape, &mut eviction).then_some(eviction)
    }
}
