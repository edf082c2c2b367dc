//! Nothing is given out twice, now or later: a sweep through time on each node that the plan uses.

use std::collections::{BTreeMap, BTreeSet};

use hpcq_types::{Attempt, AttemptId, IndexSet, Instant, Name, Phase, Seconds, Share, TaskId};
use itertools::Itertools;

use super::ends::{end_under_plan, expected_end};
use super::layout::needs_more_than_ids;
use super::neighbours::{Neighbour, clash};
use super::resource::{Resource, amounts};
use super::suspension::{frees_cores, suspended_ends};
use super::{Claim, Findings, Rule};
use crate::model::{Node, Plan, Snapshot};

#[derive(Clone, Copy)]
enum Holder<'a> {
    Attempt(&'a Attempt),
    Claim(&'a Claim<'a>),
}

/// What is held of a share. A suspended attempt holds its cores for less time than the rest.
#[derive(Clone, Copy, PartialEq)]
enum Part {
    All,
    Cores,
    Rest,
}

/// One share, for a time.
#[derive(Clone, Copy)]
struct Hold<'a> {
    holder: Holder<'a>,
    share: &'a Share,
    part: Part,
    from: Instant,
    until: Instant,
}

impl<'a> Hold<'a> {
    fn claim(&self) -> Option<&'a Claim<'a>> {
        match self.holder {
            Holder::Attempt(_) => None,
            Holder::Claim(claim) => Some(claim),
        }
    }

    fn neighbour(&self) -> Neighbour<'a> {
        match self.holder {
            Holder::Attempt(attempt) => (&attempt.user, &attempt.terms),
            Holder::Claim(claim) => (&claim.job.user, claim.terms),
        }
    }

    fn amounts(&self, node: &Node) -> Vec<(Resource<'a>, u64)> {
        let mut amounts = match self.holder {
            Holder::Attempt(attempt) => amounts(self.share, node, &attempt.gpu_resource, attempt.terms.exclusive),
            Holder::Claim(claim) => amounts(self.share, node, &claim.partition.gpu_resource, claim.terms.exclusive),
        };
        if self.part != Part::All {
            let is_of_cores = |resource: &Resource| matches!(resource, Resource::Cpus | Resource::Exclusivity);
            amounts.retain(|(resource, _)| is_of_cores(resource) == (self.part == Part::Cores));
        }
        amounts
    }

    fn uses(&self, node: &Node, resource: Resource, at: Instant) -> bool {
        let takes = |(other, amount): (Resource, u64)| other == resource && amount > 0;
        (self.from..self.until).contains(&at)
            && match resource {
                Resource::Cpu(id) => self.cpus().is_some_and(|cpus| cpus.contains(id)),
                _ => self.amounts(node).into_iter().any(takes),
            }
    }

    fn cpus(&self) -> Option<&'a IndexSet> {
        self.share.layout.as_ref().filter(|_| self.part != Part::Rest).map(|layout| &layout.cpus)
    }
}

/// Who holds what on the nodes that the plan uses.
pub(super) struct Space<'a> {
    snapshot: &'a Snapshot,
    /// On each node: starts, then bookings in the order that they were made, then attempts.
    holds: BTreeMap<&'a Name, Vec<Hold<'a>>>,
    /// Tasks with victims, of this plan or an earlier one.
    preemptors: BTreeSet<TaskId>,
}

