//! Which GPUs a task sees, and where it should run to be near them.

use hpcq_types::IndexSet;
use hpcq_types::binding::GpuBindKind;

use super::request::{Cpu, Outside, Request, resolve};

/// Each task's own GPUs, when they do not depend on its CPUs.
pub fn of_tasks(count: u32, request: &Request) -> Result<Option<Vec<IndexSet>>, Outside> {
    let Some(kind) = request.gpu_bind.as_ref().filter(|_| count > 0) else { return Ok(None) };
    let tasks = 0..request.tasks as u64;
    let wrapped = |gpu: u64| (gpu % u64::from(count)) as u32;
    Ok(Some(match kind {
        GpuBindKind::None | GpuBindKind::Closest => return Ok(None),
        GpuBindKind::Single(sharing) => tasks.map(|task| [wrapped(task / u64::from(*sharing))].into()).collect(),
        GpuBindKind::PerTask(each) => {
            let each = u64::from(count.min(*each));
            tasks.map(|task| (task * each..(task + 1) * each).map(wrapped).collect()).collect()
        }
        GpuBindKind::Map(list) | GpuBindKind::Mask(list) => resolve(list, request.tasks, "GPU", &(0..count).collect())?,
    }))
}

/// The NUMA nodes that each task should run on. A task that sees every GPU usually picks one by its local rank.
pub fn numa_nodes(gpus: &[Option<u32>], own_gpus: Option<&[IndexSet]>, request: &Request) -> Vec<IndexSet> {
    let node = |gpu: usize| gpus.get(gpu).copied().flatten();
    let near = |task: usize| match own_gpus {
        _ if request.distribution.sockets.is_some() => IndexSet::new(),
        Some(own_gpus) => own_gpus[task].iter().filter_map(|gpu| node(gpu as usize)).collect(),
        None => IndexSet::from_iter(node(task * gpus.len() / request.tasks)),
    };
    (0..request.tasks).map(near).collect()
}

/// The GPUs on the NUMA nodes of a task's CPUs, or all if there is none.
pub fn closest(gpus: &[Option<u32>], cpus: &[Cpu]) -> IndexSet {
    let all = 0..gpus.len() as u32;
    let is_near = |gpu: &u32| cpus.iter().any(|cpu| gpus[*gpu as usize] == Some(cpu.numa_node));
    let near: IndexSet = all.clone().filter(is_near).collect();
    if near.is_empty() { all.collect() } else { near }
}
