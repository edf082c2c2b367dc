//! What the controller and a pod's launcher tell each other.
//!
//! Pods outlive an upgrade of the controller, so both sides ignore unknown fields and new ones need a default.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// The launcher inside hpcq's image. The init container runs it with `install`.
pub const IMAGE_BINARY: &str = "/hpcq-launcher";
/// An `emptyDir` in both containers, which `install` fills.
pub const SHARED_DIRECTORY: &str = "/.hpcq/shared";
/// The launcher inside the job's container, which runs it with `run`.
pub const INSTALLED_BINARY: &str = "/.hpcq/shared/launcher";
/// Files that `install` writes in [`SHARED_DIRECTORY`], each mounted over its namesake in `/etc`.
pub const ETC_FILES: [&str; 3] = ["hosts", "passwd", "group"];
/// A downward API volume in both containers, with the three files below.
pub const INPUT_DIRECTORY: &str = "/.hpcq/input";
/// [`Launch`] as JSON.
pub const LAUNCH_FILE: &str = "launch";
/// [`Control`] as JSON. It is empty until there is something to say, and changes while the pod runs.
pub const CONTROL_FILE: &str = "control";
/// The job's script, as the user wrote it. Empty for a command, and on all nodes but the first.
pub const SCRIPT_FILE: &str = "script";
/// The variable that holds the pod's own address.
pub const POD_ADDRESS_VARIABLE: &str = "HPCQ_POD_ADDRESS";
/// Where the launcher leaves its [`Report`].
pub const REPORT_PATH: &str = "/dev/termination-log";
/// Where the first node's launcher listens for the others.
pub const HEAD_PORT: u16 = 6818;

/// What one pod of an attempt is to run. Fixed when the pod is created.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Launch {
    pub cluster: String,
    /// For a task of an array, the task's own id.
    pub job_id: u64,
    pub job_name: String,
    pub partition: String,
    pub account: String,
    pub qos: Option<String>,
    pub reservation: Option<String>,
    /// Earlier attempts that ran.
    pub restart_count: u32,
    pub array: Option<ArrayTask>,
    pub user: User,
    /// Short names of all nodes, in rank order, as a Slurm host list.
    pub node_list: String,
    /// Tasks on each node, in Slurm's form: `2(x3),1`.
    pub tasks_per_node: String,
    /// CPUs on each node, in the same form.
    pub cpus_per_node: String,
    /// This pod's place in `node_list`. Rank 0 is the head.
    pub node_rank: u32,
    pub memory_mebibytes: u64,
    pub gpus: u32,
    pub asked: Asked,
    /// Run as every task. Empty when the job has a script.
    pub command: Vec<String>,
    pub variables: BTreeMap<String, String>,
    pub working_directory: Option<String>,
    /// Counted from when the tasks start.
    pub time_limit_seconds: u64,
    /// Between TERM and KILL.
    pub kill_grace_seconds: u64,
    pub warning: Option<Warning>,
    /// Admits the attempt's launchers to each other.
    pub token: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct User {
    pub name: String,
    pub uid: u32,
    pub gid: u32,
    /// A writable volume.
    pub home: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ArrayTask {
    pub job_id: u64,
    pub index: u32,
    pub count: u32,
    pub min: u32,
    pub max: u32,
    pub step: u32,
}

/// Slurm sets some variables only when the job spelled the option out.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Asked {
    pub tasks: bool,
    pub tasks_per_node: Option<u32>,
    pub cpus_per_task: Option<u32>,
    /// Set when memory was given for each CPU, by the job or by its partition's default.
    pub mebibytes_per_cpu: Option<u64>,
    pub gpus_per_task: Option<u32>,
}

/// A signal sent once, ahead of the job's end.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Warning {
    pub signal: i32,
    pub seconds_before: u64,
    /// For the script's own shell, not for tasks.
    pub batch_shell: bool,
}

/// What changes while a pod runs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Control {
    /// The head pod's address. The head learns the other addresses as their launchers join it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub head_address: Option<String>,
    /// Replaces [`Launch::time_limit_seconds`].
    #[serde(skip_serializing_if = "Option::is_none")]
    pub time_limit_seconds: Option<u64>,
    /// The job is being preempted, and the controller will stop it when its grace time is over.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub preemption_warning: bool,
}

/// How a pod ended. The job's own processes could forge it, so it may explain an end but never sets a charge.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Report {
    pub ending: Ending,
    /// The script's, or the highest of all tasks on all nodes. A signal counts as 128 plus its number.
    pub exit_code: i32,
    pub first_failure: Option<Failure>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Ending {
    /// The script or all tasks ended by themselves, or could not be started.
    #[default]
    Exited,
    TimeLimit,
    OutOfMemory,
    /// This launcher, or one that told it so, got TERM.
    Terminated,
    /// Another node's launcher vanished.
    PeerLost,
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
