//! What the controller and a pod's launcher tell each other.
//!
//! Pods outlive an upgrade of the controller, so both sides ignore unknown fields and new ones need a default.

use std::collections::BTreeMap;

use hpcq_types::limits::Limits;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

/// The launcher inside hpcq's image. The init container runs it with `install`.
pub const IMAGE_BINARY: &str = "/hpcq-launcher";
/// An `emptyDir` in both containers, which `install` fills.
pub const SHARED_DIRECTORY: &str = "/.hpcq/shared";
/// The launcher inside the job's container, which runs it with `run`.
pub const INSTALLED_BINARY: &str = "/.hpcq/shared/launcher";
/// The `hpcq` command for jobs, inside hpcq's image.
pub const IMAGE_COMMAND: &str = "/hpcq-client";
/// Its copy in the job's container, if the job has [`Launch::slurm_commands`].
pub const INSTALLED_COMMAND: &str = "/.hpcq/shared/hpcq";
/// Files that `install` writes in [`SHARED_DIRECTORY`], each mounted over its namesake in `/etc`.
pub const ETC_FILES: [&str; 3] = ["hosts", "passwd", "group"];
/// In the init container's variables, [packed](crate::packing): [`Launch`] as JSON, the same for all of an attempt's pods.
pub const LAUNCH_VARIABLE: &str = "HPCQ_LAUNCH";
/// The same for [`OnNode`].
pub const NODE_VARIABLE: &str = "HPCQ_NODE";
/// The same for a script that the HpcJob itself holds. Only the first node gets it.
pub const SCRIPT_VARIABLE: &str = "HPCQ_SCRIPT";
/// This pod's [`Launch`] as JSON, which `install` writes in [`SHARED_DIRECTORY`].
pub const LAUNCH_FILE: &str = "launch";
/// Beside it, what [`SCRIPT_VARIABLE`] held.
pub const SCRIPT_FILE: &str = "script";
/// A downward API volume in the job's container, with [`CONTROL_FILE`].
pub const INPUT_DIRECTORY: &str = "/.hpcq/input";
/// [`Control`] as JSON. It is empty until there is something to say, and changes while the pod runs.
pub const CONTROL_FILE: &str = "control";
/// In the job's container, a file for each Secret of the [`Payload`] that this pod needs, under the Secret's name.
pub const PAYLOAD_DIRECTORY: &str = "/.hpcq/payload";
/// The variable that holds the pod's own address.
pub const POD_ADDRESS_VARIABLE: &str = "HPCQ_POD_ADDRESS";
/// Where the launcher leaves its [`Report`].
pub const REPORT_PATH: &str = "/dev/termination-log";
/// Where each launcher listens: the first node's for the others, and all for `srun`.
pub const HEAD_PORT: u16 = 6818;
/// How long a launcher waits for its [`Confinement`], unless that says otherwise.
pub const CONFINEMENT_PATIENCE_SECONDS: u64 = 30;

/// What one pod of an attempt is to run. Fixed when the pod is created.
///
/// The user's words, variables and paths may stand for [bytes](hpcq_types::bytes) that are not UTF-8.
#[skip_serializing_none]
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
    /// Those of them that tasks may use, in the same form. Empty means all.
    pub usable_cpus_per_node: String,
    /// No other job shares its nodes.
    pub exclusive: bool,
    /// Slurm's variables for options that the launcher has no other use for.
    pub option_variables: BTreeMap<String, String>,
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
    /// Set where the agent pins. Nothing of the user's runs until the container has exactly this.
    pub confinement: Option<Confinement>,
    /// The node's CPUs are not real, so the launcher neither awaits confinement nor binds.
    pub simulated_cpus: bool,
    /// The node's agent will undo the kubelet's order to kill every process when one outgrows the job's memory.
    pub agent_limits_jobs: bool,
    pub binding: Binding,
    /// This pod's GPUs by rising index, where an agent describes the node.
    pub gpu_devices: Vec<GpuDevice>,
    /// Such as `nvidia.com/gpu`. Its vendor decides which variable names a task's GPUs.
    pub gpu_resource: String,
    /// How much of one GPU the job has, if it has a share of one.
    pub gpu_share_percent: Option<u32>,
    /// Every part of a heterogeneous job, the first included. Empty for other jobs.
    pub components: Vec<Component>,
    /// The user's groups, for `/etc/group`. The primary one may be among them.
    pub groups: Vec<Group>,
    /// Refuse to run in any other group. Some runtimes add those that the image's `/etc/group` lists.
    pub strict_groups: bool,
    /// The administrators' variables, with their placeholders filled in.
    pub site_variables: BTreeMap<String, String>,
    /// Shell text that is sourced before the script or command.
    pub profile: String,
    /// Made with mode 0700 before the job starts.
    pub user_directories: Vec<String>,
    /// Where writable volumes that outlive the pod are mounted.
    pub volumes: Vec<String>,
    /// The same with the read-only ones. The submitter's machine may have these too.
    pub mounts: Vec<String>,
    /// The job fails at its start if one of these is empty.
    pub required_volumes: Vec<RequiredVolume>,
    /// The script's.
    pub arguments: Vec<String>,
    pub streams: Streams,
    pub submitter: Option<Submitter>,
    pub payload: Payload,
    /// The job is given `hpcq`, and with it `sbatch` and the other commands that reach the cluster.
    pub slurm_commands: bool,
    /// Where those find the queue API.
    pub controller_namespace: String,
    /// The job's own, for the jobs that it submits.
    pub image: String,
    pub image_pull_secrets: Vec<String>,
}

