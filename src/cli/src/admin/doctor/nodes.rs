//! Nodes, their agents and their kubelets. Nodes with the same finding are named together.

use std::collections::BTreeMap;

use hpcq_api::node_report::Pinning;
use hpcq_client::cluster::{list, plain};
use hpcq_types::hostlist;
use k8s_openapi::api::apps::v1::DaemonSet;
use k8s_openapi::api::core::v1::{Node, Pod};
use kube::{Api, ResourceExt};

use super::findings::Checks;
use crate::admin::node::{Health, Kind};

const AGENT: &str = "hpcq-agent";

/// Node names, by message and remedy. `NODES` in a remedy stands for them.
#[derive(Default)]
struct Groups(BTreeMap<(String, String), Vec<String>>);

impl Groups {
    fn add(&mut self, node: &str, message: impl Into<String>, remedy: impl Into<String>) {
        self.0.entry((message.into(), remedy.into())).or_default().push(node.into());
    }

    fn report(self, checks: &mut Checks) {
        for ((message, remedy), nodes) in self.0 {
            let nodes = hostlist::compress(&nodes);
            checks.warn(format!("{nodes}: {message}"), remedy.replace("NODES", &format!("'{nodes}'")));
        }
    }
}

pub async fn availability(checks: &mut Checks) -> anyhow::Result<()> {
    let nodes = list(&Api::<Node>::all(checks.client.clone()), "").await?;
    let (health, mut groups) = (Health::read(&checks.client, &checks.installation).await?, Groups::default());
    for node in &nodes {
        let features = node.status.as_ref().and_then(|status| status.features.as_ref());
        if features.and_then(|features| features.supplemental_groups_policy) != Some(true) {
            let message = "the runtime lets a user's image add groups, and so reach those groups' files";
            groups.add(&node.name_any(), message, "run containerd 2.0, CRI-O 1.31, or later");
        }
        for obstacle in health.obstacles(node) {
            let remedy = match obstacle.kind {
                Kind::Down => "start the kubelet, or delete the Node if it is gone for good",
                Kind::Drained => "remove the cause, then run `hpcq node resume NODES`",
                Kind::Cordoned => "run `kubectl uncordon` for each",
                Kind::Unhealthy => "remove the cause; the node then returns by itself",
            };
            let state = if obstacle.kind == Kind::Down { "down" } else { "drained" };
            groups.add(&node.name_any(), format!("{state}: {}", obstacle.reason), remedy);
        }
    }
    groups.report(checks);
    if nodes.iter().all(|node| !health.obstacles(node).is_empty()) {
        checks.error("no node takes jobs", "see `hpcq node list`");
    }
    Ok(())
}

pub async fn agents(checks: &mut Checks) -> anyhow::Result<()> {
    let (client, namespace) = (checks.client.clone(), checks.installation.controller_namespace.clone());
    if checks.installation.api::<DaemonSet>(&client).get_opt(AGENT).await.map_err(plain)?.is_none() {
        checks.warn(
            "no agent runs, so each CPU counts as a core, jobs are placed without regard to sockets, \
             and only the kubelet's podPidsLimit bounds their processes",
            "set the chart's value agent.enabled",
        );
        return Ok(());
    }
    let (health, mut groups) = (Health::read(&client, &checks.installation).await?, Groups::default());
    let pods = list(&checks.installation.api::<Pod>(&client), "app.kubernetes.io/component=agent").await?;
    if pods.is_empty() {
        checks.warn("the agent has no pods", format!("see `kubectl describe daemonset {AGENT} -n {namespace}`"));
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
    for node in list(&Api::<Node>::all(client.clone()), "").await? {
        let gpus = health.reports.get(&node.name_any()).into_iter().flat_map(|report| &report.spec.gpus);
        let listed = node.status.as_ref().and_then(|status| status.allocatable.as_ref());
        let mut served = gpus.filter(|gpu| gpu.exact_resource.is_some()).map(|gpu| &gpu.resource);
        if let Some(resource) = served.find(|resource| listed.is_some_and(|listed| listed.contains_key(*resource))) {
            let message = format!("it still lists {resource} from another plugin, so no ResourceQuota counts its GPUs");
            groups.add(
                &node.name_any(),
                message,
                "remove that from the Node's status; docs/admin/nodes.md has the command",
            );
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
            groups.add(
                node,
                format!("GPU {} is not given out: {problem}", gpu.index),
                "check its driver and device plugin",
            );
        }
    }
    groups.report(checks);
    Ok(())
}
