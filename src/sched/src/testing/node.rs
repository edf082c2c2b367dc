//! Building nodes.

use std::sync::Arc;

use hpcq_kubelet::{Config, CpuPolicy, TopologyPolicy};
use hpcq_types::FEATURE_LABEL_PREFIX;

use super::{GIB, GPU};
use crate::model::{AgentReport, Capacity, Gpu, Node, Pinning, ReportedGpu, Topology};

/// One core, 64 GiB and no GPU, all allocatable.
pub fn node() -> NodeBuilder {
    let allocatable = Capacity { memory_bytes: 64 * GIB, pods: 110, ..Capacity::default() };
    NodeBuilder(Node { allocatable, ..Node::default() }).cores(1)
}

/// 2 sockets of 16 cores with 4 threads, 256 GiB, and a linked pair of GPUs on each socket. The plan picks everything.
pub fn ac922() -> NodeBuilder {
    node().topology(2, 16, 4).memory(256 * GIB).agent_pins().exact_gpus(&["V100"; 4]).linked_in(2)
}

#[derive(Clone, Debug)]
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

    /// Changes any field of the node.
    pub fn with(mut self, change: impl FnOnce(&mut Node)) -> Self {
        change(&mut self.0);
        self
    }

    /// Changes what its agent reports. Its topology and memory must be set first.
    pub fn reported(self, change: impl FnOnce(&mut AgentReport)) -> Self {
        self.with(|node| change(Arc::make_mut(node.report.get_or_insert_default())))
    }

    pub fn agent_pins(self) -> Self {
        let numa_nodes = self.numa_nodes();
        let each = self.0.allocatable.memory_bytes / u64::from(numa_nodes);
        self.reported(|report| {
            (report.pinning, report.kubelet.cpu_policy) = (Pinning::Agent, CpuPolicy::None);
            report.numa_memory = (0..numa_nodes).map(|id| (id, each)).collect();
        })
    }

    /// The static CPU manager gives whole cores, and keeps the first.
    pub fn kubelet_pins(mut self, topology_policy: TopologyPolicy) -> Self {
        let reserved = self.0.topology.cores[0].cpus.clone();
        self.0.allocatable.millicpus -= reserved.len() as u64 * 1000;
        let reserved = reserved.into_iter().collect();
        let kubelet = Config { reserved, whole_cores_only: true, topology_policy, ..Config::default() };
        self.reported(|report| (report.pinning, report.kubelet) = (Pinning::Kubelet, kubelet))
    }

    /// One of each model under hpcq's device plugin, with 100 shares, spread evenly over the NUMA nodes.
    pub fn exact_gpus(mut self, models: &[&str]) -> Self {
        let mut gpus = self.spread(models);
        for (index, gpu) in gpus.iter_mut().enumerate() {
            let [whole, share] = ["", "-share"].map(|suffix| Arc::<str>::from(format!("hpcq.io/gpu-{index}{suffix}")));
            self.0.allocatable.devices.extend([(whole.clone(), 1), (share.clone(), 100)]);
            (gpu.exact_resource, gpu.share_resource, gpu.shares) = (Some(whole), Some(share), 100);
        }
        self.reported(|report| report.gpus = gpus)
    }

    /// The same under a vendor's device plugin.
    pub fn vendor_gpus(self, models: &[&str]) -> Self {
        let gpus = self.spread(models);
        models.iter().fold(self, |node, model| node.gpus_of(1, model)).reported(|report| report.gpus = gpus)
    }

    /// Joins each run of so many GPUs by NVLink.
    pub fn linked_in(self, size: u32) -> Self {
        self.reported(|report| {
            let count = report.gpus.len() as u32;
            for (index, gpu) in (0..).zip(&mut report.gpus) {
                let others = (0..count).filter(|other| *other != index && other / size == index / size);
                gpu.links = others.map(|other| (other, 3)).collect();
            }
        })
    }

    fn numa_nodes(&self) -> u32 {
        self.0.topology.cores.last().map_or(1, |core| core.numa_node + 1)
    }

    fn spread(&self, models: &[&str]) -> Vec<ReportedGpu> {
        let gpu = |(index, model): (u32, &&str)| {
            let numa_node = Some(index * self.numa_nodes() / models.len() as u32);
            let gpu = Gpu { resource: GPU.into(), model: Some((*model).into()), numa_node };
            ReportedGpu { gpu, healthy: true, ..ReportedGpu::default() }
        };
        (0..).zip(models).map(gpu).collect()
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
