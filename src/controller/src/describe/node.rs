//! Whether a node takes jobs, and why not.

use hpcq_protocol::history::{NodeEvent, NodeStanding};
use hpcq_protocol::records::Size;
use hpcq_sched::{Node, NodeState, Snapshot};
use hpcq_types::Partition;

use crate::clock;

pub fn partitions<'a>(snapshot: &'a Snapshot, node: &Node) -> Vec<&'a Partition> {
    snapshot.partitions.values().filter(|partition| partition.selector.matches(&node.labels)).collect()
}

/// `None` if it takes jobs of one of its `partitions`.
pub fn why_closed(node: &Node, partitions: &[&Partition]) -> Option<String> {
    let untolerated = |partition: &&Partition| {
        node.taints.iter().find(|taint| !partition.tolerations.iter().any(|it| it.tolerates(taint)))
    };
    match node.state {
        NodeState::Down => Some("Not responding".into()),
        _ if node.drain.is_some() => node.drain.as_deref().map(String::from),
        NodeState::Cordoned => Some("cordoned".into()),
        NodeState::Ready => {
            let taints: Vec<_> = partitions.iter().map(untolerated).collect::<Option<_>>()?;
            Some(format!("tainted {}", taints.first()?))
        }
    }
}

/// How it stands now. `None` if it is in no partition.
pub fn event(snapshot: &Snapshot, node: &Node) -> Option<NodeEvent> {
    let partitions = Some(partitions(snapshot, node)).filter(|all| !all.is_empty())?;
    let reason = why_closed(node, &partitions);
    let standing = match reason {
        _ if node.state == NodeState::Down => NodeStanding::Down,
        Some(_) => NodeStanding::Drained,
        None => NodeStanding::Up,
    };
    let reported = node.report.as_ref().map_or(0, |report| report.gpus.len());
    let size = Size {
        nodes: 1,
        cpus: node.topology.cores.iter().map(|core| core.cpus.len() as u64).sum(),
        gpus: if reported > 0 { reported } else { node.topology.gpus.len() } as u64,
        memory_megabytes: Some(node.allocatable.memory_bytes >> 20),
    };
    Some(NodeEvent { node: node.name.to_string(), at: clock::timestamp(snapshot.now), standing, reason, size })
}
