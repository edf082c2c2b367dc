//! Why a job would not fit even after all other jobs had ended.

use std::sync::Arc;

use hpcq_kubelet::Rejection;
use hpcq_types::constraint::Constraint;
use hpcq_types::{HostList, JobId, Name, NodeShape, Taint, Toleration};

/// Why a job could not run even after all others had ended. Large details are behind an `Arc`, because every job of a
/// shape gets a copy.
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
    Drained {
        node: Name,
        reason: Name,
    },
    Cordoned(Name),
    Tainted(Arc<Untolerated>),
    /// Pods that are not hpcq's take the room.
    ForeignPods,
    /// Pods of this job are long overdue.
    StuckJob(JobId),
    UnknownGres {
        name: Name,
        known: Arc<[Name]>,
    },
    UnknownLevel {
        name: Name,
        known: Arc<[Name]>,
    },
    /// It asks for parts of a GPU under this name, and for other GPUs too.
    GpusAndShares(Name),
    /// The amounts would do, but not the way that they lie on this node and others like it.
    Layout(Name, AssignError),
    /// It does not fit in so few at this level of the network.
    Spread {
        level: Name,
        domains: u32,
    },
    /// It would fit only on nodes of several architectures.
    Architectures,
    /// This part of a heterogeneous job cannot run.
    Part(u32, Arc<Misfit>),
    /// Each part could run, but not all on different nodes.
    Parts,
}

/// Why a node cannot give a share its CPUs and GPUs, though it has enough of them by count.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AssignError {
    /// Too few are free of the type or with the shares asked for.
    Gpus,
    /// Its limit of tasks for a socket cannot be kept, or too few sockets are wholly free.
    Sockets,
    Alignment,
    Kubelet(Rejection),
    /// A generic resource or one of the partition's is in use.
    Resources,
    /// It would take ids that a booked job needs.
    Booking,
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
    Excluded(HostList),
    Architecture(Name),
    /// Those of the partition's default image.
    ImageArchitectures(Vec<Name>),
    Volumes,
    Shape(NodeShape),
    /// `for_all` says that the partition asks for it, not the job.
    Resource {
        name: Name,
        asked: u64,
        most: u64,
        for_all: bool,
    },
    GpuShares {
        model: Option<Name>,
        asked: u32,
        most: u32,
    },
    /// It requires locality in a node.
    Pinning,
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
    /// It allows only so many tasks on a socket.
    Sockets {
        most: u32,
        tasks: u32,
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