impl<'a> Space<'a> {
    pub(super) fn new(snapshot: &'a Snapshot, plan: &Plan, claims: &'a [Claim<'a>]) -> Self {
        let mut holds = BTreeMap::<_, Vec<_>>::new();
        for claim in claims {
            for share in claim.shares {
                let hold =
                    Hold { holder: Holder::Claim(claim), share, part: Part::All, from: claim.from, until: claim.until };
                holds.entry(&share.node).or_default().push(hold);
            }
        }
        let graces: BTreeMap<AttemptId, Seconds> = plan.preemptions.iter().map(|it| (it.victim, it.grace)).collect();
        let suspended = suspended_ends(snapshot, plan);
        for attempt in snapshot.attempts.values() {
            if let Some(&until) = suspended.get(&attempt.id) {
                let resumes = plan.resumptions.get(&attempt.id).copied();
                for share in &attempt.shares {
                    let own = suspended_holds(attempt, share, snapshot.now, resumes, until);
                    holds.entry(&share.node).and_modify(|holds| holds.extend(own));
                }
                continue;
            }
            let until = end_under_plan(snapshot, attempt, graces.get(&attempt.id));
            for share in &attempt.shares {
                if let Some(holds) = holds.get_mut(&share.node) {
                    holds.push(Hold {
                        holder: Holder::Attempt(attempt),
                        share,
                        part: Part::All,
                        from: snapshot.now,
                        until,
                    });
                }
            }
        }
        let earlier = snapshot.attempts.values().filter_map(|attempt| match attempt.phase {
            Phase::Stopping { preemptor, .. } => preemptor,
            _ => attempt.suspension?.preemptor,
        });
        let earlier = earlier.chain(snapshot.bookings.values().filter(|it| it.victim.is_some()).map(|it| it.task));
        Self { snapshot, holds, preemptors: plan.preemptions.iter().map(|it| it.preemptor).chain(earlier).collect() }
    }

    pub(super) fn check(&self, found: &mut Findings) {
        for (name, holds) in &self.holds {
            let Some(node) = self.snapshot.nodes.get(*name) else { continue };
            for (at, resource) in shortages(node, holds) {
                // Every start that has a part in it, so that dropping them is enough. Failing that, the bookings.
                let users = || holds.iter().filter(|hold| hold.uses(node, resource, at)).filter_map(Hold::claim);
                let any_start = users().any(|claim| claim.is_start);
                for claim in users().filter(|claim| claim.is_start == any_start) {
                    let wait = (at - self.snapshot.now).0;
                    found.add(claim.job.id, Rule::Space, format!("is on {name}, which has {resource} in {wait} s"));
                }
            }
        }
    }

    /// Whether every preemptor would still fit if `victim` ran on.
    pub(super) fn could_spare(&self, victim: &Attempt) -> bool {
        victim.shares.iter().all(|share| {
            let (Some(node), Some(holds)) = (self.snapshot.nodes.get(&share.node), self.holds.get(&share.node)) else {
                return true;
            };
            let claims_there = holds.iter().filter_map(Hold::claim).count();
            // Oversubscribed CPUs are also bounded by whole cores and by pods' overhead, which are not counted here.
            let is_plain = |claim: &Claim| {
                claim.partition.oversubscribe.is_none() && !needs_more_than_ids(claim, node, claims_there)
            };
            let mut preemptors = holds.iter().positions(|hold| self.is_preemptor(hold));
            preemptors.all(|own| holds[own].claim().is_some_and(is_plain) && self.fits_beside(victim, node, holds, own))
        })
    }

    fn is_preemptor(&self, hold: &Hold) -> bool {
        hold.claim().is_some_and(|claim| self.is_booked_preemptor(claim))
    }

    pub(super) fn is_booked_preemptor(&self, claim: &Claim) -> bool {
        !claim.is_start && self.preemptors.contains(&claim.task)
    }

    fn fits_beside(&self, victim: &Attempt, node: &Node, holds: &[Hold<'a>], own: usize) -> bool {
        let kept = holds.iter().enumerate().filter_map(|(position, &hold)| match hold.holder {
            Holder::Attempt(attempt) if attempt.id == victim.id => {
                let whole = Hold { part: Part::All, until: expected_end(self.snapshot, victim), ..hold };
                (hold.part != Part::Cores).then_some(whole)
            }
            // Another preemptor's room is kept for it from now on.
            Holder::Claim(_) if position != own && self.is_preemptor(&hold) => {
                Some(Hold { from: self.snapshot.now, ..hold })
            }
            // A booking that was made later could go elsewhere.
            Holder::Claim(_) if position > own => None,
            _ => Some(hold),
        });
        !shortages(node, &kept.collect_vec()).into_iter().any(|(at, resource)| holds[own].uses(node, resource, at))
    }
}

/// It has its cores until it is frozen and again once it `resumes`, and all else throughout.
fn suspended_holds<'a>(
    attempt: &'a Attempt,
    share: &'a Share,
    now: Instant,
    resumes: Option<Instant>,
    until: Instant,
) -> Vec<Hold<'a>> {
    let hold = |part, from, until| Hold { holder: Holder::Attempt(attempt), share, part, from, until };
    if !frees_cores(share) {
        return vec![hold(Part::All, now, until)];
    }
    let freezing =
        attempt.suspension.is_none_or(|it| it.since.is_none()).then(|| hold(Part::Cores, now, now + Seconds(1)));
    let resumed = resumes.map(|at| hold(Part::Cores, at, until));
    [Some(hold(Part::Rest, now, until)), freezing, resumed].into_iter().flatten().collect()
}

/// Each time at which a hold begins and more of something is held than the node has.
fn shortages<'a>(node: &Node, holds: &[Hold<'a>]) -> Vec<(Instant, Resource<'a>)> {
    let lasting = holds.iter().filter(|hold| hold.from < hold.until);
    let mut changes: Vec<_> = lasting.clone().flat_map(|hold| [(hold.from, 1, hold), (hold.until, -1, hold)]).collect();
    changes.sort_by_key(|(at, ..)| *at);
    let mut free = BTreeMap::<Resource, i128>::new();
    let mut shortages = Vec::new();
    for (position, hold) in lasting.clone().enumerate() {
        let Some(own) = hold.cpus() else { continue };
        let meeting = lasting.clone().take(position).filter(|other| other.from < hold.until && hold.from < other.until);
        let others = meeting.filter_map(|other| Some((other.from.max(hold.from), other.cpus()?)));
        let others = others.chain([(hold.from, &node.foreign_cpus)]);
        for (at, theirs) in others.filter(|(_, theirs)| !own.is_disjoint(theirs)) {
            shortages.extend((own & theirs).first().map(|id| (at, Resource::Cpu(id))));
        }
    }
    for hold in lasting.clone().filter(|hold| hold.neighbour().1.isolation.is_some()) {
        let meeting = lasting.clone().filter(|other| other.from < hold.until && hold.from < other.until);
        let strangers = meeting.filter(|other| clash(hold.neighbour(), other.neighbour()));
        shortages.extend(strangers.map(|other| (other.from.max(hold.from), Resource::Isolation)));
    }
    for together in changes.chunk_by(|left, right| left.0 == right.0) {
        for (_, sign, hold) in together {
            for (resource, amount) in hold.amounts(node) {
                *free.entry(resource).or_insert_with(|| resource.usable(node).into()) -= sign * i128::from(amount);
            }
        }
        if let Some((at, ..)) = together.iter().find(|(_, sign, _)| *sign > 0) {
            let is_held =
                |resource: Resource| free.get(&resource).is_some_and(|left| *left < resource.usable(node).into());
            let kinds = [Resource::Cpus, Resource::SharedCpus, Resource::OversubscribedCpus].into_iter();
            if kinds.clone().filter(|kind| is_held(*kind)).count() > 1 {
                shortages.extend(kinds.map(|kind| (*at, kind)));
            }
            shortages.extend(free.iter().filter(|(_, amount)| **amount < 0).map(|(resource, _)| (*at, *resource)));
        }
    }
    shortages
}
