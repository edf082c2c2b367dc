//! Why a job would not fit even after all other jobs had ended, and the sentence for it.

use std::fmt::{self, Display, Formatter};
use std::sync::Arc;

use hpcq_slurm::constraint::Constraint;

use super::words::{count, size, some_of};
use crate::model::{JobId, Name, Taint, Toleration};

/// Large details are shared, because every job of a shape gets a copy.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Misfit {
    EmptyPartition,
    /// Its own counts of nodes, tasks and named nodes cannot all hold.
    Contradiction,
    /// A node that it names is absent, or is ruled out by the rest of its request.
    NamedNode(Name),
    /// Unless `alone`, some nodes pass this part of the request and fail another.
    NoMatch {
        part: Arc<Unmatched>,
        alone: bool,
    },
    /// Only this many nodes match.
    TooFewNodes(u32),
    NodesTooSmall(Arc<Shortfall>),
    /// It would fit with this node and others like it.
    Down(Name),
    Cordoned(Name),
    Tainted(Arc<Untolerated>),
    /// Pods that are not hpcq's take the room.
    ForeignPods,
    /// Pods of this job are long overdue.
    StuckJob(JobId),
}

/// The part of a request that leaves it no node.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Unmatched {
    Reservation(Name),
    Constraint(Constraint),
    /// `mixed` says that a node has the type beside another.
    GpuType {
        asked: Name,
        present: Vec<Name>,
        mixed: bool,
    },
    Excluded(Vec<Name>),
}

/// What the nodes that a job may use are short of.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Shortfall {
    /// What the largest has.
    EveryNode(Stock),
    NamedNode(Name, Stock),
    /// Only this many are large enough, and the next largest has `next`.
    LargeNodes {
        nodes: u32,
        next: Stock,
    },
    /// The most that as many nodes as it may span have, and how many of its tasks that holds, if too few.
    Total {
        nodes: u32,
        most: Stock,
        tasks: Option<u64>,
    },
    /// There is enough of each resource, but on different nodes.
    Combination,
}

/// What nodes have for jobs, of one resource.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stock {
    Processors { cpus: u64, cores: u64 },
    Gpus(u64),
    Memory(u64),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Untolerated {
    pub node: Name,
    pub taint: Taint,
    /// The partition's.
    pub tolerations: Vec<Toleration>,
}

impl Misfit {
    pub(super) fn sentence(&self, partition: &str) -> String {
        match self {
            Self::EmptyPartition => {
                format!(
                    "partition {partition} has no nodes; use another, or ask an administrator to check its selector"
                )
            }
            Self::Contradiction => {
                "its counts of nodes, tasks, tasks per node and named nodes disagree; submit it with counts that agree"
                    .to_owned()
            }
            Self::NamedNode(node) => {
                format!("node {node} is not in partition {partition} or does not suit the job; check the node list")
            }
            Self::NoMatch { part, alone } => {
                format!("{}; change that, or use another partition", part.sentence(partition, *alone))
            }
            Self::TooFewNodes(nodes) => format!(
                "partition {partition} has only {} for it; ask for fewer, or use another partition",
                count(*nodes, "node")
            ),
            Self::NodesTooSmall(shortfall) => {
                format!("{}; ask for less, or use another partition", shortfall.sentence(partition))
            }
            Self::Down(node) => format!("node {node} is down; wait for it to return, or ask for less"),
            Self::Cordoned(node) => format!("node {node} is cordoned; wait for it to return, or ask for less"),
            Self::Tainted(untolerated) => {
                let Untolerated { node, taint, tolerations } = &**untolerated;
                let listed = if tolerations.is_empty() { "none".to_owned() } else { some_of(tolerations) };
                format!(
                    "node {node} has the taint {taint}, which is not among the tolerations of partition {partition} \
                     ({listed}); use another partition, or ask an administrator to remove or tolerate the taint"
                )
            }
            Self::ForeignPods => {
                format!(
                    "other schedulers' pods take that room in partition {partition}; wait for them, or ask for less"
                )
            }
            Self::StuckJob(job) => {
                format!("pods of job {job} have not exited; ask an administrator to check their nodes, or ask for less")
            }
        }
    }
}

impl Unmatched {
    fn sentence(&self, partition: &str, alone: bool) -> String {
        let narrowed = if alone { "" } else { " that suits the rest of its request" };
        let node = format!("node of partition {partition}{narrowed}");
        match self {
            Self::Reservation(name) => format!("no {node} is in reservation {name}"),
            Self::Constraint(constraint) => format!("no {node} meets the constraint {constraint}"),
            Self::GpuType { asked, mixed: true, .. } => {
                format!("no {node} has only GPUs of type {asked}, and a job cannot choose among a node's GPUs")
            }
            Self::GpuType { asked, present, .. } if present.is_empty() => {
                format!("no {node} has GPUs of type {asked}, or of any known type")
            }
            Self::GpuType { asked, present, .. } => {
                format!("no {node} has GPUs of type {asked}, only {}", some_of(present))
            }
            Self::Excluded(names) => format!("it excludes every {node} ({})", some_of(names)),
        }
    }
}

impl Shortfall {
    fn sentence(&self, partition: &str) -> String {
        let place = format!("that it may use in partition {partition}");
        match self {
            Self::EveryNode(Stock::Gpus(0)) => format!("no node {place} has a GPU"),
            Self::EveryNode(most) => format!("no node {place} has more than {most}"),
            Self::NamedNode(node, stock) => format!("node {node}, which it names, has {stock}"),
            Self::LargeNodes { nodes, next } => {
                format!("it fits on only {} {place}, and the others have at most {next}", count(*nodes, "node"))
            }
            Self::Total { nodes, most, tasks } => {
                let holds = tasks.map(|tasks| format!(", enough for {tasks} of its tasks")).unwrap_or_default();
                format!("the most on {} {place} is {most}{holds}", count(*nodes, "node"))
            }
            Self::Combination => format!("too few nodes {place} have enough CPUs, memory and GPUs together"),
        }
    }
}

impl Display for Stock {
    fn fmt(&self, formatter: &mut Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Processors { cpus, cores } if cpus == cores => formatter.write_str(&count(cpus, "CPU")),
            Self::Processors { cpus, cores } => {
                write!(formatter, "{} ({}, which tasks do not share)", count(cpus, "CPU"), count(cores, "core"))
            }
            Self::Gpus(gpus) => formatter.write_str(&count(gpus, "GPU")),
            Self::Memory(bytes) => write!(formatter, "{} of memory", size(bytes)),
        }
    }
}
