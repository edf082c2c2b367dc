//! A Node in the planner's terms, before its report is laid over it: a flat count of CPUs, each taken for a core.

use std::sync::Arc;

use hpcq_api::node_report::FUSE_RESOURCE;
use hpcq_api::{GPU_TYPE_LABELS, nodes};
use hpcq_sched::{Gpu, NodeState, Topology};
use hpcq_types::{Instant, Name, Taint};
use k8s_openapi::api::core::v1::Node;

use super::resources;
use crate::clock;

/// The node controller derives these from what `state` already says.
const STATE_TAINT_PREFIX: &str = "node.kubernetes.io/";
const STATE_TAINTS: [&str; 6] =
    ["unschedulable", "not-ready", "unreachable", "memory-pressure", "disk-pressure", "pid-pressure"];
const TROUBLE: [&str; 4] = ["MemoryPressure", "DiskPressure", "PIDPressure", "NetworkUnavailable"];
/// Each CPU and device gets an entry in memory, so counts are bounded. A larger one is a mistake, or counts no devices.
pub const MOST_CPUS: u64 = 16_384;
pub const MOST_DEVICES: u32 = 1024;

#[derive(Debug)]
pub struct NodeView {
    pub node: hpcq_sched::Node,
    pub not_ready_since: Option<Instant>,
    /// Its own kubelet reported that it is not ready, so `not_ready_since` is by the node's clock.
    pub has_said_so: bool,
    /// The type and message of each condition that is true.
    pub conditions: Vec<(String, String)>,
    /// Its runtime can be told to give a container no groups from the image.
    pub strict_groups: bool,
    /// Its kubelet has lost the agent, and would turn away a pod that asks for `/dev/fuse`.
    pub has_lost_fuse: bool,
}

impl NodeView {
    pub fn of(node: Node) -> Self {
        let (spec, status) = (node.spec.unwrap_or_default(), node.status.unwrap_or_default());
        let conditions = status.conditions.unwrap_or_default();
        let ready = conditions.iter().find(|condition| condition.type_ == "Ready");
        let is_ready = ready.is_some_and(|condition| condition.status == "True");
        let holding = conditions.iter().filter(|condition| condition.status == "True");
        let troubled = holding.clone().any(|condition| TROUBLE.contains(&&*condition.type_));
        let state = match (is_ready && !troubled, spec.unschedulable == Some(true)) {
            (false, _) => NodeState::Down,
            (true, true) => NodeState::Cordoned,
            (true, false) => NodeState::Ready,
        };
        let changed = ready.and_then(|condition| condition.last_transition_time.as_ref());

        let mirrors_state =
            |key: &str| key.strip_prefix(STATE_TAINT_PREFIX).is_some_and(|key| STATE_TAINTS.contains(&key));
        let taints = (spec.taints.into_iter().flatten())
            .filter(|taint| taint.effect != "PreferNoSchedule")
            .filter(|taint| state == NodeState::Ready || !mirrors_state(&taint.key))
            .map(|taint| Taint { key: taint.key, value: taint.value.unwrap_or_default(), effect: taint.effect })
            .collect();

        let labels = node.metadata.labels.unwrap_or_default();
        let mut allocatable = resources::capacity(status.allocatable.as_ref());
        let mut installed = resources::largest(resources::capacity(status.capacity.as_ref()), &allocatable);
        // There is one for every pod, so plans need not count it.
        installed.devices.remove(FUSE_RESOURCE);
        let has_lost_fuse = allocatable.devices.remove(FUSE_RESOURCE) == Some(0);
        let mut topology = Topology::uniform(1, (installed.millicpus / 1000).min(MOST_CPUS) as u32, 1);
        // Any extended resource may be some Partition's GPU resource.
        let model = GPU_TYPE_LABELS.iter().find_map(|label| labels.get(*label)).map(|model| Name::from(&**model));
        for (resource, count) in installed.devices.into_iter().filter(|(_, count)| *count <= MOST_DEVICES) {
            let gpu = Gpu { resource, model: model.clone(), numa_node: None };
            topology.gpus.extend(std::iter::repeat_n(gpu, count as usize));
        }

        let annotations = node.metadata.annotations.unwrap_or_default();
        Self {
            node: hpcq_sched::Node {
                name: node.metadata.name.unwrap_or_default().into(),
                drain: annotations.get(nodes::DRAIN).map(|reason| reason_line(reason)),
                system_cores: labels.get(nodes::SYSTEM_CORES).and_then(|count| count.parse().ok()).unwrap_or(0),
                topology: Arc::new(topology),
                labels,
                taints,
                state,
                allocatable,
                ..Default::default()
            },
            not_ready_since: changed.filter(|_| !is_ready).map(clock::instant),
            has_said_so: ready.is_some_and(|condition| condition.status == "False"),
            conditions: holding.map(|it| (it.type_.clone(), it.message.clone().unwrap_or_default())).collect(),
            strict_groups: status.features.and_then(|features| features.supplemental_groups_policy) == Some(true),
            has_lost_fuse,
        }
    }
}

/// A reason for a drain as it is shown to waiting users.
pub fn reason_line(reason: &str) -> Name {
    match crate::text::cut(reason.trim().lines().next().unwrap_or_default(), 300) {
        "" => "no reason was given".into(),
        line => line.into(),
    }
}
