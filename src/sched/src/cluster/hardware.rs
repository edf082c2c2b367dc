//! What a node has for a partition's jobs.

use hpcq_types::{Name, Overhead, Oversubscribed, Partition, Share, Taint, scale};
use smallvec::SmallVec;

use super::{HostId, Load};
use crate::assign::{GpuSet, Machine, Machines, cpu_set, gpu_set};
use crate::model::{Capacity, Node, NodeState, Pinning, ReportedGpu, Snapshot};
use crate::number::to_u32;
use crate::reason::{Misfit, Untolerated};

/// A node in a partition or a pool.
#[derive(Clone, Copy, Debug)]
pub struct Member<'a> {
    pub host: HostId,
    pub node: &'a Node,
    pub hardware: Hardware,
    /// It has no [`outage`].
    pub is_ready: bool,
}

/// What is free on a node, by count. On a reported node, fewer may be usable once ids are considered.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Room {
    pub cores: u32,
    pub cpus: u32,
    pub gpus: u32,
    pub memory_bytes: u64,
    pub pods: u32,
    /// Another job is there.
    pub occupied: bool,
    /// No job has CPUs to itself, so jobs may share them all.
    pub sharable: bool,
    /// What is left for jobs that oversubscribe, in [parts](Oversubscribed::parts).
    pub cpu_parts: u32,
}

impl Room {
    pub fn holds(&self, share: &Share, exclusive: bool) -> bool {
        let cpus = match share.oversubscribed {
            Some(shared) => shared.parts() <= self.cpu_parts,
            None if share.cpus == 0 => self.sharable,
            None => share.cpus <= self.cpus,
        };
        let enough = cpus && share.gpus <= self.gpus && share.memory_bytes <= self.memory_bytes;
        enough && self.pods > 0 && !(exclusive && self.occupied)
    }
}

/// All that sizing and billing need to know of a node.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Hardware {
    pub threads_per_core: u32,
    pub sockets: u32,
    /// All its cores, including those reserved for the system.
    pub cores: u32,
    pub gpus: u32,
    /// The parts into which all its GPUs are cut.
    pub gpu_shares: u32,
    pub memory_bytes: u64,
    /// What hpcq's jobs may have between them.
    pub usable: Room,
    /// The overhead of each of the partition's pods. `usable` leaves room for one.
    pub overhead: Overhead,
    /// The CPU requests that the kubelet admits, after one pod's overhead.
    pub millicpus: u32,
    pub pinning: Pinning,
    /// A job can have only some threads of a core.
    pub splits_cores: bool,
    /// The fewest and the most usable cores of a socket.
    pub socket_cores: (u32, u32),
    /// The GPUs that are known by index.
    pub reported_gpus: GpuSet,
    /// Of those, the ones that jobs may have.
    pub usable_gpus: GpuSet,
    /// Of those, the ones of the type that the request asks for.
    pub eligible_gpus: GpuSet,
    /// The plan picks the GPUs, and not a vendor's device plugin.
    pub names_gpus: bool,
}