/// The fields of [`Launch`] that differ from node to node. Apart, the rest is compressed once for any number of nodes.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct OnNode {
    pub node_rank: u32,
    pub memory_mebibytes: u64,
    pub gpus: u32,
    pub confinement: Option<Confinement>,
    pub simulated_cpus: bool,
    pub gpu_devices: Vec<GpuDevice>,
    pub gpu_share_percent: Option<u32>,
    pub threads_per_core: Option<u32>,
    pub agent_limits_jobs: bool,
    /// Those that own the GPUs' device files.
    pub gpu_groups: Vec<u32>,
}

impl OnNode {
    pub fn laid_over(self, mut common: Launch) -> Launch {
        common.groups.extend(self.gpu_groups.iter().map(|&gid| Group { name: Some(format!("gpu{gid}")), gid }));
        Launch {
            node_rank: self.node_rank,
            memory_mebibytes: self.memory_mebibytes,
            gpus: self.gpus,
            confinement: self.confinement,
            simulated_cpus: self.simulated_cpus,
            agent_limits_jobs: self.agent_limits_jobs,
            gpu_devices: self.gpu_devices,
            gpu_share_percent: self.gpu_share_percent,
            binding: Binding { threads_per_core: self.threads_per_core, ..common.binding },
            ..common
        }
    }
}

/// The names of the Secrets that hold each [payload](crate::payload).
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Payload {
    pub script: Vec<String>,
    /// More of [`Submitter::variables`].
    pub exported: Vec<String>,
    /// More of [`Launch::variables`].
    pub assigned: Vec<String>,
}

/// Both lists are in the kernel's form, such as `0-7,16`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Confinement {
    pub cpus: String,
    /// Empty when memory is not confined.
    pub mems: String,
    /// Replaces [`CONFINEMENT_PATIENCE_SECONDS`].
    pub patience_seconds: Option<u64>,
}

/// How tasks are laid out and bound. Text is in Slurm's form.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Binding {
    /// The job's own choice.
    pub cpu_bind: Option<String>,
    /// The nodes' if they agree, else the partition's, else the cluster's.
    pub default_cpu_bind: Option<String>,
    pub gpu_bind: Option<String>,
    pub distribution: Option<String>,
    /// How many threads of each core tasks may use. None means all.
    pub threads_per_core: Option<u32>,
    pub tasks_per_core: Option<u32>,
    pub tasks_per_socket: Option<u32>,
    pub hint: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct GpuDevice {
    /// On the node. Inside the container GPUs count from 0.
    pub index: u32,
    pub numa_node: Option<u32>,
}

/// One part of a heterogeneous job. The parts' nodes follow one another in [`Launch::node_list`].
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Component {
    pub nodes: u32,
    /// On its first node.
    pub memory_mebibytes: u64,
    pub asked: Asked,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Group {
    pub name: Option<String>,
    pub gid: u32,
}

/// A secret or config map, mounted as optional so that a missing one cannot keep the pod from starting.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct RequiredVolume {
    pub path: String,
    /// Such as `the secret tokens`.
    pub what: String,
}

/// File names, with Slurm's patterns such as `%j` still in them.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Streams {
    pub output: Option<String>,
    pub error: Option<String>,
    pub input: Option<String>,
    /// Keep what the files hold already.
    pub append: bool,
}

/// Where `sbatch` ran.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Submitter {
    pub directory: Option<String>,
    pub host: Option<String>,
    pub variables: BTreeMap<String, String>,
    pub umask: Option<u32>,
    pub limits: Limits,
    /// The limits were asked for, and not merely inherited.
    pub propagate: bool,
    pub nice: i32,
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
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Asked {
    pub tasks: bool,
    pub tasks_per_node: Option<u32>,
    pub cpus_per_task: Option<u32>,
    /// Set when memory was given for each CPU, by the job or by its partition's default.
    pub mebibytes_per_cpu: Option<u64>,
    pub mebibytes_per_gpu: Option<u64>,
    pub gpus_per_task: Option<u32>,
}

impl Asked {
    pub fn has_task_count(&self) -> bool {
        self.tasks || self.tasks_per_node.is_some()
    }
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
    /// The job is being stopped so that it can be queued again.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub requeued: bool,
    /// What the job's owner has sent it lately, oldest first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub signals: Vec<SentSignal>,
}

/// It is sent once, however long it stays in [`Control`].
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct SentSignal {
    pub name: String,
    pub number: i32,
    pub recipients: Recipients,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Recipients {
    /// Of the command, and of steps.
    #[default]
    Tasks,
    /// The script's own process, or the command's tasks.
    Script,
    /// Both, and all that the script has started.
    All,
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
    /// They ended by themselves, and the kernel had killed a process of the job for lack of memory.
    OutOfMemory,
    /// This launcher, or one that told it so, got TERM.
    Terminated,
    /// Another node's launcher vanished.
    PeerLost,
    /// A container did not get its [`Confinement`] in time, so nothing ran. The first failure names the node.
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
