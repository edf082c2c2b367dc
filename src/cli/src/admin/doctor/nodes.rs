//! Nodes, their agents, kubelets and clocks. Nodes with the same finding are named together.

use std::collections::BTreeMap;

use anyhow::Result;
use hpcq_api::heartbeat::{CLOCK_TOLERANCE_SECONDS, Heartbeat, NODE_LEASE_NAMESPACE, describe_offset};
use hpcq_api::node_report::Pinning;
use hpcq_client::cluster::{list, plain};
use hpcq_types::hostlist;
use k8s_openapi::api::apps::v1::DaemonSet;
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::{Node, Pod};
use kube::ResourceExt;

use super::findings::Findings;
use crate::admin::cluster::Cluster;
use crate::admin::node::{Health, Obstacle};

const AGENT: &str = "hpcq-agent";

/// Node names, by message and remedy. `NODES` in a remedy stands for them.
#[derive(Default)]
struct Groups(BTreeMap<(String, String), Vec<String>>);

impl Groups {
    fn add(&mut self, node: &str, message: impl Into<String>, remedy: impl Into<String>) {
        self.0.entry((message.into(), remedy.into())).or_default().push(node.into());
    }

    fn report(self, findings: &mut Findings) {
        for ((message, remedy), nodes) in self.0 {
            let nodes = hostlist::compress(&nodes);
            findings.warn(format!("{nodes}: {message}"), remedy.replace("NODES", &format!("'{nodes}'")));
        }
    }
}

pub async fn availability(cluster: &Cluster, findings: &mut Findings) -> Result<()> {
    let nodes = cluster.list::<Node>().await?;
    let (health, mut groups) = (Health::read(cluster).await?, Groups::default());
    for node in &nodes {
        let features = node.status.as_ref().and_then(|status| status.features.as_ref());
        if features.and_then(|features| features.supplemental_groups_policy) != Some(true) {
            let message = "the runtime lets a user's image add groups, and so reach those groups' files";
            groups.add(&node.name_any(), message, "run containerd 2.0, CRI-O 1.31, or later");
        }
        for (obstacle, reason) in health.obstacles(node) {
            let remedy = match obstacle {
                Obstacle::Down => "start the kubelet, or delete the Node if it is gone for good",
                Obstacle::Drained => "remove the cause, then run `hpcq node resume NODES`",
                Obstacle::Cordoned => "run `kubectl uncordon` for each",
                Obstacle::Unhealthy => "remove the cause; the node then returns by itself",
            };
            let state = if obstacle == Obstacle::Down { "down" } else { "drained" };
            groups.add(&node.name_any(), format!("{state}: {reason}"), remedy);
        }
    }
    groups.report(findings);
    if nodes.iter().all(|node| !health.obstacles(node).is_empty()) {
        findings.error("no node takes jobs", "see `hpcq node list`");
    }
    Ok(())
}

pub async fn agents(cluster: &Cluster, findings: &mut Findings) -> Result<()> {
    let namespace = &cluster.namespace;
    if cluster.own::<DaemonSet>().get_opt(AGENT).await.map_err(plain)?.is_none() {
        findings.warn(
            "no agent runs, so each CPU counts as a core, jobs are placed without regard to sockets, \
             and only the kubelet's podPidsLimit bounds their processes",
            "set the chart's value agent.enabled",
        );
        return Ok(());
    }
    let (health, mut groups) = (Health::read(cluster).await?, Groups::default());
    let pods = list(&cluster.own::<Pod>(), "app.kubernetes.io/component=agent").await?;
    if pods.is_empty() {
        findings.warn("the agent has no pods", format!("see `kubectl describe daemonset {AGENT} -n {namespace}`"));
    }
    let logs = format!("see `kubectl describe pods` and `kubectl logs` for that node's {AGENT} pod in {namespace}");
    for pod in pods {
        let mut conditions = pod.status.iter().flat_map(|status| &status.conditions).flatten();
        let is_ready = conditions.any(|condition| condition.type_ == "Ready" && condition.status == "True");
        let Some(node) = pod.spec.and_then(|spec| spec.node_name) else { continue };
        if !is_ready {
            groups.add(&node, "the agent is not ready", &logs);
        } else if !health.reports.contains_key(&node) {
            groups.add(&node, "the agent has written no NodeReport", &logs);
        }
    }
    for node in cluster.list::<Node>().await? {
        let gpus = health.reports.get(&node.name_any()).into_iter().flat_map(|report| &report.spec.gpus);
        let listed = node.status.as_ref().and_then(|status| status.allocatable.as_ref());
        let mut served = gpus.filter(|gpu| gpu.exact_resource.is_some()).map(|gpu| &gpu.resource);
        if let Some(resource) = served.find(|resource| listed.is_some_and(|listed| listed.contains_key(*resource))) {
            let message = format!("it still lists {resource} from another plugin, so no ResourceQuota counts its GPUs");
            let remedy = "remove that from the Node's status; docs/admin/nodes.md has the command";
            groups.add(&node.name_any(), message, remedy);
        }
    }
    for (node, report) in &health.reports {
        for warning in &report.spec.warnings {
            groups.add(node, warning, "change the node's set-up as that says; docs/admin/nodes.md has the details");
        }
        if report.spec.pinning == Pinning::None {
            let remedy = "set the kubelet's cpuManagerPolicy to static, or give the agent agent.runtimeSocket";
            groups.add(node, "nothing holds a job to its CPUs", remedy);
        }
        for gpu in &report.spec.gpus {
            let Some(problem) = &gpu.problem else { continue };
            let message = format!("GPU {} is not given out: {problem}", gpu.index);
            groups.add(node, message, "check its driver and device plugin");
        }
    }
    groups.report(findings);
    Ok(())
}

pub async fn clocks(cluster: &Cluster, findings: &mut Findings) -> Result<()> {
    for lease in list(&cluster.within::<Lease>(NODE_LEASE_NAMESPACE), "").await? {
        let seconds = Heartbeat::of(&lease).map_or(0, |heartbeat| heartbeat.clock_offset);
        if seconds.abs() > CLOCK_TOLERANCE_SECONDS {
            let (node, offset) = (lease.name_any(), describe_offset(seconds));
            let message = format!("{node}: its clock is {offset}, and so are the times in its jobs' files");
            findings.warn(message, "run chrony or another time service on it");
        }
    }
    Ok(())
}
