//! One node's part in a step, and from that each task's CPUs, GPUs and variables.

use std::ffi::OsString;
use std::fmt::Display;
use std::net::IpAddr;
use std::str::FromStr;

use anyhow::anyhow;
use hpcq_launcher::inheritance;
use hpcq_protocol::launch::Binding;
use hpcq_types::binding::{CpuBind, CpuBindKind, GpuBind, GpuBindKind, MemoryBind, format_mask};
use hpcq_types::distribution::{Distribution, OverNodes};
use hpcq_types::{counts, hostlist};
use serde::{Deserialize, Serialize};

use crate::binding::{self, Bound, Cpu, Request};
use crate::environment::{Variables, comma_list, job_variables};
use crate::error::Result;
use crate::job::Job;
use crate::pod::etc;
use crate::pod::machine::Machine;
use crate::tasks::exec::TaskSetup;

const CANNOT_BIND: &str = "cannot bind the tasks";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct NodeLayout {
    pub step: u32,
    pub node_list: String,
    pub tasks_per_node: String,
    pub node_count: usize,
    pub task_count: u32,
    /// Where the step was started.
    pub origin: IpAddr,
    /// This node's index in the step.
    pub node_id: usize,
    pub ranks: Vec<u32>,
    pub cpus_per_task: Option<u32>,
    pub gpus_per_task: Option<u32>,
    pub binding: Binding,
    pub memory_bind: Option<String>,
    /// Indexes into [`Machine::cpus`]. None means all.
    pub cpus: Option<Vec<u32>>,
    /// Indexes into [`Machine::gpus`]. None means all.
    pub gpus: Option<Vec<u32>>,
}

#[derive(Clone, Debug, Default)]
pub struct Task {
    /// None for the script.
    pub rank: Option<u32>,
    /// They go on top of the job's.
    pub variables: Variables,
    pub setup: TaskSetup,
    /// Its own, in place of the one that all tasks share.
    pub command: Option<Vec<OsString>>,
}

/// Reads an option in Slurm's form.
pub fn parse<T: FromStr<Err: Display> + Default>(name: &str, text: &Option<String>) -> Result<T> {
    let parsed = text.as_deref().map(str::parse).transpose();
    Ok(parsed.map_err(|error: T::Err| anyhow!("{CANNOT_BIND}: {name}: {error}"))?.unwrap_or_default())
}

/// Each rank's node, in a job that has an arbitrary distribution.
pub fn arbitrary_nodes(job: &Job) -> Vec<String> {
    let list = job.launch.option_variables.get("SLURM_ARBITRARY_NODELIST");
    list.and_then(|list| hostlist::expand(list).ok()).unwrap_or_default()
}

/// Each node's ranks when the whole job is one step. The parts of a heterogeneous job follow one another.
pub fn ranks_of_command(job: &Job) -> Result<Vec<Vec<u32>>> {
    let distribution: Distribution = parse("distribution", &job.launch.binding.distribution)?;
    let listed = arbitrary_nodes(job);
    if distribution.nodes == Some(OverNodes::Arbitrary) && !listed.is_empty() {
        let ranks_on = |node| (0..).zip(&listed).filter(|(_, name)| *name == node).map(|(rank, _)| rank).collect();
        return Ok(job.nodes.iter().map(ranks_on).collect());
    }
    let of_part = job.parts.iter().flat_map(|part| {
        let first: u32 = job.tasks[..part.nodes.start].iter().sum();
        let ranks = distribution.ranks(&job.tasks[part.nodes.clone()]);
        ranks.into_iter().map(move |ranks| ranks.into_iter().map(|rank| first + rank).collect())
    });
    Ok(of_part.collect())
}

impl NodeLayout {
    /// For a job that has a command instead of a script, and so is one step.
    pub fn of_command(job: &Job, ranks: Vec<u32>, origin: IpAddr) -> Self {
        let asked = &job.own_part().asked;
        Self {
            step: 0,
            node_list: hostlist::compress(&job.nodes),
            tasks_per_node: counts::compress(&job.tasks),
            node_count: job.nodes.len(),
            task_count: job.tasks.iter().sum(),
            origin,
            node_id: job.own_rank(),
            ranks,
            cpus_per_task: asked.cpus_per_task,
            gpus_per_task: asked.gpus_per_task,
            binding: job.launch.binding.clone(),
            memory_bind: job.launch.variables.get("SLURM_MEM_BIND").cloned(),
            cpus: None,
            gpus: None,
        }
    }

