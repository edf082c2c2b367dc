//! Pods that belong to no attempt: other schedulers', and our own that linger after their attempt has been settled.

use std::collections::HashMap;

use hpcq_sched::{Capacity, Node};
use hpcq_types::{IndexSet, Name};

use crate::observe::{PodView, ReportView, resources};

#[derive(Default)]
pub struct ForeignPods {
    /// Each pod's node, by uid.
    nodes: HashMap<String, Name>,
    by_node: HashMap<Name, HashMap<String, PodView>>,
}

impl ForeignPods {
    pub fn insert(&mut self, node: Name, pod: PodView) {
        self.nodes.insert(pod.uid.clone(), node.clone());
        self.by_node.entry(node).or_default().insert(pod.uid.clone(), pod);
    }

    /// Returns its node.
    pub fn remove(&mut self, uid: &str) -> Option<Name> {
        let node = self.nodes.remove(uid)?;
        if self.by_node.get_mut(&node).is_some_and(|pods| pods.remove(uid).is_some() && pods.is_empty()) {
            self.by_node.remove(&node);
        }
        Some(node)
    }

    /// Sets what they take of a node.
    ///
    /// A report may still list a pod that has finished, so only those that the API server shows alive count.
    pub fn count(&self, node: &mut Node, report: Option<&ReportView>) {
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
