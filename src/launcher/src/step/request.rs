//! What a step asks of the job, and what it is granted.

use serde::{Deserialize, Serialize};

/// What a step asks of one part of the job. Nodes are indexes into [`Job::nodes`](crate::job::Job::nodes).
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct StepRequest {
    /// The nodes that it may use.
    pub candidates: Vec<usize>,
    /// The nodes that it must use.
    pub required: Vec<usize>,
    /// Each mention in `required` is one task.
    pub arbitrary: bool,
    /// The fewest and the most nodes.
    pub nodes: Option<(u32, u32)>,
    pub tasks: Option<u32>,
    pub tasks_per_node: Option<u32>,
    pub cpus_per_task: u32,
    pub threads_per_core: Option<u32>,
    pub gpus: Gpus,
    /// Fill each node before the next.
    pub pack: bool,
    /// Run only on the CPUs that it holds, not on the idle ones too.
    pub exact: bool,
    /// Hold nothing, and ignore what other steps hold.
    pub overlap: bool,
    pub overcommit: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Gpus {
    /// The step sees all of the job's GPUs, and holds none.
    #[default]
    Shared,
    PerNode(u32),
    PerTask(u32),
    Total(u32),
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
}
