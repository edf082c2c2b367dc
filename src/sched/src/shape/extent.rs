//! The least and the most that a shape can hold, for judging limits before it has nodes.

use hpcq_types::{AllocationUnit, Memory, Name, Rate, Share};

use super::{Demand, Totals};
use crate::billing::{self, Rates};
use crate::cluster::{Hardware, Pool};
use crate::number::to_u32;

#[derive(Clone, Copy, Debug)]
pub struct Extent {
    pub least: Totals,
    pub most: Totals,
    /// Before any usage factor.
    pub least_rates: Rates,
}

impl Extent {
    /// Two parts of a heterogeneous job together.
    pub fn plus(self, other: Self) -> Self {
        Self {
            least: self.least.combine(other.least, u64::saturating_add),
            most: self.most.combine(other.most, u64::saturating_add),
            least_rates: self.least_rates.combine(other.least_rates, u64::saturating_add),
        }
    }

    pub fn of(demand: &Demand, pool: &Pool) -> Self {
        let kinds = pool.kinds.iter();
        let hosts: Vec<_> = kinds.filter_map(|kind| Some((kind, demand.portion(kind, kind.usable)?))).collect();
        if hosts.is_empty() {
            return Self::without_nodes(demand);
        }
        let fewest_nodes = demand.fewest_nodes(&pool.kinds).min(demand.max_nodes).max(demand.min_nodes);

        let (billing, least_rates) =
            (billing::cheapest(pool.partition), Rates { cores: Rate(u64::MAX), gpus: Rate(u64::MAX) });
        let mut extent = Self { least: Totals::UNBOUNDED, most: Totals::default(), least_rates };
        for (kind, portion) in hosts {
            let unit = demand.share(Name::default(), kind, demand.smallest_portion());
            let most_nodes = if demand.widest { demand.max_nodes } else { demand.nodes_for(portion) };
            extent.least = extent.least.combine(totals(demand, kind, &unit, fewest_nodes), u64::min);
            extent.most = extent.most.combine(totals(demand, kind, &unit, most_nodes), u64::max);

            let rate = |share: &Share| billing::rate(billing, kind, share, demand.exclusive).0;
            let cpus = to_u32(demand.packing.on_any_sockets().cpus_for(kind, demand.tasks_on(fewest_nodes)));
            let has_own_cpus = !demand.exclusive && unit.cpus > 0;
            let by_tasks = if has_own_cpus { rate(&Share { cpus, ..Share::default() }) } else { 0 };
            // Each node's rate is rounded down on its own.
            let rounding = if demand.packing.splits_cores(kind) { fewest_nodes.into() } else { 0 };
            let least = rate(&unit).saturating_mul(fewest_nodes.into()).max(by_tasks.saturating_sub(rounding));
            let gpus = billing::gpu_rate(billing, kind, &unit, demand.exclusive).0.saturating_mul(fewest_nodes.into());
            extent.least_rates = extent.least_rates.combine(Rates { cores: Rate(least), gpus: Rate(gpus) }, u64::min);
        }
        extent
    }

    /// What follows from the request alone.
    fn without_nodes(demand: &Demand) -> Self {
        let (nodes, need) = (demand.min_nodes, demand.need());
        let memory_bytes = match demand.memory {
            _ if demand.shares_memory => 0,
            Memory::PerNode(bytes) => bytes.saturating_mul(nodes.into()),
            Memory::PerCpu(bytes) => bytes.saturating_mul(need.cpus),
            Memory::PerGpu(bytes) => bytes.saturating_mul(need.gpus),
            Memory::WholeNode => 0,
        };
        let tasks = demand.tasks_on(nodes);
        let cores = demand.packing.fewest_cores(tasks);
        let least = Totals { nodes: nodes.into(), cores, cpus: need.cpus, gpus: need.gpus, memory_bytes, tasks };
        let gpus = if demand.gpus.is_some() || demand.gpu_shares > 0 || demand.exclusive { u64::MAX } else { 0 };
        Self {
            least,
            most: Totals { nodes: demand.max_nodes.into(), gpus, ..Totals::UNBOUNDED },
            least_rates: Rates::default(),
        }
    }
}

/// What the job holds on this many nodes of one kind, each of which gives at least `unit`.
fn totals(demand: &Demand, kind: &Hardware, unit: &Share, nodes: u32) -> Totals {
    let on_each = |amount: u64| amount.saturating_mul(nodes.into());
    let tasks = demand.tasks_on(nodes);
    let packing = demand.packing.on_any_sockets();
    let for_tasks = if packing.unit == AllocationUnit::Memory { 0 } else { packing.cores_for(kind, tasks) };
    let cores = on_each(unit.cores.into()).max(for_tasks);
    let cpus = on_each(unit.cpus_asked.into()).max(demand.cpus_on(nodes));
    let gpus = on_each(unit.gpus_for_limits().into()).max(demand.gpus_on(nodes));
    let memory_bytes = match demand.memory {
        _ if !demand.holds_memory(kind) => 0,
        Memory::PerCpu(bytes) => on_each(unit.memory_bytes).max(bytes.saturating_mul(packing.usable_for(kind, tasks))),
        Memory::PerGpu(bytes) => bytes.saturating_mul(gpus),
        Memory::PerNode(_) | Memory::WholeNode => on_each(unit.memory_bytes),
    };
    Totals { nodes: nodes.into(), cores, cpus, gpus, memory_bytes, tasks }
}
