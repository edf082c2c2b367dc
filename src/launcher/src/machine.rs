//! The CPUs and GPUs that the container really has.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use hpcq_protocol::launch::Confinement;

use crate::binding::{self, Cpu};
use crate::ids;
use crate::job::Job;
use crate::places::Places;

#[derive(Clone, Debug, Default)]
pub struct Machine {
    /// Those that tasks may use, with the threads of a core and the cores of a socket next to each other.
    pub cpus: Vec<Cpu>,
    /// False where nothing pins the container, so that other jobs run on the same CPUs.
    pub owns_cpus: bool,
    /// The NUMA node of each.
    pub gpus: Vec<Option<u32>>,
}

impl Machine {
    pub fn read(job: &Job, places: &Places) -> Self {
        let launch = &job.launch;
        let gpus = (0..launch.gpus as usize).map(|gpu| launch.gpu_devices.get(gpu)?.numa_node).collect();
        if launch.simulated_cpus {
            return Self { gpus, ..Self::default() };
        }
        let allowed = ids::parse(&allowed(places, "Cpus")).unwrap_or_default();
        let owns_cpus = launch.confinement.is_some() || (1..=job.own_cpus() as usize).contains(&allowed.len());
        let cpus = binding::limit_threads(&topology(places, &allowed), launch.binding.threads_per_core);
        Self { cpus, owns_cpus, gpus }
    }
}

/// What the container has instead of the plan, or none once it is confined.
pub fn unconfined(places: &Places, plan: &Confinement) -> Option<String> {
    let (cpus, mems) = (allowed(places, "Cpus"), allowed(places, "Mems"));
    let same = |found: &str, planned: &str| ids::parse(found).is_some_and(|found| Some(found) == ids::parse(planned));
    let confined = same(&cpus, &plan.cpus) && (plan.mems.is_empty() || same(&mems, &plan.mems));
    (!confined).then(|| format!("CPUs {cpus} and memory nodes {mems}"))
}

fn allowed(places: &Places, kind: &str) -> String {
    let status = fs::read_to_string(places.path("/proc/self/status")).unwrap_or_default();
    let heading = format!("{kind}_allowed_list:");
    status.lines().find_map(|line| line.strip_prefix(&heading)).unwrap_or_default().trim().to_owned()
}

/// Where sysfs is silent, as in a sandbox, each CPU is a core of the first socket.
fn topology(places: &Places, allowed: &BTreeSet<u32>) -> Vec<Cpu> {
    let system = places.path("/sys/devices/system");
    let read = |file: String| ids::parse(&fs::read_to_string(system.join(file)).ok()?);
    let mut numa_nodes = BTreeMap::new();
    for node in read("node/online".into()).unwrap_or_default() {
        numa_nodes.extend(read(format!("node/node{node}/cpulist")).into_iter().flatten().map(|cpu| (cpu, node)));
    }
    // Core and package ids may repeat or be -1, so a group goes by its first CPU.
    let first = |id: u32, group: &str| read(format!("cpu/cpu{id}/topology/{group}_siblings_list"))?.pop_first();
    let describe = |id: &u32| Cpu {
        socket: first(*id, "core").unwrap_or(0),
        numa_node: numa_nodes.get(id).copied().unwrap_or(0),
        core: first(*id, "thread").unwrap_or(*id),
        id: *id,
    };
    let mut cpus: Vec<_> = allowed.iter().map(describe).collect();
    cpus.sort();
    cpus
}
