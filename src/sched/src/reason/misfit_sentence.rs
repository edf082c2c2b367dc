//! The sentence for each way in which a job can never fit.

use std::fmt::{self, Display, Formatter};

use hpcq_types::Name;

use super::words::{count, first_of, size, some_of};
use super::{AssignError, Misfit, Shortfall, Stock, Unmatched, Untolerated};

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
            Self::Layout(node, error) => format!("even on an idle node such as {node}, {}", error.sentence()),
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

impl AssignError {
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
