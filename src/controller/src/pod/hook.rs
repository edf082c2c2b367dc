//! The pod of a prolog or an epilog. It runs in hpcq's own namespace, where users can neither see nor touch it.

use std::collections::BTreeMap;

use hpcq_api::NodeHook;
use hpcq_protocol::launch::interpreter;
use hpcq_types::{Name, Seconds, TaskId};
use k8s_openapi::api::core::v1::Pod;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Installation, Record};
use crate::text::digest;

/// Marks such a pod, as a label and as an annotation. Its value is the kind.
const HOOK: &str = "hpcq.io/hook";
/// An annotation of one that has failed, and stays only for its log.
pub const KEPT_ANNOTATION: &str = "hpcq.io/kept";
/// Holds the note, which may be too long for an annotation.
const NOTE_VARIABLE: &str = "HPCQ_HOOK";
/// Less than a CPU, for which the kubelet would set one aside.
const MOST_MILLICPUS: u64 = 900;
const MOST_MEMORY: u64 = 64 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, derive_more::Display)]
pub enum HookKind {
    #[display("prolog")]
    Prolog,
    #[display("epilog")]
    Epilog,
}

/// What the pod carries, so that any leader can carry on from it. It is a stored format: a new field needs a default.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct HookNote {
    pub kind: HookKind,
    /// How many pods of this hook were cut short before it.
    pub retries: u32,
    pub user: Name,
    pub record: Record,
    pub preemptor: Option<TaskId>,
    pub time_limit: Seconds,
    #[serde(skip)]
    pub variables: BTreeMap<String, String>,
}

impl HookNote {
    pub fn of(pod: &Pod) -> Option<Self> {
        pod.metadata.annotations.as_ref()?.get(HOOK)?;
        let entries = pod.spec.as_ref()?.containers.iter().flat_map(|container| container.env.iter().flatten());
        let mut variables: BTreeMap<_, _> = entries
            .map(|entry| (entry.name.clone(), entry.value.as_deref().unwrap_or("").replace("$$", "$")))
            .collect();
        let note = serde_json::from_str(&variables.remove(NOTE_VARIABLE)?).ok()?;
        Some(Self { variables, ..note })
    }

    /// Every leader gives it the same name, so it is created once.
    fn pod_name(&self) -> String {
        let Record { attempt, rank, .. } = &self.record;
        let (task, which) = (attempt.id.task, digest(&format!("{}/{}", attempt.job_uid, self.retries)));
        format!("{}-{}-{}-{}-{rank}-{which}", self.kind, task.job, task.index, attempt.id.number)
    }

    /// `start_deadline` is how long it has to come up.
    pub fn pod(&self, hook: &NodeHook, start_deadline: Seconds, installation: &Installation) -> Value {
        let (kind, share, on_host) = (self.kind.to_string(), &self.record.share, hook.host_access == Some(true));
        let mut command: Vec<_> = interpreter(&hook.script).collect();
        command.extend(command.is_empty().then_some("/bin/sh"));
        command.extend(["-c", &hook.script, &kind]);
        let note = json!(self).to_string();
        let variables =
            self.variables.iter().map(|(name, value)| (name.as_str(), value)).chain([(NOTE_VARIABLE, &note)]);
        // The job's own room is free just then. Without a request, busy jobs beside it could starve it past its limit.
        // A retry goes without, since another scheduler's pod may have taken that room.
        let requests = (self.retries == 0).then(|| {
            let (millicpus, memory) = (share.cpu_request().min(MOST_MILLICPUS), share.memory_bytes.min(MOST_MEMORY));
            json!({"cpu": format!("{millicpus}m"), "memory": memory.to_string()})
        });
        json!({
            "metadata": {
                "name": self.pod_name(),
                "namespace": installation.namespace,
                "labels": {HOOK: kind, "hpcq.io/hook-job-id": self.record.attempt.id.task.job.to_string()},
                "annotations": {HOOK: kind},
            },
            "spec": {
                "nodeName": share.node,
                "restartPolicy": "Never",
                "enableServiceLinks": false,
                "automountServiceAccountToken": false,
                // The leader enforces the limit itself. This is for when there is none.
                "activeDeadlineSeconds": (self.time_limit + start_deadline).0.min(i32::MAX as u64),
                "terminationGracePeriodSeconds": 2,
                "tolerations": [{"operator": "Exists"}],
                "priorityClassName": installation.chart.priority_class,
                "hostPID": on_host,
                "hostNetwork": on_host,
                "hostIPC": on_host,
                "containers": [{
                    "name": "hook",
                    "image": hook.image,
                    "command": Vec::from_iter(command.into_iter().map(literal)),
                    "env": Vec::from_iter(variables.map(|(name, value)| json!({"name": name, "value": literal(value)}))),
                    "resources": {"requests": requests},
                    "terminationMessagePolicy": "FallbackToLogsOnError",
                    "securityContext": {"runAsUser": 0, "runAsGroup": 0, "privileged": on_host},
                    "volumeMounts": on_host.then(|| json!([{"name": "host", "mountPath": "/host"}])),
                }],
                "volumes": on_host.then(|| json!([{"name": "host", "hostPath": {"path": "/"}}])),
            },
        })
    }
}

/// The kubelet expands `$(NAME)` in a command and in a variable's value, and turns `$$` into `$`.
fn literal(text: &str) -> String {
    text.replace('$', "$$")
}
