//! What an agent would report of a group's nodes.

use std::sync::Arc;

use hpcq_api::Invalid;
use hpcq_api::invalid::require;
use hpcq_sched::kubelet::{Config, CpuPolicy, TopologyPolicy};
use hpcq_sched::{AgentReport, Node, ReportedGpu};
use hpcq_types::Name;
use serde::Deserialize;

/// The most GPUs of one node that the planner can tell apart.
const MOST_GPUS: usize = 64;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct Agent {
    pinning: Pinning,
    /// How many cores, from the first, go to no job.
    #[serde(default)]
    reserved_cores: u32,
    topology_policy: Option<String>,
    #[serde(default)]
    device_plugin: DevicePlugin,
    /// Each run of so many GPUs is joined by NVLink.
    linked_gpus: Option<u32>,
}

#[derive(Clone, Copy, Deserialize)]
enum Pinning {
    Agent,
    Kubelet,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
enum DevicePlugin {
    #[default]
    Vendor,
    Hpcq,
}

impl Agent {
    pub(super) fn describe(&self, node: &mut Node) -> Result<(), Invalid> {
        let (topology, reserved) = (node.topology.clone(), self.reserved_cores as usize);
        require(reserved < topology.cores.len(), "reservedCores", "must be fewer than the node has, such as 1")?;
        require(self.linked_gpus != Some(0), "linkedGpus", "must be at least 1, such as 2 for pairs")?;
        require(topology.gpus.len() <= MOST_GPUS, "pinning", &format!("is for nodes of at most {MOST_GPUS} GPUs"))?;
        let policies = "must be none, best-effort, restricted or single-numa-node";
        let topology_policy = self.topology_policy.as_deref().unwrap_or_default().parse::<TopologyPolicy>();
        let topology_policy = topology_policy.map_err(|_| Invalid::new("topologyPolicy", policies))?;

        let mut report =
            AgentReport { kubelet: Config { topology_policy, ..Config::default() }, ..AgentReport::default() };
        match self.pinning {
            Pinning::Agent => {
                (report.pinning, report.kubelet.cpu_policy) = (hpcq_sched::Pinning::Agent, CpuPolicy::None);
                node.system_cores = self.reserved_cores;
            }
            Pinning::Kubelet => {
                (report.pinning, report.kubelet.whole_cores_only) = (hpcq_sched::Pinning::Kubelet, true);
                report.kubelet.reserved =
                    topology.cores[..reserved].iter().flat_map(|core| core.cpus.clone()).collect();
                node.allocatable.millicpus -= u64::from(report.kubelet.reserved.len()) * 1000;
            }
        }
        let numa_nodes = topology.cores.last().map_or(1, |core| core.numa_node + 1);
        let each = node.allocatable.memory_bytes.div_ceil(numa_nodes.into());
        report.numa_memory = (0..numa_nodes).map(|id| (id, each)).collect();

        let (count, size) = (topology.gpus.len() as u32, self.linked_gpus.unwrap_or(1));
        for (index, gpu) in (0..).zip(topology.gpus.iter().cloned()) {
            let linked = (0..count).filter(|other| *other != index && other / size == index / size);
            let links = linked.map(|other| (other, 1)).collect();
            let exact_resource =
                (self.device_plugin == DevicePlugin::Hpcq).then(|| Name::from(format!("hpcq.io/gpu-{index}")));
            if let Some(name) = &exact_resource {
                node.allocatable.devices.remove(&gpu.resource);
                node.allocatable.devices.insert(name.clone(), 1);
            }
            report.gpus.push(ReportedGpu { gpu, healthy: true, links, exact_resource, ..ReportedGpu::default() });
        }
        node.report = Some(Arc::new(report));
        Ok(())
    }
}
