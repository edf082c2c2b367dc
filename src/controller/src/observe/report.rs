//! A NodeReport in the planner's terms.

use std::collections::HashMap;

use hpcq_api::node_report::{self, NodeReport, NodeReportSpec};
use hpcq_sched::kubelet::Config;
use hpcq_sched::{AgentReport, Core, Gpu, Pinning, ReportedGpu};
use hpcq_types::{IndexSet, Name};

use super::node::{MOST_CPUS, MOST_DEVICES};

const MOST_GPU_GROUPS: usize = 4;

#[derive(Debug)]
pub struct ReportView {
    pub node: Name,
    /// `None` if the report makes no sense, which leaves the node a flat count.
    pub hardware: Option<(Vec<Core>, AgentReport)>,
    pub unhealthy: Option<String>,
    pub limits_jobs: bool,
    /// The uids of the pods that its agent keeps frozen. `None` if that can freeze none.
    pub frozen: Option<Vec<String>>,
    pub seccomp_profile: Option<String>,
    pub user_namespaces: bool,
    pub offers_fuse: bool,
    pub gpu_groups: Vec<u32>,
    /// By namespace, then by name.
    pods: HashMap<String, HashMap<String, Holding>>,
}

/// What a pod really has.
#[derive(Debug)]
pub struct Holding {
    pub cpus: IndexSet,
    pub gpus: IndexSet,
}

impl ReportView {
    pub fn of(report: NodeReport) -> Self {
        let (node, hardware) = (report.metadata.name.unwrap_or_default(), hardware(&report.spec));
        if hardware.is_none() {
            tracing::warn!(node, "its report has no usable cores, so it counts as a flat number of CPUs");
        }
        let mut pods = HashMap::<_, HashMap<_, _>>::new();
        for pod in report.spec.pods {
            let read = |list: Option<String>| list.as_deref().and_then(ids).unwrap_or_default();
            let holding = Holding { cpus: read(pod.cpus), gpus: read(pod.gpus) };
            pods.entry(pod.namespace).or_default().insert(pod.name, holding);
        }
        Self {
            node: node.into(),
            hardware,
            unhealthy: report.spec.unhealthy,
            limits_jobs: report.spec.limits_jobs,
            frozen: report.spec.suspends_jobs.then_some(report.spec.frozen_pods),
            // Only hpcq's own profile is accepted, so that a node cannot weaken its jobs' confinement.
            seccomp_profile: report.spec.seccomp_profile.filter(|name| name == node_report::SECCOMP_PROFILE),
            user_namespaces: report.spec.user_namespaces,
            offers_fuse: report.spec.offers_fuse,
            gpu_groups: report.spec.gpu_groups.into_iter().filter(|gid| *gid > 0).take(MOST_GPU_GROUPS).collect(),
            pods,
        }
    }

    pub fn holding(&self, namespace: &str, pod: &str) -> Option<&Holding> {
        self.pods.get(namespace)?.get(pod)
    }
}

fn ids(list: &str) -> Option<IndexSet> {
    let ids = hpcq_types::array::parse_indexes(list).ok()?;
    ids.last().is_none_or(|last| u64::from(last) < MOST_CPUS).then_some(ids)
}

fn hardware(spec: &NodeReportSpec) -> Option<(Vec<Core>, AgentReport)> {
    let (mut cores, mut seen) = (Vec::new(), IndexSet::new());
    for numa in &spec.numa_nodes {
        for core in &numa.cores {
            let cpus = ids(&core.cpus).filter(|cpus| !cpus.is_empty() && cpus.is_disjoint(&seen))?;
            seen |= &cpus;
            cores.push(Core { socket: core.socket, numa_node: numa.id, cpus: cpus.iter().collect() });
        }
    }
    if cores.is_empty() || spec.gpus.len() > MOST_DEVICES as usize {
        return None;
    }
    cores.sort_by_key(|core| core.cpus[0]);
    let agent_report = AgentReport {
        pinning: match spec.pinning {
            node_report::Pinning::Kubelet => Pinning::Kubelet,
            node_report::Pinning::Agent => Pinning::Agent,
            node_report::Pinning::None => Pinning::None,
        },
        kubelet: kubelet(spec.kubelet.as_ref().unwrap_or(&node_report::Kubelet::default())),
        numa_memory: spec.numa_nodes.iter().filter_map(|numa| Some((numa.id, numa.memory_bytes?))).collect(),
        cpuless_numa_nodes: spec.cpuless_numa_nodes.as_deref().and_then(ids).into_iter().flatten().collect(),
        gpus: (0..).zip(&spec.gpus).map(|(index, found)| gpu(index, found, spec)).collect(),
    };
    Some((cores, agent_report))
}

