//! Which CPUs and GPUs each of a node's tasks gets. It does no I/O.

mod gpus;
pub mod memory;
mod request;
#[cfg(test)]
mod tests;
mod threads;

use hpcq_types::IndexSet;
use hpcq_types::binding::{CpuBindKind, GpuBindKind, List};

pub use self::request::{Cpu, Request, limit_threads, threads_per_core};
use self::request::{Outside, cores, resolve};

/// What one task is bound to.
#[derive(Clone, Debug, PartialEq)]
pub struct Bound {
    /// Rising. Empty when no CPU is known.
    pub cpus: Vec<u32>,
    /// Indexes into the list of GPUs.
    pub gpus: IndexSet,
}

/// `cpus` are sorted, and `gpus` holds each GPU's NUMA node. No task ever gets a CPU or GPU outside them.
pub fn bind(cpus: &[Cpu], gpus: &[Option<u32>], request: &Request) -> Result<Vec<Bound>, Outside> {
    let own_gpus = gpus::of_tasks(gpus.len() as u32, request)?;
    let assigned = threads::assign(cpus, request, &gpus::numa_nodes(gpus, own_gpus.as_deref(), request));
    let kind = request.cpu_bind.clone().unwrap_or_else(|| default_kind(cpus, request, own_gpus.is_some()));
    let masks = if cpus.is_empty() { vec![Vec::new(); request.tasks] } else { masks(cpus, &kind, &assigned)? };
    let bound = masks.into_iter().enumerate().map(|(task, mask)| {
        let gpus = match (&own_gpus, &request.gpu_bind) {
            (Some(own_gpus), _) => own_gpus[task].clone(),
            (None, Some(GpuBindKind::Closest)) => gpus::closest(gpus, &mask),
            (None, _) => (0..gpus.len() as u32).collect(),
        };
        Bound { cpus: ids(&mask, |cpu| cpu.id).iter().collect(), gpus }
    });
    Ok(bound.collect())
}

/// As in Slurm, tasks are bound to the unit that they fill exactly. Otherwise a task may want the spare CPUs.
fn default_kind(cpus: &[Cpu], request: &Request, has_own_gpus: bool) -> CpuBindKind {
    let Request { tasks, cpus_per_task, .. } = *request;
    let cores_each = cpus_per_task.div_ceil(threads_per_core(cpus));
    let sockets = ids(cpus, |cpu| cpu.socket).len() as usize;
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

/// The CPUs that each task may run on: its threads widened to the unit of binding, or those that a list names.
fn masks(cpus: &[Cpu], kind: &CpuBindKind, assigned: &[Vec<Cpu>]) -> Result<Vec<Vec<Cpu>>, Outside> {
    let having = |unit: fn(&Cpu) -> u32, ids: &IndexSet| -> Vec<Cpu> {
        cpus.iter().filter(|cpu| ids.contains(unit(cpu))).copied().collect()
    };
    let widened = |unit: fn(&Cpu) -> u32| assigned.iter().map(|own| having(unit, &ids(own, unit))).collect();
    let listed = |list: &List, name, unit: fn(&Cpu) -> u32| {
        let of_tasks = resolve(list, assigned.len(), name, &ids(cpus, unit))?;
        Ok(of_tasks.iter().map(|ids| having(unit, ids)).collect())
    };
    let tasks = 0..assigned.len();
    Ok(match kind {
        // A node is one board.
        CpuBindKind::None | CpuBindKind::Boards => widened(|_| 0),
        CpuBindKind::Threads => widened(|cpu| cpu.id),
        CpuBindKind::Cores => widened(|cpu| cpu.core),
        CpuBindKind::Sockets => widened(|cpu| cpu.socket),
        CpuBindKind::Ldoms => widened(|cpu| cpu.numa_node),
        CpuBindKind::Rank => tasks.map(|task| vec![cpus[task % cpus.len()]]).collect(),
        CpuBindKind::RankLdom => {
            let nodes = Vec::from_iter(ids(cpus, |cpu| cpu.numa_node));
            tasks.map(|task| having(|cpu| cpu.numa_node, &[nodes[task % nodes.len()]].into())).collect()
        }
        CpuBindKind::MapCpu(list) | CpuBindKind::MaskCpu(list) => listed(list, "CPU", |cpu| cpu.id)?,
        CpuBindKind::MapLdom(list) | CpuBindKind::MaskLdom(list) => listed(list, "NUMA node", |cpu| cpu.numa_node)?,
    })
}

/// The sockets, cores or other units that these CPUs are in.
fn ids(cpus: &[Cpu], unit: fn(&Cpu) -> u32) -> IndexSet {
    cpus.iter().map(unit).collect()
}
