//! Choosing nodes that keep rules as a set: features in brackets, certain counts, a contiguous run, or segments.
//!
//! Each rule proposes sets, the most preferred first. A set is taken once it holds the job and keeps all the other
//! rules too. So one rule alone is searched in full, and several together may miss a set that exists.

use std::cmp::Reverse;

use foldhash::HashMap;
use hpcq_types::Segments;
use itertools::Itertools;

use super::Demand;
use super::domains::{Levels, choose_within};
use super::node_choice::{Offer, Rank, Supply, choose};
use crate::cluster::{HostId, SetRules};
use crate::number::to_u32;

/// The most counts of nodes, and the most contiguous runs, that one search tries.
const MOST_TRIES: usize = 64;

#[derive(Clone, Copy)]
pub struct Search<'s> {
    pub rules: &'s SetRules<'s>,
    pub levels: Levels<'s>,
    pub required: &'s [HostId],
}

/// An order of offers. The second gives up the job's preferences for the best chance of being enough.
type Order = fn(&Offer) -> (Reverse<(u32, u32)>, Rank);
const ORDERS: [Order; 2] =
    [|it| (Reverse((0, 0)), it.rank), |it| (Reverse((it.portion.gpus, it.portion.tasks)), it.rank)];

impl Search<'_> {
    /// Moves the offers to take to the front, in order of host, and says how many they are.
    pub fn choose(self, demand: &Demand, offers: &mut [Offer]) -> Option<usize> {
        let alike = |alternative| {
            let own = offers.iter().filter(|offer| self.rules.meets(offer.member.host, alternative));
            self.of_any_count(demand, own.copied().collect())
        };
        // As in Slurm the first alternative that will do wins, unless it would take more victims or move a booking.
        let set = match self.rules.alternatives {
            0 => self.of_any_count(demand, offers.to_vec())?,
            all => (0..all).filter_map(alike).min_by_key(|set| set.iter().map(|offer| offer.rank.penalty).max())?,
        };
        let taken = itertools::partition(&mut *offers, |offer| {
            set.binary_search_by_key(&offer.member.host, |own| own.member.host).is_ok()
        });
        offers[..taken].sort_unstable_by_key(|offer| offer.member.host);
        Some(taken)
    }

    fn of_any_count<'p>(self, demand: &Demand, mut offers: Vec<Offer<'p>>) -> Option<Vec<Offer<'p>>> {
        if !self.rules.restricts_count() {
            return self.propose(demand, offers);
        }
        let enough = choose(&Demand { widest: false, min_nodes: 1, ..*demand }, self.required, &mut offers)?;
        // Larger nodes than the preferred ones may do with fewer.
        let largest = offers.iter().map(|offer| offer.portion).max_by_key(|portion| (portion.gpus, portion.tasks))?;
        let fewest = demand.nodes_for(largest).min(to_u32(enough)).max(demand.min_nodes);
        let mut counts = (fewest..=demand.max_nodes.min(to_u32(offers.len())))
            .filter(|it| self.rules.allows_count(*it))
            .collect_vec();
        if demand.widest {
            counts.reverse();
        }
        // The tries are spread over all the counts, and the last is among them.
        let spread = counts.iter().step_by(counts.len().div_ceil(MOST_TRIES).max(1)).chain(counts.last()).dedup();
        let exactly =
            |&nodes: &u32| self.propose(&Demand { min_nodes: nodes, max_nodes: nodes, ..*demand }, offers.clone());
        spread.into_iter().find_map(exactly)
    }

    fn propose<'p>(self, demand: &Demand, mut offers: Vec<Offer<'p>>) -> Option<Vec<Offer<'p>>> {
        if let Some(places) = &self.rules.places {
            offers.sort_unstable_by_key(|offer| places[&offer.member.host]);
            let runs = self.runs(demand, &offers, places);
            return runs.into_iter().take(MOST_TRIES).find_map(|run| self.whole(demand, run.to_vec()));
        }
        ORDERS.into_iter().find_map(|order| {
            offers.sort_unstable_by_key(|offer| (!self.is_required(offer), order(offer)));
            if let Some(segments) = self.rules.segments.filter(|_| !self.levels.is_empty()) {
                let mut sets = self.in_segments(segments, demand.min_nodes as usize, &offers).into_iter();
                return sets.find_map(|set| self.whole(demand, set));
            }
            let fixed = self.counted(&offers)?.into_iter().chain(self.required.iter().copied());
            let taken =
                choose_within(self.levels, demand, &fixed.sorted_unstable().dedup().collect_vec(), &mut offers)?;
            Some(offers[..taken].to_vec())
        })
    }

    fn is_required(self, offer: &Offer) -> bool {
        self.required.binary_search(&offer.member.host).is_ok()
    }

    /// The set in order of host, if the job can take just these nodes under every rule.
    fn whole<'p>(self, demand: &Demand, mut set: Vec<Offer<'p>>) -> Option<Vec<Offer<'p>>> {
        let nodes = to_u32(set.len());
        choose_within(self.levels, &Demand { min_nodes: nodes, max_nodes: nodes, ..*demand }, self.required, &mut set)?;
        self.counted(&set)?;
        let segments = self.rules.segments.filter(|_| !self.levels.is_empty());
        segments.is_none_or(|segments| !self.in_segments(segments, set.len(), &set).is_empty()).then_some(set)
    }

    /// The runs of neighbours that are enough and have the required nodes, the most preferred first. `offers` are in
    /// order of place.
    fn runs<'o, 'p>(
        self,
        demand: &Demand,
        offers: &'o [Offer<'p>],
        places: &HashMap<HostId, usize>,
    ) -> Vec<&'o [Offer<'p>]> {
        let mut runs = Vec::new();
        for stretch in offers.chunk_by(|one, next| places[&one.member.host] + 1 == places[&next.member.host]) {
            let sums = |of: fn(&Offer) -> u64| {
                let running =
                    stretch.iter().scan(0, |sum, offer| Some(*sum + u128::from(of(offer))).inspect(|it| *sum = *it));
                [0].into_iter().chain(running).collect_vec()
            };
            let costs = [sums(|it| it.rank.penalty.0), sums(|it| it.rank.penalty.1), sums(|it| it.rank.weight.into())];
            let required = stretch.iter().positions(|offer| self.is_required(offer)).collect_vec();
            if required.len() < self.required.len() {
                continue;
            }
            let (mut supply, mut end, past_required) =
                (Supply::default(), 0, required.last().map_or(0, |last| last + 1));
            for start in 0..required.first().map_or(stretch.len(), |first| first + 1) {
                let limit = stretch.len().min(start + demand.max_nodes as usize);
                while end < limit && (demand.widest || end < past_required || !supply.covers(demand)) {
                    supply += stretch[end].supply();
                    end += 1;
                }
                if end >= past_required && supply.covers(demand) {
                    let widest = Reverse(if demand.widest { end - start } else { 0 });
                    // The shortest stretch leaves long ones for larger jobs.
                    let cost = (widest, costs.each_ref().map(|sums| sums[end] - sums[start]), stretch.len());
                    runs.push((cost, &stretch[start..end]));
                }
                supply -= stretch[start].supply();
            }
        }
        runs.sort_by_key(|(cost, _)| *cost);
        runs.into_iter().map(|(_, run)| run).collect()
    }

    /// Sets of so many nodes in segments, at most one for each domain that could hold them all. Both they and `offers`
    /// are in order of preference.
    fn in_segments<'p>(self, segments: Segments, nodes: usize, offers: &[Offer<'p>]) -> Vec<Vec<Offer<'p>>> {
        let size = segments.size.map_or(nodes, |size| nodes.min(size as usize)).max(1);
        let mut levels = self.levels.iter().rev();
        let (narrow, wide) = (levels.next(), levels.next().filter(|_| segments.consolidate));
        let domain = |level: Option<&Vec<u32>>, offer: &Offer| level.map(|level| level[offer.member.host]);
        // Each domain's offers pile up until they make a segment, so the best segments are complete first.
        let (mut open, mut taken) = (HashMap::<_, (usize, Vec<Offer>)>::default(), HashMap::<_, Vec<Offer>>::default());
        let (owed, mut sets) =
            (offers.iter().filter(|it| self.is_required(it)).map(|it| domain(narrow, it)), Vec::new());
        let mut owed = owed.counts();
        owed.values_mut().for_each(|nodes| *nodes = nodes.next_multiple_of(size));
        // The segments of required nodes come before all others.
        let is_owed = |offer: &&Offer| {
            owed.get_mut(&domain(narrow, offer)).is_some_and(|left| std::mem::replace(left, left.saturating_sub(1)) > 0)
        };
        let (first, rest): (Vec<&Offer>, Vec<_>) = offers.iter().partition(is_owed);
        for offer in first.into_iter().chain(rest) {
            let (made, pile) = open.entry(domain(narrow, offer)).or_default();
            pile.push(*offer);
            if pile.len() == size && !(segments.spread && *made > 0) {
                *made += 1;
                let set = taken.entry(domain(wide, offer)).or_default();
                set.append(pile);
                sets.extend((set.len() == nodes).then(|| set.clone()));
            }
        }
        sets
    }

    /// The earliest of the offers that meet the counts of the job's constraint, each for one part. `None` if none do.
    fn counted(self, offers: &[Offer]) -> Option<Vec<HostId>> {
        let mut serving = vec![Vec::new(); self.rules.needed.len()];
        let mut missing = self.rules.counted_nodes();
        for offer in offers {
            if missing > 0 && self.assign(offer.member.host, &mut serving, &mut vec![false; self.rules.needed.len()]) {
                missing -= 1;
            }
        }
        (missing == 0).then(|| serving.concat())
    }

    /// Finds a part for a host to serve, if need be by moving another host to another part.
    fn assign(self, host: HostId, serving: &mut [Vec<HostId>], tried: &mut [bool]) -> bool {
        for part in (0..serving.len()).filter(|part| self.rules.meets(host, *part)) {
            if std::mem::replace(&mut tried[part], true) {
                continue;
            }
            if to_u32(serving[part].len()) < self.rules.needed[part] {
                serving[part].push(host);
                return true;
            }
            if let Some(moved) = (0..serving[part].len()).find(|at| self.assign(serving[part][*at], serving, tried)) {
                serving[part][moved] = host;
                return true;
            }
        }
        false
    }
}
