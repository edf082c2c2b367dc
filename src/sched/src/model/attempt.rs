//! Work that holds resources, or has not been charged yet.

use serde::{Deserialize, Serialize};

use super::{AttemptId, Charge, Instant, Name, Rate, Seconds, TaskId};

/// Its job may be gone, and so may its partition, QOS or account.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Attempt {
    pub id: AttemptId,
    pub user: Name,
    pub terms: Terms,
    /// Only what it still holds: a share is dropped when the kubelet has finished with its pod.
    pub shares: Vec<Share>,
    pub gpu_resource: Name,
    /// When its tasks started; `None` while its pods come up.
    pub started: Option<Instant>,
    pub phase: Phase,
    /// What it may yet cost its account. Zero once the charge is in the account's usage.
    pub committed: Charge,
}

/// What a start settled. Names are objects' own, never their Slurm names.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Terms {
    pub partition: Name,
    pub qos: Option<Name>,
    pub account: Name,
    pub reservation: Option<Name>,
    pub time_limit: Seconds,
    pub rate: Rate,
    pub requeue: bool,
    /// No other job may share its nodes.
    pub exclusive: bool,
}

/// What an attempt has on one node.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Share {
    pub node: Name,
    pub tasks: u32,
    pub cores: u32,
    /// Every thread of those cores: what the pod requests.
    pub cpus: u32,
    /// What counts against a `cpus` limit.
    pub cpus_asked: u32,
    pub memory_bytes: u64,
    pub gpus: u32,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Phase {
    /// Should be gone by its start, plus its limit, plus the kill grace.
    #[default]
    Active,
    /// On its way out, and no use as a victim.
    Stopping {
        /// When it should be gone. Long past this it is stuck, and nothing is planned on its resources.
        gone_by: Instant,
        /// The task that its resources are held for.
        preemptor: Option<TaskId>,
    },
    /// Over. It counts against no limit, and any share that is left is held for an unknown time.
    Ended,
}
