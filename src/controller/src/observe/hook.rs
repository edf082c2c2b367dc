//! The pod of a prolog or an epilog, and how that has ended.

use hpcq_types::time;
use k8s_openapi::api::core::v1::Pod;

use super::Trouble;
use crate::pod::{HookNote, KEPT_ANNOTATION};

#[derive(Clone, Debug)]
pub struct HookPod {
    pub uid: String,
    pub name: String,
    pub note: HookNote,
    pub has_started: bool,
    pub is_finished: bool,
    pub is_deleting: bool,
    /// A leader has cut its deadline, which stops it and keeps its log.
    pub is_halted: bool,
    pub is_kept: bool,
    /// What keeps its container from starting.
    pub obstacle: Option<Trouble>,
    pub outcome: Option<HookOutcome>,
}

/// Each text completes "the prolog".
#[derive(Clone, Debug, PartialEq)]
pub enum HookOutcome {
    Succeeded,
    Failed(String),
    /// It says nothing about the node. Users can bring some of these about, such as a node that is short of memory.
    CutShort(String),
}

impl HookNote {
    pub fn timed_out(&self) -> HookOutcome {
        HookOutcome::Failed(format!("ran past its time limit of {}", time::format(self.time_limit.0)))
    }
}

impl HookPod {
    pub fn of(pod: &Pod) -> Option<Self> {
        let (note, status) = (HookNote::of(pod)?, pod.status.clone().unwrap_or_default());
        let container = status.container_statuses.iter().flatten().find(|container| container.name == "hook");
        let state = container.and_then(|container| container.state.clone()).unwrap_or_default();
        // A kubelet that has lost sight of a container makes up an end.
        let is_real = |reason: &str| !["Unknown", "ContainerStatusUnknown"].contains(&reason);
        let end = state.terminated.as_ref().filter(|end| end.reason.as_deref().is_none_or(is_real));
        let (phase, is_deleting) = (status.phase.as_deref(), pod.metadata.deletion_timestamp.is_some());
        let is_halted = pod.spec.as_ref()?.active_deadline_seconds == Some(1);
        let has_started = state.running.is_some() || end.is_some();
        let outcome = match (phase, status.reason.as_deref(), end) {
            _ if is_halted => Some(note.timed_out()),
            (Some("Succeeded"), None, _) => Some(HookOutcome::Succeeded),
            _ if is_deleting => Some(HookOutcome::CutShort("was deleted".into())),
            (Some("Failed" | "Succeeded"), Some(reason), _) => {
                Some(HookOutcome::CutShort(format!("was ended by the kubelet ({reason})")))
            }
            (Some("Failed"), _, Some(end)) if end.reason.as_deref() == Some("OOMKilled") => {
                Some(HookOutcome::CutShort("was killed for want of memory".into()))
            }
            (Some("Failed"), _, Some(end)) => {
                let last_line = end.message.as_deref().and_then(|text| text.trim().lines().next_back());
                let said = last_line.map(|line| format!(": {line}")).unwrap_or_default();
                Some(HookOutcome::Failed(format!("exited with code {}{said}", end.exit_code)))
            }
            (Some("Failed"), _, None) => Some(HookOutcome::CutShort("vanished, as when a node restarts".into())),
            _ => None,
        };
        let trouble = |reason, message: Option<String>| Trouble { reason, message: message.unwrap_or_default() };
        Some(Self {
            uid: pod.metadata.uid.clone()?,
            name: pod.metadata.name.clone()?,
            has_started,
            is_finished: matches!(phase, Some("Succeeded" | "Failed")),
            is_kept: pod.metadata.annotations.as_ref()?.contains_key(KEPT_ANNOTATION),
            obstacle: state.waiting.and_then(|waiting| Some(trouble(waiting.reason?, waiting.message))),
            is_deleting,
            is_halted,
            outcome,
            note,
        })
    }
}
