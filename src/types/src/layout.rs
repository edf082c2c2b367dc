//! Which parts of a node a job has.

use serde::{Deserialize, Serialize};

use crate::IndexSet;

/// The ids that a job has on a node with an agent: as planned, until the agent reports otherwise.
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

/// A set as a string, such as `0-3,8`.
mod list {
    use serde::de::Error;
    use serde::{Deserialize, Deserializer, Serializer};

    use super::IndexSet;

    pub fn serialize<S: Serializer>(ids: &IndexSet, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&ids.kernel_list())
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<IndexSet, D::Error> {
        crate::array::parse_indexes(&String::deserialize(deserializer)?).map_err(D::Error::custom)
    }
}
