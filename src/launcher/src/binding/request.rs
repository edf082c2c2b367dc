//! What binding starts from: the node's CPUs, and the options of the step.

use hpcq_types::IndexSet;
use hpcq_types::binding::{CpuBindKind, GpuBindKind, List};
use hpcq_types::distribution::Distribution;
use serde::{Deserialize, Serialize};

/// A hardware thread. Sorting puts the threads of a core, and the cores of a socket, next to each other.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Cpu {
    pub socket: u32,
    pub numa_node: u32,
    pub core: u32,
    pub id: u32,
}

#[derive(Clone, Debug, Default)]
pub struct Request {
    pub tasks: usize,
    pub cpus_per_task: usize,
    /// None leaves the choice to [`bind`](super::bind).
    pub cpu_bind: Option<CpuBindKind>,
    pub gpu_bind: Option<GpuBindKind>,
    pub distribution: Distribution,
    pub tasks_per_core: Option<u32>,
    pub tasks_per_socket: Option<u32>,
}

/// A list names something that is outside the job.
#[derive(Debug, PartialEq, thiserror::Error)]
#[error("the binding names {kind} {named}, but here the job has only {available}")]
pub struct Outside {
    kind: &'static str,
    named: String,
    available: String,
}

/// Keeps the first threads of each core.
pub fn limit_threads(cpus: &[Cpu], threads_per_core: Option<u32>) -> Vec<Cpu> {
    let limit = threads_per_core.map_or(usize::MAX, |threads| threads.max(1) as usize);
    cores(cpus).flat_map(|threads| threads.iter().take(limit)).copied().collect()
}

pub fn threads_per_core(cpus: &[Cpu]) -> usize {
    cores(cpus).map(<[Cpu]>::len).max().unwrap_or(1)
}

/// The threads of each core.
pub fn cores(cpus: &[Cpu]) -> impl Iterator<Item = &[Cpu]> {
    cpus.chunk_by(|cpu, next| cpu.core == next.core)
}

/// Each task's ids under a list such as `map_cpu:0,4`.
///
/// The list names the node's own ids if the job has them all. Otherwise it counts the job's from 0, since nobody knows
/// in advance which part of a shared node a job gets.
pub fn resolve(list: &List, tasks: usize, kind: &'static str, available: &IndexSet) -> Result<Vec<IndexSet>, Outside> {
    let entries = (0..tasks).map(|task| list.for_task(task).iter().copied());
    let named: IndexSet = entries.clone().flatten().collect();
    if named.is_subset(available) {
        return Ok(entries.map(IndexSet::from_iter).collect());
    }
    let in_order = Vec::from_iter(available.iter());
    let counted = entries.map(|ids| ids.map(|id| in_order.get(id as usize).copied()).collect());
    let outside = || Outside { kind, named: named.kernel_list(), available: available.kernel_list() };
    counted.collect::<Option<_>>().ok_or_else(outside)
}
