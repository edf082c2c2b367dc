//! Which rack, switch or the like each node is in.

use foldhash::HashMap;
use hpcq_types::Name;
use smallvec::SmallVec;

use super::Host;
use crate::number::to_u32;

/// Each host's domain at the level of the last label. Racks of one name under two switches are two racks, and a node
/// without the label is alone.
pub fn domains(hosts: &[Host], labels: &[Name]) -> Vec<u32> {
    let depth = labels.len() - 1;
    // If no node has the label, the level is ignored, or every node would be alone.
    let is_used = hosts.iter().any(|host| host.node.labels.contains_key(&*labels[depth]));
    let mut ids = HashMap::default();
    let domains = hosts.iter().enumerate().map(|(position, host)| {
        let path: SmallVec<[_; 3]> = labels.iter().map(|label| host.node.labels.get(&**label)).collect();
        let alone = (is_used && path[depth].is_none()).then_some(position);
        let next = to_u32(ids.len());
        *ids.entry((path, alone)).or_insert(next)
    });
    domains.collect()
}
