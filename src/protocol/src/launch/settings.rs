//! The groups of settings within a launch order.

use std::collections::BTreeMap;

use hpcq_types::limits::Limits;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

/// The names of the Secrets that hold each [payload](crate::payload).
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Payload {
    pub script: Vec<String>,
    /// More of [`Submitter::variables`].
    pub exported: Vec<String>,
    /// More of [`Launch::variables`](super::Launch::variables).
    pub assigned: Vec<String>,
}

/// The CPUs and memory nodes that the agent is to confine a container to.
///
/// Both lists are in the kernel's form, such as `0-7,16`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Confinement {
    pub cpus: String,
    /// Empty when memory is not confined.
    pub mems: String,
    /// Replaces [the default](super::CONFINEMENT_TIMEOUT_SECONDS).
    #[serde(rename = "patienceSeconds")]
    pub timeout_seconds: Option<u64>,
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
    /// Its number on the node. Inside the container GPUs count from 0.
    pub index: u32,
    pub numa_node: Option<u32>,
}

/// One part of a heterogeneous job. The parts' nodes follow one another in the job's node list.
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

/// Where `sbatch` ran, and what the job inherits from it.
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
    /// If it is a job: its pod's address, and the ports on which it listened.
    pub address: Option<String>,
    pub ports: Vec<u16>,
}

/// A pod of another of the user's jobs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Neighbour {
    pub host: String,
    pub address: String,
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

/// The options that the job spelled out. Slurm sets some variables only for those.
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

/// An administrator's script, whose output can change a task's variables.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct TaskProlog {
    pub script: String,
    pub time_limit_seconds: u64,
}

/// The words after `#!` in a script's first line. There are none if it has no such line.
pub fn interpreter(script: &str) -> impl Iterator<Item = &str> {
    script.lines().next().and_then(|line| line.strip_prefix("#!")).unwrap_or_default().split_whitespace()
}
