//! Whether a job's parts of a node lie as close together as that node allows.

use hpcq_kubelet::{BitSet, indexes};
use hpcq_types::Share;
use itertools::Itertools;
use smallvec::SmallVec;

use super::{GpuSet, Machine, gpu_set};
use crate::model::Node;
use crate::number::to_u32;

/// Whether its CPUs, memory and GPUs span no more sockets and NUMA nodes than their amounts need, its CPUs are beside
/// its GPUs, and its GPUs are linked as far as the node's are. `None` if it has no CPUs that are known by id.
pub fn is_aligned(node: &Node, share: &Share) -> Option<bool> {
    let (machine, layout) = (Machine::of(node)?, share.layout.as_ref().filter(|layout| !layout.cpus.is_empty())?);
    let cpus = machine.all_cpus.iter().filter(|cpu| layout.cpus.contains(*cpu)).collect();
    let gpus = gpu_set(layout.gpus.iter()) & machine.gpus_where(|_| true);
    Some(misalignment(&machine, &cpus, gpus, &layout.memory, share.fewest_sockets) == 0)
}

/// Amounts by socket or NUMA node.
type Amounts = SmallVec<[(u32, u64); 8]>;

/// How far from aligned a share is: its surplus of sockets, NUMA nodes and unlinked sets of GPUs, plus its GPUs that
/// have none of its CPUs beside them.
pub fn misalignment(machine: &Machine, cpus: &BitSet, gpus: GpuSet, memory: &[(u32, u64)], fewest_sockets: u32) -> u32 {
    let peers = peers(machine, gpus);
    let sizes = machine.connected_parts(peers).into_iter().zip(0..).map(|(part, id)| (id, part.count_ones().into()));
    let unlinked = to_u32(machine.connected_parts(gpus).len())
        .saturating_sub(fewest(sizes, gpus.count_ones().into()).max(fewest_sockets));
    let socket_of = |id| machine.zones.iter().find(|zone| zone.numa_node == id).map_or(0, |zone| to_u32(zone.socket));

    let excess = |by_socket: bool| {
        let group = |socket: usize, numa_node| if by_socket { to_u32(socket) } else { numa_node };
        let of_cpus = |cpus: &BitSet| -> Amounts {
            let amounts = machine.zones.iter().map(|it| (group(it.socket, it.numa_node), it.all.overlap(cpus).into()));
            amounts.filter(|(_, amount)| *amount > 0).collect()
        };
        let of_gpus = |gpus| -> Amounts {
            indexes(gpus).filter_map(|gpu| machine.place_of(gpu)).map(|(socket, id)| (group(socket, id), 1)).collect()
        };
        let of_memory = |memory: &[(u32, u64)]| -> Amounts {
            memory.iter().map(|&(id, bytes)| (if by_socket { socket_of(id) } else { id }, bytes)).collect()
        };
        let had = [of_cpus(cpus), of_gpus(gpus), of_memory(memory)];
        let there = [of_cpus(&machine.usable), of_gpus(peers), of_memory(&machine.memory)];
        let total = |amounts: &Amounts| amounts.iter().fold(0, |sum: u64, it| sum.saturating_add(it.1));
        let needed = had.iter().zip(there).map(|(had, there)| fewest(there, total(had)));
        let spanned = had.iter().flatten().map(|(group, _)| group).unique().count();
        to_u32(spanned).saturating_sub(needed.fold(fewest_sockets, u32::max))
    };
    unlinked + excess(true) + excess(false) + far_from_gpus(machine, cpus, gpus, fewest_sockets)
}

fn far_from_gpus(machine: &Machine, cpus: &BitSet, gpus: GpuSet, fewest_sockets: u32) -> u32 {
    let near: SmallVec<[u32; 8]> = indexes(gpus).filter_map(|gpu| Some(machine.place_of(gpu)?.1)).unique().collect();
    let zones = || machine.zones.iter().filter(|zone| near.contains(&zone.numa_node));
    let served = near.iter().filter(|id| zones().any(|zone| zone.numa_node == **id && zone.all.overlap(cpus) > 0));
    let unserved = to_u32(near.len()).min(cpus.len().div_ceil(machine.threads)).saturating_sub(to_u32(served.count()));
    let (had, there) = zones().fold((0, 0), |sum, it| (sum.0 + it.all.overlap(cpus), sum.1 + it.usable.len()));
    // A job that asks to be spread over sockets has chosen that.
    unserved + u32::from(fewest_sockets <= 1 && had < cpus.len().min(there))
}

/// These GPUs, and the healthy ones of the same resource and model.
fn peers(machine: &Machine, gpus: GpuSet) -> GpuSet {
    let own = || indexes(gpus).map(|index| &machine.report.gpus[index as usize].gpu);
    gpus | machine.gpus_where(|it| {
        it.healthy && own().any(|own| (&own.resource, &own.model) == (&it.gpu.resource, &it.gpu.model))
    })
}

/// The fewest groups whose amounts add up to `total`.
fn fewest(amounts: impl IntoIterator<Item = (u32, u64)>, total: u64) -> u32 {
    let mut groups = Amounts::new();
    for (group, amount) in amounts {
        match groups.iter_mut().find(|(known, _)| *known == group) {
            Some((_, sum)) => *sum = sum.saturating_add(amount),
            None => groups.push((group, amount)),
        }
    }
    groups.sort_unstable_by_key(|(_, amount)| !amount);
    let held_by = |count: usize| groups[..count].iter().fold(0, |sum: u64, it| sum.saturating_add(it.1));
    to_u32((0..groups.len()).take_while(|count| held_by(*count) < total).count())
}
