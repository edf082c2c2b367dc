//! The little of a pod that the controller keeps.

use hpcq_protocol::launch::{Control, Report};
use hpcq_sched::Capacity;
use hpcq_types::{Instant, Name};
use k8s_openapi::api::core::v1::{ContainerStatus, Pod, PodStatus};
use serde::de::DeserializeOwned;

use super::{HookPod, Trouble, resources};
use crate::clock;
use crate::pod::{CONTROL_ANNOTATION, FINALIZER, MAIN_CONTAINER, Record, STOP_ANNOTATION, Stop};

#[derive(Clone, Debug, Default)]
pub struct PodView {
    pub uid: String,
    pub namespace: Name,
    pub name: String,
    pub node: Option<Name>,
    pub requests: Capacity,
    /// The kubelet is done with it, so its resources are free.
    pub finished: bool,
    /// The room that it takes in etcd.
    pub bytes: u64,
    /// Present on hpcq's own pods only.
    pub own: Option<Box<OwnPod>>,
    /// Present if it says that it is a prolog or an epilog.
    pub hook: Option<Box<HookPod>>,
}

#[derive(Clone, Debug)]
pub struct OwnPod {
    pub record: Record,
    pub created: Instant,
    pub has_finalizer: bool,
    /// The agent is to confine it.
    pub confined: bool,
    pub claims: Vec<String>,
    pub orders: Orders,
    pub progress: PodProgress,
}

/// What the controller has told a pod.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Orders {
    pub control: Control,
    pub stop: Option<Stop>,
    /// Its deadline is cut, which stops it and keeps its log.
    pub halted: bool,
}

/// What the kubelet and the API server say of a pod.
#[derive(Clone, Debug, Default)]
pub struct PodProgress {
    pub address: Option<String>,
    /// Of the main container, as are the next four.
    pub started: Option<Instant>,
    pub ended: Option<Instant>,
    pub exit_code: Option<i32>,
    pub out_of_memory: bool,
    pub report: Option<Report>,
    pub deleting: bool,
    /// When somebody deleted it with no grace period. Only our finalizer keeps it since.
    pub forced_out: Option<Instant>,
    /// Being deleted, evicted or preempted by Kubernetes.
    pub disrupted: bool,
    /// The kubelet turned it away or evicted it.
    pub refusal: Option<Trouble>,
    /// Its volumes are not all mounted, or it has no network. The kubelet gives the cause only in an event.
    pub unprepared: bool,
    /// Its sandbox ended between its first container and its main one. The kubelet makes no other, and says nothing.
    pub stranded: bool,
    /// What keeps a container from starting.
    pub obstacle: Option<Trouble>,
    /// That container is the one that brings the launcher, in which the job has no say.
    pub installer_blocked: bool,
}

impl PodView {
    pub fn of(pod: Pod) -> Self {
        let (own, hook) = (own_pod(&pod).map(Box::new), HookPod::of(&pod).map(Box::new));
        let phase = pod.status.as_ref().and_then(|status| status.phase.as_deref());
        Self {
            finished: matches!(phase, Some("Succeeded" | "Failed")),
            requests: pod.spec.as_ref().map(resources::requested).unwrap_or_default(),
            node: pod.spec.and_then(|spec| spec.node_name).map(Name::from),
            uid: pod.metadata.uid.unwrap_or_default(),
            namespace: pod.metadata.namespace.unwrap_or_default().into(),
            name: pod.metadata.name.unwrap_or_default(),
            bytes: 0,
            own,
            hook,
        }
    }
}

fn own_pod(pod: &Pod) -> Option<OwnPod> {
    let record = Record::of(pod)?;
    let mut progress = pod.status.as_ref().map(progress).unwrap_or_default();
    progress.deleting = pod.metadata.deletion_timestamp.is_some();
    progress.disrupted |= progress.deleting;
    let forced = pod.metadata.deletion_grace_period_seconds == Some(0);
    progress.forced_out = pod.metadata.deletion_timestamp.as_ref().filter(|_| forced).map(clock::instant);
    Some(OwnPod {
        record,
        created: clock::instant(pod.metadata.creation_timestamp.as_ref()?),
        has_finalizer: pod.metadata.finalizers.iter().flatten().any(|finalizer| finalizer == FINALIZER),
        confined: pod.metadata.annotations.as_ref()?.contains_key(hpcq_api::nodes::CONFINE),
        claims: (pod.spec.as_ref()?.volumes.iter().flatten())
            .filter_map(|volume| Some(volume.persistent_volume_claim.as_ref()?.claim_name.clone()))
            .collect(),
        orders: Orders {
            control: annotation(pod, CONTROL_ANNOTATION).unwrap_or_default(),
            stop: annotation(pod, STOP_ANNOTATION),
            halted: pod.spec.as_ref()?.active_deadline_seconds == Some(1),
        },
        progress,
    })
}

