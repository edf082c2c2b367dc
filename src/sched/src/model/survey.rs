//! What a node's agent found. A node that has this is called surveyed, and its CPUs and GPUs are planned by id.

use std::collections::BTreeMap;

use hpcq_kubelet::Config;
use hpcq_types::Name;

use super::Gpu;

/// What an agent adds to a node's [`Topology`](super::Topology).
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Survey {
    pub pinning: Pinning,
    /// The kubelet's policies and reserved CPUs. They matter even where the agent pins, since a topology policy also
    /// applies to devices.
    pub kubelet: Config,
    /// In bytes, by NUMA node. If any with CPUs is missing, a job's memory may be on all of them.
    pub numa_memory: BTreeMap<u32, u64>,
    pub cpuless_numa_nodes: Vec<u32>,
    /// By index. For their extended resources, these replace the GPUs of the topology.
    pub gpus: Vec<SurveyedGpu>,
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
pub struct SurveyedGpu {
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
