//! The CPUs and memory that the plan picks where the agent pins.

use std::cmp::Reverse;

use hpcq_kubelet::{BitSet, indexes};
use hpcq_types::scale;
use itertools::Itertools;
use smallvec::SmallVec;

use super::machine::Zone;
use super::{CpuUnit, FreeIds, GpuSet, Machine, NumaMemory, Want};

/// How many cores or threads each zone has free, and how many the share takes from it so far.
struct ZoneCounts<'m> {
    zones: &'m [Zone],
    free: SmallVec<[u32; 8]>,
    taken: SmallVec<[u32; 8]>,
    most_on_a_socket: u32,
    missing: u32,
}

impl ZoneCounts<'_> {
    fn on_socket(&self, amounts: &[u32], zone: usize) -> u32 {
        let socket = self.zones[zone].socket;
        self.zones.iter().zip(amounts).filter(|(other, _)| other.socket == socket).map(|(_, amount)| amount).sum()
    }

    fn socket_room(&self, zone: usize) -> u32 {
        self.on_socket(&self.free, zone).min(self.most_on_a_socket) - self.on_socket(&self.taken, zone)
    }

    fn room(&self, zone: usize) -> u32 {
        (self.free[zone] - self.taken[zone]).min(self.socket_room(zone))
    }

    fn take(&mut self, zone: usize, count: u32) {
        self.taken[zone] += count;
        self.missing -= count;
    }

    /// Goes round the NUMA nodes, taking `step` at a time for as long as one has as many.
    fn deal(&mut self, numa_nodes: &[u32], step: u32) {
        let mut before = None;
        while before.replace(self.missing) != Some(self.missing) {
            for numa_node in numa_nodes {
                let has_step = |zone: &usize| self.zones[*zone].numa_node == *numa_node && self.room(*zone) >= step;
                if let Some(zone) = (0..self.zones.len()).find(has_step).filter(|_| self.missing >= step) {
                    self.take(zone, step);
                }
            }
        }
    }
}

/// Picks CPUs beside the GPUs, in proportion to them. The rest come from as few and as full sockets and zones as will
/// do.
pub fn pick_cpus(machine: &Machine, want: &Want, free: &FreeIds, gpus: GpuSet) -> Option<BitSet> {
    let unit = if want.cpu_unit == CpuUnit::Thread { 1 } else { machine.threads };
    let count = |zone: &Zone| match want.cpu_unit {
        CpuUnit::Thread => zone.usable.overlap(&free.cpus),
        _ => zone.whole_cores(&free.cpus),
    };
    let mut counts = ZoneCounts {
        zones: &machine.zones,
        free: machine.zones.iter().map(count).collect(),
        taken: machine.zones.iter().map(|_| 0).collect(),
        most_on_a_socket: want.most_on_a_socket / unit,
        missing: want.cpus.div_ceil(unit),
    };

    // Each NUMA node has a turn before any has its second.
    let near: SmallVec<[u32; 8]> = indexes(gpus).filter_map(|gpu| Some(machine.place_of(gpu)?.1)).collect();
    let round = |position: usize| near[..position].iter().filter(|other| **other == near[position]).count();
    let turns: SmallVec<[u32; 8]> = (0..near.len()).sorted_by_key(|it| round(*it)).map(|it| near[it]).collect();
    let task = want.task_cpus.div_ceil(unit).max(1);
    if (counts.missing / task) as usize >= near.iter().unique().count() {
        counts.deal(&turns, task);
    }
    counts.deal(&turns, 1);

    while counts.missing > 0 {
        let cost = |zone: &usize| {
            let Zone { socket, numa_node, .. } = machine.zones[*zone];
            let fit = |room: u32| if room >= counts.missing { (false, room) } else { (true, !room) };
            let (in_zone, in_socket) = (fit(counts.room(*zone)), fit(counts.socket_room(*zone)));
            let lacks_memory = free.memory.iter().any(|(id, bytes)| *id == numa_node && *bytes < want.memory_bytes);
            let is_here = |gpu| machine.place_of(gpu).is_some_and(|place| place.0 == socket);
            let strands_gpus = !in_socket.0 && indexes(free.gpus & !gpus).any(is_here);
            let is_new = counts.on_socket(&counts.taken, *zone) == 0 && !indexes(gpus).any(is_here);
            (is_new, in_zone.0, in_socket.0, lacks_memory && !in_zone.0, strands_gpus, in_socket.1, in_zone.1)
        };
        let zone = (0..machine.zones.len()).filter(|zone| counts.room(*zone) > 0).min_by_key(cost)?;
        counts.take(zone, counts.room(zone).min(counts.missing));
    }
    let mut cpus = BitSet::new();
    for (zone, count) in machine.zones.iter().zip(counts.taken) {
        take_from(zone, free, count, want.cpu_unit, &mut cpus);
    }
    Some(cpus)
}

