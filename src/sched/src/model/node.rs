//! Nodes, and what other schedulers' pods take from them.

use std::collections::BTreeMap;
use std::sync::Arc;

use hpcq_types::{ARCHITECTURE_LABEL, FEATURE_LABEL_PREFIX, HostList, IndexSet, Name, Taint, WEIGHT_LABEL, short_name};

use super::{AgentReport, ReportedGpu, Topology};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Node {
    pub name: Name,
    pub labels: BTreeMap<String, String>,
    /// Only taints that keep pods off. Those that mirror `state` are left out.
    pub taints: Vec<Taint>,
    pub state: NodeState,
    pub topology: Arc<Topology>,
    pub allocatable: Capacity,
    /// Requested by pods that are not hpcq's, whose end nobody knows.
    pub foreign: Capacity,
    /// The reason, if it is drained: it then takes no new job, though it may be ready.
    pub drain: Option<Name>,
    /// What its agent found. Without it the node is flat: only counts of cores and GPUs are known, and no ids.
    pub report: Option<Arc<AgentReport>>,
    /// How many cores are kept back where the agent pins.
    pub system_cores: u32,
    /// The CPUs that other schedulers' pods have to themselves.
    pub foreign_cpus: IndexSet,
    /// The indexes of the GPUs that other schedulers' pods hold, whole or in part.
    pub foreign_gpus: IndexSet,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum NodeState {
    #[default]
    Ready,
    Cordoned,
    /// Not ready, or under pressure that makes its kubelet refuse pods.
    Down,
}

/// Amounts as the kubelet counts them.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Capacity {
    /// Thousandths of a hardware thread.
    pub millicpus: u64,
    pub memory_bytes: u64,
    /// Ephemeral storage.
    pub tmp_bytes: u64,
    pub pods: u32,
    /// By extended resource, such as `nvidia.com/gpu`.
    pub devices: BTreeMap<Name, u32>,
}

impl Capacity {
    pub fn count_of(&self, resource: &str) -> u32 {
        self.devices.get(resource).copied().unwrap_or(0)
    }
}

impl Node {
    /// Empty on a flat node.
    pub fn reported_gpus(&self) -> &[ReportedGpu] {
        self.report.as_ref().map_or(&[], |report| &report.gpus)
    }

    /// Whether `name` is its full or its short name.
    pub fn is_called(&self, name: &str) -> bool {
        &*self.name == name || short_name(&self.name) == name
    }

    /// By its full or its short name.
    pub fn is_among(&self, hosts: &HostList) -> bool {
        hosts.contains(&self.name) || hosts.contains(short_name(&self.name))
    }

    /// Jobs take the nodes of the lowest weight first. It is 1 unless a label gives a whole number.
    pub fn weight(&self) -> u32 {
        self.labels.get(WEIGHT_LABEL).and_then(|weight| weight.parse().ok()).unwrap_or(1)
    }

    pub fn architecture(&self) -> Option<&str> {
        self.labels.get(ARCHITECTURE_LABEL).map(String::as_str)
    }

    /// Whether a reported GPU is of a type: by its own model or, if all are alike, by what the node's labels say.
    pub fn gpu_has_type(&self, index: u32, model: &str) -> bool {
        let gpus = self.reported_gpus();
        gpus.get(index as usize).is_some_and(|own| {
            let is_labelled = || self.topology.gpus.iter().any(|gpu| gpu.is_model(model));
            own.gpu.is_model(model) || gpus.iter().all(|other| other.gpu.model == own.gpu.model) && is_labelled()
        })
    }

    pub fn has_feature(&self, feature: &str) -> bool {
        self.labels.get(&format!("{FEATURE_LABEL_PREFIX}{feature}")).is_some_and(|value| value != "false")
    }
}
