//! What the controller tells a launcher that is running.

use hpcq_types::{Instant, Seconds, TaskId};
use serde::{Deserialize, Serialize};

/// What changes while a pod runs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Control {
    /// The head pod's address. The head learns the other addresses as their launchers join it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub head_address: Option<String>,
    /// Replaces [`Launch::time_limit_seconds`](super::Launch::time_limit_seconds).
    #[serde(skip_serializing_if = "Option::is_none")]
    pub time_limit_seconds: Option<u64>,
    /// The job is being preempted, and the controller will stop it when its grace time is over.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub preemption_warning: bool,
    /// The job is to be queued again, so the launcher stops it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub requeued: bool,
    /// The job goes on if a node other than the first fails.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub no_kill: bool,
    /// The job's owner has given up this node, so its launcher leaves the job.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub given_up: bool,
    /// For how long this pod ran, if it left before the job's end. The controller keeps it here for the next leader.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub left_after: Option<Seconds>,
    /// What the job's owner has sent it lately, oldest first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub signals: Vec<SentSignal>,
    /// Present from its first suspension on. The controller keeps it here for the next leader.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub suspensions: Option<Suspensions>,
}

/// For how long an attempt has been suspended, and whether it is now.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Suspensions {
    /// Counts changes, since some of an attempt's pods may have missed the last.
    pub serial: u32,
    /// Of those that are over.
    pub seconds: Seconds,
    pub stage: SuspensionStage,
}

/// `ordered` is when the controller asked for the change, and `since` when it saw that all pods were frozen.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum SuspensionStage {
    #[default]
    Running,
    Freezing {
        ordered: Instant,
        preemptor: Option<TaskId>,
    },
    Frozen {
        since: Instant,
        preemptor: Option<TaskId>,
    },
    Thawing {
        since: Instant,
        ordered: Instant,
    },
}

/// A signal from the job's owner. It is sent once, however long it stays in [`Control`].
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct SentSignal {
    pub name: String,
    pub number: i32,
    pub recipients: Recipients,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Recipients {
    /// The tasks of the command, and of steps.
    #[default]
    Tasks,
    /// The script's own process, or the command's tasks.
    Script,
    /// The script or the command, the tasks of steps, and all else that the script has started.
    All,
}
