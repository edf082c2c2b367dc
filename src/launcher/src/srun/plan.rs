//! Turns options into what the head is asked for, and its grant into each node's layout.

use std::ffi::OsString;
use std::net::IpAddr;
use std::path::Path;

use hpcq_protocol::launch::Binding;
use hpcq_slurm::in_job::CommandLine;
use hpcq_slurm::in_job::multi_prog::Programs;
use hpcq_slurm::options::{Error, Origin, Setting, Settings, Value};
use hpcq_types::distribution::{Distribution, OverNodes};
use hpcq_types::{bytes, counts, hostlist};

use super::nodes::NodeLists;
use super::programs;
use super::size::{Size, Sizing};
use crate::error::Result;
use crate::job::{Job, Part};
use crate::pod::machine::Machine;
use crate::step::layout::{self, NodeLayout};
use crate::step::request::{Gpus, Grant, Memory, NodeGrant, StepRequest, TaskCount};

/// What the various `mpirun`s start on each node. These place and bind the real tasks, so they get the whole node.
const MPI_DAEMONS: [&str; 4] = ["orted", "prted", "hydra_pmi_proxy", "hydra_bstrap_proxy"];

/// The step's tasks in one part of the job.
pub struct StepPart<'a> {
    pub settings: &'a Settings,
    pub request: StepRequest,
    pub command: Vec<OsString>,
    /// What the first word of the command names, under `--multi-prog`.
    pub programs: Option<Programs>,
    pub is_mpi_daemon: bool,
    binding: Binding,
    distribution: Distribution,
    cpus_per_task: Option<u32>,
}

pub struct Placed<'a> {
    /// In [`Job::nodes`].
    pub node: usize,
    pub part: &'a StepPart<'a>,
    pub layout: NodeLayout,
    pub mebibytes: Option<u64>,
}

pub fn parts<'a>(line: &'a CommandLine, job: &Job, warnings: &mut Vec<String>) -> Result<Vec<StepPart<'a>>> {
    let (mut parts, mut used) = (Vec::new(), Vec::new());
    for (own, (settings, command)) in (0..).zip(&line.components) {
        let chosen = match settings.last_of(&["het-group", "pack-group"]) {
            Some(Setting { value: Value::List(indexes), .. }) => indexes.iter().filter_map(Value::as_u64).collect(),
            _ => vec![own],
        };
        let lists = NodeLists::read(settings)?;
        for index in chosen {
            let Some(part) = job.parts.get(index as usize).filter(|_| !used.contains(&index)) else {
                let advice =
                    format!("--het-group={index}: a step can use each of the parts 0 to {} once", job.parts.len() - 1);
                return Err(Error::new(
                    "error: Attempt to run a job step with het group value outside the job",
                    advice,
                )
                .into());
            };
            used.push(index);
            parts.push(in_part(settings, &lists, command.iter().map(bytes::to_os).collect(), (job, part), warnings)?);
        }
    }
    Ok(parts)
}

