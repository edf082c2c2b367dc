//! Nodes, and what pods outside any attempt take from them.

use std::collections::HashMap;

use hpcq_sched::{Capacity, Name};

use super::State;
use crate::observe::{NodeView, resources};

/// Other schedulers' pods, and our own that linger after their attempt has been settled.
#[derive(Default)]
pub struct ForeignPods {
    nodes: HashMap<String, Name>,
    by_node: HashMap<Name, HashMap<String, Capacity>>,
}

impl ForeignPods {
    fn total(&self, node: &str) -> Capacity {
        self.by_node.get(node).into_iter().flat_map(HashMap::values).fold(Capacity::default(), resources::sum)
    }
}

impl State {
    pub(super) fn see_node(&mut self, NodeView { mut node, not_ready_since }: NodeView) {
        match not_ready_since {
            // A change from False to Unknown is no new start.
            Some(since) => drop(self.not_ready_since.entry(node.name.clone()).or_insert(since)),
            None => drop(self.not_ready_since.remove(&node.name)),
        }
        node.foreign = self.foreign_pods.total(&node.name);
        if self.snapshot.nodes.get(&node.name) != Some(&node) {
            self.snapshot.nodes.insert(node.name.clone(), node);
            self.mirrors.survey_again();
            self.replan();
        }
    }

    pub(super) fn forget_node(&mut self, name: &str) {
        self.not_ready_since.remove(name);
        self.snapshot.nodes.remove(name);
        self.mirrors.survey_again();
        self.replan();
    }

    pub(super) fn count_foreign_pod(&mut self, uid: String, node: Name, requests: Capacity) {
        self.foreign_pods.nodes.insert(uid.clone(), node.clone());
        self.foreign_pods.by_node.entry(node.clone()).or_default().insert(uid, requests);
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
        let total = self.foreign_pods.total(name);
        if let Some(node) = self.snapshot.nodes.get_mut(name).filter(|node| node.foreign != total) {
            node.foreign = total;
            self.replan();
        }
    }
}
