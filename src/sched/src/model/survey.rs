//! What a node's agent found, and which parts of the node a job has.

use std::collections::BTreeMap;

use hpcq_kubelet::Config;
use serde::{Deserialize, Serialize};

use super::{Gpu, IndexSet, Name};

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

/// The very parts of a surveyed node that a job has: as planned, until the agent reports otherwise.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Layout {
    /// Empty where it has none to itself, and in a booking for which the kubelet will pick.
    #[serde(with = "list", skip_serializing_if = "IndexSet::is_empty")]
    pub cpus: IndexSet,
    /// Where its memory may be. The agent enforces that; under the kubelet they are just those of its CPUs.
    #[serde(with = "list", skip_serializing_if = "IndexSet::is_empty")]
    pub numa_nodes: IndexSet,
    /// Indexes. With [`Share::gpu_shares`](super::Share::gpu_shares), the one GPU that it has a part of.
    #[serde(with = "list", skip_serializing_if = "IndexSet::is_empty")]
    pub gpus: IndexSet,
    /// The bytes that are set aside for it on each NUMA node, where the agent pins.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub memory: Vec<(u32, u64)>,
}

/// In the kernel's form, such as `0-3,8`.
pub fn id_list(ids: &IndexSet) -> String {
    let text = |(first, last): (u32, u32)| if first == last { first.to_string() } else { format!("{first}-{last}") };
    ids.ranges().map(|range| text(range.into_inner())).collect::<Vec<_>>().join(",")
}

mod list {
    use serde::de::Error;
    use serde::{Deserialize, Deserializer, Serializer};

    use super::IndexSet;

    pub fn serialize<S: Serializer>(ids: &IndexSet, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&super::id_list(ids))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<IndexSet, D::Error> {
        hpcq_slurm::array::parse_indexes(&String::deserialize(deserializer)?).map_err(D::Error::custom)
    }
}
