//! The launch order.

use std::collections::BTreeMap;

use hpcq_types::signal::Warning;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::settings::{
    ArrayTask, Asked, Binding, Component, Confinement, GpuDevice, Group, Neighbour, Payload, RequiredVolume, Streams,
    Submitter, TaskProlog, User,
};
use crate::container::Container;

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
    /// Such as `ansys:1,matlab:2`.
    pub licenses: Option<String>,
    /// How many earlier attempts ran.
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
    #[serde(flatten)]
    pub node: OnNode,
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
    /// The secret by which the attempt's launchers know each other.
    pub token: String,
    pub binding: Binding,
    /// Such as `nvidia.com/gpu`. Its vendor decides which variable names a task's GPUs.
    pub gpu_resource: String,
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
    /// They run in this order before the script, and before each task.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub task_prologs: Vec<TaskProlog>,
    /// Made with mode 0700 before the job starts.
    pub user_directories: Vec<String>,
    /// Where writable volumes that outlive the pod are mounted.
    pub volumes: Vec<String>,
    /// The same with the read-only ones. The submitter's machine may have these too.
    pub mounts: Vec<String>,
    /// The job fails at its start if one of these is empty.
    pub required_volumes: Vec<RequiredVolume>,
    /// The script's arguments.
    pub arguments: Vec<String>,
    pub streams: Streams,
    pub submitter: Option<Submitter>,
    /// Some of those that ran when this job was placed.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub neighbours: Vec<Neighbour>,
    pub payload: Payload,
    /// The job is given `hpcq`, and with it `sbatch` and the other commands that reach the cluster.
    pub slurm_commands: bool,
    /// Where those commands find the queue API.
    pub controller_namespace: String,
    /// Where the history server takes reports, as `HOST:PORT`. `None` if there is no server.
    pub report_address: Option<String>,
    /// The most output that is kept of the attempt, and so the most that a pod holds back while the server is away.
    pub kept_output_bytes: u64,
    /// The job's own image, as the default for the jobs that it submits.
    pub image: String,
    pub image_pull_secrets: Vec<String>,
    /// What the job asked of its container, and its pods do not provide by themselves.
    #[serde(skip_serializing_if = "Container::is_default")]
    pub container: Container,
}

/// The part of [`Launch`] that differs from node to node. It travels apart, so that the rest is compressed only once for
/// any number of nodes.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct OnNode {
    /// This pod's index in [`Launch::node_list`]. Rank 0 is the head.
    #[serde(rename = "nodeRank")]
    pub rank: u32,
    pub memory_mebibytes: u64,
    pub gpus: u32,
    /// Set where the agent pins CPUs. Nothing of the user's runs until the container has exactly these.
    pub confinement: Option<Confinement>,
    /// This pod's GPUs by rising index, where an agent describes the node.
    pub gpu_devices: Vec<GpuDevice>,
    /// How much of one GPU the job has, if it has a share of one.
    pub gpu_share_percent: Option<u32>,
    /// Becomes [`Binding::threads_per_core`].
    pub threads_per_core: Option<u32>,
    /// The node's agent will undo the kubelet's order to kill every process when one outgrows the job's memory.
    pub agent_limits_jobs: bool,
    /// The groups that own the GPUs' device files. They are added to [`Launch::groups`].
    pub gpu_groups: Vec<u32>,
    /// The job may make them here, so it gets the program that enters images.
    pub user_namespaces: bool,
}

impl Launch {
    /// Completes the order for one node.
    pub fn on(mut self, node: OnNode) -> Self {
        self.groups.extend(node.gpu_groups.iter().map(|&gid| Group { name: Some(format!("gpu{gid}")), gid }));
        self.binding.threads_per_core = node.threads_per_core;
        Self { node, ..self }
    }
}
