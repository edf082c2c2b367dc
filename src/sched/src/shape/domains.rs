//! Choosing nodes in few racks and switches.

use std::cmp::Reverse;

use foldhash::HashMap;
use itertools::Itertools;

use super::Demand;
use super::node_choice::{Offer, Supply, choose};
use crate::cluster::HostId;
use crate::number::to_u32;

/// Each host's domain, by level, widest first.
pub type Levels<'n> = &'n [Vec<u32>];

/// As [`choose`], but of nodes that are equally good in themselves it takes those in the fewest domains.
fn choose_near(levels: Levels, demand: &Demand, required: &[HostId], offers: &mut [Offer]) -> Option<usize> {
    offers.iter_mut().for_each(|offer| offer.rank.domain = 0);
    let taken = choose(demand, required, offers)?;
    if levels.is_empty() || taken == 1 || taken == offers.len() {
        return Some(taken);
    }
    // The part of a node's rank that matters more than its place in the network.
    let merit = |Offer { portion, rank, .. }: &Offer| {
        let size = if demand.counts_nodes() { (0, 0) } else { (portion.gpus, portion.tasks) };
        (rank.ahead_of_size(), Reverse(size), rank.misalignment)
    };
    let is_free = |offer: &&Offer| !required.contains(&offer.member.host);
    let Some(last) = offers[..taken].iter().filter(is_free).map(merit).max() else { return Some(taken) };
    let is_open = |offer: &&Offer| is_free(offer) && merit(offer) == last;
    let settled: Vec<_> = offers[..taken].iter().filter(|offer| !is_open(offer)).map(|it| it.member.host).collect();
    let open = offers.iter().filter(is_open).map(|offer| offer.member.host).collect();
    let (_, mut near) = closest(levels, &settled, open, taken - settled.len());
    near.sort_unstable();
    for offer in offers.iter_mut() {
        offer.rank.domain = near.binary_search(&offer.member.host).is_err().into();
    }
    choose(demand, required, offers)
}

/// At least `count` of the `open` hosts, and how many domains they add at each level: the largest domains, and then the
/// smallest that is enough, which leaves large ones for large jobs.
fn closest(levels: Levels, settled: &[HostId], open: Vec<HostId>, count: usize) -> (Vec<usize>, Vec<HostId>) {
    let Some((level, narrower)) = levels.split_first() else { return (Vec::new(), open) };
    let entered: Vec<_> = settled.iter().map(|host| level[*host]).sorted_unstable().dedup().collect();
    let (mut taken, others): (Vec<_>, Vec<_>) = open.into_iter().partition(|host| entered.contains(&level[*host]));
    let mut domains = HashMap::<u32, Vec<HostId>>::default();
    others.into_iter().for_each(|host| domains.entry(level[host]).or_default().push(host));
    let mut domains: Vec<_> = domains.into_iter().collect();
    domains.sort_unstable_by_key(|(id, hosts)| (Reverse(hosts.len()), *id));

    let mut added = 0;
    while domains.get(added).is_some_and(|(_, hosts)| taken.len() + hosts.len() < count) {
        taken.extend(&domains[added].1);
        added += 1;
    }
    let finish = |last: &[HostId]| {
        let (mut spans, hosts) = closest(narrower, settled, [&taken, last].concat(), count);
        spans.insert(0, added + usize::from(!last.is_empty()));
        ((spans, hosts.len(), last.len()), hosts)
    };
    let enough = domains[added..].iter().filter(|(_, hosts)| taken.len() < count && taken.len() + hosts.len() >= count);
    let best = enough.map(|(_, hosts)| finish(hosts)).min_by(|one, other| one.0.cmp(&other.0));
    let ((spans, ..), hosts) = best.unwrap_or_else(|| finish(&[]));
    (spans, hosts)
}

/// As [`choose_near`], within the demand's limit on domains if it has one.
pub fn choose_within(levels: Levels, demand: &Demand, required: &[HostId], offers: &mut [Offer]) -> Option<usize> {
    let taken = choose_near(levels, demand, required, offers)?;
    let limit = demand.span_limit.and_then(|limit| levels.get(limit.level).zip(limit.domains));
    let Some((level, most)) = limit else { return Some(taken) };
    let domain = |offer: &Offer| level[offer.member.host];
    if to_u32(offers[..taken].iter().map(domain).unique().count()) <= most {
        return Some(taken);
    }
    let mut supplies = HashMap::<u32, Supply>::default();
    offers.iter().for_each(|offer| *supplies.entry(domain(offer)).or_default() += offer.supply());
    let mut inside: Vec<_> = required.iter().map(|host| level[*host]).unique().collect();
    // The others are in order of how much of this job they hold.
    let counts_tasks = demand.tasks.is_some() && demand.min_nodes < demand.max_nodes;
    let size = |supply: Supply| (supply.gpus, counts_tasks.then_some(supply.tasks), supply.nodes);
    let mut others: Vec<_> = supplies.keys().copied().filter(|id| !inside.contains(id)).collect();
    others.sort_by_cached_key(|id| (size(supplies[id]), Reverse(*id)));
    let spare = (most as usize).checked_sub(inside.len())?;
    inside.extend(others.drain(others.len().saturating_sub(spare.saturating_sub(1))..));

    // The last domain is the smallest that completes the job.
    let lasts = if spare == 0 || others.is_empty() { vec![None] } else { others.into_iter().map(Some).collect() };
    lasts.into_iter().find_map(|last| {
        let supply: Supply = inside.iter().chain(&last).filter_map(|id| supplies.get(id)).copied().sum();
        supply.covers(demand).then_some(())?;
        let count = itertools::partition(&mut *offers, |it| inside.contains(&domain(it)) || Some(domain(it)) == last);
        choose_near(levels, demand, required, &mut offers[..count])
    })
}
