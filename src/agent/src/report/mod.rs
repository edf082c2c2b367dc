//! Makes a report from what the agent's parts have found. Nothing here reads or writes anything.

pub mod facts;
pub mod gpus;
#[cfg(test)]
mod tests;
mod warnings;

use hpcq_api::node_report::{Core, Counts, Kubelet, Link, LinkSource, NodeReportSpec, NumaNode, Pinning, Pod};
use hpcq_hardware::{self as hardware, Topology};

use self::facts::{Facts, count, list};
use crate::host::architecture;
use crate::kubelet::{Devices, Holding};

/// The node's report, without the health check's result and what it installs for jobs.
pub fn describe(facts: &Facts) -> NodeReportSpec {
    let topology = &facts.survey.topology;
    let (gpus, kubelet) = (gpus::describe(facts), kubelet(facts));
    let links = topology.gpu_links.iter().map(|pair| Link {
        gpus: pair.gpus.map(count),
        link: pair.link.to_string(),
        nvlinks: pair.link.nvlinks().into(),
    });
    NodeReportSpec {
        architecture: architecture().into(),
        counts: Counts {
            sockets: count(topology.sockets().len()),
            cores: count(topology.cores().count()),
            cpus: count(topology.cpus().len()),
            gpus: count(gpus.len()),
            healthy_gpus: count(gpus.iter().filter(|gpu| gpu.healthy).count()),
        },
        numa_nodes: numa_nodes(topology),
        cpuless_numa_nodes: list(&topology.cpuless_numa_nodes.iter().map(|node| node.id).collect()),
        gpus,
        links: links.collect(),
        link_source: match topology.gpu_link_source {
            hardware::LinkSource::Sysfs => LinkSource::Sysfs,
            hardware::LinkSource::Matrix => LinkSource::Matrix,
            hardware::LinkSource::Nvml => LinkSource::Nvml,
        },
        pinning: match kubelet.as_ref().map(|kubelet| kubelet.cpu_policy.as_str()) {
            Some("static") => Pinning::Kubelet,
            Some("none") if facts.runtime.confines => Pinning::Agent,
            _ => Pinning::None,
        },
        limits_jobs: facts.runtime.answers,
        suspends_jobs: facts.runtime.frozen.is_some(),
        frozen_pods: facts.runtime.frozen.iter().flatten().cloned().collect(),
        seccomp_profile: None,
        user_namespaces: false,
        offers_fuse: false,
        gpu_groups: facts.survey.device_groups.iter().copied().collect(),
        warnings: warnings::all(facts, kubelet.as_ref()),
        kubelet,
        unhealthy: None,
        pods: pods(facts),
    }
}

fn numa_nodes(topology: &Topology) -> Vec<NumaNode> {
    let core = |core: &hardware::Core| Core { socket: core.socket, cpus: core.cpus.to_string() };
    let nodes = topology.numa_nodes.iter().map(|node| NumaNode {
        id: node.id,
        memory_bytes: node.memory_bytes,
        cores: node.cores.iter().map(core).collect(),
    });
    nodes.collect()
}

fn kubelet(facts: &Facts) -> Option<Kubelet> {
    let mut kubelet = facts.kubelet.settings.as_ref()?.policies.clone();
    let allocatable = &facts.kubelet.resources.allocatable_cpus;
    // Told only how many CPUs to reserve, the static policy picks them itself.
    if kubelet.cpu_policy == "static" && !allocatable.is_empty() {
        kubelet.reserved_cpus = facts.survey.topology.cpus().difference(allocatable).to_string();
    }
    Some(kubelet)
}

fn pods(facts: &Facts) -> Vec<Pod> {
    let mut pods = facts.kubelet.resources.pods.clone();
    for (name, confinement) in &facts.runtime.confined {
        let pod = pods.entry(name.clone()).or_default();
        (pod.cpus, pod.memory_nodes) = (confinement.cpus.clone(), confinement.memory_nodes.clone());
    }
    let gpus = |devices: &Devices| {
        let all = devices.iter().flat_map(|(resource, ids)| ids.iter().map(move |id| (resource, id)));
        all.filter_map(|(resource, id)| gpus::owner(facts.survey, resource, id)).map(count).collect()
    };
    let pods = pods.into_iter().map(|((namespace, name), Holding { cpus, memory_nodes, devices })| Pod {
        namespace,
        name,
        cpus: list(&cpus),
        memory_nodes: list(&memory_nodes),
        gpus: list(&gpus(&devices)),
        devices: devices.into_iter().map(|(resource, ids)| (resource, ids.into_iter().collect())).collect(),
    });
    pods.collect()
}
