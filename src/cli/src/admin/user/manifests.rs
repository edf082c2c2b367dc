//! The objects that make a user.

use std::collections::BTreeMap;

use hpcq_api::Provision;
use hpcq_api::provision::Manifests;
use hpcq_api::users::{QUOTA, USER_ROLE};
use k8s_openapi::api::rbac::v1::Subject;
use serde_json::{Value, json};

use super::person::{Person, USER_LABEL};

pub fn namespace(person: &Person) -> Value {
    let labels = json!({USER_LABEL: "true", "pod-security.kubernetes.io/enforce": "restricted"});
    let metadata = json!({"name": person.namespace, "labels": labels, "annotations": person.annotations});
    json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata})
}

/// Jobs act as the default service account, so that a script can submit another.
pub fn role_binding(namespace: &str, people: &[Subject]) -> Value {
    let jobs = json!({"kind": "ServiceAccount", "name": "default", "namespace": namespace});
    let subjects: Vec<_> = people.iter().map(|subject| json!(subject)).filter(|subject| *subject != jobs).collect();
    json!({
        "apiVersion": "rbac.authorization.k8s.io/v1", "kind": "RoleBinding",
        "metadata": {"name": USER_ROLE, "namespace": namespace},
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": USER_ROLE},
        "subjects": ([subjects, vec![jobs]].concat()),
    })
}

pub fn network_policy(namespace: &str) -> Value {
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
pub fn quota(namespace: &str, chosen: BTreeMap<String, String>) -> Value {
    let counts = ["configmaps", "persistentvolumeclaims"].map(|kind| (kind.to_owned(), "100".to_owned()));
    let hard: BTreeMap<_, _> = counts.into_iter().chain(chosen).collect();
    let metadata = json!({"name": QUOTA, "namespace": namespace});
    json!({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": metadata, "spec": {"hard": hard}})
}

pub struct Storage {
    pub name: String,
    /// Absent where a storage class makes the volume.
    pub volume: Option<Value>,
    pub claim: Value,
}

pub fn storage(namespace: &str, name: &str, provision: &Provision) -> anyhow::Result<Storage> {
    let Manifests { volume, claim } = provision.manifests(namespace, name)?;
    Ok(Storage { name: name.into(), volume, claim })
}
