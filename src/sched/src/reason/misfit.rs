//! Why a job would not fit even after all other jobs had ended, and the sentence for it.

use std::fmt::{self, Display, Formatter};
use std::sync::Arc;

use hpcq_kubelet::Rejection;
use hpcq_types::constraint::Constraint;
use hpcq_types::{HostList, JobId, Name, NodeShape, Taint, Toleration};

use super::words::{count, first_of, size, some_of};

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
    Layout(Name, Snag),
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

/// Why a node that has the amounts cannot seat a share.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Snag {
    /// Too few are free of the type or with the shares asked for.
    Gpus,
    /// Its tasks for a socket, or its whole sockets.
    Sockets,
    Alignment,
    Kubelet(Rejection),
    /// A generic resource or one of the partition's is in use.
    Resources,
    /// It would cost a booked job its seat.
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
                let remedy = match **part {
                    Unmatched::ImageArchitectures(_) => "name an image of your own",
                    Unmatched::Resource { for_all: true, .. } => "ask an administrator to check its device plugin",
                    _ => "change that",
                };
                format!("{}; {remedy}, or use another partition", part.sentence(partition, *alone))
            }
            Self::TooFewNodes(nodes) => format!(
                "partition {partition} has only {} for it; ask for fewer, or use another partition",
                count(*nodes, "node")
            ),
            Self::NodesTooSmall(shortfall) => {
                format!("{}; ask for less, or use another partition", shortfall.sentence(partition))
            }
            Self::Down(node) => format!("node {node} is down; wait for it to return, or ask for less"),
            Self::Drained { node, reason } => {
                let reason: String = reason.chars().take(LONGEST_QUOTE).collect();
                let reason = if reason.is_empty() { reason } else { format!(" ({reason})") };
                format!("node {node} is drained{reason}; wait for it to return, or ask for less")
            }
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
            Self::UnknownGres { name, known } => format!(
                "partition {partition} has no generic resource {name} ({}); check the name, or use another partition",
                it_has(known)
            ),
            Self::UnknownLevel { name, known } => {
                format!("the network has no level {name} ({}); change locality.level", it_has(known))
            }
            Self::GpusAndShares(name) => {
                format!(
                    "{name} gives parts of one GPU, and a job cannot have other GPUs beside; ask for one or the other"
                )
            }
            Self::Layout(node, snag) => format!("even on an idle node such as {node}, {}", snag.sentence()),
            Self::Spread { level, domains } => format!(
                "it does not fit within {domains} of {level} in partition {partition}; raise locality.domains, or \
                 prefer locality rather than require it"
            ),
            Self::Architectures => format!(
                "partition {partition} has too little of any one architecture; ask for less, or use another partition"
            ),
            Self::Part(part, misfit) => format!("for its part {part}, {}", misfit.sentence(partition)),
            Self::Parts => format!(
                "too few nodes of one architecture are available in partition {partition} for each part to have its \
                 own; ask for less, or use another partition"
            ),
        }
    }
}

/// In characters, for text that an administrator wrote.
const LONGEST_QUOTE: usize = 200;

fn it_has(known: &[Name]) -> String {
    format!("it has {}", if known.is_empty() { "none".to_owned() } else { some_of(known) })
}

impl Snag {
    fn sentence(self) -> String {
        match self {
            Self::Gpus => "too few usable GPUs are of that kind; ask for fewer, or for another type".to_owned(),
            Self::Sockets => "its CPUs would not lie on the sockets as it or its partition asks; change its tasks per \
                              socket or its size, or use another partition"
                .to_owned(),
            Self::Alignment => "its CPUs, memory and GPUs would not be aligned; change its size, or prefer locality \
                                rather than require it"
                .to_owned(),
            Self::Kubelet(rejection) => format!("{rejection}; change its size, or use another partition"),
            Self::Resources | Self::Booking => {
                "there are too few of the other resources that it needs; ask for less".to_owned()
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
            Self::Excluded(hosts) => format!("it excludes every {node} ({})", first_of(hosts.names(), hosts.len())),
            Self::Architecture(name) => format!("no {node} has the architecture {name}"),
            Self::ImageArchitectures(names) => {
                format!("no {node} can run its default image, which is for {}", some_of(names))
            }
            Self::Volumes => format!("no {node} can reach all of its volumes"),
            Self::Shape(shape) => {
                let asked = [
                    (shape.sockets_per_node, "socket", ""),
                    (shape.cores_per_socket, "core", " in a socket"),
                    (shape.threads_per_core, "thread", " in a core"),
                ];
                let asked = asked.into_iter().filter_map(|(least, noun, place)| Some(count(least?, noun) + place));
                format!("no {node} is known to have {}", itertools::join(asked, " and "))
            }
            Self::Resource { name, asked, most, for_all } => {
                let whose = if *for_all { ", which the partition gives each pod" } else { "" };
                format!("no {node} has {asked} of {name}{whose} (the most is {most})")
            }
            Self::GpuShares { model, asked, most } => {
                let model = model.as_ref().map(|model| format!(" of type {model}")).unwrap_or_default();
                format!("no {node} has a GPU{model} with {} (the most is {most})", count(*asked, "share"))
            }
            Self::Pinning => format!("it requires locality, and no {node} holds jobs to their CPUs"),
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
            Self::Sockets { most, tasks } => format!(
                "it allows {} on a socket, and no node {place} is known to have more than {}",
                count(*tasks, "task"),
                count(*most, "socket")
            ),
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
