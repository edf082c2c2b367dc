//! What a running attempt has on each of its nodes.

use hpcq_protocol::records::Placement;
use hpcq_sched::{Node, Snapshot};
use hpcq_types::{IndexSet, Share, hostlist, short_name};
use itertools::Itertools;

/// Neighbours with the same amounts and ids share an item.
pub fn of(snapshot: &Snapshot, shares: &[Share]) -> Vec<Placement> {
    let runs = shares.iter().chunk_by(|share| Placement {
        nodes: String::new(),
        cpus: crate::pod::cpus(share),
        memory_megabytes: share.memory_bytes >> 20,
        cpu_ids: share.layout.as_ref().filter(|layout| !layout.cpus.is_empty()).map(|layout| layout.cpus.kernel_list()),
        gres: gres(snapshot.nodes.get(&share.node), share),
    });
    runs.into_iter().map(|(placement, shares)| Placement { nodes: hosts(shares), ..placement }).collect()
}

pub fn hosts<'a>(shares: impl IntoIterator<Item = &'a Share>) -> String {
    hostlist::compress(&Vec::from_iter(shares.into_iter().map(|share| short_name(&share.node))))
}

/// Each GPU's model as a part of its name in Slurm, such as `v100:`, and its NUMA node, in order of index.
pub fn gpu_models(node: &Node) -> Vec<(String, Option<u32>)> {
    let reported: Vec<_> = node.report.iter().flat_map(|report| &report.gpus).map(|it| &it.gpu).collect();
    let all = if reported.is_empty() { node.topology.gpus.iter().collect() } else { reported };
    let name = |model: &str| format!("{}:", model.replace(' ', "-"));
    all.into_iter().map(|gpu| (gpu.model.as_deref().map(name).unwrap_or_default(), gpu.numa_node)).collect()
}

fn gres(node: Option<&Node>, share: &Share) -> Option<String> {
    let Some(layout) = share.layout.as_ref().filter(|layout| !layout.gpus.is_empty()) else {
        return (share.gpus > 0).then(|| format!("gpu:{}(IDX:N/A)", share.gpus));
    };
    let models = node.map(gpu_models).unwrap_or_default();
    let by_model = layout.gpus.iter().into_group_map_by(|index| models.get(*index as usize).map_or("", |it| &it.0));
    let describe = |(model, indexes): (&str, Vec<u32>)| {
        format!("gpu:{model}{}(IDX:{})", indexes.len(), IndexSet::from_iter(indexes).kernel_list())
    };
    Some(by_model.into_iter().sorted().map(describe).join(","))
}