/// The ways to get the CPUs wanted from the fewest wholly free sockets, trying each as the first.
pub fn whole_sockets(machine: &Machine, want: &Want, free: &BitSet) -> Vec<BitSet> {
    let open: Vec<_> = machine.free_sockets(free).collect();
    let from = |first: usize| {
        let mut cpus = BitSet::new();
        let enough = open[first..].iter().chain(&open[..first]).zip(1..).any(|(socket, count)| {
            cpus.insert_all(socket);
            count >= want.fewest_sockets && machine.nominal(&cpus) >= want.cpus
        });
        enough.then_some((machine.sockets.iter().filter(|socket| socket.overlap(&cpus) > 0).count(), cpus))
    };
    (0..open.len()).filter_map(from).min_set_by_key(|(count, _)| *count).into_iter().map(|it| it.1).collect()
}

/// Picks memory on each NUMA node in proportion to the CPUs there. What does not fit goes to the nearest and emptiest
/// other NUMA nodes, since a job that is confined to too few would be killed well within its memory limit.
pub fn pick_memory(machine: &Machine, bytes: u64, cpus: &BitSet, free: &NumaMemory) -> NumaMemory {
    if cpus.is_empty() || bytes == 0 {
        return NumaMemory::new();
    }
    let zones = |id: u32| machine.zones.iter().filter(move |zone| zone.numa_node == id);
    let own = |id: u32| zones(id).map(|zone| zone.all.overlap(cpus)).sum::<u32>();
    let part = |&(id, free): &(u32, u64)| (id, scale(bytes, own(id).into(), cpus.len().into()).min(free));
    let mut parts: NumaMemory = free.iter().map(part).collect();
    let mut missing = parts.iter().fold(bytes, |missing, (_, part)| missing.saturating_sub(*part));
    let distance = |place: &usize| {
        let (id, free) = free[*place];
        (own(id) == 0, zones(id).all(|zone| machine.sockets[zone.socket].overlap(cpus) == 0), Reverse(free))
    };
    for place in (0..free.len()).sorted_by_key(distance) {
        let more = (free[place].1 - parts[place].1).min(missing);
        parts[place].1 += more;
        missing -= more;
    }
    parts.retain(|(_, part)| *part > 0 || missing > 0);
    parts
}

/// Takes `count` cores or threads from a zone: whole cores first, and then single threads of the fullest cores.
fn take_from(zone: &Zone, free: &FreeIds, mut count: u32, cpu_unit: CpuUnit, taken: &mut BitSet) {
    let by_spareness = || zone.cores.iter().sorted_by_key(|core| core.overlap(&free.spare_cpus) > 0);
    for core in by_spareness().filter(|core| core.is_subset(&free.cpus)) {
        let worth = if cpu_unit == CpuUnit::Thread { core.len() } else { 1 };
        if worth <= count {
            taken.insert_all(core);
            count -= worth;
        }
    }
    if count > 0 {
        let left = by_spareness().map(|core| core.intersection(&free.cpus).difference(taken));
        let left: Vec<_> = left.sorted_by_key(|threads| (threads.len() < count, threads.len())).collect();
        taken.extend(left.iter().flat_map(BitSet::iter).take(count as usize));
    }
}
