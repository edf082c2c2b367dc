//! Node choice: which of the nodes that have room a job takes, and how its tasks are dealt to them.

use std::cmp::Reverse;

use derive_more::{Add, AddAssign, SubAssign, Sum};
use hpcq_types::{Instant, Oversubscribed, scale};
use itertools::Itertools;

use super::{Demand, Portion};
use crate::cluster::{Hardware, HostId, Member, Room};

/// How much a job prefers one node. Ranks compare field by field, and lower is better.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Rank {
    /// A preference that overrides all others, such as for fewer victims.
    pub penalty: (u64, u64),
    /// For a job that oversubscribes, how many jobs each CPU would have, in 256ths. Zero if that is at most one.
    pub crowding: u16,
    /// The node's, from its administrator.
    pub weight: u32,
    /// The job has no GPUs, and would take cores that the node's free GPUs need.
    pub strands_gpus: bool,
    /// How far from aligned its CPUs, memory and GPUs would be.
    pub misalignment: u32,
    /// 1 if the node is outside the racks that suit the job best.
    pub domain: u32,
    /// When the node's next booking begins. A gap before one is of no use to longer jobs, so it is filled first.
    pub free_until: Instant,
    /// When the room comes free. A booking takes the nodes that free up last, which leaves idle ones for backfill.
    pub free_from: Reverse<Instant>,
    /// How much the job would break up sets of linked GPUs and wholly free sockets.
    pub fragmentation: u32,
    pub free_gpus: u32,
    pub free_cores: u32,
    /// The node's place in order of name.
    pub host: HostId,
}

impl Rank {
    /// The part that matters more than how much of the job a node can take.
    pub fn ahead_of_size(&self) -> ((u64, u64), u16, u32, bool) {
        (self.penalty, self.crowding, self.weight, self.strands_gpus)
    }
}

/// A node with room for part of a job.
#[derive(Clone, Copy, Debug)]
pub struct Offer<'p> {
    pub member: &'p Member<'p>,
    pub portion: Portion,
    pub rank: Rank,
    /// A bit for each part of a heterogeneous job that it could serve.
    pub parts: u16,
}

impl<'p> Offer<'p> {
    pub fn new(demand: &Demand, member: &'p Member, room: Room) -> Option<Self> {
        let portion = demand.portion(&member.hardware, room)?;
        let strands_gpus = demand.gpus.is_none() && demand.gpu_shares == 0 && room.gpus > 0;
        let Room { gpus: free_gpus, cores: free_cores, .. } = room;
        let crowding = demand.oversubscribe.map_or(0, |jobs| crowding(demand, &member.hardware, room, portion, jobs));
        let rank = Rank { crowding, strands_gpus, free_gpus, free_cores, host: member.host, ..Rank::default() };
        Some(Self { member, portion, rank, parts: 0 })
    }

    pub fn supply(&self) -> Supply {
        Supply { nodes: 1, tasks: self.portion.tasks.into(), gpus: self.portion.gpus.into() }
    }
}

fn crowding(demand: &Demand, hardware: &Hardware, room: Room, portion: Portion, jobs_per_cpu: u32) -> u16 {
    let each = Oversubscribed { cpus: 1, jobs_per_cpu }.parts().max(1);
    let taken = hardware.usable.cpu_parts.saturating_sub(room.cpu_parts) / each;
    let (wanted, all) =
        (u64::from(taken) + demand.packing.held_for(hardware, portion.tasks), hardware.usable.cpus.into());
    if wanted <= all { 0 } else { u16::try_from(scale(256, wanted, all)).unwrap_or(u16::MAX) }
}

/// The sum of some offers.
#[derive(Clone, Copy, Debug, Default, Add, AddAssign, SubAssign, Sum)]
pub struct Supply {
    pub nodes: u32,
    pub tasks: u64,
    pub gpus: u64,
}

