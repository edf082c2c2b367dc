//! Which rack, switch or the like each node is in.

use foldhash::HashMap;
use hpcq_types::Name;
use smallvec::SmallVec;

use super::Host;
use crate::number::to_u32;

/// By level, widest first, and then by host.
pub struct Network(pub Vec<Vec<u32>>);

impl Network {
    /// Racks of one name under two switches are two racks. A node without a level's label is alone at that level.
    pub fn new(hosts: &[Host], labels: &[Name]) -> Self {
        let mut levels = Vec::<Vec<u32>>::new();
        for (depth, label) in labels.iter().enumerate() {
            // A level that no node has would part them all.
            let is_used = hosts.iter().any(|host| host.node.labels.contains_key(&**label));
            let mut ids = HashMap::default();
            let mut level = Vec::with_capacity(hosts.len());
            for (position, host) in hosts.iter().enumerate() {
                let path: SmallVec<[_; 3]> = labels[..=depth].iter().map(|it| host.node.labels.get(&**it)).collect();
                let alone = (is_used && path[depth].is_none()).then_some(position);
                let next = to_u32(ids.len());
                level.push(*ids.entry((path, alone)).or_insert(next));
            }
            levels.push(level);
        }
        Self(levels)
    }
}
