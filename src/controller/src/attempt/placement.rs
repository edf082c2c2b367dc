//! What an attempt really got on each node, and how its job's status shows that.

use std::collections::BTreeMap;

use hpcq_api::status::{Placement, PlacementSource};
use hpcq_sched::{Node, is_aligned};
use hpcq_types::{Name, hostlist, short_name};

use super::Attempt;

const MOST_ENTRIES: usize = 256;

/// One entry for each group of nodes on which it has the same CPUs and GPUs.
pub fn of(attempt: &Attempt, nodes: &BTreeMap<Name, Node>) -> Vec<Placement> {
    let mut groups = Vec::<(Placement, Vec<String>)>::new();
    for slot in attempt.slots() {
        let Some((layout, node)) = slot.share.layout.as_ref().zip(nodes.get(&slot.share.node)) else { continue };
        let entry = Placement {
            nodes: String::new(),
            cpus: layout.cpus.kernel_list(),
            numa_nodes: layout.numa_nodes.kernel_list(),
            gpus: layout.gpus.kernel_list(),
            aligned: is_aligned(node, &slot.share).unwrap_or(false),
            source: if slot.observed { PlacementSource::Observed } else { PlacementSource::Planned },
        };
        let name = short_name(&node.name).to_owned();
        match groups.iter().position(|(known, _)| *known == entry) {
            Some(position) => groups[position].1.push(name),
            None if groups.len() < MOST_ENTRIES => groups.push((entry, vec![name])),
            None => {}
        }
    }
    groups.into_iter().map(|(entry, names)| Placement { nodes: hostlist::compress(&names), ..entry }).collect()
}