fn annotation<T: DeserializeOwned>(pod: &Pod, key: &str) -> Option<T> {
    serde_json::from_str(pod.metadata.annotations.as_ref()?.get(key)?).ok()
}

fn progress(status: &PodStatus) -> PodProgress {
    let containers = || status.init_container_statuses.iter().chain(&status.container_statuses).flatten();
    let main = containers().find(|container| container.name == MAIN_CONTAINER);
    let state = main.and_then(|container| container.state.as_ref());
    // A kubelet that has lost sight of a container reports an end with no times, and may keep the real one as "last".
    let states = [state, main.and_then(|container| container.last_state.as_ref())];
    let ending = states.iter().flatten().flat_map(|state| &state.terminated).find(|end| end.finished_at.is_some());
    let running_since = state.and_then(|state| state.running.as_ref()?.started_at.as_ref());
    let started = running_since.or(ending.and_then(|end| end.started_at.as_ref()));
    let has = |kind: &str, is: &str| status.conditions.iter().flatten().any(|it| it.type_ == kind && it.status == is);
    let unprepared = has("PodReadyToStartContainers", "False");
    let obstacle_in_any = containers().find_map(obstacle);
    let had_sandbox = containers().any(|container| container.container_id.is_some());
    PodProgress {
        address: status.pod_ip.clone(),
        // A container that the runtime could not start is said to have started at the epoch.
        started: started.map(clock::instant).filter(|started| started.0 > 0),
        ended: ending.and_then(|end| end.finished_at.as_ref()).map(clock::instant),
        // After a restart of its node, containerd makes one up.
        exit_code: ending.filter(|end| end.reason.as_deref() != Some("Unknown")).map(|end| end.exit_code),
        out_of_memory: ending.is_some_and(|end| end.reason.as_deref() == Some("OOMKilled")),
        report: ending.and_then(|end| serde_json::from_str(end.message.as_ref()?).ok()),
        deleting: false,
        forced_out: None,
        disrupted: has("DisruptionTarget", "True"),
        refusal: (status.reason.clone().filter(|_| status.phase.as_deref() == Some("Failed")))
            .map(|reason| Trouble { reason, message: status.message.clone().unwrap_or_default() }),
        unprepared,
        stranded: unprepared && had_sandbox && started.is_none() && obstacle_in_any.is_none(),
        obstacle: obstacle_in_any,
        installer_blocked: status.init_container_statuses.iter().flatten().any(|init| obstacle(init).is_some()),
    }
}

fn obstacle(container: &ContainerStatus) -> Option<Trouble> {
    let state = container.state.as_ref()?;
    let (reason, message) = match (&state.waiting, &state.terminated) {
        (Some(waiting), _) => (waiting.reason.clone()?, waiting.message.clone()),
        (_, Some(end)) if end.exit_code != 0 => (end.reason.clone()?, end.message.clone()),
        _ => return None,
    };
    let usual = ["PodInitializing", "ContainerCreating", "ContainerStatusUnknown"].contains(&reason.as_str());
    (!usual).then(|| Trouble { reason, message: message.unwrap_or_else(|| format!("in container {}", container.name)) })
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    /// What a kubelet reports of a pod without a sandbox, given the state of its first container.
    fn without_sandbox(state: Value, id: Option<&str>) -> PodProgress {
        let waiting = json!({"waiting": {"reason": "PodInitializing"}});
        let status = json!({
            "phase": "Pending",
            "conditions": [{"type": "PodReadyToStartContainers", "status": "False"}],
            "initContainerStatuses": [{"name": "install", "state": state, "containerID": id}],
            "containerStatuses": [{"name": MAIN_CONTAINER, "state": waiting}],
        });
        progress(&serde_json::from_value(status).unwrap())
    }

    #[test]
    fn a_pod_is_stranded_only_if_it_had_a_sandbox_and_nothing_else_stopped_it() {
        let id = Some("containerd://1");
        assert!(without_sandbox(json!({"terminated": {"exitCode": 0, "reason": "Completed"}}), id).stranded);
        assert!(without_sandbox(json!({"waiting": {}}), id).stranded);
        assert!(!without_sandbox(json!({"terminated": {"exitCode": 128, "reason": "StartError"}}), id).stranded);
        assert!(!without_sandbox(json!({"waiting": {"reason": "PodInitializing"}}), None).stranded);
    }
}
