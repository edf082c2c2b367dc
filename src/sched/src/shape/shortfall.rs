//! Which resource a shape that can never fit is short of, and the most that there is.

use std::cmp::Reverse;

use hpcq_types::Memory;

use super::node_choice::{self, Offer};
use super::{Demand, Shape};
use crate::cluster::{Member, Room};
use crate::number::to_u32;
use crate::reason::{Available, Shortfall};

#[derive(Clone, Copy)]
enum Resource {
    Processors,
    Gpus,
    Memory,
}

impl Resource {
    /// The node's room if every other resource were endless.
    fn alone(self, demand: &Demand, member: &Member) -> Room {
        let usable = member.hardware.usable;
        let endless =
            Room { cores: u32::MAX, cpus: u32::MAX, gpus: u32::MAX, memory_bytes: u64::MAX, pods: 1, ..usable };
        let memory = Room { memory_bytes: usable.memory_bytes, ..endless };
        match (self, demand.memory) {
            (Self::Processors, _) => Room { cores: usable.cores, cpus: usable.cpus, ..endless },
            (Self::Gpus, _) => Room { gpus: usable.gpus, ..endless },
            // An exclusive job's memory follows the cores or GPUs that the node has.
            (Self::Memory, Memory::PerCpu(_)) if demand.exclusive => Room { cores: usable.cores, ..memory },
            (Self::Memory, Memory::PerGpu(_)) if demand.exclusive => Room { gpus: usable.gpus, ..memory },
            (Self::Memory, _) => memory,
        }
    }

    fn available(self, members: &[Member]) -> Available {
        let sum = |amount: fn(&Member) -> u64| members.iter().map(amount).fold(0, u64::saturating_add);
        match self {
            Self::Processors => Available::Processors {
                cpus: sum(|it| u64::from(it.hardware.usable.cores) * u64::from(it.hardware.threads_per_core)),
                cores: sum(|it| it.hardware.usable.cores.into()),
            },
            Self::Gpus => Available::Gpus(sum(|it| it.hardware.usable.gpus.into())),
            Self::Memory => Available::Memory(sum(|it| it.hardware.usable.memory_bytes)),
        }
    }
}

pub fn find(demand: &Demand, shape: &Shape, mut members: Vec<Member>) -> Shortfall {
    let is_required = |member: &Member| shape.pool.required.contains(&member.host);
    if to_u32(shape.pool.required.len()) >= demand.max_nodes {
        members.retain(is_required);
    }
    let loose = Demand { packing: demand.packing.on_any_sockets(), ..*demand };
    if loose != *demand && fits(&loose, shape, &members, |member| member.hardware.usable) {
        let most = members.iter().map(|member| member.hardware.sockets).max().unwrap_or(0);
        return Shortfall::Sockets { most, tasks: demand.packing.tasks_per_socket };
    }
    let demand = &loose;
    let lacks = |resource: &Resource| !fits(demand, shape, &members, |member| resource.alone(demand, member));
    let Some(resource) = [Resource::Processors, Resource::Gpus, Resource::Memory].into_iter().find(lacks) else {
        return Shortfall::Combination;
    };
    let available = |member: &Member| resource.available(&[*member]);
    let portion = |member: &Member| demand.portion(&member.hardware, resource.alone(demand, member));
    members.sort_by_key(|member| Reverse(available(member)));
    let (large, small): (Vec<Member>, Vec<Member>) = members.iter().partition(|member| portion(member).is_some());

    if let Some(named) = small.iter().find(|member| is_required(member)) {
        return Shortfall::NamedNode(named.node.name.clone(), available(named));
    }
    match small.first().map(available) {
        Some(most) if large.is_empty() => return Shortfall::EveryNode(most),
        Some(next) if to_u32(large.len()) < demand.min_nodes => {
            return Shortfall::LargeNodes { nodes: to_u32(large.len()), next };
        }
        _ => {}
    }
    let spanned = &large[..large.len().min(demand.max_nodes as usize)];
    let held: u64 = spanned.iter().filter_map(portion).map(|portion| u64::from(portion.tasks)).sum();
    let tasks = demand.tasks.filter(|asked| held < u64::from(*asked)).map(|_| held);
    Shortfall::Total { nodes: to_u32(spanned.len()), most: resource.available(spanned), tasks }
}

/// Whether there would be enough, by count alone.
pub fn fits(demand: &Demand, shape: &Shape, members: &[Member], room: impl Fn(&Member) -> Room) -> bool {
    let offers = members.iter().filter_map(|member| Offer::new(demand, member, room(member)));
    node_choice::choose(demand, &shape.pool.required, &mut offers.collect::<Vec<_>>()).is_some()
}
