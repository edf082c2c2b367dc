//! Node choice: which of the nodes that have room a job takes, and how its tasks are dealt to them.

use std::cmp::Reverse;

use hpcq_types::Instant;

use super::{Demand, Portion};
use crate::cluster::{HostId, Member, Room};
use crate::model::Rank;

/// A node with room for part of a job.
#[derive(Clone, Copy, Debug)]
pub struct Offer<'p> {
    pub member: &'p Member,
    pub portion: Portion,
    pub rank: Rank,
    /// A bit for each part of a heterogeneous job that it could serve.
    pub parts: u16,
}

impl<'p> Offer<'p> {
    pub fn new(demand: &Demand, member: &'p Member, room: Room, free_until: impl FnOnce() -> Instant) -> Option<Self> {
        let portion = demand.portion(&member.hardware, room)?;
        let rank = Rank {
            penalty: (0, 0),
            strands_gpus: demand.gpus.is_none() && demand.gpu_shares == 0 && room.gpus > 0,
            misalignment: 0,
            domain: 0,
            fragmentation: 0,
            free_until: free_until(),
            free_from: Reverse(Instant::default()),
            free_gpus: room.gpus,
            free_cores: room.cores,
            host: member.host,
        };
        Some(Self { member, portion, rank, parts: 0 })
    }

    /// The part of its rank that matters more than its place in the network. Lower is better.
    pub fn merit(&self, demand: &Demand) -> impl Ord + use<> {
        let is_counted = demand.widest || demand.min_nodes == demand.max_nodes;
        let size = if is_counted { (0, 0) } else { (self.portion.gpus, self.portion.tasks) };
        (self.rank.penalty, self.rank.strands_gpus, Reverse(size), self.rank.misalignment)
    }
}

/// The sum of some offers.
#[derive(Clone, Copy, Debug, Default)]
pub struct Supply {
    pub nodes: u32,
    tasks: u64,
    gpus: u64,
}

impl std::iter::Sum for Supply {
    fn sum<All: Iterator<Item = Self>>(all: All) -> Self {
        let add = |sum: Self, it: Self| Self {
            nodes: sum.nodes + it.nodes,
            tasks: sum.tasks + it.tasks,
            gpus: sum.gpus + it.gpus,
        };
        all.fold(Self::default(), add)
    }
}

impl Supply {
    /// A key by which the larger supply is the one that holds more of this job.
    pub fn size(&self, demand: &Demand) -> (u64, u64, u32) {
        (
            self.gpus,
            if demand.tasks.is_some() && demand.min_nodes < demand.max_nodes { self.tasks } else { 0 },
            self.nodes,
        )
    }

    pub fn add(&mut self, portion: Portion) {
        self.nodes += 1;
        self.tasks += u64::from(portion.tasks);
        self.gpus += u64::from(portion.gpus);
    }

    pub fn remove(&mut self, portion: Portion) {
        self.nodes -= 1;
        self.tasks -= u64::from(portion.tasks);
        self.gpus -= u64::from(portion.gpus);
    }

    /// Whether it is enough, were the job free to use all of these nodes.
    pub fn covers(&self, demand: &Demand) -> bool {
        self.nodes >= demand.min_nodes
            && self.tasks >= demand.tasks.unwrap_or(0).into()
            && self.gpus >= demand.total_gpus().into()
    }
}

/// Moves the offers to take to the front, in order of host, and returns them.
pub fn choose<'o, 'p>(demand: &Demand, required: &[HostId], offers: &'o mut [Offer<'p>]) -> Option<&'o [Offer<'p>]> {
    let mut supply = Supply::default();
    let mut fixed = 0;
    for position in 0..offers.len() {
        supply.add(offers[position].portion);
        if required.binary_search(&offers[position].member.host).is_ok() {
            offers.swap(fixed, position);
            fixed += 1;
        }
    }
    if fixed < required.len() || !supply.covers(demand) {
        return None;
    }

    // Each order gives up more of the preferences for a better chance of being enough.
    let fewest = |offer: &Offer| Reverse((offer.portion.gpus, offer.portion.tasks));
    let taken = if demand.widest || demand.min_nodes == demand.max_nodes {
        take(demand, offers, fixed, |offer| offer.rank)
    } else {
        take(demand, offers, fixed, |offer| (offer.rank.penalty, offer.rank.strands_gpus, fewest(offer), offer.rank))
    }
    .or_else(|| take(demand, offers, fixed, |offer| (fewest(offer), offer.rank)))
    .or_else(|| {
        take(demand, offers, fixed, |offer| (Reverse((offer.portion.tasks, offer.portion.gpus)), offer.rank))
    })?;

    let chosen = &mut offers[..taken];
    chosen.sort_unstable_by_key(|offer| offer.member.host);
    Some(chosen)
}

/// Orders all but the first `fixed` offers, and says how many the job takes if those are enough.
fn take<Key: Ord>(demand: &Demand, offers: &mut [Offer], fixed: usize, key: impl Fn(&Offer) -> Key) -> Option<usize> {
    let most = offers.len().min(demand.max_nodes as usize);
    let wanted = most.checked_sub(fixed)?;
    let free = &mut offers[fixed..];
    if wanted < free.len() {
        free.select_nth_unstable_by_key(wanted, &key);
    }
    free[..wanted].sort_unstable_by_key(&key);

    let mut supply = Supply::default();
    let enough = offers[..most].iter().position(|offer| {
        supply.add(offer.portion);
        supply.covers(demand)
    })?;
    Some(if demand.widest { most } else { enough + 1 })
}

/// Divides the job among the chosen nodes: each gets the smallest portion, and the rest goes by the job's distribution.
pub fn deal(demand: &Demand, chosen: &[Offer]) -> Vec<Portion> {
    let mut dealt = vec![demand.smallest_portion(); chosen.len()];
    spread(&mut dealt, chosen, demand.tasks.unwrap_or(0), demand.dealt_by, |portion| &mut portion.tasks);
    spread(&mut dealt, chosen, demand.total_gpus(), 1, |portion| &mut portion.gpus);
    dealt
}

/// Goes round the nodes, bringing each up to the next multiple of `step`, until they have `total` between them.
fn spread(dealt: &mut [Portion], chosen: &[Offer], total: u32, step: u32, field: impl Fn(&mut Portion) -> &mut u32) {
    let mut left = dealt.iter_mut().fold(total, |left, portion| left.saturating_sub(*field(portion)));
    let least = dealt.first_mut().map_or(0, |portion| *field(portion));
    let mut level = least - least % step;
    while left > 0 {
        let before = left;
        level = level.saturating_add(step);
        for (portion, offer) in dealt.iter_mut().zip(chosen) {
            let more = field(&mut { offer.portion }).to_owned().min(level).saturating_sub(*field(portion)).min(left);
            *field(portion) += more;
            left -= more;
        }
        if left == before {
            break;
        }
    }
}
