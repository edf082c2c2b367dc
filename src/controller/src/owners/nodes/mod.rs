//! Nodes: their objects, what their agents report, their clocks, and whether starts fail on them.

mod foreign_pods;
mod start_failures;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::sync::Arc;

use hpcq_api::heartbeat::{Heartbeat, describe_offset};
use hpcq_api::nodes::DRAIN;
use hpcq_sched::{Node, Topology};
use hpcq_types::{Instant, Name};
use k8s_openapi::api::core::v1::{self as core, ObjectReference};
use serde_json::json;

use self::foreign_pods::ForeignPods;
use self::start_failures::StartFailures;
use super::{Context, Planner};
use crate::attempt::Attempt;
use crate::job::JobRecord;
use crate::node_clock::NodeClock;
use crate::observe::{Change, NodeView, PodView, ReportView, reason_line};
use crate::outbox::Target;
use crate::writes::{Object, Operation, Write};

#[derive(Default)]
pub struct Nodes {
    /// As their objects alone describe them.
    views: HashMap<Name, NodeView>,
    reports: HashMap<Name, ReportView>,
    not_ready_since: HashMap<Name, Instant>,
    clocks: HashMap<Name, NodeClock>,
    foreign_pods: ForeignPods,
    start_failures: StartFailures,
    /// The reasons for drains that are not on their Nodes yet.
    draining: HashMap<Name, String>,
}

impl Nodes {
    pub fn views(&self) -> &HashMap<Name, NodeView> {
        &self.views
    }

    pub fn reports(&self) -> &HashMap<Name, ReportView> {
        &self.reports
    }

    pub fn clock(&self, node: &str) -> Option<&NodeClock> {
        self.clocks.get(node)
    }

    /// When a node was or will be declared lost, if it is gone or not ready.
    pub fn lost_at(&self, node: &Name, context: &Context, now: Instant) -> Option<Instant> {
        if !context.snapshot().nodes.contains_key(node) {
            return Some(now);
        }
        self.not_ready_since.get(node).map(|since| *since + context.settings.node_lost_after)
    }

    /// A failed node's last sign of life before `end`. Without heartbeats, that is when it was marked as not ready.
    pub fn fell_silent(&self, node: &Name, end: Instant) -> Option<Instant> {
        let last_heartbeat = self.clocks.get(node).and_then(|clock| clock.fell_silent(end));
        last_heartbeat.into_iter().chain(self.not_ready_since.get(node).copied()).min()
    }

    pub fn see(&mut self, view: NodeView, context: &mut Context) {
        let name = view.node.name.clone();
        let offset = self.clocks.get(&name).filter(|_| view.has_said_so).map_or(0, NodeClock::offset);
        match view.not_ready_since.map(|since| Instant(since.0 - offset)) {
            // A change from False to Unknown is no new start.
            Some(since) => drop(self.not_ready_since.entry(name.clone()).or_insert(since)),
            None => drop(self.not_ready_since.remove(&name)),
        }
        self.views.insert(name.clone(), view);
        self.refresh(&name, context);
    }

    pub fn forget(&mut self, name: &str, planner: &mut Planner) {
        self.not_ready_since.remove(name);
        self.views.remove(name);
        self.start_failures.forget(name);
        self.draining.remove(name);
        planner.set_in_site(|snapshot| &mut snapshot.nodes, name.into(), None);
    }

    pub fn change_report(&mut self, change: Change<ReportView>, context: &mut Context) {
        let name = match change {
            Change::Gone(name) => self.reports.remove(name.as_str()).map(|report| report.node),
            Change::Seen(report) => Some(self.reports.entry(report.node.clone()).insert_entry(*report).key().clone()),
        };
        name.iter().for_each(|name| self.refresh(name, context));
    }

    pub fn see_heartbeat(&mut self, name: Name, heartbeat: Option<Heartbeat>, context: &Context) {
        let Some(heartbeat) = heartbeat else { return };
        let was_off = self.clocks.get(&name).is_some_and(|clock| clock.offset() != 0);
        let clock = self.clocks.entry(name.clone()).and_modify(|clock| clock.hear(heartbeat));
        let offset = clock.or_insert_with(|| NodeClock::new(heartbeat)).offset();
        if offset != 0 && !was_off {
            let offset = describe_offset(offset);
            let note = format!("its clock is {offset}; jobs' limits and charges allow for that, but set it right");
            context.events.warning(reference(&name), "ClockSkew", &note);
        }
    }

    /// A node's clock outlives the Node, since the last charge of its jobs is worked out after that has gone.
    pub fn forget_old_clocks(&mut self, now: Instant) {
        self.clocks.retain(|name, clock| self.views.contains_key(name) || !clock.is_long_silent(now));
    }

    pub fn refresh_all(&self, context: &mut Context) {
        self.views.keys().for_each(|name| self.refresh(name, context));
    }

    /// Puts all that is known of a node in the snapshot.
    fn refresh(&self, name: &str, context: &mut Context) {
        let Some(view) = self.views.get(name) else { return };
        let (mut node, report) = (view.node.clone(), self.reports.get(name));
        report.iter().for_each(|report| add_hardware(&mut node, report));
        self.foreign_pods.count(&mut node, report);
        let unhealthy =
            report.and_then(|report| Some(format!("its health check fails: {}", report.unhealthy.as_ref()?)));
        let condition = view.conditions.iter().find(|(kind, _)| context.settings.drain_on_conditions.contains(kind));
        let trouble = (self.draining.get(name).cloned())
            .or(unhealthy)
            .or(condition.map(|(kind, message)| format!("{kind}: {message}")));
        node.drain = node.drain.or(trouble.as_deref().map(reason_line));
        context.planner.set_in_site(|snapshot| &mut snapshot.nodes, node.name.clone(), Some(node));
    }