    pub fn tasks(&self, job: &Job, machine: &Machine) -> Result<Vec<Task>> {
        let asked: CpuBind = parse("cpu-bind", &self.binding.cpu_bind)?;
        let of_site: CpuBind = parse("the site's cpu-bind", &self.binding.default_cpu_bind)?;
        let gpu_bind: GpuBind = parse("gpu-bind", &self.binding.gpu_bind)?;
        let memory_bind: MemoryBind = parse("mem-bind", &self.memory_bind)?;
        let hint = self.binding.hint.as_deref();
        let hinted = match hint {
            Some("compute_bound" | "memory_bound") => Some(CpuBindKind::Cores),
            Some("multithread") => Some(CpuBindKind::Threads),
            _ => None,
        };
        let request = Request {
            tasks: self.ranks.len(),
            cpus_per_task: self.cpus_per_task.unwrap_or(1) as usize,
            cpu_bind: asked.kind.clone().or(hinted).or(of_site.kind),
            gpu_bind: gpu_bind.kind.or(self.gpus_per_task.map(GpuBindKind::PerTask)),
            distribution: parse("distribution", &self.binding.distribution)?,
            tasks_per_core: self.binding.tasks_per_core,
            tasks_per_socket: self.binding.tasks_per_socket,
        };
        let threads = threads_per_core(&self.binding);
        let cpus = binding::limit_threads(&self.cpus(machine, asked.kind.as_ref()), threads);
        let gpus = self.gpus.clone().unwrap_or_else(|| (0..job.launch.node.gpus).collect());
        let gpu_nodes: Vec<_> = gpus.iter().map(|gpu| *machine.gpus.get(*gpu as usize)?).collect();
        let bound = binding::bind(&cpus, &gpu_nodes, &request).map_err(|error| anyhow!("{CANNOT_BIND}: {error}"))?;

        let verbose = asked.verbose || of_site.verbose;
        let is_bound = !cpus.is_empty() && request.cpu_bind != Some(CpuBindKind::None);
        let mut common = self.variables(job);
        set_cpu_bind(&mut common, verbose, is_bound.then_some(&bound));
        self.memory_bind.iter().for_each(|_| set_memory_bind(&mut common, &memory_bind));
        let has_gpus = job.launch.node.gpus > 0;
        common.set_if("SLURM_GPUS_ON_NODE", has_gpus.then_some(gpus.len()));
        let unmet = cpus.is_empty() && asked.kind.is_some_and(|kind| kind != CpuBindKind::None);
        let cause = "the node gives jobs no CPUs of their own";
        let unbound = unmet.then(|| format!("hpcq: warning: tasks on {} are not bound: {cause}", job.own_node));
        let task = |(local_id, (rank, bound)): (usize, (&u32, Bound))| {
            let mut variables = common.clone();
            variables.set("SLURM_PROCID", rank);
            variables.set("SLURM_LOCALID", local_id);
            let own_gpus: Vec<_> = bound.gpus.iter().map(|gpu| gpus[gpu as usize]).collect();
            job_variables::set_visible_gpus(&mut variables, job, &own_gpus);
            variables.set_if("SLURM_STEP_GPUS", has_gpus.then(|| job_variables::gpu_indexes(job, &own_gpus)));
            let who = format!("{}, task {rank:2} {local_id:2}", job.own_node);
            let numa_nodes = binding::memory::numa_nodes(&memory_bind, local_id, &bound.cpus, &machine.cpus);
            let notes = [
                memory_bind
                    .bind
                    .verbose
                    .then(|| format!("mem-bind - {who} [{{pid}}]: mask {} set", format_mask(&numa_nodes))),
                unbound.clone().filter(|_| local_id == 0),
                verbose.then(|| match is_bound {
                    true => format!("cpu-bind=MASK - {who} [{{pid}}]: mask {} set", format_mask(&bound.cpus)),
                    false => format!("cpu-bind=NONE - {who} [{{pid}}]: not bound"),
                }),
                gpu_bind.verbose.then(|| format!("gpu-bind - {who} [{{pid}}]: GPUs {}", comma_list(&own_gpus))),
            ];
            let notes = notes.into_iter().flatten().collect();
            let setup = TaskSetup {
                cpus: bound.cpus,
                numa_nodes,
                prefers_numa_node: memory_bind.prefer,
                notes,
                ..TaskSetup::default()
            };
            Task { rank: Some(*rank), variables, setup, command: None }
        };
        Ok(self.ranks.iter().zip(bound).enumerate().map(task).collect())
    }