fn kubelet(reported: &node_report::Kubelet) -> Config {
    let mut config = Config {
        cpu_policy: reported.cpu_policy.parse().unwrap_or_default(),
        topology_policy: reported.topology_policy.parse().unwrap_or_default(),
        reserved: ids(&reported.reserved_cpus).into_iter().flatten().collect(),
        ..Config::default()
    };
    for (name, value) in reported.cpu_policy_options.iter().chain(&reported.topology_policy_options) {
        config.set_option(name, value);
    }
    config
}

fn gpu(index: u32, found: &node_report::Gpu, spec: &NodeReportSpec) -> ReportedGpu {
    // A vendor's plugin may offer replicas or MIG instances under the name of whole GPUs. Then only the node's count holds.
    if spec.gpus.iter().any(|gpu| gpu.parts.contains_key(&found.resource)) {
        return ReportedGpu::default();
    }
    let name = |text: &Option<String>| text.as_deref().map(Name::from);
    let peer = |link: &node_report::Link| match link.gpus {
        [one, other] | [other, one] if one == index && link.nvlinks > 0 => Some((other, link.nvlinks)),
        _ => None,
    };
    ReportedGpu {
        gpu: Gpu { resource: found.resource.as_str().into(), model: name(&found.model), numa_node: found.numa_node },
        healthy: found.healthy && found.device_id.is_some(),
        links: spec.links.iter().filter_map(peer).collect(),
        exact_resource: name(&found.exact_resource),
        share_resource: name(&found.share_resource),
        shares: found.shares.unwrap_or(0),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn view(cores: &[&str], gpus: Value) -> ReportView {
        let cores: Vec<_> = cores.iter().map(|cpus| json!({"cpus": cpus})).collect();
        let spec =
            json!({"numaNodes": [{"id": 8, "cores": cores}], "gpus": gpus, "links": [{"gpus": [0, 1], "nvlinks": 3}]});
        ReportView::of(NodeReport::new("node", serde_json::from_value(spec).unwrap()))
    }

    #[test]
    fn a_report_with_impossible_cores_leaves_its_node_flat() {
        for cores in [&[][..], &["0-3", "3-4"], &["0-3999999"], &["four"], &[""]] {
            assert!(view(cores, json!([])).hardware.is_none(), "{cores:?}");
        }
    }

    #[test]
    fn a_link_joins_both_its_gpus() {
        let whole = json!({"resource": "nvidia.com/gpu", "healthy": true, "deviceId": "any"});

        let (_, agent_report) = view(&["0-3"], json!([whole, whole])).hardware.unwrap();

        assert_eq!(
            (agent_report.gpus[0].links[&1], agent_report.gpus[1].links[&0], agent_report.gpus[1].healthy),
            (3, 3, true)
        );
    }

    #[test]
    fn replicas_under_the_name_of_whole_gpus_are_left_to_the_nodes_count() {
        let sliced = json!({"resource": "nvidia.com/gpu", "healthy": true, "parts": {"nvidia.com/gpu": ["a", "b"]}});

        let (_, agent_report) = view(&["0-3"], json!([sliced])).hardware.unwrap();

        assert_ne!(&*agent_report.gpus[0].gpu.resource, "nvidia.com/gpu");
    }
}
