//! The order in which the static CPU manager hands out CPUs.

use itertools::Itertools;
use smallvec::SmallVec;

use crate::BitSet;

/// A physical core.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Core {
    pub socket: u32,
    pub numa_node: u32,
    /// Its hardware threads.
    pub cpus: Vec<u32>,
}

/// A machine's CPUs in three levels: sockets and NUMA nodes, the kind that there are fewer of outermost, and then cores.
#[derive(Clone, Debug)]
pub(crate) struct CpuTree {
    pub root: Group,
    sockets_are_outer: bool,
    /// The kubelet's averages. On an uneven machine, only a socket or core of just this size can count as whole.
    cpus_per_socket: u32,
    pub cpus_per_core: u32,
}

/// The machine, a socket, a NUMA node or a core.
#[derive(Clone, Debug)]
pub(crate) struct Group {
    pub cpus: BitSet,
    /// In order of id. A core's id is its lowest CPU.
    parts: Vec<Group>,
}

impl Group {
    /// Divides the cores by each kind of id in turn.
    fn new(cores: Vec<&Core>, ids: &[fn(&Core) -> u32]) -> Self {
        let cpus = cores.iter().flat_map(|core| &core.cpus).copied().collect();
        let Some((id, narrower)) = ids.split_first() else { return Self { cpus, parts: Vec::new() } };
        let parts = cores.into_iter().sorted_by_key(|core| id(core)).chunk_by(|core| id(core));
        Self { cpus, parts: parts.into_iter().map(|(_, cores)| Self::new(cores.collect(), narrower)).collect() }
    }

    /// Its parts that have a free CPU, those with the fewest first, and then by id.
    fn fullest_first<'g>(&'g self, free: &BitSet) -> impl Iterator<Item = &'g Self> + use<'g> {
        let counted = self.parts.iter().zip(0u32..).map(|(part, index)| (part.cpus.overlap(free), index));
        let mut order: SmallVec<[_; 32]> = counted.filter(|&(count, _)| count > 0).collect();
        order.sort_unstable();
        order.into_iter().map(|(_, index)| &self.parts[index as usize])
    }
}

impl CpuTree {
    pub fn new(cores: &[Core]) -> Self {
        let sockets = cores.iter().unique_by(|core| core.socket).count();
        let sockets_are_outer = sockets < cores.iter().unique_by(|core| core.numa_node).count();
        let mut ids: [fn(&Core) -> u32; 3] =
            [|core| core.numa_node, |core| core.socket, |core| core.cpus.iter().copied().min().unwrap_or(u32::MAX)];
        if sockets_are_outer {
            ids.swap(0, 1);
        }
        let root = Group::new(cores.iter().collect(), &ids);
        let average = |count: usize| (root.cpus.len() / count.max(1) as u32).max(1);
        Self { sockets_are_outer, cpus_per_socket: average(sockets), cpus_per_core: average(cores.len()), root }
    }

    /// Takes `count` of `free`, or all if there are no more: whole outer groups, whole inner groups, whole cores, and
    /// then threads. Each pass fixes its order as it begins.
    pub fn take(&self, free: &BitSet, count: u32) -> BitSet {
        let mut pick = Pick { free: free.clone(), needed: count };
        let size = |group: &Group, is_socket| if is_socket { self.cpus_per_socket } else { group.cpus.len() };
        for outer in self.root.fullest_first(free) {
            pick.take_whole(&outer.cpus, size(outer, self.sockets_are_outer));
        }
        for inner in self.inner_groups(&pick) {
            pick.take_whole(&inner.cpus, size(inner, !self.sockets_are_outer));
        }
        // Whole cores tie, so they go by id.
        for core in self.inner_groups(&pick).into_iter().flat_map(|inner| &inner.parts) {
            pick.take_whole(&core.cpus, self.cpus_per_core);
        }
        for inner in self.inner_groups(&pick) {
            for core in inner.fullest_first(&pick.free) {
                let threads: BitSet = core.cpus.intersection(&pick.free).iter().take(pick.needed as usize).collect();
                pick.take_whole(&threads, threads.len());
            }
        }
        free.difference(&pick.free)
    }

    fn inner_groups(&self, pick: &Pick) -> SmallVec<[&Group; 8]> {
        if pick.needed == 0 {
            return SmallVec::new();
        }
        self.root.fullest_first(&pick.free).flat_map(|outer| outer.fullest_first(&pick.free)).collect()
    }
}

/// A pick under way: the CPUs that are still free, and how many more are needed.
struct Pick {
    free: BitSet,
    needed: u32,
}

impl Pick {
    fn take_whole(&mut self, group: &BitSet, size: u32) {
        if size <= self.needed && group.overlap(&self.free) == size && group.len() == size {
            self.free.remove_all(group);
            self.needed -= size;
        }
    }
}
