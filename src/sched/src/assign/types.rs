//! What a share wants of a node, what is free there, and what it is assigned.

use std::rc::Rc;

use hpcq_kubelet::BitSet;
use hpcq_types::{IndexSet, Layout};
use smallvec::SmallVec;

use crate::reason::AssignError;

/// A bit for each GPU's index. On a node with more than 64 GPUs, they are only counted.
pub type GpuSet = u64;

pub fn gpu_set(indexes: impl IntoIterator<Item = u32>) -> GpuSet {
    indexes.into_iter().filter_map(|index| GpuSet::checked_shl(1, index)).fold(0, |set, bit| set | bit)
}

pub fn cpu_set(ids: &IndexSet) -> BitSet {
    // No kernel has such ids, and a bit set is as large as its highest.
    ids.iter().take_while(|id| *id < 1 << 16).collect()
}

/// Bytes by NUMA node.
pub type NumaMemory = SmallVec<[(u32, u64); 2]>;

/// The unit in which a share takes CPUs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum CpuUnit {
    Thread,
    Core,
    /// Whole sockets, with at least the CPUs wanted and at most this many CPUs.
    Socket(u32),
}

/// What one share needs of a node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Want {
    pub cpus: u32,
    pub cpu_unit: CpuUnit,
    /// A task's CPUs, which are best kept together.
    pub task_cpus: u32,
    /// The most CPUs that it may have on one socket.
    pub most_on_a_socket: u32,
    pub fewest_sockets: u32,
    pub memory_bytes: u64,
    /// How many GPUs it needs from among `eligible`.
    pub gpus: u32,
    pub eligible: GpuSet,
    /// It needs the same number of GPUs from each socket, where that is known and possible.
    pub gpus_by_socket: bool,
    /// It takes only an aligned assignment.
    pub aligned: bool,
}

/// The ids and the memory that are free for a share.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct FreeIds {
    pub cpus: BitSet,
    pub gpus: GpuSet,
    /// In the order of the machine's `memory`.
    pub memory: NumaMemory,
    /// The CPUs that no booking holds either. They are taken last, because they suit a job of any length.
    pub spare_cpus: BitSet,
    pub spare_gpus: GpuSet,
}

/// The CPUs, GPUs and memory that one share gets.
#[derive(Clone, Debug, Default)]
pub struct Assignment {
    pub cpus: BitSet,
    pub gpus: GpuSet,
    pub memory: NumaMemory,
    /// How far from aligned they are. Zero is aligned.
    pub misalignment: u32,
    /// How much it breaks up sets of linked GPUs and sockets that were wholly free.
    pub fragmentation: u32,
}

impl Assignment {
    pub fn of(layout: &Layout) -> Self {
        let memory = NumaMemory::from_slice(&layout.memory);
        Self { cpus: cpu_set(&layout.cpus), gpus: gpu_set(layout.gpus.iter()), memory, ..Self::default() }
    }

    pub fn memory_on(&self, numa_node: u32) -> u64 {
        self.memory.iter().find(|(id, _)| *id == numa_node).map_or(0, |(_, bytes)| *bytes)
    }
}

pub type AssignResult = Result<Rc<Assignment>, AssignError>;
