//! A node's cores and GPUs, and what its agent reports of them.

use std::collections::BTreeMap;

use hpcq_kubelet::Config;
pub use hpcq_kubelet::Core;
use hpcq_types::Name;

/// The hardware, cores reserved for the system included.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Topology {
    pub cores: Vec<Core>,
    pub gpus: Vec<Gpu>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Gpu {
    pub resource: Name,
    /// Such as `v100` or `Tesla-V100-SXM2-16GB`.
    pub model: Option<Name>,
    pub numa_node: Option<u32>,
}

/// What an agent adds to a node's [`Topology`]. A node that has one is called reported, and is planned by id.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct AgentReport {
    pub pinning: Pinning,
    /// The kubelet's policies and reserved CPUs. They matter even where the agent pins, since a topology policy also
    /// applies to devices.
    pub kubelet: Config,
    /// In bytes, by NUMA node. If any with CPUs is missing, a job's memory may be on all of them.
    pub numa_memory: BTreeMap<u32, u64>,
    pub cpuless_numa_nodes: Vec<u32>,
    /// By index. For their extended resources, these replace the GPUs of the topology.
    pub gpus: Vec<ReportedGpu>,
}

/// What confines a job to its CPUs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Pinning {
    #[default]
    None,
    /// The plan picks the CPUs.
    Agent,
    /// The static CPU manager picks them, and the plan predicts it.
    Kubelet,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ReportedGpu {
    pub gpu: Gpu,
    /// A device plugin offers it whole and healthy.
    pub healthy: bool,
    /// How many NVLinks join it to each other GPU, by index.
    pub links: BTreeMap<u32, u32>,
    /// The extended resource that gives this one GPU. Without it, the device plugin picks a GPU.
    pub exact_resource: Option<Name>,
    /// The extended resource that gives parts of this GPU, of which there are `shares`.
    pub share_resource: Option<Name>,
    pub shares: u32,
}

impl Topology {
    /// Equal sockets with a NUMA node each. A node that nothing describes is `uniform(1, cpus, 1)`.
    pub fn uniform(sockets: u32, cores_per_socket: u32, threads_per_core: u32) -> Self {
        let core = |index: u32| {
            let socket = index / cores_per_socket;
            let cpus = (index * threads_per_core..(index + 1) * threads_per_core).collect();
            Core { socket, numa_node: socket, cpus }
        };
        Self { cores: (0..sockets * cores_per_socket).map(core).collect(), gpus: Vec::new() }
    }
}

impl Gpu {
    /// Whether `model` is its whole model or one of its words, in any letter case.
    pub fn is_model(&self, model: &str) -> bool {
        self.model.as_deref().is_some_and(|own| {
            let mut words = own.split(|letter: char| !letter.is_alphanumeric());
            own.eq_ignore_ascii_case(model) || words.any(|word| word.eq_ignore_ascii_case(model))
        })
    }
}
