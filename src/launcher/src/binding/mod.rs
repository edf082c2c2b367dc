//! Which CPUs and GPUs each of a node's tasks gets. It does no I/O.

mod gpus;
mod layout;
#[cfg(test)]
mod tests;

use hpcq_types::binding::{CpuBindKind, GpuBindKind, List};
use hpcq_types::distribution::Distribution;

use crate::ids::{ranges, sorted};

/// A hardware thread. Sorting puts the threads of a core, and the cores of a socket, next to each other.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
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
    /// None leaves the choice to [`bind`].
    pub cpu_bind: Option<CpuBindKind>,
    pub gpu_bind: Option<GpuBindKind>,
    pub distribution: Distribution,
    pub tasks_per_core: Option<u32>,
    pub tasks_per_socket: Option<u32>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Bound {
    /// Empty when no CPU is known.
    pub cpus: Vec<u32>,
    /// Places in the list of GPUs.
    pub gpus: Vec<u32>,
}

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

fn cores(cpus: &[Cpu]) -> impl Iterator<Item = &[Cpu]> {
    cpus.chunk_by(|cpu, next| cpu.core == next.core)
}

/// `cpus` are sorted, and `gpus` holds each GPU's NUMA node. No task ever gets a CPU or GPU outside them.
pub fn bind(cpus: &[Cpu], gpus: &[Option<u32>], request: &Request) -> Result<Vec<Bound>, Outside> {
    let own_gpus = gpus::of_tasks(gpus.len() as u32, request)?;
    let laid_out = layout::lay_out(cpus, request, &gpus::numa_nodes(gpus, own_gpus.as_deref(), request));
    let kind = request.cpu_bind.clone().unwrap_or_else(|| default_kind(cpus, request, own_gpus.is_some()));
    let masks = if cpus.is_empty() { vec![Vec::new(); request.tasks] } else { masks(cpus, &kind, &laid_out)? };
    let bound = masks.into_iter().enumerate().map(|(task, mask)| {
        let gpus = match (&own_gpus, &request.gpu_bind) {
            (Some(own_gpus), _) => own_gpus[task].clone(),
            (None, Some(GpuBindKind::Closest)) => gpus::closest(gpus, &mask),
            (None, _) => (0..gpus.len() as u32).collect(),
        };
        Bound { cpus: sorted(mask.iter().map(|cpu| cpu.id)), gpus }
    });
    Ok(bound.collect())
}

/// As in Slurm, tasks are bound to the unit that they fill exactly. Otherwise a task may want the spare CPUs.
fn default_kind(cpus: &[Cpu], request: &Request, has_own_gpus: bool) -> CpuBindKind {
    let Request { tasks, cpus_per_task, .. } = *request;
    let cores_each = cpus_per_task.div_ceil(threads_per_core(cpus));
    let sockets = sorted(cpus.iter().map(|cpu| cpu.socket)).len();
    if tasks * cores_each == cores(cpus).count() {
        CpuBindKind::Cores
    } else if tasks * cpus_per_task == cpus.len() {
        CpuBindKind::Threads
    } else if request.tasks_per_core.is_some() {
        CpuBindKind::Cores
    } else if tasks > 1 && (has_own_gpus || request.gpu_bind == Some(GpuBindKind::Closest)) {
        CpuBindKind::Ldoms
    } else if tasks == sockets || request.tasks_per_socket.is_some() {
        CpuBindKind::Sockets
    } else {
        CpuBindKind::None
    }
}

fn masks(cpus: &[Cpu], kind: &CpuBindKind, laid_out: &[Vec<Cpu>]) -> Result<Vec<Vec<Cpu>>, Outside> {
    let having = |unit: fn(&Cpu) -> u32, ids: &[u32]| -> Vec<Cpu> {
        cpus.iter().filter(|cpu| ids.contains(&unit(cpu))).copied().collect()
    };
    let widened =
        |unit: fn(&Cpu) -> u32| laid_out.iter().map(|own| having(unit, &sorted(own.iter().map(unit)))).collect();
    let listed = |list: &List, name, unit: fn(&Cpu) -> u32| {
        let ids = resolve(list, laid_out.len(), name, &sorted(cpus.iter().map(unit)))?;
        Ok(ids.iter().map(|ids| having(unit, ids)).collect())
    };
    let tasks = 0..laid_out.len();
    Ok(match kind {
        // A node is one board.
        CpuBindKind::None | CpuBindKind::Boards => widened(|_| 0),
        CpuBindKind::Threads => widened(|cpu| cpu.id),
        CpuBindKind::Cores => widened(|cpu| cpu.core),
        CpuBindKind::Sockets => widened(|cpu| cpu.socket),
        CpuBindKind::Ldoms => widened(|cpu| cpu.numa_node),
        CpuBindKind::Rank => tasks.map(|task| vec![cpus[task % cpus.len()]]).collect(),
        CpuBindKind::RankLdom => {
            let nodes = sorted(cpus.iter().map(|cpu| cpu.numa_node));
            tasks.map(|task| having(|cpu| cpu.numa_node, &[nodes[task % nodes.len()]])).collect()
        }
        CpuBindKind::MapCpu(list) | CpuBindKind::MaskCpu(list) => listed(list, "CPU", |cpu| cpu.id)?,
        CpuBindKind::MapLdom(list) | CpuBindKind::MaskLdom(list) => listed(list, "NUMA node", |cpu| cpu.numa_node)?,
    })
}

/// Each task's ids. They are the node's own if the job has them all. Otherwise they count the job's from 0, since
/// nobody knows in advance which part of a shared node a job gets.
fn resolve(list: &List, tasks: usize, kind: &'static str, available: &[u32]) -> Result<Vec<Vec<u32>>, Outside> {
    let entries = (0..tasks).map(|task| list.for_task(task));
    let named = sorted(entries.clone().flatten().copied());
    if named.iter().all(|id| available.contains(id)) {
        return Ok(entries.map(<[u32]>::to_vec).collect());
    }
    let counted = entries.map(|ids| ids.iter().map(|id| available.get(*id as usize).copied()).collect());
    counted.collect::<Option<_>>().ok_or_else(|| Outside { kind, named: ranges(&named), available: ranges(available) })
}
