//! Slurm's resource model: how nodes are cut up, and what else a job may ask of them.

use serde::{Deserialize, Serialize};

use crate::{Name, Seconds};

/// The least of a node that a partition gives a job.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum AllocationUnit {
    Thread,
    #[default]
    Core,
    Socket,
    /// A node has one board: all its cores, with the memory and GPUs asked for.
    Board,
    Node,
    /// Jobs share the CPUs, and only memory is theirs alone.
    Memory,
}

/// An amount of memory in bytes, and what it is counted for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Memory {
    PerNode(u64),
    /// For each thread of the cores held.
    PerCpu(u64),
    PerGpu(u64),
    /// All that the node can give.
    WholeNode,
}

/// As the options of these names in Slurm.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct NodeShape {
    /// Only nodes with at least as many.
    pub sockets_per_node: Option<u32>,
    /// Only nodes with at least as many.
    pub cores_per_socket: Option<u32>,
    /// Only nodes with at least as many, and tasks use no more.
    pub threads_per_core: Option<u32>,
    pub tasks_per_core: Option<u32>,
    pub tasks_per_socket: Option<u32>,
    pub hint: Option<Hint>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Hint {
    ComputeBound,
    MemoryBound,
    Multithread,
    NoMultithread,
}

/// How tasks are dealt to nodes: the first part of Slurm's distribution.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Spread {
    Block,
    Cyclic,
    /// So many at a time.
    Plane(u32),
}

/// How close together a job wants its resources. What it leaves out is its partition's default.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Locality {
    /// CPUs, memory and GPUs aligned inside each node. Left out, a job with GPUs prefers that, and any other takes the
    /// best that is free.
    pub node: Option<Strictness>,
    /// Nodes in few racks or switches. Left out, the job takes the best that is free.
    pub network: Option<Strictness>,
    /// One of [`Settings::topology_labels`](crate::Settings::topology_labels); by default the narrowest.
    pub level: Option<Name>,
    /// At most so many at that level; by default the fewest that it would need on idle nodes.
    pub domains: Option<u32>,
    /// How long it waits for what it prefers, if less than the cluster's `locality_wait`.
    pub wait: Option<Seconds>,
}

/// Whether a job only prefers some locality, or requires it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Strictness {
    /// It waits for up to [`Settings::locality_wait`](crate::Settings::locality_wait).
    Preferred,
    Required,
}

/// So much of a generic resource on each node.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Gres {
    pub name: Name,
    /// Slurm's type, such as `lustre` in `bandwidth:lustre:4G`.
    pub kind: Option<Name>,
    pub count: u64,
}

/// What the kubelet counts for each pod beside its containers, by its RuntimeClass. No job is billed for it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Overhead {
    pub millicpus: u64,
    pub memory_bytes: u64,
}

impl Overhead {
    pub fn is_none(&self) -> bool {
        *self == Self::default()
    }
}

/// A name that a partition's jobs may use in `gres`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GenericResource {
    pub name: Name,
    /// Its extended resource. Without one, and unless it shares a GPU, node labels count it.
    pub resource: Option<Name>,
    /// Whether jobs use it up. If not, a node only has to have the count asked for, however many jobs ask.
    pub consumed: bool,
    /// It counts parts of one GPU.
    pub shares_gpu: bool,
}

/// A count as a label has it: a whole number, with K, M, G, T or P for a power of 1024, as in Slurm.
pub fn gres_count(text: &str) -> Option<u64> {
    let (digits, suffix) = text.split_at(text.find(|letter: char| !letter.is_ascii_digit()).unwrap_or(text.len()));
    let power = ["", "k", "m", "g", "t", "p"].iter().position(|known| suffix.eq_ignore_ascii_case(known))?;
    digits.parse::<u64>().ok()?.checked_mul(1 << (10 * power))
}
