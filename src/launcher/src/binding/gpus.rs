//! Which GPUs a task sees, and where it should run to be near them.

use hpcq_types::binding::GpuBindKind;

use super::{Cpu, Outside, Request, resolve};
use crate::ids::sorted;

/// Each task's own GPUs, when they do not depend on its CPUs.
pub fn of_tasks(count: u32, request: &Request) -> Result<Option<Vec<Vec<u32>>>, Outside> {
    let Some(kind) = request.gpu_bind.as_ref().filter(|_| count > 0) else { return Ok(None) };
    let tasks = 0..request.tasks as u64;
    let wrapped = |gpu: u64| (gpu % u64::from(count)) as u32;
    Ok(Some(match kind {
        GpuBindKind::None | GpuBindKind::Closest => return Ok(None),
        GpuBindKind::Single(sharing) => tasks.map(|task| vec![wrapped(task / u64::from(*sharing))]).collect(),
        GpuBindKind::PerTask(each) => {
            let each = u64::from(count.min(*each));
            tasks.map(|task| sorted((task * each..(task + 1) * each).map(wrapped))).collect()
        }
        GpuBindKind::Map(list) | GpuBindKind::Mask(list) => {
            resolve(list, request.tasks, "GPU", &Vec::from_iter(0..count))?
        }
    }))
}

/// The NUMA nodes that each task should run on. A task that sees every GPU usually picks one by its local rank.
pub fn numa_nodes(gpus: &[Option<u32>], own_gpus: Option<&[Vec<u32>]>, request: &Request) -> Vec<Vec<u32>> {
    let node = |gpu: usize| gpus.get(gpu).copied().flatten();
    let near = |task: usize| match own_gpus {
        _ if request.distribution.sockets.is_some() => Vec::new(),
        Some(own_gpus) => sorted(own_gpus[task].iter().filter_map(|gpu| node(*gpu as usize))),
        None => Vec::from_iter(node(task * gpus.len() / request.tasks)),
    };
    (0..request.tasks).map(near).collect()
}

/// A task with no GPU near it sees them all.
pub fn closest(gpus: &[Option<u32>], cpus: &[Cpu]) -> Vec<u32> {
    let all = 0..gpus.len() as u32;
    let is_near = |gpu: &u32| cpus.iter().any(|cpu| gpus[*gpu as usize] == Some(cpu.numa_node));
    let near: Vec<_> = all.clone().filter(is_near).collect();
    if near.is_empty() { all.collect() } else { near }
}
