//! What a node has for a partition's jobs.

use smallvec::SmallVec;

use super::Load;
use crate::model::{Capacity, Node, NodeState, Partition, Share, Snapshot, Taint};
use crate::reason::Outage;

/// What is free on a node.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Room {
    pub cores: u32,
    pub gpus: u32,
    pub memory_bytes: u64,
    pub pods: u32,
    /// Another job is there.
    pub occupied: bool,
}

impl Room {
    pub fn holds(&self, share: &Share, exclusive: bool) -> bool {
        let enough = share.cores <= self.cores && share.gpus <= self.gpus && share.memory_bytes <= self.memory_bytes;
        enough && self.pods > 0 && !(exclusive && self.occupied)
    }

    pub fn less(self, load: Load) -> Self {
        Self {
            cores: self.cores.saturating_sub(load.cores),
            gpus: self.gpus.saturating_sub(load.gpus),
            memory_bytes: self.memory_bytes.saturating_sub(load.memory_bytes),
            pods: if load.exclusive > 0 { 0 } else { self.pods.saturating_sub(load.pods) },
            occupied: load.pods > 0,
        }
    }
}

/// All that sizing and billing need to know of a node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Hardware {
    pub threads_per_core: u32,
    pub sockets: u32,
    /// Those reserved for the system too.
    pub cores: u32,
    pub gpus: u32,
    pub memory_bytes: u64,
    /// What hpcq's jobs may have between them.
    pub usable: Room,
}

impl Hardware {
    /// As it is while other schedulers' pods take `foreign`.
    pub fn of(node: &Node, gpu_resource: &str, foreign: &Capacity) -> Self {
        let (topology, allocatable) = (&node.topology, &node.allocatable);
        let mut sockets = SmallVec::<[u32; 8]>::new();
        let mut threads_per_core = 1;
        for core in &topology.cores {
            threads_per_core = threads_per_core.max(narrow(core.cpus.len()));
            if !sockets.contains(&core.socket) {
                sockets.push(core.socket);
            }
        }
        let cores = narrow(topology.cores.len());
        let gpus = narrow(topology.gpus.iter().filter(|gpu| &*gpu.resource == gpu_resource).count());
        let devices = |capacity: &Capacity| capacity.devices.get(gpu_resource).copied().unwrap_or(0);
        let millicpus = allocatable.millicpus.saturating_sub(foreign.millicpus);
        let usable = Room {
            cores: cores.min(narrow(millicpus / 1000) / threads_per_core),
            gpus: gpus.min(devices(allocatable)).saturating_sub(devices(foreign)),
            memory_bytes: allocatable.memory_bytes.saturating_sub(foreign.memory_bytes),
            pods: allocatable.pods.saturating_sub(foreign.pods),
            occupied: false,
        };
        let memory_bytes = allocatable.memory_bytes;
        Self { threads_per_core, sockets: narrow(sockets.len()), cores, gpus, memory_bytes, usable }
    }
}

/// A count as `u32`, stopping at the largest.
pub fn narrow(count: impl TryInto<u32>) -> u32 {
    count.try_into().unwrap_or(u32::MAX)
}

/// What keeps the partition's pods off the node.
pub fn outage(node: &Node, partition: &Partition) -> Option<Outage> {
    match node.state {
        NodeState::Down => Some(Outage::Down),
        NodeState::Cordoned => Some(Outage::Cordoned),
        NodeState::Ready => untolerated(node, partition).map(|_| Outage::Tainted),
    }
}

pub fn untolerated<'n>(node: &'n Node, partition: &Partition) -> Option<&'n Taint> {
    node.taints.iter().find(|taint| !partition.tolerations.iter().any(|toleration| toleration.tolerates(taint)))
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct PartitionSize {
    pub nodes: u32,
    /// Those that take the partition's pods now.
    pub ready_nodes: u32,
    /// Allocatable on all its nodes, ready or not, whatever runs there.
    pub cores: u64,
    pub gpus: u64,
}

pub fn partition_size(snapshot: &Snapshot, partition: &Partition) -> PartitionSize {
    let mut size = PartitionSize::default();
    for node in snapshot.nodes.values().filter(|node| partition.selector.matches(&node.labels)) {
        let usable = Hardware::of(node, &partition.gpu_resource, &Capacity::default()).usable;
        size.nodes += 1;
        size.ready_nodes += u32::from(outage(node, partition).is_none());
        size.cores += u64::from(usable.cores);
        size.gpus += u64::from(usable.gpus);
    }
    size
}
