//! Whether a job's parts of a node lie as close together as that node allows.

use std::collections::BTreeSet;

use crate::model::{Node, Share};

/// `None` where the share has no CPUs of its own that are known by id.
pub fn is_aligned(node: &Node, share: &Share) -> Option<bool> {
    let (survey, layout) = (node.survey.as_ref()?, share.layout.as_ref().filter(|layout| !layout.cpus.is_empty())?);
    let cores = node.topology.cores.iter().filter(|core| core.cpus.iter().any(|cpu| layout.cpus.contains(*cpu)));
    let near: BTreeSet<_> = cores.map(|core| core.numa_node).collect();
    let mut gpus = layout.gpus.iter().filter_map(|index| survey.gpus.get(index as usize)?.gpu.numa_node);
    Some(gpus.all(|numa_node| near.contains(&numa_node)))
}
