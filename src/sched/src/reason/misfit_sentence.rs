//! The sentence for each way in which a job can never fit.

use hpcq_types::text::optional;

use super::words::{count, first_of, size, some_of};
use super::{Available, Misfit, Shortfall, Unmatched, Untolerated};

const OR_ANOTHER: &str = "or use another partition";
const WAIT_FOR_NODE: &str = "wait for it to return, or ask for less";

impl Misfit {
    pub(super) fn sentence(&self, name: &str) -> String {
        let partition = &format!("partition {name}");
        match self {
            Self::EmptyPartition => {
                format!("{partition} has no nodes; use another, or ask an administrator to check its selector")
            }
            Self::Contradiction => {
                "its counts of nodes, tasks, tasks per node and named nodes disagree; submit it with counts that agree"
                    .to_owned()
            }
            Self::NamedNode(node) => {
                format!("node {node} is not in {partition} or does not suit the job; check the node list")
            }
            Self::NoMatch { part, alone } => {
                let remedy = match **part {
                    Unmatched::ImageArchitectures(_) => "name an image of your own",
                    Unmatched::Resource { for_all: true, .. } => "ask an administrator to check its device plugin",
                    _ => "change that",
                };
                format!("{}; {remedy}, {OR_ANOTHER}", part.sentence(partition, *alone))
            }
            Self::TooFewNodes(nodes) => {
                format!("{partition} has only {} for it; ask for fewer, {OR_ANOTHER}", count(*nodes, "node"))
            }
            Self::NodesTooSmall(shortfall) => format!("{}; ask for less, {OR_ANOTHER}", shortfall.sentence(partition)),
            Self::Down(node) => format!("node {node} is down; {WAIT_FOR_NODE}"),
            Self::Drained { node, reason } if reason.is_empty() => format!("node {node} is drained; {WAIT_FOR_NODE}"),
            // The reason is an administrator's text, of any length.
            Self::Drained { node, reason } => format!("node {node} is drained ({reason:.200}); {WAIT_FOR_NODE}"),
            Self::Cordoned(node) => format!("node {node} is cordoned; {WAIT_FOR_NODE}"),
            Self::Tainted(untolerated) => {
                let Untolerated { node, taint, tolerations } = &**untolerated;
                format!(
                    "node {node} has the taint {taint}, which is not among the tolerations of {partition} ({}); \
                     use another partition, or ask an administrator to remove or tolerate the taint",
                    some_or_none(tolerations)
                )
            }
            Self::ForeignPods => {
                format!("other schedulers' pods take that room in {partition}; wait for them, or ask for less")
            }
            Self::StuckJob(job) => {
                format!("pods of job {job} have not exited; ask an administrator to check their nodes, or ask for less")
            }
            Self::UnknownGres { name, known } => {
                let known = some_or_none(known);
                format!("{partition} has no generic resource {name} (it has {known}); check the name, {OR_ANOTHER}")
            }
            Self::UnknownLevel { name, known } => {
                format!("the network has no level {name} (it has {}); change locality.level", some_or_none(known))
            }
            Self::GpusAndShares(name) => format!(
                "{name} gives parts of one GPU, and a job cannot have other GPUs beside; ask for one or the other"
            ),
            Self::Layout(node, error) => format!("even on an idle node such as {node}, {error}"),
            Self::Spread { level, domains } => format!(
                "it does not fit within {domains} of {level} in {partition}; raise locality.domains, or prefer \
                 locality rather than require it"
            ),
            Self::NoSuchSet(rules) => {
                format!(
                    "{partition} has no set of nodes that hold it and {rules}; relax that, ask for less, {OR_ANOTHER}"
                )
            }
            Self::Architectures => {
                format!("{partition} has too little of any one architecture; ask for less, {OR_ANOTHER}")
            }
            Self::Part(part, misfit) => format!("for its part {part}, {}", misfit.sentence(name)),
            Self::Parts => format!(
                "too few nodes of one architecture are available in {partition} for each part to have its own; \
                 ask for less, {OR_ANOTHER}"
            ),
        }
    }
}

fn some_or_none(names: &[impl std::fmt::Display]) -> String {
    if names.is_empty() { "none".into() } else { some_of(names) }
}

impl Unmatched {
    fn sentence(&self, partition: &str, alone: bool) -> String {
        let narrowed = if alone { "" } else { " that suits the rest of its request" };
        let node = format!("node of {partition}{narrowed}");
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
            Self::GpuTypes(types) => {
                format!(
                    "no {node} has GPUs of each of {}, and hpcq's device plugin to choose among them",
                    some_of(types)
                )
            }
            Self::Named(hosts) => format!("it names no {node} ({})", first_of(hosts.names(), hosts.len())),
            Self::Tmp { asked, most } => {
                format!("no {node} has {} of scratch space (the most is {})", size(*asked), size(*most))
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
                let model = optional(" of type ", model.as_ref(), "");
                format!("no {node} has a GPU{model} with {} (the most is {most})", count(*asked, "share"))
            }
            Self::Pinning => format!("it requires locality, and no {node} holds jobs to their CPUs"),
        }
    }
}

impl Shortfall {
    fn sentence(&self, partition: &str) -> String {
        let place = format!("that it may use in {partition}");
        match self {
            Self::EveryNode(Available::Gpus(0)) => format!("no node {place} has a GPU"),
            Self::EveryNode(most) => format!("no node {place} has more than {most}"),
            Self::NamedNode(node, available) => format!("node {node}, which it names, has {available}"),
            Self::LargeNodes { nodes, next } => {
                format!("it fits on only {} {place}, and the others have at most {next}", count(*nodes, "node"))
            }
            Self::Total { nodes, most, tasks } => {
                let holds = optional(", enough for ", *tasks, " of its tasks");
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
