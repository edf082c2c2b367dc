//! What each node must know of the whole step: where its ranks are.

use std::iter;

use serde::{Deserialize, Serialize};

/// The longest value in PMI-1 and PMI-2.
pub const MAX_VALUE_BYTES: usize = 1024;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct World {
    pub(super) size: u32,
    names: Vec<String>,
    /// They repeat until all ranks are placed. Every node is sent them, so they must stay short for a large step.
    runs: Vec<Run>,
}

/// Consecutive ranks on consecutive nodes.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Run {
    first_node: usize,
    nodes: usize,
    ranks_on_each: usize,
}

/// A step, as it bears on PMI.
pub struct Asked<'a> {
    /// Each node's name and ranks.
    pub nodes: &'a [(&'a str, &'a [u32])],
    /// The value of `--mpi`.
    pub kind: Option<&'a str>,
}

impl World {
    /// None if the step is to get no PMI.
    pub fn of(Asked { nodes, kind }: Asked<'_>) -> Option<Self> {
        // A library that lacks the one protocol that was named would run each rank alone, and succeed.
        if kind == Some("none") {
            return None;
        }
        let nodes = Vec::from_iter(nodes.iter().filter(|(_, ranks)| !ranks.is_empty()));
        let placed =
            nodes.iter().enumerate().flat_map(|(node, (_, ranks))| ranks.iter().map(move |rank| (*rank, node)));
        let mut placed = Vec::from_iter(placed);
        placed.sort_unstable();
        let names = nodes.iter().map(|(name, _)| name.to_string()).collect();
        Some(Self { size: placed.len() as u32, names, runs: runs(&placed) })
    }

    /// The index of each rank's node.
    pub(super) fn node_of_each_rank(&self) -> impl Iterator<Item = usize> {
        let expand = |&Run { first_node, nodes, ranks_on_each }| {
            (first_node..first_node + nodes).flat_map(move |node| iter::repeat_n(node, ranks_on_each))
        };
        self.runs.iter().cycle().flat_map(expand).take(self.size as usize)
    }

    /// Each node's name and ranks.
    pub(super) fn nodes(&self) -> Vec<(String, Vec<u32>)> {
        let mut nodes = Vec::from_iter(self.names.iter().map(|name| (name.clone(), Vec::new())));
        (0..).zip(self.node_of_each_rank()).for_each(|(rank, node)| nodes[node].1.push(rank));
        nodes
    }

    /// Tells MPICH which ranks share a node. None if that is too long, and then MPICH compares host names.
    pub(super) fn process_mapping(&self) -> Option<String> {
        let runs = self.runs.iter().map(|run| format!(",({},{},{})", run.first_node, run.nodes, run.ranks_on_each));
        Some(format!("(vector{})", String::from_iter(runs))).filter(|mapping| mapping.len() < MAX_VALUE_BYTES)
    }
}

/// `placed` has each rank with its node, in order.
fn runs(placed: &[(u32, usize)]) -> Vec<Run> {
    let mut runs: Vec<Run> = Vec::new();
    for together in placed.chunk_by(|one, next| one.1 == next.1) {
        let (node, ranks) = (together[0].1, together.len());
        match runs.last_mut() {
            Some(run) if run.first_node + run.nodes == node && run.ranks_on_each == ranks => run.nodes += 1,
            _ => runs.push(Run { first_node: node, nodes: 1, ranks_on_each: ranks }),
        }
    }
    if runs.iter().all(|run| *run == runs[0]) {
        runs.truncate(1);
    }
    runs
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn world(ranks: &[&[u32]]) -> World {
        let nodes = Vec::from_iter(ranks.iter().map(|ranks| ("node", *ranks)));
        World::of(Asked { nodes: &nodes, kind: None }).unwrap()
    }

    #[test]
    fn the_mapping_describes_blocks_and_turns() {
        let mapping = |ranks| world(ranks).process_mapping().unwrap();
        assert_eq!(mapping(&[&[0, 1], &[2, 3], &[4]]), "(vector,(0,2,2),(2,1,1))");
        assert_eq!(mapping(&[&[0, 2], &[1, 3]]), "(vector,(0,2,1))");
        assert_eq!(mapping(&[&[0, 2], &[1]]), "(vector,(0,2,1),(0,1,1))");
    }

    proptest! {
        #[test]
        fn any_placement_comes_back_from_its_runs(node_of_rank in prop::collection::vec(0..4, 1..24)) {
            let on = |node| Vec::from_iter((0..).zip(&node_of_rank).filter(|(_, of)| **of == node).map(|(rank, _)| rank));
            let mut ranks = Vec::from_iter((0..4).map(on));
            let nodes = world(&Vec::from_iter(ranks.iter().map(Vec::as_slice))).nodes();
            ranks.retain(|ranks| !ranks.is_empty());
            prop_assert_eq!(Vec::from_iter(nodes.into_iter().map(|(_, ranks)| ranks)), ranks);
        }
    }
}
