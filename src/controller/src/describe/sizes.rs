//! What a job asks for and what it holds, in Slurm's units.

use hpcq_protocol::records::{Per, Size};
use hpcq_types::{GpuCount, Memory, Request, Share};

pub fn held(share: &Share) -> Size {
    let cpus = crate::pod::cpus(share);
    Size { nodes: 1, cpus: cpus.into(), gpus: share.gpus.into(), memory_megabytes: Some(share.memory_bytes >> 20) }
}

pub fn megabytes(memory: Memory) -> Option<(u64, Per)> {
    match memory {
        Memory::PerNode(bytes) => Some((bytes >> 20, Per::Node)),
        Memory::PerCpu(bytes) => Some((bytes >> 20, Per::Cpu)),
        Memory::PerGpu(bytes) => Some((bytes >> 20, Per::Gpu)),
        Memory::WholeNode => None,
    }
}

/// Its tasks, and the least that they need.
pub fn requested(request: &Request, memory: Option<(u64, Per)>) -> (u64, Size) {
    let for_tasks = request.tasks.zip(request.tasks_per_node).map_or(1, |(tasks, each)| tasks.div_ceil(each.max(1)));
    let nodes = u64::from(request.nodes.map_or(1, |range| range.min).max(for_tasks));
    let tasks = request.tasks.map_or(nodes * u64::from(request.tasks_per_node.unwrap_or(1)), u64::from);
    let with_cpus = if request.overcommit { nodes } else { tasks };
    let least = nodes.saturating_mul(request.min_cpus.unwrap_or(0).into());
    let cpus = with_cpus.saturating_mul(request.cpus_per_task.unwrap_or(1).into()).max(least);
    let gpus = request.gpu_count().map_or(0, |count| match count {
        GpuCount::Total(count) => count.into(),
        GpuCount::PerNode(count) | GpuCount::PerSocket(count) => nodes.saturating_mul(count.into()),
        GpuCount::PerTask(count) => tasks.saturating_mul(count.into()),
    });
    let memory_megabytes = memory.map(|(amount, per)| {
        amount.saturating_mul(match per {
            Per::Node => nodes,
            Per::Cpu => cpus,
            Per::Gpu => gpus,
        })
    });
    (tasks, Size { nodes, cpus, gpus, memory_megabytes })
}
