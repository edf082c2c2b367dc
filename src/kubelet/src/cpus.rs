//! The order in which the static CPU manager hands out CPUs.

use std::collections::BTreeMap;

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

/// A machine as a tree. Of sockets and NUMA nodes, the kind that there are fewer of is the outer level.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Layout {
    /// Each level is in order of id.
    outer: Vec<Outer>,
    pub all: BitSet,
    sockets_are_outer: bool,
    /// The kubelet's averages. On an uneven machine, only a socket or core of just this size can count as whole.
    cpus_per_socket: u32,
    pub cpus_per_core: u32,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Outer {
    cpus: BitSet,
    inner: Vec<Inner>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
struct Inner {
    cpus: BitSet,
    /// A core's id is its lowest CPU.
    cores: Vec<BitSet>,
}

impl Layout {
    pub fn new(cores: &[Core]) -> Self {
        let distinct = |id: fn(&Core) -> u32| cores.iter().map(id).collect::<std::collections::BTreeSet<_>>().len();
        let sockets = distinct(|core| core.socket);
        let sockets_are_outer = sockets < distinct(|core| core.numa_node);
        let mut tree = BTreeMap::<u32, BTreeMap<u32, Inner>>::new();
        for core in cores {
            let (outer, inner) =
                if sockets_are_outer { (core.socket, core.numa_node) } else { (core.numa_node, core.socket) };
            let group = tree.entry(outer).or_default().entry(inner).or_default();
            group.cpus.extend(core.cpus.iter().copied());
            group.cores.push(core.cpus.iter().copied().collect());
        }
        let outer = tree.into_values().map(|groups| {
            let mut inner: Vec<_> = groups.into_values().collect();
            inner.iter_mut().for_each(|group| group.cores.sort_by_key(|core| core.iter().next()));
            Outer { cpus: inner.iter().flat_map(|group| group.cpus.iter()).collect(), inner }
        });
        let all: BitSet = cores.iter().flat_map(|core| core.cpus.iter().copied()).collect();
        let average = |count: usize| (all.len() / count.max(1) as u32).max(1);
        let (cpus_per_socket, cpus_per_core) = (average(sockets), average(cores.len()));
        Self { outer: outer.collect(), all, sockets_are_outer, cpus_per_socket, cpus_per_core }
    }

    /// Takes `count` of `free`, or all if there are no more: whole outer groups, whole inner groups, whole cores, and
    /// then threads. Each pass fixes its order as it begins.
    pub fn take(&self, free: &BitSet, count: u32) -> BitSet {
        let mut picking = Picking { free: free.clone(), needed: count };
        let size = |cpus: &BitSet, is_socket| if is_socket { self.cpus_per_socket } else { cpus.len() };
        for outer in fullest_first(&self.outer, |outer| &outer.cpus, free) {
            picking.take_whole(&outer.cpus, size(&outer.cpus, self.sockets_are_outer));
        }
        for inner in self.inner_groups(&picking) {
            picking.take_whole(&inner.cpus, size(&inner.cpus, !self.sockets_are_outer));
        }
        // Whole cores tie, so they go by id.
        for core in self.inner_groups(&picking).into_iter().flat_map(|inner| &inner.cores) {
            if picking.needed == 0 {
                break;
            }
            picking.take_whole(core, self.cpus_per_core);
        }
        for inner in self.inner_groups(&picking) {
            for core in fullest_first(&inner.cores, |core| core, &picking.free) {
                picking.take_threads(core);
            }
        }
        free.difference(&picking.free)
    }

    fn inner_groups(&self, picking: &Picking) -> SmallVec<[&Inner; 8]> {
        if picking.needed == 0 {
            return SmallVec::new();
        }
        let outer = fullest_first(&self.outer, |outer| &outer.cpus, &picking.free);
        outer.flat_map(|outer| fullest_first(&outer.inner, |inner| &inner.cpus, &picking.free)).collect()
    }
}

/// The groups that have a free CPU, those with the fewest first, and then by id.
fn fullest_first<'a, Group>(
    groups: &'a [Group],
    cpus: fn(&Group) -> &BitSet,
    free: &BitSet,
) -> impl Iterator<Item = &'a Group> + use<'a, Group> {
    let counted = groups.iter().zip(0u32..).map(|(group, index)| (cpus(group).overlap(free), index));
    let mut order: SmallVec<[_; 32]> = counted.filter(|&(count, _)| count > 0).collect();
    order.sort_unstable();
    order.into_iter().map(|(_, index)| &groups[index as usize])
}

/// A pick under way: the CPUs that are still free, and how many more are needed.
struct Picking {
    free: BitSet,
    needed: u32,
}

impl Picking {
    fn take_whole(&mut self, group: &BitSet, size: u32) {
        if size <= self.needed && group.overlap(&self.free) == size && group.len() == size {
            self.free.remove_all(group);
            self.needed -= size;
        }
    }

    fn take_threads(&mut self, core: &BitSet) {
        for cpu in core.iter() {
            if self.needed > 0 && self.free.contains(cpu) {
                self.free.remove(cpu);
                self.needed -= 1;
            }
        }
    }
}
