//! What a pod carries so that any leader can follow, stop and charge it, even after its job is gone.
//!
//! These are stored formats: a new field needs a default.

use hpcq_types::{AttemptId, Instant, Name, Seconds, Share, TaskId, Terms};
use serde::{Deserialize, Serialize};

/// Keeps a pod, and the kubelet's times in it, until its attempt is charged.
pub const FINALIZER: &str = "hpcq.io/charge";
pub const STOP_ANNOTATION: &str = "hpcq.io/stop";
pub const CONTROL_ANNOTATION: &str = "hpcq.io/control";

/// Written once, when the pod is created.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Record {
    #[serde(flatten)]
    pub attempt: AttemptRecord,
    pub rank: u32,
    pub share: Share,
}

/// The part that is the same on all pods of an attempt.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct AttemptRecord {
    pub job_uid: String,
    pub id: AttemptId,
    pub terms: Terms,
    pub gpu_resource: Name,
    pub kill_grace: Seconds,
    pub pods: u32,
}

/// The controller's decision to end an attempt.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Stop {
    pub cause: Cause,
    pub message: String,
    pub decided: Instant,
    /// When the pods get TERM: later than `decided` only by a preemption's grace time.
    pub due: Instant,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Cause {
    Cancelled,
    /// Its job is gone, or has moved on to another attempt.
    Abandoned,
    TimeLimit,
    Preempted {
        by: TaskId,
        requeue: bool,
    },
    /// A node was lost, or a pod was deleted or evicted.
    Disrupted,
    /// It could not start, and may next time.
    RolledBack,
    /// It could not start, and another try would end the same way.
    StartFailed,
    /// One pod has ended and others linger.
    PeerEnded,
    /// Its owner asked for another attempt.
    Requeued,
}

impl Stop {
    pub fn at_once(cause: Cause, message: String, now: Instant) -> Self {
        Self { cause, message, decided: now, due: now }
    }

    pub fn has_warning(&self) -> bool {
        self.due > self.decided
    }
}

#[cfg(test)]
mod tests {
    use hpcq_types::{JobId, Rate};

    use super::*;

    #[test]
    fn notes_of_the_first_release_are_read() {
        let record: Record = serde_json::from_str(
            r#"{"jobUid":"u","id":{"task":{"job":7,"index":0},"number":2},"terms":{"partition":"p","qos":null,
            "account":"a","reservation":null,"timeLimit":60,"rate":8000,"requeue":true,"exclusive":false},
            "gpuResource":"nvidia.com/gpu","killGrace":30,"pods":1,"rank":0,
            "share":{"node":"n","tasks":1,"cores":1,"cpus":4,"cpusAsked":1,"memoryBytes":1024,"gpus":1}}"#,
        )
        .unwrap();
        let stop: Stop = serde_json::from_str(
            r#"{"cause":{"Preempted":{"by":{"job":9,"index":0},"requeue":true}},"message":"m","decided":5,"due":25}"#,
        )
        .unwrap();

        assert_eq!(
            (record.attempt.id.task.job, record.attempt.terms.rate, record.share.cpus),
            (JobId(7), Rate(8000), 4)
        );
        assert!(stop.has_warning() && matches!(stop.cause, Cause::Preempted { requeue: true, .. }));
    }
}
