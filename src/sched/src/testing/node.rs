//! Building nodes.

use std::sync::Arc;

use super::{GIB, GPU};
use crate::model::{Capacity, FEATURE_LABEL_PREFIX, Gpu, Node, Topology};

/// One core, 64 GiB and no GPU, all allocatable.
pub fn node() -> NodeBuilder {
    let allocatable = Capacity { memory_bytes: 64 * GIB, pods: 110, ..Capacity::default() };
    NodeBuilder(Node { allocatable, ..Node::default() }).cores(1)
}

#[derive(Clone)]
pub struct NodeBuilder(Node);

impl NodeBuilder {
    pub fn cores(self, cores: u32) -> Self {
        self.topology(1, cores, 1)
    }

    pub fn topology(mut self, sockets: u32, cores_per_socket: u32, threads_per_core: u32) -> Self {
        Arc::make_mut(&mut self.0.topology).cores =
            Topology::uniform(sockets, cores_per_socket, threads_per_core).cores;
        self.0.allocatable.millicpus = u64::from(sockets * cores_per_socket * threads_per_core) * 1000;
        self
    }

    pub fn memory(mut self, bytes: u64) -> Self {
        self.0.allocatable.memory_bytes = bytes;
        self
    }

    pub fn gpus(self, count: u32) -> Self {
        self.gpus_of(count, "Tesla-V100-SXM2-16GB")
    }

    pub fn gpus_of(self, count: u32, model: &str) -> Self {
        self.devices(GPU, count, model)
    }

    pub fn devices(mut self, resource: &str, count: u32, model: &str) -> Self {
        let gpu = Gpu { resource: resource.into(), model: Some(model.into()), numa_node: None };
        Arc::make_mut(&mut self.0.topology).gpus.extend(vec![gpu; count as usize]);
        *self.0.allocatable.devices.entry(resource.into()).or_default() += count;
        self
    }

    pub fn label(mut self, key: &str, value: &str) -> Self {
        self.0.labels.insert(key.into(), value.into());
        self
    }

    pub fn feature(self, feature: &str) -> Self {
        self.label(&format!("{FEATURE_LABEL_PREFIX}{feature}"), "true")
    }

    pub fn named(self, name: &str) -> Node {
        Node { name: name.into(), ..self.0 }
    }
}
