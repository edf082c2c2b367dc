//! A node of the cluster, from its NodeReport.

use anyhow::{Context, ensure};
use hpcq_api::node_report::{self as report, NodeReport, NodeReportSpec, Pinning};
use hpcq_hardware::{Core, Gpu, GpuLink, IdSet, Link, LinkSource, NumaNode, Topology, Vendor};
use kube::Api;
use serde_json::{Value, json};

use crate::cluster::{connect, plain};

pub struct Node {
    pub topology: Topology,
    report: NodeReportSpec,
}

impl Node {
    pub async fn fetch(name: &str) -> anyhow::Result<Self> {
        // It becomes part of a URL.
        let is_name = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".-".contains(&byte));
        let is_name = is_name && name.starts_with(char::is_alphanumeric);
        ensure!(is_name, "{name:?} is not a node's name; to read a directory, give it to --root");
        let report = Api::<NodeReport>::all(connect().await?).get_opt(name).await.map_err(plain)?;
        let report =
            report.with_context(|| format!("{name} has no NodeReport: it is not a node, or runs no agent"))?.spec;
        let topology = topology(&report).with_context(|| format!("the NodeReport of {name} is malformed"))?;
        Ok(Self { topology, report })
    }

    /// The keys that a machine's own topology has, and the report's.
    pub fn json(&self) -> Value {
        let mut json = json!(hpcq_hardware::report(&self.topology));
        for (entry, gpu) in json["gpus"].as_array_mut().into_iter().flatten().zip(&self.report.gpus) {
            (entry["model"], entry["uuid"]) = (json!(gpu.model), json!(gpu.uuid));
            (entry["healthy"], entry["problem"]) = (json!(gpu.healthy), json!(gpu.problem));
        }
        let report = &self.report;
        (json["architecture"], json["pinning"]) = (json!(report.architecture), json!(report.pinning));
        (json["kubelet"], json["unhealthy"]) = (json!(report.kubelet), json!(report.unhealthy));
        json["pods"] = json!(report.pods);
        json
    }

    pub fn draw(&self) -> String {
        let notes: Vec<_> = self.report.gpus.iter().map(|gpu| self.notes(gpu)).collect();
        let mut lines = vec![String::new(), self.pinning()];
        lines.extend(self.report.unhealthy.iter().map(|reason| format!("The health check fails: {reason}")));
        lines.push(String::new());
        lines.extend(self.pod_lines());
        let below: Vec<String> = lines.iter().map(|line| printable(line)).collect();
        format!("{}\n{}", hpcq_hardware::draw(&self.topology, &notes), below.join("\n"))
    }

    fn notes(&self, gpu: &report::Gpu) -> Vec<String> {
        let holds = |pod: &&report::Pod| ids(&pod.gpus).is_ok_and(|gpus| gpus.contains(gpu.index));
        let holders =
            self.report.pods.iter().filter(holds).map(|pod| format!("held by {}/{}", pod.namespace, pod.name));
        let parts = gpu.parts.iter().map(|(resource, ids)| format!("offered as {} of {resource}", ids.len()));
        let problem = gpu.problem.iter().map(|problem| format!("unhealthy: {problem}"));
        gpu.model.iter().cloned().chain(parts).chain(problem).chain(holders).map(|note| printable(&note)).collect()
    }

    fn pinning(&self) -> String {
        let who = match self.report.pinning {
            Pinning::Kubelet => "The kubelet pins jobs",
            Pinning::Agent => "The agent pins jobs",
            Pinning::None => "Nothing pins jobs",
        };
        let Some(kubelet) = &self.report.kubelet else { return format!("{who}.") };
        let reserved = if kubelet.reserved_cpus.is_empty() { "none" } else { &kubelet.reserved_cpus };
        format!("{who}. Topology policy: {}. Reserved CPUs: {reserved}.", kubelet.topology_policy)
    }

    fn pod_lines(&self) -> Vec<String> {
        if self.report.pods.is_empty() {
            return vec!["No pod holds CPUs or devices.".into()];
        }
        let cell = |list: &Option<String>| list.clone().unwrap_or_else(|| "-".into());
        let mut rows = vec![["CPUS", "MEMORY NODES", "GPUS", "POD"].map(String::from)];
        rows.extend(self.report.pods.iter().map(|pod| {
            [cell(&pod.cpus), cell(&pod.memory_nodes), cell(&pod.gpus), format!("{}/{}", pod.namespace, pod.name)]
        }));
        let [first, second, third] =
            [0, 1, 2].map(|column| rows.iter().map(|row| row[column].len()).max().unwrap_or(0).min(60));
        rows.iter()
            .map(|[cpus, memory, gpus, pod]| format!("{cpus:first$}  {memory:second$}  {gpus:third$}  {pod}"))
            .collect()
    }
}

fn topology(report: &NodeReportSpec) -> anyhow::Result<Topology> {
    let core = |core: &report::Core| anyhow::Ok(Core { socket: core.socket, cpus: core.cpus.parse()? });
    let numa_node = |node: &report::NumaNode| {
        let cores = node.cores.iter().map(core).collect::<Result<_, _>>()?;
        anyhow::Ok(NumaNode { id: node.id, memory_bytes: node.memory_bytes, cores })
    };
    let numa_nodes: Vec<_> = report.numa_nodes.iter().map(numa_node).collect::<Result<_, _>>()?;
    let gpu = |gpu: &report::Gpu| {
        anyhow::Ok(Gpu {
            pci_address: gpu.pci_address.as_deref().map(printable),
            vendor: gpu.vendor.as_deref().and_then(Vendor::from_name),
            numa_node: gpu.numa_node,
            nearby_cpus: ids(&gpu.cpus)?,
        })
    };
    let link = |pair: &report::Link| {
        Some(GpuLink { gpus: pair.gpus.map(|gpu| gpu as usize), link: Link::from_name(&pair.link)? })
    };
    let mut gpu_links: Vec<_> = report.links.iter().filter_map(link).collect();
    gpu_links.sort_by_key(|pair| pair.gpus);
    let cpuless = ids(&report.cpuless_numa_nodes)?;
    Ok(Topology {
        numa_nodes,
        cpuless_numa_nodes: cpuless.iter().map(|id| NumaNode { id, memory_bytes: None, cores: Vec::new() }).collect(),
        gpus: report.gpus.iter().map(gpu).collect::<Result<_, _>>()?,
        gpu_links,
        gpu_link_source: match report.link_source {
            report::LinkSource::Sysfs => LinkSource::Sysfs,
            report::LinkSource::Matrix => LinkSource::Matrix,
            report::LinkSource::Nvml => LinkSource::Nvml,
        },
        warnings: report.warnings.iter().map(|warning| printable(warning)).collect(),
    })
}

fn ids(list: &Option<String>) -> anyhow::Result<IdSet> {
    list.as_deref().unwrap_or_default().parse()
}

/// A node wrote the text, and must not steer the terminal with it.
fn printable(text: &str) -> String {
    text.replace(char::is_control, " ")
}
