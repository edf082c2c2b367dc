//! A Node in the planner's terms: a flat count of CPUs, each taken for a core.

use std::sync::Arc;

use hpcq_api::GPU_TYPE_LABELS;
use hpcq_sched::{Gpu, Instant, Name, NodeState, Taint, Topology};
use k8s_openapi::api::core::v1::Node;

use super::resources;
use crate::clock;

/// The node controller derives these from what `state` already says.
const STATE_TAINT_PREFIX: &str = "node.kubernetes.io/";
const STATE_TAINTS: [&str; 6] =
    ["unschedulable", "not-ready", "unreachable", "memory-pressure", "disk-pressure", "pid-pressure"];
const TROUBLE: [&str; 4] = ["MemoryPressure", "DiskPressure", "PIDPressure", "NetworkUnavailable"];
/// Past these a count is a mistake, or not one of devices, and must not cost memory.
const MOST_CPUS: u64 = 16_384;
const MOST_DEVICES: u32 = 1024;

#[derive(Debug)]
pub struct NodeView {
    pub node: hpcq_sched::Node,
    pub not_ready_since: Option<Instant>,
}

impl NodeView {
    pub fn of(node: Node) -> Self {
        let (spec, status) = (node.spec.unwrap_or_default(), node.status.unwrap_or_default());
        let conditions = status.conditions.unwrap_or_default();
        let ready = conditions.iter().find(|condition| condition.type_ == "Ready");
        let is_ready = ready.is_some_and(|condition| condition.status == "True");
        let troubled =
            conditions.iter().any(|condition| TROUBLE.contains(&&*condition.type_) && condition.status == "True");
        let state = match (is_ready && !troubled, spec.unschedulable == Some(true)) {
            (false, _) => NodeState::Down,
            (true, true) => NodeState::Cordoned,
            (true, false) => NodeState::Ready,
        };
        let changed = ready.and_then(|condition| condition.last_transition_time.as_ref());
        let not_ready_since = changed.filter(|_| !is_ready).map(clock::instant);

        let mirrors_state =
            |key: &str| key.strip_prefix(STATE_TAINT_PREFIX).is_some_and(|key| STATE_TAINTS.contains(&key));
        let taints = (spec.taints.into_iter().flatten())
            .filter(|taint| taint.effect != "PreferNoSchedule")
            .filter(|taint| state == NodeState::Ready || !mirrors_state(&taint.key))
            .map(|taint| Taint { key: taint.key, value: taint.value.unwrap_or_default(), effect: taint.effect })
            .collect();

        let labels = node.metadata.labels.unwrap_or_default();
        let allocatable = resources::capacity(status.allocatable.as_ref());
        let installed = resources::largest(resources::capacity(status.capacity.as_ref()), &allocatable);
        let mut topology = Topology::uniform(1, (installed.millicpus / 1000).min(MOST_CPUS) as u32, 1);
        // Any extended resource may be some Partition's GPU resource.
        let model = GPU_TYPE_LABELS.iter().find_map(|label| labels.get(*label)).map(|model| Name::from(&**model));
        for (resource, count) in installed.devices.into_iter().filter(|(_, count)| *count <= MOST_DEVICES) {
            let gpu = Gpu { resource, model: model.clone(), numa_node: None };
            topology.gpus.extend(std::iter::repeat_n(gpu, count as usize));
        }

        let name = node.metadata.name.unwrap_or_default().into();
        let topology = Arc::new(topology);
        let node = hpcq_sched::Node { name, labels, taints, state, topology, allocatable, ..Default::default() };
        Self { node, not_ready_since }
    }
}
