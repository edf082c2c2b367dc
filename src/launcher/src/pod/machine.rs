//! The CPUs and GPUs that the container really has.

use std::collections::BTreeMap;
use std::fs;

use anyhow::{Context, Result};
use hpcq_protocol::launch::Confinement;
use hpcq_types::IndexSet;
use serde::{Deserialize, Serialize};

use crate::binding::{self, Cpu};
use crate::error::NOT_STARTED;
use crate::job::Job;
use crate::paths::{Paths, read_json, write_json};

const FILE: &str = "machine";

#[derive(Serialize, Deserialize)]
pub struct Machine {
    /// The CPUs that tasks may use, with the threads of a core and the cores of a socket next to each other.
    pub cpus: Vec<Cpu>,
    /// False where nothing pins the container, so that other jobs run on the same CPUs.
    pub owns_cpus: bool,
    /// The NUMA node of each GPU.
    pub gpus: Vec<Option<u32>>,
}

impl Machine {
    /// Looks once, when the job starts, and saves the result: the head grants steps their CPUs by index into it.
    pub fn discover(job: &Job) -> Result<Self> {
        let Job { launch, paths, .. } = job;
        let gpus = (0..launch.node.gpus as usize).map(|gpu| launch.node.gpu_devices.get(gpu)?.numa_node).collect();
        let allowed = IndexSet::from_kernel_list(&allowed(paths, "Cpus")).unwrap_or_default();
        let owns_cpus = launch.node.confinement.is_some() || (1..=u64::from(job.own_cpus())).contains(&allowed.len());
        let cpus = binding::limit_threads(&topology(paths, &allowed), launch.binding.threads_per_core);
        let machine = Self { cpus, owns_cpus, gpus };
        write_json(&paths.shared(FILE), &machine).map(|()| machine)
    }

    pub fn sockets(&self) -> u32 {
        self.cpus.chunk_by(|one, next| one.socket == next.socket).count().max(1) as u32
    }

    pub fn saved(paths: &Paths) -> Result<Self> {
        read_json(&paths.shared(FILE)).context(NOT_STARTED)
    }
}

/// What the container has instead of the plan, or none once it is confined.
pub fn unconfined(paths: &Paths, plan: &Confinement) -> Option<String> {
    let (cpus, mems) = (allowed(paths, "Cpus"), allowed(paths, "Mems"));
    let same = |found: &str, planned: &str| {
        IndexSet::from_kernel_list(found).is_some_and(|found| Some(found) == IndexSet::from_kernel_list(planned))
    };
    let confined = same(&cpus, &plan.cpus) && (plan.mems.is_empty() || same(&mems, &plan.mems));
    (!confined).then(|| format!("CPUs {cpus} and memory nodes {mems}"))
}

/// The `Cpus` or `Mems` that the kernel lets this process use, as a list.
fn allowed(paths: &Paths, kind: &str) -> String {
    let status = fs::read_to_string(paths.path("/proc/self/status")).unwrap_or_default();
    let heading = format!("{kind}_allowed_list:");
    status.lines().find_map(|line| line.strip_prefix(&heading)).unwrap_or_default().trim().to_owned()
}

/// Where sysfs has no topology, as in a sandbox, each CPU is a core of the first socket.
fn topology(paths: &Paths, allowed: &IndexSet) -> Vec<Cpu> {
    let system = paths.path("/sys/devices/system");
    let read = |file: String| IndexSet::from_kernel_list(fs::read_to_string(system.join(file)).ok()?.trim());
    let mut numa_nodes = BTreeMap::new();
    for node in read("node/online".into()).unwrap_or_default() {
        numa_nodes.extend(read(format!("node/node{node}/cpulist")).into_iter().flatten().map(|cpu| (cpu, node)));
    }
    // Core and package ids may repeat or be -1, so a group goes by its first CPU.
    let first = |id: u32, group: &str| read(format!("cpu/cpu{id}/topology/{group}_siblings_list"))?.first();
    let describe = |id: u32| Cpu {
        socket: first(id, "core").unwrap_or(0),
        numa_node: numa_nodes.get(&id).copied().unwrap_or(0),
        core: first(id, "thread").unwrap_or(id),
        id,
    };
    let mut cpus: Vec<_> = allowed.iter().map(describe).collect();
    cpus.sort();
    cpus
}