impl Supply {
    /// Whether it is enough, were the job free to use all of these nodes.
    pub fn covers(&self, demand: &Demand) -> bool {
        self.nodes >= demand.min_nodes
            && self.tasks >= demand.tasks.unwrap_or(0).into()
            && self.gpus >= demand.total_gpus().into()
    }
}

/// Moves the offers to take to the front, in order of host, and says how many they are.
pub fn choose(demand: &Demand, required: &[HostId], offers: &mut [Offer]) -> Option<usize> {
    let fixed = itertools::partition(&mut *offers, |offer| required.binary_search(&offer.member.host).is_ok());
    if fixed < required.len() || !offers.iter().map(Offer::supply).sum::<Supply>().covers(demand) {
        return None;
    }

    // Each order gives up more of the preferences for a better chance of being enough.
    let most_gpus = |offer: &Offer| Reverse((offer.portion.gpus, offer.portion.tasks));
    let most_tasks = |offer: &Offer| Reverse((offer.portion.tasks, offer.portion.gpus));
    let preferred = match demand.counts_nodes() {
        true => take(demand, offers, fixed, |it| it.rank),
        false => take(demand, offers, fixed, |it| (it.rank.ahead_of_size(), most_gpus(it), it.rank)),
    };
    let taken = preferred
        .or_else(|| take(demand, offers, fixed, |it| (most_gpus(it), it.rank)))
        .or_else(|| take(demand, offers, fixed, |it| (most_tasks(it), it.rank)))?;
    offers[..taken].sort_unstable_by_key(|offer| offer.member.host);
    Some(taken)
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
        supply += offer.supply();
        supply.covers(demand)
    })?;
    Some(if demand.widest { most } else { enough + 1 })
}

/// Divides the job among the chosen nodes: each gets the smallest portion, and the rest goes by the job's distribution.
pub fn deal(demand: &Demand, chosen: &[Offer]) -> Vec<Portion> {
    let mut dealt = vec![demand.smallest_portion(); chosen.len()];
    // A job that takes as few nodes as will do fills them in turn.
    let gpus_by = if demand.counts_nodes() { 1 } else { u32::MAX };
    spread(&mut dealt, chosen, demand.total_gpus(), gpus_by, |portion| &mut portion.gpus);
    if demand.tasks_per_gpu > 0 {
        dealt.iter_mut().for_each(|portion| portion.tasks = portion.gpus * demand.tasks_per_gpu);
    }
    spread(&mut dealt, chosen, demand.tasks.unwrap_or(0), demand.dealt_by, |portion| &mut portion.tasks);
    dealt
}

/// Goes round the nodes, bringing each up to the next multiple of `step`, until they have `total` between them. As
/// in Slurm, where nodes are filled in turn, those of the lowest weight are filled first.
fn spread(dealt: &mut [Portion], chosen: &[Offer], total: u32, step: u32, field: impl Fn(&mut Portion) -> &mut u32) {
    let mut left = dealt.iter_mut().fold(total, |left, portion| left.saturating_sub(*field(portion)));
    let least = dealt.first_mut().map_or(0, |portion| *field(portion));
    let mut level = least - least % step;
    if step == u32::MAX && left > 0 && !chosen.iter().map(|offer| offer.rank.weight).all_equal() {
        for at in (0..chosen.len()).sorted_by_key(|at| chosen[*at].rank.weight) {
            let more = field(&mut { chosen[at].portion }).saturating_sub(*field(&mut dealt[at])).min(left);
            *field(&mut dealt[at]) += more;
            left -= more;
        }
    }
    while left > 0 {
        let before = left;
        level = level.saturating_add(step);
        for (portion, offer) in dealt.iter_mut().zip(chosen) {
            let most = level.min(*field(&mut { offer.portion }));
            let more = most.saturating_sub(*field(portion)).min(left);
            *field(portion) += more;
            left -= more;
        }
        if left == before {
            break;
        }
    }
}
