//! What a step asks of the job, and what it is granted.

use serde::{Deserialize, Serialize};

/// What a step asks of one part of the job. Nodes are indexes into [`Job::nodes`](crate::job::Job::nodes).
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct StepRequest {
    /// The nodes that it may use.
    pub candidates: Vec<usize>,
    /// The nodes that it must use.
    pub required: Vec<usize>,
    /// Each mention in `required` is one task.
    pub arbitrary: bool,
    /// The fewest and the most nodes.
    pub nodes: (u32, u32),
    pub tasks: TaskCount,
    pub cpus_per_task: u32,
    pub threads_per_core: Option<u32>,
    pub gpus: Gpus,
    pub memory: Memory,
    pub tasks_per_core: Option<u32>,
    /// Deal tasks to nodes so many at a time.
    pub plane: Option<u32>,
    /// Fill each node before the next.
    pub pack: bool,
    /// Run only on the CPUs that it holds, not on the idle ones too.
    pub exact: bool,
    /// Hold nothing, and ignore what other steps hold.
    pub overlap: bool,
    pub overcommit: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum TaskCount {
    /// As many on each node as the job was planned with.
    #[default]
    Planned,
    /// As many as the nodes' CPUs have room for.
    Filling,
    Total(u32),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Gpus {
    /// The step sees all of the job's GPUs, and holds none.
    #[default]
    Shared,
    PerNode(u32),
    PerTask(u32),
    Total(u32),
}

/// In mebibytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Memory {
    /// The step may use all of the job's memory, and holds none.
    #[default]
    Shared,
    PerNode(u64),
    PerCpu(u64),
    PerGpu(u64),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Grant {
    pub step: u32,
    /// For each request.
    pub parts: Vec<Vec<NodeGrant>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NodeGrant {
    pub node: usize,
    pub tasks: u32,
    /// Indexes into the node's CPUs and GPUs. No list of GPUs means all.
    pub cpus: Vec<u32>,
    pub gpus: Option<Vec<u32>>,
    /// Its own limit on memory.
    pub mebibytes: Option<u64>,
}

/// Why a step can never start.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
pub enum Refusal {
    #[error(
        "More processors requested than permitted\nthe job has too few CPUs or GPUs for {0}; ask for less, or share CPUs with --overcommit"
    )]
    Processors(String),
    #[error("Invalid generic resource (gres) specification\nthe job has too few GPUs on those nodes")]
    Gpus,
    #[error("Memory required by task is not available\nthe job has less memory on those nodes")]
    Memory,
    #[error("Requested node configuration is not available\n{0}")]
    Nodes(String),
    #[error("Job/step already completing or completed\nthe step was cancelled while it waited")]
    Cancelled,
}
