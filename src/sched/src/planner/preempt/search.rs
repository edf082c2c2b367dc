//! Choosing victims: the fewest, and of those the ones that lose the least work.
//!
//! A greedy choice, node by node, is pruned until no victim can be spared. Smaller and cheaper sets are then tried
//! exhaustively, for as long as that is cheap.

use std::cmp::Reverse;

use hpcq_types::TaskId;
use itertools::Itertools;

use super::eviction::Victim;
use crate::cluster::View;
use crate::planner::cycle::Cycle;
use crate::planner::fit::fit;
use crate::planner::placement::Placement;
use crate::policy::Choice;
use crate::shape::Demand;
use crate::shape::node_choice::{self, Offer};

/// How many nodes the exhaustive search may look at for one preemptor.
const EXHAUSTIVE_WORK: usize = 50_000;

/// A search for one task's victims. A victim is given as its index in `eligible`.
pub struct Search<'s, 'a> {
    pub cycle: &'s Cycle<'a>,
    pub choice: &'s Choice<'a>,
    pub task: TaskId,
    pub view: View<'s>,
    /// The attempts that it may preempt, in order of work lost.
    pub eligible: &'s [Victim<'a>],
    /// By holder: what is leaving, and the victims that are being tried.
    pub gone: Vec<bool>,
    /// What each member offers without the holders that are `gone`. It is empty until the search runs.
    pub offers: Vec<Option<Offer<'s>>>,
}