fn in_part<'a>(
    settings: &'a Settings,
    lists: &NodeLists,
    command: Vec<OsString>,
    (job, part): (&Job, &Part),
    warnings: &mut Vec<String>,
) -> Result<StepPart<'a>> {
    let program = command.first().and_then(|program| Path::new(program).file_name());
    let is_mpi_daemon = MPI_DAEMONS.iter().any(|daemon| program.is_some_and(|program| program == *daemon));
    let binding = match is_mpi_daemon {
        true => Binding { cpu_bind: Some("none".into()), ..Binding::default() },
        false => binding(settings, &job.launch.binding)?,
    };
    let distribution: Distribution = layout::parse("distribution", &binding.distribution)?;
    let arbitrary = distribution.nodes == Some(OverNodes::Arbitrary);
    let chosen = lists.choose(settings, arbitrary, job, part)?;
    let programs =
        command.first().filter(|_| settings.has("multi-prog")).map(|file| programs::read_list(file)).transpose()?;
    let sockets =
        settings.get("gpus-per-socket").and_then(|_| Machine::saved(&job.paths).ok()).map_or(1, |it| it.sockets());
    let (open_nodes, implied_tasks) =
        (chosen.candidates.len() as u32, programs.as_ref().and_then(Programs::task_count));
    let Size { mut request, cpus_per_task } =
        Sizing { settings, job, part, open_nodes, implied_tasks, sockets }.size(warnings)?;
    if distribution.pack == Some(true) && settings.get("nodes").is_none_or(|nodes| nodes.origin != Origin::CommandLine)
    {
        let usual = job.tasks[part.nodes.clone()].iter().sum();
        request.tasks = if request.tasks == TaskCount::Planned { TaskCount::Total(usual) } else { request.tasks };
        request.nodes.0 = 1;
    }
    if arbitrary {
        request.tasks = TaskCount::Total(chosen.required.len() as u32);
    } else {
        chosen.check_count(request.nodes.0, settings, part)?;
    }
    if is_mpi_daemon {
        request = StepRequest { gpus: Gpus::Shared, memory: Memory::Shared, exact: false, overlap: true, ..request };
    }
    let request = StepRequest {
        candidates: chosen.candidates,
        required: chosen.required,
        arbitrary,
        threads_per_core: layout::threads_per_core(&binding),
        tasks_per_core: settings.count("tasksPerCore"),
        plane: if let Some(OverNodes::Plane(size)) = distribution.nodes { Some(size) } else { None },
        pack: distribution.pack == Some(true),
        ..request
    };
    let command = if programs.is_some() { command } else { programs::find(command) };
    Ok(StepPart { settings, request, command, programs, is_mpi_daemon, binding, distribution, cpus_per_task })
}

/// The job's binding, with each field that the step has an option for replaced.
fn binding(settings: &Settings, of_job: &Binding) -> Result<Binding> {
    // Each node applies the job's own limit on threads.
    let mut inherited = Binding { threads_per_core: None, ..of_job.clone() };
    if let Some(each) = settings.count("ntasks-per-gpu") {
        inherited.gpu_bind = Some(format!("single:{each}"));
    }
    let mut binding = settings.laid_over(&inherited)?;
    // `verbose` alone keeps the job's way to bind.
    if let (Some(own @ ("verbose" | "quiet")), Some(of_job)) = (settings.text("cpuBind"), inherited.cpu_bind) {
        binding.cpu_bind = Some(format!("{of_job},{own}"));
    }
    Ok(binding)
}

pub fn place<'a>(parts: &'a [StepPart], grant: Grant, job: &Job, origin: IpAddr) -> Vec<Placed<'a>> {
    let names: Vec<_> = grant.parts.iter().flatten().filter_map(|granted| job.nodes.get(granted.node)).collect();
    let tasks: Vec<_> = grant.parts.iter().flatten().map(|granted| granted.tasks).collect();
    let (node_list, tasks_per_node) = (hostlist::compress(&names), counts::compress(&tasks));
    let mut placed = Vec::new();
    for (part, granted) in parts.iter().zip(grant.parts) {
        let first: u32 = tasks[..placed.len()].iter().sum();
        for (ranks, NodeGrant { node, cpus, gpus, mebibytes, .. }) in ranks(part, &granted).into_iter().zip(granted) {
            let layout = NodeLayout {
                step: grant.step,
                node_list: node_list.clone(),
                tasks_per_node: tasks_per_node.clone(),
                node_count: tasks.len(),
                task_count: tasks.iter().sum(),
                origin,
                node_id: placed.len(),
                ranks: ranks.into_iter().map(|rank| first + rank).collect(),
                cpus_per_task: part.cpus_per_task,
                gpus_per_task: if let Gpus::PerTask(gpus @ 1..) = part.request.gpus { Some(gpus) } else { None },
                binding: part.binding.clone(),
                memory_bind: part.settings.text("mem-bind").map(String::from),
                cpus: Some(cpus),
                gpus,
            };
            placed.push(Placed { node, part, layout, mebibytes });
        }
    }
    placed
}

fn ranks(part: &StepPart, granted: &[NodeGrant]) -> Vec<Vec<u32>> {
    if !part.request.arbitrary {
        return part.distribution.ranks(&Vec::from_iter(granted.iter().map(|granted| granted.tasks)));
    }
    let listed =
        |node| (0..).zip(&part.request.required).filter(move |(_, listed)| **listed == node).map(|(rank, _)| rank);
    granted.iter().map(|granted| listed(granted.node).collect()).collect()
}
