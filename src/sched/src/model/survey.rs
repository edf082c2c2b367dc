//! What a node's agent found.

use std::collections::BTreeMap;

use hpcq_kubelet::Config;
use hpcq_types::Name;

use super::Gpu;

/// What an agent adds to a node's [`Topology`](super::Topology).
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Survey {
    pub pinning: Pinning,
    /// Its policies and reserved CPUs. They count whoever pins: a topology policy judges devices too.
    pub kubelet: Config,
    /// In bytes, by NUMA node. If any with CPUs is missing, a job's memory may be on all of them.
    pub numa_memory: BTreeMap<u32, u64>,
    pub cpuless_numa_nodes: Vec<u32>,
    /// A GPU's index is its place here. For the resources that these count as, they replace the topology's.
    pub gpus: Vec<SurveyedGpu>,
}

/// Who holds a job to its CPUs.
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
    /// Gives this very GPU. Without it the device plugin picks.
    pub exact_resource: Option<Name>,
    /// Gives parts of this GPU, of which there are `shares`.
    pub share_resource: Option<Name>,
    pub shares: u32,
}
