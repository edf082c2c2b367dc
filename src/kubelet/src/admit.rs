//! A pod's admission: the topology manager, then the device manager, then the CPU manager.

use std::collections::BTreeMap;

use smallvec::SmallVec;

use crate::bits::indexes;
use crate::cpus::CpuTree;
use crate::hints::{MOST_NUMA_NODES, Need, merge};
use crate::{BitSet, Config, Core, CpuPolicy, DeviceRequest, TopologyPolicy};

/// The kubelet keeps NUMA ids as bits of one word.
const NUMA_ID_LIMIT: u32 = 64;

/// A model of the kubelet on one kind of node. It holds nothing that changes as pods come and go, so it can be made
/// once.
#[derive(Clone, Debug)]
pub struct Kubelet {
    pub config: Config,
    tree: CpuTree,
    /// The NUMA nodes that have CPUs, in order of id.
    numa_nodes: Vec<(u32, BitSet)>,
    highest_numa_id: u32,
    unreserved: BitSet,
    /// The CPUs of cores that have no reserved thread.
    on_unreserved_cores: BitSet,
}

/// What a pod gets.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Admission {
    /// The CPUs that it has to itself. Empty under the CPU policy `none`.
    pub cpus: BitSet,
    /// One for each request, in order.
    pub devices: SmallVec<[BitSet; 2]>,
}

/// Why a pod must not be sent. A pod that a kubelet rejects has failed for good.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Rejection {
    #[error("the kubelet's topology policy {0} finds no NUMA nodes that it accepts for the pod")]
    TopologyAffinity(TopologyPolicy),
    #[error("the kubelet gives only whole cores of {threads} CPUs, and the pod asks for {requested}")]
    PartOfCore { requested: u32, threads: u32 },
    #[error("the pod asks for {requested} CPUs, and {free} are free on cores that the kubelet may give whole")]
    TooFewWholeCores { requested: u32, free: u32 },
    #[error("the pod asks for {requested} CPUs, and {free} are free")]
    TooFewCpus { requested: u32, free: u32 },
    #[error("the pod asks for {requested} devices of one kind, and {free} are free")]
    TooFewDevices { requested: u32, free: u32 },
    #[error("the kubelet would crash on the NUMA id {0}: set its topology policy to none")]
    Crash(u32),
    #[error(
        "the kubelet's choice among more than {MOST_NUMA_NODES} NUMA nodes is unknown: set its topology policy to none"
    )]
    TooManyNumaNodes,
}

impl Rejection {
    /// The reason that the pod's status would show, where the kubelet is known to give one.
    pub fn pod_reason(self) -> Option<&'static str> {
        match self {
            Self::TopologyAffinity(_) => Some("TopologyAffinityError"),
            Self::PartOfCore { .. } | Self::TooFewWholeCores { .. } => Some("SMTAlignmentError"),
            Self::TooFewCpus { .. } | Self::TooFewDevices { .. } => Some("UnexpectedAdmissionError"),
            Self::Crash(_) | Self::TooManyNumaNodes => None,
        }
    }
}

impl Kubelet {
    /// `cores` are all the online indexes, reserved or not, in any order. `cpuless` are the ids of other NUMA nodes.
    pub fn new(cores: impl IntoIterator<Item = Core>, cpuless: impl IntoIterator<Item = u32>, config: Config) -> Self {
        let cores: Vec<_> = cores.into_iter().collect();
        let tree = CpuTree::new(&cores);
        let mut numa_nodes = BTreeMap::<u32, BitSet>::new();
        for core in &cores {
            numa_nodes.entry(core.numa_node).or_default().extend(core.cpus.iter().copied());
        }
        let unreserved_cores = cores.iter().filter(|core| !core.cpus.iter().any(|&cpu| config.reserved.contains(cpu)));
        Self {
            highest_numa_id: numa_nodes.keys().copied().chain(cpuless).max().unwrap_or(0),
            numa_nodes: numa_nodes.into_iter().collect(),
            unreserved: tree.root.cpus.difference(&config.reserved),
            on_unreserved_cores: unreserved_cores.flat_map(|core| core.cpus.iter().copied()).collect(),
            tree,
            config,
        }
    }