impl Hardware {
    /// `resource` is that of the GPUs. With `with_foreign`, what other schedulers' pods hold is not usable.
    pub fn of(node: &Node, machine: Option<&Machine>, resource: &str, overhead: Overhead, with_foreign: bool) -> Self {
        let nothing = Capacity::default();
        let (topology, allocatable) = (&node.topology, &node.allocatable);
        let foreign = if with_foreign { &node.foreign } else { &nothing };
        let (sockets, threads_per_core) = match machine {
            Some(machine) => (to_u32(machine.sockets.len()), machine.threads),
            None => sockets_and_threads(node),
        };
        let cores = to_u32(topology.cores.len());
        let gpus = to_u32(topology.gpus.iter().filter(|gpu| &*gpu.resource == resource).count());
        let millicpus = allocatable.millicpus.saturating_sub(foreign.millicpus);
        let has_overhead_room = overhead.millicpus <= millicpus;
        let millicpus = to_u32(millicpus.saturating_sub(overhead.millicpus));
        let memory_bytes = allocatable.memory_bytes.saturating_sub(foreign.memory_bytes);
        let usable_cores = cores.min(millicpus / 1000 / threads_per_core);
        let usable = Room {
            cores: usable_cores,
            cpus: usable_cores * threads_per_core,
            gpus: gpus.min(allocatable.count_of(resource)).saturating_sub(foreign.count_of(resource)),
            memory_bytes: memory_bytes.saturating_sub(overhead.memory_bytes),
            pods: if has_overhead_room { allocatable.pods.saturating_sub(foreign.pods) } else { 0 },
            occupied: false,
            sharable: true,
            cpu_parts: 0,
        };
        let socket = cores.div_ceil(sockets.max(1)).max(1);
        let mut hardware = Self {
            threads_per_core,
            sockets,
            cores,
            gpus,
            memory_bytes: allocatable.memory_bytes,
            usable,
            overhead,
            millicpus,
            socket_cores: (socket, socket),
            ..Self::default()
        };
        if let Some(machine) = machine {
            hardware.count_pinned_cpus(node, machine, with_foreign);
            hardware.find_gpus(node, machine, resource, with_foreign);
        }
        hardware.usable.cpu_parts = hardware.usable.cpus.saturating_mul(Oversubscribed::PARTS_OF_A_CPU);
        hardware
    }

    /// The CPU requests that oversubscribing jobs divide between them, so that the kubelet admits them all.
    fn shared_millicpus(&self) -> u64 {
        u64::from(self.millicpus).min(u64::from(self.usable.cpus) * 1000)
    }

    /// What a pod requests for oversubscribed CPUs. The kernel divides a busy node's time by these requests.
    pub fn request_for(&self, shared: Oversubscribed) -> u64 {
        scale(self.shared_millicpus(), shared.parts().into(), self.usable.cpu_parts.into())
    }

    fn cpu_parts_beside(&self, load: Load) -> u32 {
        let all = self.usable.cpu_parts;
        match load {
            Load { cpus: 1.., .. } | Load { floating: 1.., .. } => 0,
            // Pods' overhead, and suspended jobs, may have taken more of the requests.
            Load { cpu_parts: 1.., .. } | Load { millicpus: 1.., .. } => {
                let requests = self.millicpus.saturating_sub(load.millicpus).into();
                all.saturating_sub(load.cpu_parts).min(to_u32(scale(all.into(), requests, self.shared_millicpus())))
            }
            _ => all,
        }
    }

    fn count_pinned_cpus(&mut self, node: &Node, machine: &Machine, with_foreign: bool) {
        (self.pinning, self.splits_cores) = (machine.report.pinning, machine.splits_cores());
        if self.pinning == Pinning::None {
            return;
        }
        let (cores, cpus) = if with_foreign && !node.foreign_cpus.is_empty() {
            let left = machine.usable.difference(&cpu_set(&node.foreign_cpus));
            (machine.whole_cores(&left), left.len())
        } else {
            (machine.usable_cores, machine.usable.len())
        };
        let whole = cores * machine.threads;
        // Where the agent pins, a pod requests what the kubelet can admit, and gets its cores all the same.
        let cpus = match self.pinning {
            Pinning::Kubelet => (self.millicpus / 1000).min(if self.splits_cores { cpus } else { whole }),
            _ => whole,
        };
        self.usable.cores = cores.min(cpus / machine.threads);
        self.usable.cpus = if self.splits_cores { cpus } else { self.usable.cores * machine.threads };
        self.socket_cores = machine.socket_cores;
    }

