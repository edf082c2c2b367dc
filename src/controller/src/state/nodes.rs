//! Nodes, what their agents report, and what pods outside any attempt take from them.

use std::collections::HashMap;
use std::sync::Arc;

use hpcq_api::heartbeat::{Heartbeat, describe_offset};
use hpcq_sched::{Capacity, Node, Topology};
use hpcq_types::{IndexSet, Instant, Name};
use k8s_openapi::api::core::v1::ObjectReference;

use super::State;
use crate::node_clock::NodeClock;
use crate::observe::{Change, NodeView, ReportView, reason_line, resources};

/// Other schedulers' pods, and our own that linger after their attempt has been settled.
#[derive(Default)]
pub struct ForeignPods {
    nodes: HashMap<String, Name>,
    by_node: HashMap<Name, HashMap<String, ForeignPod>>,
}

pub struct ForeignPod {
    pub namespace: Name,
    pub name: String,
    pub requests: Capacity,
}

impl ForeignPods {
    /// A report may still list a pod that has finished, so only those that the API server shows alive count.
    fn charge(&self, node: &mut Node, report: Option<&ReportView>) {
        (node.foreign, node.foreign_cpus, node.foreign_gpus) = (Capacity::default(), IndexSet::new(), IndexSet::new());
        for pod in self.by_node.get(&node.name).into_iter().flat_map(HashMap::values) {
            node.foreign = resources::sum(std::mem::take(&mut node.foreign), &pod.requests);
            if let Some(holding) = report.and_then(|report| report.holding(&pod.namespace, &pod.name)) {
                node.foreign_cpus |= &holding.cpus;
                node.foreign_gpus |= &holding.gpus;
            }
        }
    }
}

fn describe(node: &mut Node, report: &ReportView) {
    let Some((cores, mut survey)) = report.hardware.clone() else { return };
    let [chosen, labelled] =
        hpcq_api::GPU_TYPE_LABELS.map(|label| node.labels.get(label).map(|model| Name::from(&**model)));
    for gpu in &mut survey.gpus {
        // The kubelet ignores a request for a resource that it does not advertise yet.
        let offered = |resource: &Name| node.allocatable.devices.get(resource).is_some_and(|count| *count > 0);
        gpu.healthy &= gpu.exact_resource.as_ref().is_none_or(offered);
        gpu.share_resource = gpu.share_resource.take().filter(offered);
        gpu.shares = if gpu.share_resource.is_some() { gpu.shares } else { 0 };
        // The administrator's label overrides the driver. The vendor's names only one of a node's models.
        gpu.gpu.model = chosen.clone().or(gpu.gpu.model.take()).or(labelled.clone());
    }
    node.topology = Arc::new(Topology { cores, gpus: node.topology.gpus.clone() });
    node.survey = Some(Arc::new(survey));
}

pub(super) fn reference(node: &str) -> ObjectReference {
    ObjectReference {
        api_version: Some("v1".into()),
        kind: Some("Node".into()),
        name: Some(node.into()),
        ..Default::default()
    }
}

impl State {
    pub(super) fn see_node(&mut self, view: NodeView) {
        let name = view.node.name.clone();
        let offset = self.clocks.get(&name).filter(|_| view.has_said_so).map_or(0, NodeClock::offset);
        match view.not_ready_since.map(|since| Instant(since.0 - offset)) {
            // A change from False to Unknown is no new start.
            Some(since) => drop(self.not_ready_since.entry(name.clone()).or_insert(since)),
            None => drop(self.not_ready_since.remove(&name)),
        }
        self.nodes.insert(name.clone(), view);
        self.assemble_node(&name);
    }

    /// A node's clock outlives the Node, since the last charge of its jobs is worked out after that has gone.
    pub(super) fn hear_node(&mut self, name: Name, heartbeat: Option<Heartbeat>) {
        let Some(heartbeat) = heartbeat else { return };
        let was_off = self.clocks.get(&name).is_some_and(|clock| clock.offset() != 0);
        let clock = self.clocks.entry(name.clone()).and_modify(|clock| clock.hear(heartbeat));
        let offset = clock.or_insert_with(|| NodeClock::new(heartbeat)).offset();
        if offset != 0 && !was_off {
            let note = format!(
                "its clock is {}; jobs' limits and charges allow for that, but set it right",
                describe_offset(offset)
            );
            self.events.warning(reference(&name), "ClockSkew", &note);
        }
    }

    pub(super) fn forget_clocks_of_removed_nodes(&mut self, now: Instant) {
        self.clocks.retain(|name, clock| self.nodes.contains_key(name) || !clock.is_long_silent(now));
    }

    pub(super) fn forget_node(&mut self, name: &str) {
        self.not_ready_since.remove(name);
        self.nodes.remove(name);
        self.sickness.forget(name);
        self.snapshot.nodes.remove(name);
        self.mirrors.survey_again();
        self.replan();
    }

    pub(super) fn change_report(&mut self, change: Change<ReportView>) {
        let name = match change {
            Change::Gone(name) => self.reports.remove(name.as_str()).map(|report| report.node),
            Change::Seen(report) => Some(self.reports.entry(report.node.clone()).insert_entry(*report).key().clone()),
        };
        name.iter().for_each(|name| self.assemble_node(name));
    }

    /// Lays all that is known of a node over the snapshot.
    pub(super) fn assemble_node(&mut self, name: &str) {
        let Some(view) = self.nodes.get(name) else { return };
        let (mut node, report) = (view.node.clone(), self.reports.get(name));
        report.iter().for_each(|report| describe(&mut node, report));
        self.foreign_pods.charge(&mut node, report);
        let unhealthy =
            report.and_then(|report| Some(format!("its health check fails: {}", report.unhealthy.as_ref()?)));
        let condition = view.conditions.iter().find(|(kind, _)| self.settings.drain_on_conditions.contains(kind));
        let trouble = (self.sickness.draining.get(name).cloned())
            .or(unhealthy)
            .or(condition.map(|(kind, message)| format!("{kind}: {message}")));
        node.drain = node.drain.or(trouble.as_deref().map(reason_line));
        if self.snapshot.nodes.get(name) != Some(&node) {
            self.snapshot.nodes.insert(node.name.clone(), node);
            self.mirrors.survey_again();
            self.replan();
        }
    }

    pub(super) fn count_foreign_pod(&mut self, uid: String, node: Name, pod: ForeignPod) {
        self.foreign_pods.nodes.insert(uid.clone(), node.clone());
        self.foreign_pods.by_node.entry(node.clone()).or_default().insert(uid, pod);
        self.recount(&node);
    }

    pub(super) fn discount_foreign_pod(&mut self, uid: &str) {
        let Some(node) = self.foreign_pods.nodes.remove(uid) else { return };
        let by_node = &mut self.foreign_pods.by_node;
        if by_node.get_mut(&node).is_some_and(|pods| pods.remove(uid).is_some() && pods.is_empty()) {
            by_node.remove(&node);
        }
        self.recount(&node);
    }

    fn recount(&mut self, name: &str) {
        let Some(node) = self.snapshot.nodes.get_mut(name) else { return };
        let taken = |node: &Node| (node.foreign.clone(), node.foreign_cpus.clone(), node.foreign_gpus.clone());
        let before = taken(node);
        self.foreign_pods.charge(node, self.reports.get(name));
        if taken(node) != before {
            self.replan();
        }
    }
}
