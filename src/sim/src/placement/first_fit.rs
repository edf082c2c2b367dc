//! The placement to compare with. It has the planner's queue and backfill, and knows nothing of locality.

use std::collections::BTreeMap;
use std::sync::Arc;

use hpcq_sched::{Machine, Node, Snapshot, Topology};
use hpcq_types::{IndexSet, Instant, Layout, Name, Share};

/// Hides the network and each node's topology from the planner, so that it sees only counts of cores and GPUs.
pub fn flatten(site: &mut Snapshot) {
    site.settings.topology_labels.clear();
    for node in site.nodes.values_mut() {
        let Some(machine) = Machine::of(node) else { continue };
        node.allocatable.millicpus = u64::from(machine.usable_cores * machine.threads) * 1000;
        for gpu in machine.report.gpus.iter().filter(|gpu| gpu.exact_resource.is_some()) {
            *node.allocatable.devices.entry(gpu.gpu.resource.clone()).or_default() += 1;
        }
        if machine.names_gpus {
            let gpus = machine.report.gpus.iter().map(|it| it.gpu.clone()).collect();
            node.topology = Arc::new(Topology { gpus, cores: node.topology.cores.clone() });
        }
        node.report = None;
    }
}

/// On each node, what jobs hold and until when.
#[derive(Default)]
pub struct FirstFit(BTreeMap<Name, Vec<(Instant, Layout)>>);

impl FirstFit {
    /// Gives a share the lowest free cores and GPUs of `node`, which must be the node as it was before [`flatten`].
    pub fn assign_ids(&mut self, node: &Node, share: &Share, now: Instant, end: Instant) -> Share {
        let Some(machine) = Machine::of(node) else { return share.clone() };
        let held = self.0.entry(node.name.clone()).or_default();
        held.retain(|(until, _)| *until > now);
        let is_free = |cpu: &u32| machine.usable.contains(*cpu) && held.iter().all(|(_, it)| !it.cpus.contains(*cpu));
        let cores = node.topology.cores.iter().filter(|core| core.cpus.iter().all(is_free));
        let cpus: IndexSet = cores.take(share.cores as usize).flat_map(|core| &core.cpus).copied().collect();
        let gpus = (0..).filter(|index| held.iter().all(|(_, it)| !it.gpus.contains(*index)));
        let layout = Layout { cpus, gpus: gpus.take(share.gpus as usize).collect(), ..Layout::default() };
        held.push((end, layout.clone()));
        Share { layout: Some(layout.into()), ..share.clone() }
    }
}
