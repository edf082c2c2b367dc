//! The objects that make a user.

use std::collections::BTreeMap;

use hpcq_api::{AccessMode, Provision, size_bytes};
use k8s_openapi::api::rbac::v1::Subject;
use serde_json::{Value, json};

use super::person::Person;
use super::{USER_LABEL, USER_ROLE};
use crate::admin::claims::PROVIDED_LABEL;

pub const QUOTA: &str = "hpcq-user";
/// A claim must ask for something, even of a volume that has no size.
const NOMINAL_SIZE: u64 = 1 << 30;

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
pub fn quota(namespace: &str, chosen: BTreeMap<String, String>) -> Value {
    let counts = ["secrets", "configmaps", "persistentvolumeclaims"].map(|kind| (kind.to_owned(), "100".to_owned()));
    let hard: BTreeMap<_, _> = counts.into_iter().chain(chosen).collect();
    let metadata = json!({"name": QUOTA, "namespace": namespace});
    json!({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": metadata, "spec": {"hard": hard}})
}

/// A size in whole mebibytes, spelt as the API server stores it.
pub fn quantity(bytes: u64) -> String {
    let (mut amount, mut unit) = (bytes.div_ceil(1 << 20), "Mi");
    for larger in ["Gi", "Ti", "Pi", "Ei"] {
        if amount.is_multiple_of(1024) {
            (amount, unit) = (amount / 1024, larger);
        }
    }
    format!("{amount}{unit}")
}

pub struct Storage {
    pub name: String,
    /// Absent where a storage class makes the volume.
    pub volume: Option<Value>,
    pub claim: Value,
}

pub fn storage(namespace: &str, name: &str, provision: &Provision) -> anyhow::Result<Storage> {
    let size = json!({"storage": quantity(size_bytes("size", &provision.size)?.unwrap_or(NOMINAL_SIZE))});
    let (mode, labels) = (provision.access_mode.unwrap_or_default(), json!({PROVIDED_LABEL: "true"}));
    let mut claim = json!({
        "apiVersion": "v1", "kind": "PersistentVolumeClaim",
        "metadata": {"name": name, "namespace": namespace, "labels": labels},
        "spec": {"accessModes": [mode], "resources": {"requests": size}},
    });
    if let Some(class) = &provision.storage_class {
        claim["spec"]["storageClassName"] = json!(class);
    }
    // A missing directory is an error, or a node whose mount has failed would take the user's files on its own disk.
    let host = provision.host_path.as_ref().map(|path| ("hostPath", json!({"path": path, "type": "Directory"})));
    let nfs = provision.nfs.as_ref().map(|nfs| {
        ("nfs", json!({"server": nfs.server, "path": nfs.path, "readOnly": mode == AccessMode::ReadOnlyMany}))
    });
    let volume = host.or(nfs).map(|(kind, source)| {
        // A namespace's name has no dot, so no two users' volumes get one name.
        let volume = format!("hpcq-{namespace}.{name}");
        (claim["spec"]["volumeName"], claim["spec"]["storageClassName"]) = (json!(volume), json!(""));
        json!({
            "apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": volume, "labels": labels},
            "spec": {
                "accessModes": [mode], "capacity": size, "persistentVolumeReclaimPolicy": "Retain", kind: source,
                "claimRef": {"namespace": namespace, "name": name},
            },
        })
    });
    Ok(Storage { name: name.into(), volume, claim })
}
