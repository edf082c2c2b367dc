//! Choosing victims: the fewest, and of those the ones that lose the least work.
//!
//! A greedy choice, node by node, is pruned until no victim can be spared. Smaller and cheaper sets are then tried
//! exhaustively, for as long as that is cheap.

use std::cmp::Reverse;

use hpcq_types::TaskId;
use itertools::Itertools;

use super::eviction::Victim;
use crate::cluster::{View, Window};
use crate::planner::cycle::Cycle;
use crate::planner::fit::fit;
use crate::planner::placement::Placement;
use crate::policy::Choice;
use crate::shape::node_choice::{self, Offer};
use crate::shape::{Demand, Portion};

/// How many nodes the exhaustive search may look at for one preemptor.
const EXHAUSTIVE_WORK: usize = 50_000;

/// A search for one task's victims. A victim is given as its index in `eligible`.
pub struct Search<'s, 'a> {
    cycle: &'s Cycle<'a>,
    choice: &'s Choice<'a>,
    task: TaskId,
    window: Window,
    /// The attempts that it may preempt, in order of work lost.
    eligible: &'s [Victim<'a>],
    /// By holder: what is leaving, and the victims that are being tried.
    gone: Vec<bool>,
    /// What each member offers without the holders that are `gone`.
    offers: Vec<Option<Offer<'s>>>,
}

impl<'s, 'a> Search<'s, 'a> {
    pub(super) fn new(
        cycle: &'s Cycle<'a>,
        choice: &'s Choice<'a>,
        task: TaskId,
        window: Window,
        eligible: &'s [Victim<'a>],
        leaving: Vec<bool>,
    ) -> Self {
        let mut search = Self { cycle, choice, task, window, eligible, gone: leaving, offers: Vec::new() };
        search.offers = (0..choice.shape.pool.ready.len()).map(|member| search.offer(member)).collect();
        search
    }

    pub fn run(&mut self) -> Option<(Vec<usize>, Placement)> {
        if let Some(placement) = self.fit() {
            return Some((Vec::new(), placement));
        }
        let everyone: Vec<_> = (0..self.eligible.len()).collect();
        self.with(&everyone)?;
        let greedy = self.greedy().filter(|victims| self.with(victims).is_some());
        let pruned = self.prune(greedy.unwrap_or(everyone));
        let best = self.improve(pruned);
        let placement = self.with(&best)?;
        Some((best, placement))
    }

    fn offer(&self, member: usize) -> Option<Offer<'s>> {
        let (cluster, shape) = (&self.cycle.cluster, &self.choice.shape);
        let member = &shape.pool.ready[member];
        let gone = |holder| self.gone[holder as usize];
        let mut offer = shape.offer(cluster, member, View::of(self.window).without(&gone))?;
        // Its own victims' nodes come first, and those of another preemptor's victims last.
        let holders = cluster.hosts[member.host].timeline.releases().map(|(_, holder)| cluster.holder(holder));
        let claimed = holders.filter_map(|holder| holder.preemptor).map(|task| if task == self.task { 0 } else { 2 });
        offer.rank.penalty = (claimed.min().unwrap_or(1), 0);
        Some(offer)
    }

    fn mark(&mut self, victims: &[usize], gone: bool) {
        victims.iter().for_each(|victim| self.gone[self.eligible[*victim].holder as usize] = gone);
    }

    fn set(&mut self, victims: &[usize], gone: bool) {
        self.mark(victims, gone);
        for member in victims.iter().flat_map(|victim| &self.eligible[*victim].members).sorted_unstable().dedup() {
            self.offers[*member] = self.offer(*member);
        }
    }

    fn fit(&self) -> Option<Placement> {
        let mut offers: Vec<_> = self.offers.iter().flatten().copied().collect();
        let gone = |holder| self.gone[holder as usize];
        fit(self.cycle, self.choice, &mut offers, (View::of(self.window).without(&gone), self.choice.time_limit)).ok()
    }

    /// The job's placement if these victims go.
    fn with(&mut self, victims: &[usize]) -> Option<Placement> {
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
            let Some(mut offer) = self.clear(member, victims) else { continue };
            // A victim on several nodes is paid for by as many of them as the job can use.
            let part =
                |victim: &usize| 1000 / self.eligible[*victim].members.len().min(shape.demand.max_nodes as usize);
            offer.rank.penalty = (victims.iter().map(part).sum::<usize>() as u64, self.work_lost(victims));
            offers.push(offer);
        }
        let chosen = node_choice::choose(&Demand { widest: false, ..shape.demand }, &shape.pool.required, &mut offers)?;
        let place = |offer: &Offer| shape.pool.position(offer.member.host);
        Some(chosen.iter().filter_map(place).flat_map(|member| &on_member[member]).copied().unique().collect())
    }

    /// The most that one node can offer without `victims`, which is cut down to a few that are enough for that.
    fn clear(&mut self, member: usize, victims: &mut Vec<usize>) -> Option<Offer<'s>> {
        let all = victims.clone();
        self.mark(&all, true);
        let most = self.offer(member);
        let wanted: Option<Portion> = most.map(|offer| offer.portion);
        let is_enough = |search: &Self| search.offer(member).map(|offer| offer.portion) == wanted;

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
        let cores = |victim: &Victim| victim.attempt.shares.iter().map(|share| u64::from(share.cores)).sum::<u64>();
        victims.sort_by_cached_key(|victim| (cores(&self.eligible[*victim]), Reverse(*victim)));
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
                if is_better && self.with(&victims).is_some() {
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
