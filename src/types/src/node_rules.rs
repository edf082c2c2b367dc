//! What a job asks of its nodes as a set, and of its neighbours on them.

use serde::{Deserialize, Serialize};

use crate::constraint::Constraint;
use crate::{HostList, IndexSet, Name};

/// Rules for a job's choice of nodes, beyond what each node must have.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct NodeRules {
    /// Takes the place of the job's constraint whenever the job can start with it.
    pub prefer: Option<Constraint>,
    /// The script runs on a node that has these features, if the job gets one.
    pub batch: Option<Constraint>,
    /// Its nodes follow one another in order of name.
    pub contiguous: bool,
    /// It takes as many nodes as it has tasks, if it can, and loads them evenly.
    pub spread_job: bool,
    /// Of a range of nodes it takes the fewest that will do.
    pub use_min_nodes: bool,
    /// The only numbers of nodes that it takes. Empty, any in its range.
    pub counts: IndexSet,
    /// Each task's node, in order of rank, so as many as the job's tasks. Empty unless its distribution is arbitrary.
    pub task_nodes: HostList,
    pub segments: Option<Segments>,
}

/// A job's nodes come in groups of one size, each within one domain of the narrowest topology label.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Segments {
    /// `None` makes the whole job one segment.
    pub size: Option<u32>,
    /// No two are in one domain.
    pub spread: bool,
    /// All are within one domain of the next wider label.
    pub consolidate: bool,
}

/// Whom a job keeps away, though it takes only its own part of each node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Isolation {
    /// Other users' jobs, from its nodes.
    User,
    /// Jobs that do not have its MCS label, from its nodes.
    Label,
}

/// What an exclusive job leaves unused on each node, for the system.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Specialized {
    Cores(u32),
    /// Rounded up to whole cores.
    Threads(u32),
}

/// How many GPUs are of each type, where a job asks for several. They add up to the job's count of GPUs.
pub type GpuTypes = Vec<(Name, u32)>;
