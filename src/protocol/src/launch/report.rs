//! What a launcher tells the controller when it exits.

use serde::{Deserialize, Serialize};

use crate::history::Used;

/// How a pod ended. The job's own processes could forge it, so it may explain an end but never sets a charge.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Report {
    pub ending: Ending,
    /// The script's, or the highest of all tasks on all nodes. A signal counts as 128 plus its number.
    pub exit_code: i32,
    pub first_failure: Option<Failure>,
    /// By this pod's container alone.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub used: Option<Used>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Ending {
    /// The script or all tasks ended by themselves, or could not be started.
    #[default]
    Exited,
    TimeLimit,
    /// They ended by themselves, and the kernel had killed a process of the job for lack of memory.
    OutOfMemory,
    /// This launcher, or one that told it so, got TERM.
    Terminated,
    /// Another node's launcher vanished.
    PeerLost,
    /// A container did not get its [confinement](super::Confinement) in time, so nothing ran. The first failure names
    /// the node.
    Unconfined,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Failure {
    /// The task's rank; none for the script.
    pub task: Option<u32>,
    pub node: String,
    pub exit_code: i32,
    /// Short enough that the whole report fits the kubelet's 4096 bytes.
    pub last_lines: String,
}
