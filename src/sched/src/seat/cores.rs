//! The CPUs and memory that the plan picks where the agent pins.

use std::cmp::Reverse;

use hpcq_kubelet::BitSet;
use hpcq_types::scale;
use itertools::Itertools;
use smallvec::SmallVec;

use super::machine::Zone;
use super::{Free, GpuSet, Grain, Machine, NumaMemory, Want, indexes};

/// How many cores or threads each zone has, and gives.
struct Quota<'m> {
    zones: &'m [Zone],
    free: SmallVec<[u32; 8]>,
    taken: SmallVec<[u32; 8]>,
    most_on_a_socket: u32,
    missing: u32,
}

impl Quota<'_> {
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

impl Machine {
    /// Beside the GPUs, in proportion to them. The rest comes from as few and as full sockets and zones as will do.
    pub(super) fn pick_cpus(&self, want: &Want, free: &Free, gpus: GpuSet) -> Option<BitSet> {
        let unit = if want.grain == Grain::Thread { 1 } else { self.threads };
        let count = |zone: &Zone| match want.grain {
            Grain::Thread => zone.usable.overlap(&free.cpus),
            _ => zone.whole_cores(&free.cpus),
        };
        let mut quota = Quota {
            zones: &self.zones,
            free: self.zones.iter().map(count).collect(),
            taken: self.zones.iter().map(|_| 0).collect(),
            most_on_a_socket: want.most_on_a_socket / unit,
            missing: want.cpus.div_ceil(unit),
        };

        // Each NUMA node has a turn before any has its second.
        let near: SmallVec<[u32; 8]> = indexes(gpus).filter_map(|gpu| Some(self.place_of(gpu)?.1)).collect();
        let round = |position: usize| near[..position].iter().filter(|other| **other == near[position]).count();
        let turns: SmallVec<[u32; 8]> = (0..near.len()).sorted_by_key(|it| round(*it)).map(|it| near[it]).collect();
        let task = want.task_cpus.div_ceil(unit).max(1);
        if (quota.missing / task) as usize >= near.iter().unique().count() {
            quota.deal(&turns, task);
        }
        quota.deal(&turns, 1);

        while quota.missing > 0 {
            let cost = |zone: &usize| {
                let Zone { socket, numa_node, .. } = self.zones[*zone];
                let fit = |room: u32| if room >= quota.missing { (false, room) } else { (true, !room) };
                let (in_zone, in_socket) = (fit(quota.room(*zone)), fit(quota.socket_room(*zone)));
                let lacks_memory = free.memory.iter().any(|(id, bytes)| *id == numa_node && *bytes < want.memory_bytes);
                let is_here = |gpu| self.place_of(gpu).is_some_and(|place| place.0 == socket);
                let strands_gpus = !in_socket.0 && indexes(free.gpus & !gpus).any(is_here);
                let is_new = quota.on_socket(&quota.taken, *zone) == 0 && !indexes(gpus).any(is_here);
                (is_new, in_zone.0, in_socket.0, lacks_memory && !in_zone.0, strands_gpus, in_socket.1, in_zone.1)
            };
            let zone = (0..self.zones.len()).filter(|zone| quota.room(*zone) > 0).min_by_key(cost)?;
            quota.take(zone, quota.room(zone).min(quota.missing));
        }
        let mut cpus = BitSet::new();
        for (zone, count) in self.zones.iter().zip(quota.taken) {
            take_from(zone, free, count, want.grain, &mut cpus);
        }
        Some(cpus)
    }

    /// From each wholly free socket on, as many such as have the CPUs wanted.
    pub(super) fn whole_sockets(&self, want: &Want, free: &BitSet) -> Vec<BitSet> {
        let open: Vec<_> = self.free_sockets(free).collect();
        let from = |first: usize| {
            let mut cpus = BitSet::new();
            let enough = open[first..].iter().chain(&open[..first]).zip(1..).any(|(socket, count)| {
                cpus.insert_all(socket);
                count >= want.fewest_sockets && self.nominal(&cpus) >= want.cpus
            });
            enough.then_some((self.sockets.iter().filter(|socket| socket.overlap(&cpus) > 0).count(), cpus))
        };
        (0..open.len()).filter_map(from).min_set_by_key(|(count, _)| *count).into_iter().map(|it| it.1).collect()
    }

    pub fn free_sockets(&self, free: &BitSet) -> impl Iterator<Item = &BitSet> {
        self.sockets.iter().filter(|socket| !socket.is_empty() && socket.overlap(free) == socket.len())
    }

    /// In proportion to the CPUs. What does not fit there goes to the nearest and emptiest other NUMA nodes, for a job
    /// that is held to too few would be killed well within its limit.
    pub(super) fn pick_memory(&self, bytes: u64, cpus: &BitSet, free: &NumaMemory) -> NumaMemory {
        if cpus.is_empty() || bytes == 0 {
            return NumaMemory::new();
        }
        let zones = |id: u32| self.zones.iter().filter(move |zone| zone.numa_node == id);
        let own = |id: u32| zones(id).map(|zone| zone.all.overlap(cpus)).sum::<u32>();
        let part = |&(id, free): &(u32, u64)| (id, scale(bytes, own(id).into(), cpus.len().into()).min(free));
        let mut parts: NumaMemory = free.iter().map(part).collect();
        let mut missing = parts.iter().fold(bytes, |missing, (_, part)| missing.saturating_sub(*part));
        let distance = |place: &usize| {
            let (id, free) = free[*place];
            (own(id) == 0, zones(id).all(|zone| self.sockets[zone.socket].overlap(cpus) == 0), Reverse(free))
        };
        for place in (0..free.len()).sorted_by_key(distance) {
            let more = (free[place].1 - parts[place].1).min(missing);
            parts[place].1 += more;
            missing -= more;
        }
        parts.retain(|(_, part)| *part > 0 || missing > 0);
        parts
    }
}

/// Whole cores first, and then the threads that are left on the fullest.
fn take_from(zone: &Zone, free: &Free, mut count: u32, grain: Grain, taken: &mut BitSet) {
    let by_spareness = || zone.cores.iter().sorted_by_key(|core| core.overlap(&free.spare_cpus) > 0);
    for core in by_spareness().filter(|core| core.overlap(&free.cpus) == core.len()) {
        let worth = if grain == Grain::Thread { core.len() } else { 1 };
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