    /// What a pod gets that asks for `cpus` of its own (0 if it is not Guaranteed or asks for a fraction) and for
    /// `devices`, while other pods hold the CPUs `held`.
    pub fn admit(&self, held: &BitSet, cpus: u32, devices: &[DeviceRequest]) -> Result<Admission, Rejection> {
        let cpus = if self.config.cpu_policy == CpuPolicy::Static { cpus } else { 0 };
        let free = self.unreserved.difference(held);
        let hinted = self.hinted_nodes(&free, cpus, devices)?;
        let is_hinted = |id: u32| id < NUMA_ID_LIMIT && hinted >> id & 1 == 1;

        let mut admission = Admission::default();
        for request in devices {
            let (requested, free) = (request.count, request.free.len());
            if requested > free {
                return Err(Rejection::TooFewDevices { requested, free });
            }
            admission.devices.push(request.grant(is_hinted));
        }
        if cpus > 0 {
            self.check_cpus(&free, cpus)?;
            let mut near = BitSet::new();
            self.numa_nodes.iter().filter(|(id, _)| is_hinted(*id)).for_each(|(_, cpus)| near.insert_all(cpus));
            admission.cpus = self.tree.take(&near.intersection(&free), cpus);
            let missing = cpus - admission.cpus.len();
            if missing > 0 {
                admission.cpus.insert_all(&self.tree.take(&free.difference(&near), missing));
            }
        }
        Ok(admission)
    }

    fn check_cpus(&self, free: &BitSet, requested: u32) -> Result<(), Rejection> {
        if self.config.whole_cores_only {
            let (threads, free) = (self.tree.cpus_per_core, free.overlap(&self.on_unreserved_cores));
            if !requested.is_multiple_of(threads) {
                return Err(Rejection::PartOfCore { requested, threads });
            }
            if requested > free {
                return Err(Rejection::TooFewWholeCores { requested, free });
            }
        }
        if requested > free.len() { Err(Rejection::TooFewCpus { requested, free: free.len() }) } else { Ok(()) }
    }

    /// A bit for the id of each NUMA node that the other managers take from first.
    fn hinted_nodes(&self, free: &BitSet, cpus: u32, devices: &[DeviceRequest]) -> Result<u64, Rejection> {
        let policy = self.config.topology_policy;
        if policy == TopologyPolicy::None {
            return Ok(0);
        }
        let asked = || devices.iter().filter(|request| request.count > 0);
        let device_nodes = || asked().flat_map(|request| request.numa_nodes.iter().flatten().copied());
        let highest = device_nodes().fold(self.highest_numa_id, u32::max);
        if highest >= NUMA_ID_LIMIT {
            return Err(Rejection::Crash(highest));
        }
        // Nodes with neither CPUs nor devices add nothing to a set, so they are left out.
        let ids = self.numa_nodes.iter().map(|(id, _)| *id).chain(device_nodes()).fold(0u64, |ids, id| ids | 1 << id);
        if ids.count_ones() as usize > MOST_NUMA_NODES {
            return Err(Rejection::TooManyNumaNodes);
        }
        let position = |id: u32| (ids & ((1 << id) - 1)).count_ones() as usize;

        let mut needs = SmallVec::<[Need; 4]>::new();
        if cpus > 0 {
            let mut need = Need { count: cpus, outside: u64::MAX, ..Need::default() };
            for (id, cpus) in &self.numa_nodes {
                let node = position(*id);
                (need.total[node], need.free[node]) = (cpus.len(), cpus.overlap(free));
                need.outside &= !(1 << node);
            }
            needs.push(need);
        }
        for request in asked().filter(|request| request.numa_nodes.iter().any(Option::is_some)) {
            let mut need = Need { count: request.count, ..Need::default() };
            for (id, device) in request.numa_nodes.iter().zip(0..).filter_map(|(id, device)| Some(((*id)?, device))) {
                need.total[position(id)] += 1;
                need.free[position(id)] += u32::from(request.free.contains(device));
            }
            needs.push(need);
        }

        let hint = merge(&needs, ids.count_ones());
        let admitted = match policy {
            TopologyPolicy::None | TopologyPolicy::BestEffort => true,
            TopologyPolicy::Restricted => hint.preferred,
            TopologyPolicy::SingleNumaNode => hint.preferred && (needs.is_empty() || hint.nodes.count_ones() == 1),
        };
        if !admitted {
            return Err(Rejection::TopologyAffinity(policy));
        }
        Ok(indexes(ids).filter(|&id| hint.nodes >> position(id) & 1 == 1).map(|id| 1 << id).sum())
    }
}
