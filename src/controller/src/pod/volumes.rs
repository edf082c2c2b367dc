//! A pod's volumes, and where its job's container mounts them.

use std::collections::BTreeSet;

use hpcq_api::queue::{TOKEN_AUDIENCE, TOKEN_PATH, TOKEN_SECONDS};
use hpcq_protocol::container::PULL_SECRETS_DIRECTORY;
use hpcq_protocol::launch;
use hpcq_types::Share;
use serde_json::{Value, json};

use super::CONTROL_ANNOTATION;
use crate::tenancy::{Mount, Source};

/// Holds the job's scratch directory. Unless the job gives it a size, it is a part of the shared volume, since each volume
/// makes a pod's start dearer. The kubelet removes either once the pod has ended.
pub const SCRATCH_PARENT: &str = "/.hpcq/shared/scratch";
/// The kubelet names this volume when it evicts a pod that has outgrown it.
pub const SCRATCH_VOLUME: &str = "scratch";

/// What both containers mount.
pub fn launcher_mounts() -> Vec<Value> {
    vec![json!({"name": "shared", "mountPath": launch::SHARED_DIRECTORY})]
}

/// The pod's volumes, and the mounts of the job's container. `payload` names Secrets.
pub fn for_job(
    mounts: &[Mount],
    payload: &BTreeSet<&String>,
    share: &Share,
    needs_token: bool,
) -> (Vec<Value>, Vec<Value>) {
    let shared_memory = (share.memory_bytes > 0).then(|| share.memory_bytes.to_string());
    let mut volumes = vec![
        json!({"name": "shared", "emptyDir": {}}),
        json!({"name": "shm", "emptyDir": {"medium": "Memory", "sizeLimit": shared_memory}}),
        json!({"name": "input", "projected": {"sources": input_sources(needs_token)}}),
    ];
    let mut mounted = launcher_mounts();
    mounted.push(json!({"name": "input", "mountPath": launch::INPUT_DIRECTORY}));
    if !payload.is_empty() {
        let source = |name: &&String| json!({"secret": {"name": name, "optional": true, "items": [{"key": hpcq_api::payload::KEY, "path": name}]}});
        volumes.push(json!({"name": "payload", "projected": {"sources": Vec::from_iter(payload.iter().map(source))}}));
        mounted.push(json!({"name": "payload", "mountPath": launch::PAYLOAD_DIRECTORY}));
    }
    mounted.push(json!({"name": "shm", "mountPath": "/dev/shm"}));
    if share.tmp_bytes > 0 {
        volumes.push(volume(SCRATCH_VOLUME, &Source::Temporary { bytes: Some(share.tmp_bytes) }));
        mounted.push(json!({"name": SCRATCH_VOLUME, "mountPath": SCRATCH_PARENT}));
    }
    let etc = |file| json!({"name": "shared", "subPath": file, "mountPath": format!("/etc/{file}")});
    mounted.extend(launch::ETC_FILES.map(etc));
    for (position, mount) in mounts.iter().enumerate() {
        // A kubelet hangs on a pod that has one claim as two volumes.
        let same_claim = |earlier: &Mount| mount.claim().is_some() && earlier.source == mount.source;
        let first = mounts.iter().position(same_claim).unwrap_or(position);
        let name = format!("mount-{first}");
        if first == position {
            volumes.push(volume(&name, &mount.source));
        }
        mounted.push(
            json!({"name": name, "mountPath": mount.path, "subPath": mount.sub_path, "readOnly": mount.read_only}),
        );
    }
    (volumes, mounted)
}

/// The volume and the mount from which steps take logins for their own images.
pub fn pull_secrets(names: &[String]) -> (Value, Value) {
    let source = |name| json!({"secret": {"name": name, "optional": true, "items": [{"key": ".dockerconfigjson", "path": name}]}});
    let sources = Vec::from_iter(BTreeSet::from_iter(names).into_iter().map(source));
    (
        json!({"name": "pull-secrets", "projected": {"sources": sources}}),
        json!({"name": "pull-secrets", "mountPath": PULL_SECRETS_DIRECTORY}),
    )
}

/// The controller's later orders, and the pod's token. They share a volume, since each makes a pod's start dearer.
fn input_sources(needs_token: bool) -> Vec<Value> {
    let control = json!({"fieldPath": format!("metadata.annotations['{CONTROL_ANNOTATION}']")});
    let file = TOKEN_PATH.rsplit('/').next();
    let token = json!({"audience": TOKEN_AUDIENCE, "expirationSeconds": TOKEN_SECONDS, "path": file});
    let mut sources = vec![json!({"downwardAPI": {"items": [{"path": launch::CONTROL_FILE, "fieldRef": control}]}})];
    sources.extend(needs_token.then(|| json!({"serviceAccountToken": token})));
    sources
}

/// A pod would wait for a missing secret or config map, and hold its nodes uncharged. So the launcher checks for them.
fn volume(name: &str, source: &Source) -> Value {
    match source {
        Source::Claim(claim) => json!({"name": name, "persistentVolumeClaim": {"claimName": claim}}),
        Source::Secret(secret) => json!({"name": name, "secret": {"secretName": secret, "optional": true}}),
        Source::ConfigMap(map) => json!({"name": name, "configMap": {"name": map, "optional": true}}),
        Source::Temporary { bytes } => {
            json!({"name": name, "emptyDir": {"sizeLimit": bytes.map(|bytes| bytes.to_string())}})
        }
    }
}