    /// The CPUs to bind among. Where jobs share their CPUs, every job would pick the same ones, so there tasks are
    /// bound only if the user lists CPUs.
    fn cpus(&self, machine: &Machine, asked: Option<&CpuBindKind>) -> Vec<Cpu> {
        use CpuBindKind::{MapCpu, MapLdom, MaskCpu, MaskLdom};
        match (&self.cpus, machine.owns_cpus) {
            _ if matches!(asked, Some(MapCpu(_) | MaskCpu(_) | MapLdom(_) | MaskLdom(_))) => machine.cpus.clone(),
            (_, false) => Vec::new(),
            (None, true) => machine.cpus.clone(),
            (Some(indexes), true) => {
                indexes.iter().filter_map(|index| machine.cpus.get(*index as usize)).copied().collect()
            }
        }
    }

    fn variables(&self, job: &Job) -> Variables {
        let (mut variables, usable) = (Variables::default(), job.usable_cpus[job.own_rank()] as usize);
        variables.set_each(&["SLURM_NTASKS", "SLURM_NPROCS", "SLURM_STEP_NUM_TASKS"], self.task_count);
        // An mpirun that a task starts reads this list together with the two counts below.
        variables.set_each(&["SLURM_NODELIST", "SLURM_STEP_NODELIST"], &self.node_list);
        variables.set_each(&["SLURM_NNODES", "SLURM_STEP_NUM_NODES"], self.node_count);
        variables.set("SLURM_NODEID", self.node_id);
        variables.set_each(&["SLURM_TASKS_PER_NODE", "SLURM_STEP_TASKS_PER_NODE"], &self.tasks_per_node);
        job_variables::set_per_task(&mut variables, self.cpus_per_task, self.gpus_per_task);
        variables.set_if("SLURM_CPUS_ON_NODE", self.cpus.as_ref().map(Vec::len).filter(|count| *count < usable));
        variables.set_each(&["SLURM_STEP_ID", "SLURM_STEPID"], self.step);
        // With at most one task on each node, block and cyclic are the same order, and Slurm calls it cyclic.
        let is_sparse = self.task_count as usize <= self.node_count && self.cpus_per_task.is_none();
        let usual = if is_sparse { "cyclic" } else { "block" };
        job_variables::set_distribution(&mut variables, self.binding.distribution.as_deref().unwrap_or(usual));
        variables.set_each(&["SLURM_SRUN_COMM_HOST", "SLURM_LAUNCH_NODE_IPADDR"], self.origin);
        variables.set("SLURM_JOB_GROUP", etc::primary_group(&job.launch.user, &job.launch.groups));
        variables.set("SLURM_GTIDS", comma_list(&self.ranks));
        variables.set("SLURM_UMASK", format!("{:04o}", inheritance::umask()));
        variables
    }
}

/// Every hint but `multithread` means one thread of each core.
pub fn threads_per_core(binding: &Binding) -> Option<u32> {
    binding.threads_per_core.or(binding.hint.as_deref().filter(|hint| *hint != "multithread").map(|_| 1))
}

fn set_cpu_bind(variables: &mut Variables, verbose: bool, bound: Option<&Vec<Bound>>) {
    let verbosity = if verbose { "verbose" } else { "quiet" };
    let kind = if bound.is_some() { "mask_cpu:" } else { "none" };
    let list = comma_list(bound.into_iter().flatten().map(|bound| format_mask(&bound.cpus)));
    variables.set("SLURM_CPU_BIND", format!("{verbosity},{kind}{list}"));
    variables.set("SLURM_CPU_BIND_VERBOSE", verbosity);
    variables.set("SLURM_CPU_BIND_TYPE", kind);
    variables.set("SLURM_CPU_BIND_LIST", list);
}

fn set_memory_bind(variables: &mut Variables, asked: &MemoryBind) {
    let (verbosity, kind) =
        (if asked.bind.verbose { "verbose" } else { "quiet" }, asked.bind.kind.clone().unwrap_or_default().to_string());
    let (name, list) = kind.split_at(kind.find(':').map_or(kind.len(), |colon| colon + 1));
    variables.set("SLURM_MEM_BIND", format!("{verbosity},{}{kind}", if asked.prefer { "prefer," } else { "" }));
    variables.set("SLURM_MEM_BIND_VERBOSE", verbosity);
    variables.set("SLURM_MEM_BIND_TYPE", name);
    variables.set("SLURM_MEM_BIND_LIST", list);
    variables.set_if("SLURM_MEM_BIND_PREFER", asked.prefer.then_some("prefer"));
}
