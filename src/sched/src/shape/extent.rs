//! The least and the most that a shape can hold, for judging limits before it has nodes.

use super::{Demand, Shape};
use crate::cluster::Hardware;
use crate::model::{Memory, Name, Rate, Share};
use crate::policy::{Totals, billing};

#[derive(Clone, Copy, Debug)]
pub struct Extent {
    pub least: Totals,
    pub most: Totals,
    /// Before any usage factor.
    pub least_rate: Rate,
}

impl Extent {
    pub fn of(shape: &Shape) -> Self {
        let demand = &shape.demand;
        let kinds = shape.pool.kinds.iter();
        let hosts: Vec<_> = kinds.filter_map(|kind| Some((kind, demand.portion(kind, kind.usable)?))).collect();
        if hosts.is_empty() {
            return Self::without_nodes(demand);
        }
        let fewest_nodes = demand.fewest_nodes(&shape.pool.kinds).min(demand.max_nodes).max(demand.min_nodes);

        let mut extent = Self { least: Totals::UNBOUNDED, most: Totals::default(), least_rate: Rate(u64::MAX) };
        for (kind, portion) in hosts {
            let unit = demand.share(Name::default(), kind, demand.smallest_portion());
            let most_nodes = if demand.widest { demand.max_nodes } else { demand.nodes_for(portion) };
            extent.least = extent.least.combine(totals(demand, kind, &unit, fewest_nodes), u64::min);
            extent.most = extent.most.combine(totals(demand, kind, &unit, most_nodes), u64::max);

            let rate = |share: &Share| billing::rate(shape.pool.partition.billing, kind, share, demand.exclusive).0;
            let one_task = Share { cores: demand.cores_per_task(kind), ..Share::default() };
            let by_tasks = if demand.exclusive { 0 } else { demand.tasks_on(fewest_nodes) };
            let least = rate(&unit).saturating_mul(fewest_nodes.into()).max(rate(&one_task).saturating_mul(by_tasks));
            extent.least_rate = extent.least_rate.min(Rate(least));
        }
        extent
    }

    /// What follows from the request alone.
    fn without_nodes(demand: &Demand) -> Self {
        let (nodes, need) = (demand.min_nodes, demand.need());
        let memory_bytes = match demand.memory {
            Memory::PerNode(bytes) => bytes.saturating_mul(nodes.into()),
            Memory::PerCpu(bytes) => bytes.saturating_mul(need.cpus),
            Memory::PerGpu(bytes) => bytes.saturating_mul(need.gpus),
            Memory::WholeNode => 0,
        };
        let tasks = demand.tasks_on(nodes);
        Self {
            least: Totals { nodes: nodes.into(), cores: tasks, cpus: need.cpus, gpus: need.gpus, memory_bytes, tasks },
            most: Totals {
                nodes: demand.max_nodes.into(),
                gpus: if demand.gpus.is_some() || demand.exclusive { u64::MAX } else { 0 },
                ..Totals::UNBOUNDED
            },
            least_rate: Rate(0),
        }
    }
}

/// What the job holds on this many nodes of one kind, each of which gives at least `unit`.
fn totals(demand: &Demand, kind: &Hardware, unit: &Share, nodes: u32) -> Totals {
    let on_each = |amount: u64| amount.saturating_mul(nodes.into());
    let tasks = demand.tasks_on(nodes);
    let cores = on_each(unit.cores.into()).max(tasks.saturating_mul(demand.cores_per_task(kind).into()));
    let cpus = on_each(unit.cpus_asked.into()).max(tasks.saturating_mul(demand.cpus_per_task.into()));
    let gpus = on_each(unit.gpus.into()).max(demand.gpus_on(nodes));
    let memory_bytes = match demand.memory {
        Memory::PerCpu(bytes) => bytes.saturating_mul(cores).saturating_mul(kind.threads_per_core.into()),
        Memory::PerGpu(bytes) => bytes.saturating_mul(gpus),
        Memory::PerNode(_) | Memory::WholeNode => on_each(unit.memory_bytes),
    };
    Totals { nodes: nodes.into(), cores, cpus, gpus, memory_bytes, tasks }
}
