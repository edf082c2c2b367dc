//! Why a job would not fit even after all other jobs had ended.

use std::sync::Arc;

use derive_more::Display;
use hpcq_kubelet::Rejection;
use hpcq_types::constraint::Constraint;
use hpcq_types::text::optional;
use hpcq_types::{HostList, JobId, Name, NodeShape, Taint, Toleration};

use super::words::{count, size};

/// Why a job could not run even after all others had ended. Large details are behind an `Arc`, because every job of a
/// shape gets a copy.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Misfit {
    /// Its partition selects no node.
    EmptyPartition,
    /// Its own counts of nodes, tasks and named nodes cannot all hold.
    Contradiction,
    /// A node that it names is absent, or is ruled out by the rest of its request.
    NamedNode(Name),
    /// Unless `alone`, some nodes pass this part of the request and fail another.
    NoMatch { part: Arc<Unmatched>, alone: bool },
    /// Only this many nodes match.
    TooFewNodes(u32),
    /// Enough nodes match, but they have too little.
    NodesTooSmall(Arc<Shortfall>),
    /// It would fit with this node and others that are down.
    Down(Name),
    /// The same for drained nodes, with the administrator's reason.
    Drained { node: Name, reason: Name },
    /// The same for cordoned nodes.
    Cordoned(Name),
    /// The same for nodes with a taint that its partition does not tolerate.
    Tainted(Arc<Untolerated>),
    /// Pods that are not hpcq's take the room.
    ForeignPods,
    /// Pods of this job are long overdue.
    StuckJob(JobId),
    /// Its partition has no generic resource of this name.
    UnknownGres { name: Name, known: Arc<[Name]> },
    /// The network has no level of this name.
    UnknownLevel { name: Name, known: Arc<[Name]> },
    /// It asks for parts of a GPU under this name, and for other GPUs too.
    GpusAndShares(Name),
    /// The amounts would do, but not the way that they lie on this node and others like it.
    Layout(Name, AssignError),
    /// It does not fit in so few at this level of the network.
    Spread { level: Name, domains: u32 },
    /// Enough nodes have room, but no set of them keeps these rules, which are worded to follow "nodes that".
    NoSuchSet(Name),
    /// It would fit only on nodes of several architectures.
    Architectures,
    /// This part of a heterogeneous job cannot run.
    Part(u32, Arc<Misfit>),
    /// Each part could run, but not all on different nodes.
    Parts,
}

/// Why a node cannot give a share its CPUs and GPUs, though it has enough of them by count.
#[derive(Clone, Copy, Debug, Display, PartialEq, Eq)]
#[display("there are too few of the other resources that it needs; ask for less")]
pub enum AssignError {
    #[display("too few usable GPUs are of that kind; ask for fewer, or for another type")]
    Gpus,
    /// Its limit of tasks for a socket cannot be kept, or too few sockets are wholly free.
    #[display(
        "its CPUs would not lie on the sockets as it or its partition asks; change its tasks per socket or its size, \
         or use another partition"
    )]
    Sockets,
    #[display(
        "its CPUs, memory and GPUs would not be aligned; change its size, or prefer locality rather than require it"
    )]
    Alignment,
    #[display("{_0}; change its size, or use another partition")]
    Kubelet(Rejection),
    /// A generic resource or one of the partition's is in use.
    Resources,
    /// It would take ids that a booked job needs.
    Booking,
}

/// The part of a request that leaves it no node.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Unmatched {
    /// The reservation that it names.
    Reservation(Name),
    /// The features that it asks for.
    Constraint(Constraint),
    /// `mixed` says that a node has the type beside another.
    GpuType { asked: Name, present: Vec<Name>, mixed: bool },
    /// Several types on one node.
    GpuTypes(Vec<Name>),
    /// The nodes among which it chooses.
    Named(HostList),
    /// Bytes of scratch space.
    Tmp { asked: u64, most: u64 },
    /// The nodes that it excludes.
    Excluded(HostList),
    /// The architecture that it asks for.
    Architecture(Name),
    /// Those of the partition's default image.
    ImageArchitectures(Vec<Name>),
    /// Where its volumes can be mounted.
    Volumes,
    /// The sockets, cores and threads that a node must have.
    Shape(NodeShape),
    /// `for_all` says that the partition asks for it, not the job.
    Resource { name: Name, asked: u64, most: u64, for_all: bool },
    /// Parts of one GPU.
    GpuShares { model: Option<Name>, asked: u32, most: u32 },
    /// It requires locality in a node.
    Pinning,
}

/// What the nodes that a job may use are short of.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Shortfall {
    /// What the largest has.
    EveryNode(Available),
    /// What a node that it names has.
    NamedNode(Name, Available),
    /// Only this many are large enough, and the next largest has `next`.
    LargeNodes { nodes: u32, next: Available },
    /// The most that as many nodes as it may span have, and how many of its tasks that holds, if too few.
    Total { nodes: u32, most: Available, tasks: Option<u64> },
    /// It allows only so many tasks on a socket.
    Sockets { most: u32, tasks: u32 },
    /// There is enough of each resource, but on different nodes.
    Combination,
}

/// What nodes have for jobs, of one resource.
#[derive(Clone, Copy, Debug, Display, PartialEq, Eq, PartialOrd, Ord)]
pub enum Available {
    #[display(
        "{}{}",
        count(*cpus, "CPU"),
        optional(" (", (cpus != cores).then(|| count(*cores, "core")), ", which tasks do not share)")
    )]
    Processors { cpus: u64, cores: u64 },
    #[display("{}", count(*_0, "GPU"))]
    Gpus(u64),
    #[display("{} of memory", size(*_0))]
    Memory(u64),
}

/// A taint that keeps a partition's jobs off a node.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Untolerated {
    pub node: Name,
    pub taint: Taint,
    /// The partition's.
    pub tolerations: Vec<Toleration>,
}
