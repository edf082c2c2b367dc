//! The statuses of Partitions, QOSes, Accounts and Reservations, which repeat what is kept elsewhere. Only a
//! Reservation's chosen nodes are read back, by a new leader.

use std::collections::HashMap;

use hpcq_api::status::PartitionStatus;
use hpcq_sched::{PartitionSize, Snapshot};
use hpcq_types::{Name, Reservation};
use serde_json::{Value, json};

use super::account_status::account_status;
use crate::outbox::Target;
use crate::owners::Context;
use crate::writes::{Object, Write};

/// An object's kind and name.
pub type PolicyKey = (Name, Name);

const MOST_WARNINGS: usize = 20;

#[derive(Default)]
pub struct PolicyStatuses {
    objects: HashMap<PolicyKey, PolicyStatus>,
    facts: Option<SiteFacts>,
    /// The generation of each SubmissionRule that is in force.
    pub(super) rule_generations: HashMap<Name, i64>,
}

pub struct PolicyStatus {
    pub object: Object,
    /// What its status is believed to be.
    pub shown: Value,
    /// Why the planner does not know it.
    pub fault: Option<String>,
}

/// Warnings and partitions' sizes. They are dear to work out, and change only with nodes and policy.
#[derive(Default)]
struct SiteFacts {
    /// The planner's, when they were worked out.
    site_version: u64,
    warnings: HashMap<PolicyKey, Vec<String>>,
    partitions: HashMap<Name, PartitionStatus>,
}

impl SiteFacts {
    fn of(snapshot: &Snapshot, site_version: u64) -> Self {
        let mut facts = Self { site_version, ..Self::default() };
        for concern in hpcq_sched::lint(snapshot) {
            facts.warnings.entry((concern.kind.into(), concern.name)).or_default().push(concern.message);
        }
        for (name, partition) in &snapshot.partitions {
            let PartitionSize { nodes, ready_nodes, cores, gpus } = hpcq_sched::partition_size(snapshot, partition);
            let status = PartitionStatus { nodes, ready_nodes, cores, gpus, warnings: Vec::new() };
            facts.partitions.insert(name.clone(), status);
        }
        facts
    }
}

impl PolicyStatuses {
    /// `None` forgets the object.
    pub(super) fn set(&mut self, key: PolicyKey, known: Option<PolicyStatus>) {
        match known {
            Some(known) => self.objects.insert(key, known),
            None => self.objects.remove(&key),
        };
    }

    pub fn post(&mut self, context: &mut Context) {
        let (snapshot, version) = (context.planner.snapshot(), context.planner.site_version());
        let statements = hpcq_sched::statements(snapshot);
        self.facts.take_if(|facts| facts.site_version != version);
        let facts = self.facts.get_or_insert_with(|| SiteFacts::of(snapshot, version));
        let shown_to_all = |name: &Name, statement| {
            account_status(statement, snapshot, name, |_| !context.settings.private_data.usage)
        };
        for (key @ (kind, name), known) in &mut self.objects {
            let figures = match &**kind {
                "Account" => statements.get(name).map(|statement| json!(shown_to_all(name, statement))),
                "SubmissionRule" => self.rule_generations.get(name).map(|it| json!({"observedGeneration": it})),
                "Partition" => facts.partitions.get(name).map(|status| json!(status)),
                "Reservation" => snapshot.reservations.get(name).and_then(|it| chosen_nodes(it, &known.shown)),
                _ => None,
            };
            let warnings = known.fault.iter().chain(facts.warnings.get(key).into_iter().flatten()).take(MOST_WARNINGS);
            let warnings = Some(warnings.collect::<Vec<_>>()).filter(|warnings| !warnings.is_empty());
            let status = with_warnings(figures.unwrap_or_else(|| known.shown.clone()), json!(warnings));
            let write = || Write::PolicyStatus(known.object.clone(), status.clone());
            let is_behind = status != with_warnings(known.shown.clone(), known.shown["warnings"].clone());
            if is_behind && context.outbox.post_if_free(Target::Policy(key.clone()), write()) {
                known.shown = status;
            }
        }
    }

    /// After a failure the status is unknown, so it is written again. Returns `succeeded`.
    pub fn written(&mut self, key: &PolicyKey, succeeded: bool) -> bool {
        if let Some(known) = self.objects.get_mut(key).filter(|_| !succeeded) {
            known.shown = json!({"warnings": "unknown"});
        }
        succeeded
    }
}

/// `None` if it has none to show and none to remove.
fn chosen_nodes(reservation: &Reservation, shown: &Value) -> Option<Value> {
    let chosen = reservation.count.as_ref().map(|count| &count.chosen).filter(|chosen| !chosen.is_empty());
    let may_show_some = shown["nodes"].is_array() || shown["warnings"].is_string();
    (chosen.is_some() || may_show_some).then(|| json!({"nodes": chosen}))
}

/// A merge patch removes a list only by naming it as null.
fn with_warnings(status: Value, warnings: Value) -> Value {
    let mut status = if status.is_object() { status } else { json!({}) };
    status["warnings"] = warnings;
    status
}
