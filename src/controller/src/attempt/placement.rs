//! What an attempt really got on each node, and how its job's status shows that.

use std::collections::BTreeMap;

use hpcq_api::status::{Placement, PlacementSource};
use hpcq_sched::{Node, Pinning, is_aligned};
use hpcq_types::{Name, id_list, short_name};

use super::{Attempt, Slot};
use crate::observe::Holding;

const MOST_ENTRIES: usize = 256;

impl Slot {
    pub fn awaits_observation(&self) -> bool {
        !self.observed
            && self.share.layout.as_ref().is_some_and(|layout| !layout.cpus.is_empty() || !layout.gpus.is_empty())
    }

    /// Puts the agent's word in place of the plan. Returns whether the two differ.
    pub fn observe(&mut self, holding: &Holding, node: &Node) -> bool {
        let Some(layout) = self.share.layout.as_deref_mut() else { return false };
        // Devices are given at admission, and CPUs perhaps only once the container runs.
        if holding.cpus.is_empty() && !layout.cpus.is_empty() {
            return false;
        }
        let planned = layout.clone();
        layout.cpus.clone_from(&holding.cpus);
        // The report also names the GPUs under MIG instances and replicas, which are not the job's alone.
        if !layout.gpus.is_empty() && !holding.gpus.is_empty() {
            layout.gpus.clone_from(&holding.gpus);
        }
        if node.survey.as_ref().is_some_and(|survey| survey.pinning == Pinning::Kubelet) && layout.cpus != planned.cpus
        {
            let held = node.topology.cores.iter().filter(|core| core.cpus.iter().any(|cpu| layout.cpus.contains(*cpu)));
            layout.numa_nodes = held.map(|core| core.numa_node).collect();
        }
        self.observed = true;
        *layout != planned
    }
}

impl Attempt {
    pub fn placement(&self, nodes: &BTreeMap<Name, Node>) -> Vec<Placement> {
        let mut groups = Vec::<(Placement, Vec<String>)>::new();
        for slot in self.slots() {
            let Some((layout, node)) = slot.share.layout.as_ref().zip(nodes.get(&slot.share.node)) else { continue };
            let entry = Placement {
                nodes: String::new(),
                cpus: id_list(&layout.cpus),
                numa_nodes: id_list(&layout.numa_nodes),
                gpus: id_list(&layout.gpus),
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
        groups
            .into_iter()
            .map(|(entry, names)| Placement { nodes: hpcq_types::hostlist::compress(&names), ..entry })
            .collect()
    }
}