impl<'s> Search<'s, '_> {
    pub fn run(mut self) -> Option<(Vec<usize>, Placement)> {
        self.offers = (0..self.choice.shape.pool.ready.len()).map(|member| self.offer(member)).collect();
        if let Some(placement) = self.fit() {
            return Some((Vec::new(), placement));
        }
        let everyone: Vec<_> = (0..self.eligible.len()).collect();
        self.fit_without(&everyone)?;
        let greedy = self.greedy().filter(|victims| self.fit_without(victims).is_some());
        let pruned = self.prune(greedy.unwrap_or(everyone));
        let best = self.improve(pruned);
        let placement = self.fit_without(&best)?;
        Some((best, placement))
    }

    fn offer(&self, member: usize) -> Option<Offer<'s>> {
        let (cluster, shape) = (&self.cycle.cluster, &self.choice.shape);
        let member = &shape.pool.ready[member];
        let gone = |holder| self.gone[holder as usize];
        let mut offer = shape.offer(member, self.view.without(&gone))?;
        // Its own victims' nodes come first, and those of another preemptor's victims last.
        let holders = cluster.hosts[member.host].timeline.releases().map(|(_, holder)| cluster.holder(holder));
        let claimed = holders.filter_map(|holder| holder.preemptor).map(|task| if task == self.task { 0 } else { 2 });
        offer.rank.penalty = (claimed.min().unwrap_or(1), 0);
        Some(offer)
    }

    /// Takes victims away or brings them back, and leaves `offers` as they are.
    fn mark(&mut self, victims: &[usize], gone: bool) {
        victims.iter().for_each(|victim| self.gone[self.eligible[*victim].holder as usize] = gone);
    }

    /// As `mark`, and brings the offers of their nodes up to date.
    fn set(&mut self, victims: &[usize], gone: bool) {
        self.mark(victims, gone);
        for member in victims.iter().flat_map(|victim| &self.eligible[*victim].members).sorted_unstable().dedup() {
            self.offers[*member] = self.offer(*member);
        }
    }

    fn fit(&self) -> Option<Placement> {
        let mut offers: Vec<_> = self.offers.iter().flatten().copied().collect();
        let gone = |holder| self.gone[holder as usize];
        fit(self.cycle, self.choice, &mut offers, self.view.without(&gone), self.choice.time_limit).ok()
    }

    /// The job's placement if these victims go.
    fn fit_without(&mut self, victims: &[usize]) -> Option<Placement> {
        self.set(victims, true);
        let placement = self.fit();
        self.set(victims, false);
        placement
    }

    /// Prices each node by its own cheapest victims, and takes the cheapest nodes.
    fn greedy(&mut self) -> Option<Vec<usize>> {
        let shape = &self.choice.shape;
        let mut on_member = vec![Vec::new(); self.offers.len()];
        for (index, victim) in self.eligible.iter().enumerate() {
            victim.members.iter().for_each(|member| on_member[*member].push(index));
        }
        let mut offers = Vec::new();
        for (member, victims) in on_member.iter_mut().enumerate() {
            let Some(mut offer) = self.best_offer(member, victims) else { continue };
            // A victim on several nodes is paid for by as many of them as the job can use.
            let part =
                |victim: &usize| 1000 / self.eligible[*victim].members.len().min(shape.demand.max_nodes as usize);
            offer.rank.penalty = (victims.iter().map(part).sum::<usize>() as u64, self.work_lost(victims));
            offers.push(offer);
        }
        let taken = node_choice::choose(&Demand { widest: false, ..shape.demand }, &shape.pool.required, &mut offers)?;
        let place = |offer: &Offer| shape.pool.position(offer.member.host);
        Some(offers[..taken].iter().filter_map(place).flat_map(|member| &on_member[member]).copied().unique().collect())
    }

    /// The most that one node can offer without `victims`, which is cut down to a few that are enough for that.
    fn best_offer(&mut self, member: usize, victims: &mut Vec<usize>) -> Option<Offer<'s>> {
        let all = victims.clone();
        self.mark(&all, true);
        let most = self.offer(member);
        let is_enough = |search: &Self| search.offer(member).map(|it| it.portion) == most.map(|it| it.portion);

        self.mark(&all, false);
        let mut alone = |victim: &usize| {
            self.mark(&[*victim], true);
            let enough = is_enough(self);
            self.mark(&[*victim], false);
            enough
        };
        if let Some(single) = all.iter().copied().find(&mut alone) {
            *victims = vec![single];
        }
        self.mark(victims, true);
        self.sort_for_sparing(victims);
        victims.retain(|victim| {
            self.mark(&[*victim], false);
            let needed = !is_enough(self);
            self.mark(&[*victim], needed);
            needed
        });
        self.mark(&all, false);
        most
    }

    /// Sparing small jobs first leaves few large ones as victims.
    fn sort_for_sparing(&self, victims: &mut [usize]) {
        victims.sort_by_key(|victim| (self.eligible[*victim].cores, Reverse(*victim)));
    }

    /// Drops each victim without which the job still fits.
    fn prune(&mut self, mut victims: Vec<usize>) -> Vec<usize> {
        self.set(&victims, true);
        self.sort_for_sparing(&mut victims);
        victims.retain(|victim| {
            self.set(&[*victim], false);
            let needed = self.fit().is_none();
            self.set(&[*victim], needed);
            needed
        });
        self.set(&victims, false);
        victims
    }

    /// Tries smaller and cheaper sets exhaustively, within [`EXHAUSTIVE_WORK`].
    fn improve(&mut self, mut best: Vec<usize>) -> Vec<usize> {
        let mut tries = EXHAUSTIVE_WORK / self.offers.len().max(16);
        for size in 1..=best.len() {
            for victims in (0..self.eligible.len()).combinations(size) {
                if tries == 0 || size > best.len() {
                    return best;
                }
                tries -= 1;
                let is_better = (size, self.work_lost(&victims)) < (best.len(), self.work_lost(&best));
                if is_better && self.fit_without(&victims).is_some() {
                    best = victims;
                }
            }
        }
        best
    }

    fn work_lost(&self, victims: &[usize]) -> u64 {
        victims.iter().fold(0, |sum, victim| sum.saturating_add(self.eligible[*victim].work_lost))
    }
}