    /// A pod that belongs to no attempt takes room from when it has a node until it has finished.
    pub(super) fn see_foreign_pod(&mut self, pod: PodView, planner: &mut Planner) {
        let Some(node) = pod.node.clone().filter(|_| !pod.finished) else {
            return self.remove_foreign_pod(&pod.uid, planner);
        };
        self.foreign_pods.insert(node.clone(), pod);
        self.recount(&node, planner);
    }

    pub(super) fn remove_foreign_pod(&mut self, uid: &str, planner: &mut Planner) {
        if let Some(node) = self.foreign_pods.remove(uid) {
            self.recount(&node, planner);
        }
    }

    /// The pods of a settled attempt that have yet to finish keep their room, as foreign ones.
    pub fn count_lingering_pods(&mut self, attempt: &Attempt, planner: &mut Planner) {
        for slot in attempt.slots().filter(|slot| slot.holds_resources()) {
            let (uid, namespace, name) = (slot.uid.clone(), attempt.user.clone(), slot.name.clone());
            let (node, requests) = (Some(slot.share.node.clone()), slot.requests.clone());
            self.see_foreign_pod(PodView { uid, namespace, name, node, requests, ..PodView::default() }, planner);
        }
    }

    fn recount(&self, name: &str, planner: &mut Planner) {
        planner.count_foreign_use(name, |node| self.foreign_pods.count(node, self.reports.get(name)));
    }

    /// An attempt has started. That shows its nodes to be sound, and may show that others were at fault.
    pub fn note_start(&mut self, attempt: &Attempt, job: Option<&JobRecord>, context: &mut Context) {
        for node in self.start_failures.note_success(attempt, job, context.snapshot()) {
            self.drain_if_failing(&node, context);
        }
    }

    /// An attempt has just been stopped. If a node may be why it could not start, its stop becomes one that is tried
    /// again. Returns the node that the job should keep off, if any.
    pub fn note_stop(&mut self, attempt: &mut Attempt, job: &JobRecord, context: &mut Context) -> Option<Name> {
        let finding = self.start_failures.note_failure(attempt, job, context.snapshot())?;
        if finding.is_counted {
            self.drain_if_failing(&finding.node, context);
        }
        finding.is_avoided.then_some(finding.node)
    }

    fn drain_if_failing(&mut self, node: &Name, context: &mut Context) {
        let allowed = context.settings.drain_after_failures as usize;
        if let Some(reason) = self.start_failures.reason_to_drain(node, allowed, context.snapshot()) {
            self.drain(node, reason, context);
        }
    }

    /// Returns false if it is drained already, in which case it keeps its reason.
    pub fn drain(&mut self, node: &Name, reason: String, context: &mut Context) -> bool {
        context.events.warning(reference(node), "Drained", &reason);
        let is_new = !self.is_draining(node) && self.views.get(node).is_some_and(|view| view.node.drain.is_none());
        if is_new {
            self.draining.insert(node.clone(), reason_line(&reason).to_string());
            self.refresh(node, context);
        }
        is_new
    }

    /// Whether it has a drain that is not stored yet.
    pub fn is_draining(&self, node: &Name) -> bool {
        self.draining.contains_key(node)
    }

    pub fn post_drains(&mut self, context: &mut Context) {
        for (node, reason) in &self.draining {
            let patch = json!({"metadata": {"annotations": {DRAIN: reason}}});
            let write = Write::Patch(Operation::DrainNode, Object::of::<core::Node>(None, node), patch);
            context.outbox.post_if_free(Target::Node(node.clone()), write);
        }
        self.start_failures.forget_drained(context.snapshot());
    }

    /// From here on the annotation counts, so that an administrator can take it off.
    pub fn drain_stored(&mut self, node: &Name) {
        if let Some((reason, view)) = self.draining.remove(node).zip(self.views.get_mut(node)) {
            view.node.drain = Some(reason.into());
        }
    }
}

/// Replaces a node's flat count of CPUs and GPUs with what its agent found.
fn add_hardware(node: &mut Node, report: &ReportView) {
    let Some((cores, mut agent_report)) = report.hardware.clone() else { return };
    let [chosen, labelled] =
        hpcq_api::GPU_TYPE_LABELS.map(|label| node.labels.get(label).map(|model| Name::from(&**model)));
    for gpu in &mut agent_report.gpus {
        // The kubelet ignores a request for a resource that it does not advertise yet.
        let offered = |resource: &Name| node.allocatable.devices.get(resource).is_some_and(|count| *count > 0);
        gpu.healthy &= gpu.exact_resource.as_ref().is_none_or(offered);
        gpu.share_resource = gpu.share_resource.take().filter(offered);
        gpu.shares = if gpu.share_resource.is_some() { gpu.shares } else { 0 };
        // The administrator's label overrides the driver. The vendor's names only one of a node's models.
        gpu.gpu.model = chosen.clone().or(gpu.gpu.model.take()).or(labelled.clone());
    }
    node.topology = Arc::new(Topology { cores, gpus: node.topology.gpus.clone() });
    node.report = Some(Arc::new(agent_report));
}

fn reference(node: &str) -> ObjectReference {
    let (api_version, kind) = (Some("v1".into()), Some("Node".into()));
    ObjectReference { api_version, kind, name: Some(node.into()), ..ObjectReference::default() }
}
