//! The objects that make a user.

use std::collections::BTreeMap;

use hpcq_api::users::{QUOTA, USER_ROLE};
use serde_json::{Value, json};

pub const USER_LABEL: &str = "hpcq.io/user";

/// The Namespace, its network policy and its quota.
pub fn namespace(name: &str, annotations: &BTreeMap<String, String>, limits: BTreeMap<String, String>) -> [Value; 3] {
    let labels = json!({USER_LABEL: "true", "pod-security.kubernetes.io/enforce": "restricted"});
    let metadata = json!({"name": name, "labels": labels, "annotations": annotations});
    [json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}), network_policy(name), quota(name, limits)]
}

/// Jobs act as the default service account, so that a script can submit another.
pub fn role_binding(namespace: &str, mut subjects: Vec<Value>) -> Value {
    let jobs = json!({"kind": "ServiceAccount", "name": "default", "namespace": namespace});
    subjects.retain(|subject| *subject != jobs);
    subjects.push(jobs);
    json!({
        "apiVersion": "rbac.authorization.k8s.io/v1", "kind": "RoleBinding",
        "metadata": {"name": USER_ROLE, "namespace": namespace},
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": USER_ROLE},
        "subjects": subjects,
    })
}

fn network_policy(namespace: &str) -> Value {
    let job_pods = json!({"matchExpressions": [{"key": "hpcq.io/job", "operator": "Exists"}]});
    json!({
        "apiVersion": "networking.k8s.io/v1", "kind": "NetworkPolicy",
        "metadata": {"name": "hpcq-jobs", "namespace": namespace},
        "spec": {"podSelector": job_pods, "policyTypes": ["Ingress"], "ingress": [{"from": [{"podSelector": job_pods}]}]},
    })
}

/// Users may create these kinds, and each object takes room in etcd. `chosen` replaces the defaults.
///
/// Secrets are left to the controller, which can tell a user's own from those of jobs.
fn quota(namespace: &str, chosen: BTreeMap<String, String>) -> Value {
    let counts = ["configmaps", "persistentvolumeclaims"].map(|kind| (kind.to_owned(), "100".to_owned()));
    let hard: BTreeMap<_, _> = counts.into_iter().chain(chosen).collect();
    let metadata = json!({"name": QUOTA, "namespace": namespace});
    json!({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": metadata, "spec": {"hard": hard}})
}