    fn find_gpus(&mut self, node: &Node, machine: &Machine, resource: &str, with_foreign: bool) {
        let all = machine.gpus_where(|it| &*it.gpu.resource == resource);
        let offered = node.allocatable.count_of(resource);
        // A plugin that offers more than there are offers replicas, which have no place of their own.
        let are_replicas = !machine.names_gpus && offered > all.count_ones();
        if all == 0 || are_replicas || machine.report.gpus.len() > GpuSet::BITS as usize {
            return;
        }
        let has = |capacity: &Capacity, name: &Option<Name>| name.as_ref().is_some_and(|it| capacity.count_of(it) > 0);
        let is_offered = |gpu: &ReportedGpu| {
            let is_taken = has(&node.foreign, &gpu.exact_resource) || has(&node.foreign, &gpu.share_resource);
            !machine.names_gpus || has(&node.allocatable, &gpu.exact_resource) && !(with_foreign && is_taken)
        };
        let taken = if with_foreign { gpu_set(node.foreign_gpus.iter()) } else { 0 };
        let usable = all & machine.gpus_where(|gpu| gpu.healthy && is_offered(gpu)) & !taken;
        let most = offered.saturating_sub(if with_foreign { node.foreign.count_of(resource) } else { 0 });
        self.usable.gpus = usable.count_ones().min(if machine.names_gpus { u32::MAX } else { most });
        (self.gpus, self.names_gpus) = (all.count_ones(), machine.names_gpus);
        (self.reported_gpus, self.usable_gpus, self.eligible_gpus) = (all, usable, usable);
        self.gpu_shares = machine.report.gpus.iter().fold(0, |sum, gpu| sum.saturating_add(gpu.shares));
    }

    /// What is left beside a load. Jobs that share all CPUs, jobs that oversubscribe them and jobs that have their own
    /// keep off each other's nodes.
    pub fn less(&self, load: Load) -> Room {
        let usable = self.usable;
        let mut cpus = if load.floating > 0 || load.cpu_parts > 0 { 0 } else { usable.cpus.saturating_sub(load.cpus) };
        // Where the agent pins, a pod requests only what the kubelet has left, and gets its cores all the same.
        if self.pinning != Pinning::Agent {
            cpus = cpus.min(self.millicpus.saturating_sub(load.millicpus) / 1000);
        }
        let lacks_overhead_room = self.overhead.millicpus > 0 && load.millicpus > self.millicpus
            || self.overhead.memory_bytes > 0 && load.memory_bytes > usable.memory_bytes;
        Room {
            cores: usable.cores.min(cpus / self.threads_per_core),
            cpus,
            gpus: usable.gpus.saturating_sub(to_u32(load.devices)),
            memory_bytes: usable.memory_bytes.saturating_sub(load.memory_bytes),
            pods: if load.exclusive > 0 || lacks_overhead_room { 0 } else { usable.pods.saturating_sub(load.pods) },
            // A pod that has lent its cores keeps nobody away.
            occupied: load.cpus > 0 || load.floating > 0 || load.cpu_parts > 0,
            sharable: load.cpus == 0 && load.cpu_parts == 0,
            cpu_parts: self.cpu_parts_beside(load),
        }
    }
}

fn sockets_and_threads(node: &Node) -> (u32, u32) {
    let mut sockets = SmallVec::<[u32; 8]>::new();
    let mut threads_per_core = 1;
    for core in &node.topology.cores {
        threads_per_core = threads_per_core.max(to_u32(core.cpus.len()));
        if !sockets.contains(&core.socket) {
            sockets.push(core.socket);
        }
    }
    (to_u32(sockets.len()), threads_per_core)
}

/// What keeps the partition's pods off the node.
pub fn outage(node: &Node, partition: &Partition) -> Option<Misfit> {
    match (node.state, &node.drain) {
        (NodeState::Down, _) => Some(Misfit::Down(node.name.clone())),
        (_, Some(reason)) => Some(Misfit::Drained { node: node.name.clone(), reason: reason.clone() }),
        (NodeState::Cordoned, _) => Some(Misfit::Cordoned(node.name.clone())),
        (NodeState::Ready, _) => {
            let taint = untolerated(node, partition)?.clone();
            let tolerations = partition.tolerations.clone();
            Some(Misfit::Tainted(Untolerated { node: node.name.clone(), taint, tolerations }.into()))
        }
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
    let (mut size, mut machines) = (PartitionSize::default(), Machines::default());
    for node in snapshot.nodes.values().filter(|node| partition.selector.matches(&node.labels)) {
        let machine = machines.get(node);
        let usable = Hardware::of(node, machine.as_deref(), &partition.gpu_resource, partition.overhead, false).usable;
        size.nodes += 1;
        size.ready_nodes += u32::from(outage(node, partition).is_none());
        size.cores += u64::from(usable.cores);
        size.gpus += u64::from(usable.gpus);
    }
    size
}
