//! Which attempts a job may preempt, and when it would then start.

use std::cmp::Reverse;

use hpcq_types::{Instant, PreemptMode, Seconds, TaskId};

use super::eviction::{Eviction, Victim};
use super::search::Search;
use crate::catalog::Catalog;
use crate::cluster::{HolderId, HostId, Part, Window, compete, could_delay_later_work, preemptibility};
use crate::planner::cycle::Cycle;
use crate::policy::Choice;

/// Whether any attempt ranks below jobs with this choice. It spares most jobs the search.
pub fn outranks_any(choice: &Choice, lowest_preemptible_tier: Option<u32>) -> bool {
    let tier = choice.partition.priority_tier;
    let by_qos = choice.qos.is_some_and(|qos| !qos.preempts.is_empty());
    lowest_preemptible_tier.is_some_and(|lowest| lowest < tier || lowest == tier && by_qos)
}

/// The holder as a victim, if this job may preempt it and it is on the job's nodes or holds a licence that the job wants.
fn as_victim<'a>(cycle: &Cycle<'a>, choice: &Choice<'a>, task: TaskId, id: HolderId) -> Option<Victim<'a>> {
    let (snapshot, now, holder) = (cycle.snapshot, cycle.cluster.now, cycle.cluster.holder(id));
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

    let rest = match holder.part {
        Part::Whole => None,
        Part::Cores { rest } => Some(rest),
        Part::Rest => return None,
    };
    let is_claimed = holder.preemptor.is_some() || attempt.suspension.is_some() && !attempt.is_frozen();
    let delay = choice.shape.pool.with_hooks(choice.time_limit);
    if rest.is_some_and(|rest| is_claimed || could_delay_later_work(&cycle.cluster, rest, delay)) {
        return None;
    }

    let hosts = attempt.shares.iter().filter_map(|share| cycle.cluster.host_named(&share.node));
    let members: Vec<_> = hosts.filter_map(|host| choice.shape.pool.position(host)).collect();
    let cores: u64 = attempt.shares.iter().map(|share| u64::from(share.cores)).sum();
    // Tasks that have not started have nothing to save.
    let grace = if attempt.started.is_some() && rest.is_none() { terms.grace } else { Seconds(0) };
    (!members.is_empty() || holder.licenses.is_some_and(|held| compete(choice.licenses, held))).then(|| Victim {
        holder: id,
        attempt,
        rest,
        end: holder.window.end,
        requeue: terms.mode == PreemptMode::Requeue && attempt.terms.requeue,
        grace,
        gone_by: if rest.is_some() {
            now + Seconds(1)
        } else {
            cycle.cluster.window(now, grace + holder.hook_time).end
        },
        cores,
        work_lost: if rest.is_some() { 0 } else { cores.saturating_mul(attempt.run_time(now).0) },
        members,
    })
}

/// The best victims for a task, or `None` if it would not fit even without all that it may preempt.
pub fn find_eviction<'a>(cycle: &Cycle<'a>, choice: &Choice<'a>, task: TaskId) -> Option<Eviction<'a>> {
    let (cluster, pool) = (&cycle.cluster, &choice.shape.pool);
    let mut eligible = Vec::new();
    let mut leaving = Vec::new();
    for (id, holder) in cluster.holders() {
        let found = if holder.leaving { None } else { as_victim(cycle, choice, task, id) };
        let ends_first = found.as_ref().is_some_and(|found| holder.window.end <= found.gone_by);
        leaving.push(holder.leaving || ends_first);
        eligible.extend(found.filter(|_| !ends_first));
    }
    eligible.sort_by_key(|victim| (victim.work_lost, Reverse(victim.holder)));
    let last_to_leave = |host: HostId| {
        let releases = cluster.hosts[host].timeline.releases();
        releases.filter(|(_, holder)| leaving[*holder as usize]).map(|(at, _)| at).max()
    };

    // The room is held from now, so that nothing takes the idle part, to the latest that the job could end.
    let departures = pool.ready.iter().filter_map(|member| last_to_leave(member.host));
    let rivals = cluster
        .holders()
        .filter(|(id, it)| leaving[*id as usize] && it.licenses.is_some_and(|held| compete(choice.licenses, held)));
    let latest = departures
        .chain(rivals.map(|(_, holder)| holder.window.end))
        .chain(eligible.iter().map(|victim| victim.gone_by))
        .max()?;
    let view = cycle.view(Window { start: cluster.now, end: pool.window(cluster, latest, choice.time_limit).end });
    let search = Search { cycle, choice, task, view, eligible: &eligible, gone: leaving.clone(), offers: Vec::new() };
    let (chosen, placement) = search.run()?;
    let victims: Vec<_> = chosen.into_iter().map(|victim| eligible[victim].clone()).collect();

    let departures = placement.shares.iter().filter_map(|share| last_to_leave(cluster.host_named(&share.node)?));
    let start = departures.chain(victims.iter().map(|victim| victim.gone_by)).max().unwrap_or(cluster.now + Seconds(1));
    let start = once_licensed(cycle, choice, &victims, start);
    if pool.reservation.is_some_and(|own| !own.spans(cluster.now, (start - cluster.now) + choice.time_limit)) {
        return None;
    }
    Eviction { victims, shape: choice.shape.clone(), licenses: choice.licenses, start, placement }
        .without_needless(cluster)
}

/// The first time from `start` on at which the attempts that are leaving have given back the licences that the job needs.
fn once_licensed(cycle: &Cycle, choice: &Choice, victims: &[Victim], start: Instant) -> Instant {
    let is_victim = |holder| victims.iter().any(|victim| victim.holder == holder);
    let mut shortages = cycle.cluster.licenses.shortages(choice.licenses, is_victim);
    shortages.sort_by_key(|shortage| shortage.window.start);
    let meets =
        |start, window: Window| window.meets(choice.shape.pool.window(&cycle.cluster, start, choice.time_limit));
    shortages.iter().fold(start, |start, it| if meets(start, it.window) { it.window.end } else { start })
}
