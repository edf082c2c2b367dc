//! topology.conf, as one node label for each level of switches.

use std::collections::BTreeMap;

use super::nodes::Nodes;
use crate::keys::names::is_label;
use crate::keys::notes::{Effect, Error, Notes};
use crate::keys::record::Record;

/// As many as the setting `topologyLabels` takes.
const MAX_LEVELS: usize = 8;

/// Returns the labels' keys, widest first.
pub(super) fn label(lines: Vec<Record>, nodes: &mut Nodes, notes: &mut Notes) -> Result<Vec<String>, Error> {
    // A switch under several others is given to the first, which groups a fat tree's leaves the same way each time.
    let (mut switch_of_node, mut parents) = (BTreeMap::new(), BTreeMap::new());
    for mut line in lines {
        if let Some(pair) = line.take("SwitchName|BlockName") {
            let name = pair.value.to_ascii_lowercase();
            if !is_label(&name) {
                return Err(pair.error("write a name of at most 63 letters, digits and the signs _ - ."));
            }
            for node in line.take("Nodes").map_or(Ok(Vec::new()), |list| list.hosts())? {
                if let Some(node) = nodes.find(&node) {
                    switch_of_node.entry(node).or_insert_with(|| name.clone());
                }
            }
            for child in line.take("Switches").map_or(Ok(Vec::new()), |list| list.hosts())? {
                parents.entry(child).or_insert_with(|| name.clone());
            }
            line.take("LinkSpeed");
        }
        line.finish(notes, Effect::Dropped);
    }
    let mut levels = Vec::new();
    while !switch_of_node.is_empty() {
        if levels.len() == MAX_LEVELS {
            return Err(Error(format!("the switches in topology.conf form a loop, or more than {MAX_LEVELS} levels")));
        }
        let key = format!("topology.hpcq.io/level-{}", levels.len());
        for (node, switch) in &switch_of_node {
            nodes.all[*node].labels.insert(key.clone(), switch.clone());
        }
        levels.insert(0, key);
        if !switch_of_node.values().any(|switch| parents.contains_key(switch)) {
            break;
        }
        // A shallow branch keeps its top switch at the levels above it.
        for switch in switch_of_node.values_mut() {
            *switch = parents.get(switch).unwrap_or(switch).clone();
        }
    }
    Ok(levels)
}
