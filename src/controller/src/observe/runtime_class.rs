//! What a RuntimeClass adds to each pod that names it.

use hpcq_types::Overhead;
use k8s_openapi::api::node::v1::RuntimeClass;
use kube::ResourceExt;

use super::resources;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct RuntimeClassView {
    pub name: String,
    pub overhead: Overhead,
    /// A kubelet turns the pod away unless its node has these labels.
    pub node_labels: Vec<(String, String)>,
}

impl RuntimeClassView {
    pub fn of(class: RuntimeClass) -> Self {
        let fixed = resources::capacity(class.overhead.as_ref().and_then(|overhead| overhead.pod_fixed.as_ref()));
        let overhead = Overhead { millicpus: fixed.millicpus, memory_bytes: fixed.memory_bytes };
        let selector = class.scheduling.as_ref().and_then(|scheduling| scheduling.node_selector.clone());
        Self { name: class.name_any(), overhead, node_labels: selector.into_iter().flatten().collect() }
    }
}
