//! Turns options into what the head is asked for, and its grant into each node's layout.

use std::ffi::OsString;
use std::net::IpAddr;
use std::path::Path;
use std::{env, fs};

use hpcq_protocol::launch::Binding;
use hpcq_slurm::in_job::CommandLine;
use hpcq_slurm::options::{Nodes, Setting, Settings, Value};
use hpcq_slurm::request;
use hpcq_types::distribution::{Distribution, OverNodes};
use hpcq_types::{bytes, counts, hostlist};

use super::{Error, complain};
use crate::container;
use crate::environment::job_variables::typed_cpus_per_task;
use crate::job::{Job, Part};
use crate::step::layout::{self, NodeLayout};
use crate::step::request::{Gpus, Grant, NodeGrant, StepRequest};

/// What the various `mpirun`s start on each node. These place and bind the real tasks, so they get the whole node.
const MPI_DAEMONS: [&str; 4] = ["orted", "prted", "hydra_pmi_proxy", "hydra_bstrap_proxy"];

/// The step's tasks in one part of the job.
pub struct StepPart {
    pub request: StepRequest,
    pub command: Vec<OsString>,
    /// The same, after whatever must run first.
    pub command_line: Vec<OsString>,
    pub is_mpi_daemon: bool,
    binding: Binding,
    distribution: Distribution,
    cpus_per_task: Option<u32>,
}

pub struct Placed<'a> {
    /// In [`Job::nodes`].
    pub node: usize,
    pub part: &'a StepPart,
    pub layout: NodeLayout,
}

/// What `--nodelist` and `--exclude` name. They are read once for all parts, since either may be a pipe.
struct NodeLists {
    listed: Vec<String>,
    excluded: Vec<String>,
}

impl NodeLists {
    fn read(settings: &Settings) -> Result<Self, String> {
        let hosts = |key| match settings.get(key) {
            Some(list) => request::hosts(list.text(), false, &read_file)
                .map_err(|cause| format!("--{}: {cause}", list.option.long)),
            None => Ok(Vec::new()),
        };
        Ok(Self { listed: hosts("nodeList")?, excluded: hosts("excludeNodes")? })
    }
}

fn read_file(path: &str) -> Result<String, String> {
    fs::read_to_string(path).map_err(|error| error.to_string())
}

pub fn parts(line: &CommandLine, job: &Job) -> Result<Vec<StepPart>, Error> {
    let (mut parts, mut used) = (Vec::new(), Vec::new());
    for (own, (settings, command)) in (0..).zip(&line.components) {
        let chosen = match settings.last_of(&["het-group", "pack-group"]) {
            Some(Setting { value: Value::List(indexes), .. }) => indexes.iter().filter_map(Value::as_u64).collect(),
            _ => vec![own],
        };
        let lists = NodeLists::read(settings).map_err(Error::Usage)?;
        for index in chosen {
            let Some(part) = job.parts.get(index as usize).filter(|_| !used.contains(&index)) else {
                let last = job.parts.len() - 1;
                return Err(Error::Usage(format!(
                    "--het-group={index}: a step can use each of the parts 0 to {last} once"
                )));
            };
            used.push(index);
            parts.push(in_part(settings, &lists, command.iter().map(bytes::to_os).collect(), job, part)?);
        }
    }
    Ok(parts)
}

fn in_part(
    settings: &Settings,
    lists: &NodeLists,
    command: Vec<OsString>,
    job: &Job,
    part: &Part,
) -> Result<StepPart, Error> {
    let program = command.first().and_then(|program| Path::new(program).file_name());
    let is_mpi_daemon = MPI_DAEMONS.iter().any(|daemon| program.is_some_and(|program| program == *daemon));
    let binding = match is_mpi_daemon {
        true => Binding { cpu_bind: Some("none".into()), ..Binding::default() },
        false => binding(settings, &job.launch.binding)?,
    };
    let distribution: Distribution = layout::parse("distribution", &binding.distribution)?;
    let arbitrary = distribution.nodes == Some(OverNodes::Arbitrary);
    let (candidates, required) = choose_nodes(settings, lists, arbitrary, job, part).map_err(Error::Usage)?;

    let nodes = match settings.get("nodes") {
        Some(&Setting { value: Value::Nodes(Nodes { least, most }), .. }) => Some((least as u32, most as u32)),
        _ => None,
    };
    let (tasks, tasks_per_node) = (settings.count("tasks"), settings.count("tasksPerNode"));
    if let Some(((nodes, _), tasks)) = nodes.zip(tasks).filter(|((nodes, _), tasks)| nodes > tasks) {
        complain(format_args!("warning: can't run {tasks} processes on {nodes} nodes, setting nnodes to {tasks}"));
    }
    let gpus_of_job = part.asked.gpus_per_task.map(Gpus::PerTask);
    let mut request = StepRequest {
        candidates,
        required,
        arbitrary,
        nodes,
        tasks,
        tasks_per_node,
        threads_per_core: layout::threads_per_core(&binding),
        gpus: gpus(settings).or(gpus_of_job.filter(|_| !is_mpi_daemon)).unwrap_or_default(),
        pack: distribution.pack == Some(true),
        overlap: settings.has("overlap") || settings.has("external-launcher") || is_mpi_daemon,
        overcommit: settings.has("overcommit"),
        ..StepRequest::default()
    };

    let cpus_key = settings.last_of(&["cpusPerTask", "cpus-per-gpu"]).map(|setting| setting.option.key);
    let given_cpus = settings.count("cpusPerTask").filter(|_| cpus_key == Some("cpusPerTask"));
    let own_cpus = match settings.count("cpus-per-gpu").filter(|_| given_cpus.is_none()) {
        Some(each) => Some(cpus_for_gpus(each, gpus(settings).or(gpus_of_job), &request, job, part)?),
        None => given_cpus,
    };
    let cpus_per_task = own_cpus.or(part.asked.cpus_per_task);
    request.cpus_per_task = cpus_per_task.unwrap_or(1);
    request.exact = match settings.last_of(&["exact", "exclusive", "whole"]) {
        _ if is_mpi_daemon => false,
        Some(setting) => setting.option.key != "whole" && setting.is_on(),
        None => own_cpus.is_some(),
    };

    // A job of whole nodes that gave no count of tasks has as many as its CPUs allow, once a task's size is known.
    let is_open = job.launch.exclusive && !part.asked.has_task_count() && !is_mpi_daemon && !arbitrary;
    let has_count = tasks.or(tasks_per_node).is_some() || matches!(request.gpus, Gpus::PerTask(_));
    if let Some(each) = given_cpus.or(typed_cpus_per_task(job, &part.asked)).filter(|_| is_open && !has_count) {
        let fitting = request.candidates.iter().map(|node| job.usable_cpus[*node] / each.max(1)).min();
        request.tasks_per_node = fitting.filter(|tasks| *tasks > 0);
    }
    let command = find_program(command);
    let command_line = container::around(settings, job, command.clone())?;
    Ok(StepPart { request, command, command_line, is_mpi_daemon, binding, distribution, cpus_per_task })
}

/// The nodes that the step may use, and those that it must.
fn choose_nodes(
    settings: &Settings,
    lists: &NodeLists,
    arbitrary: bool,
    job: &Job,
    part: &Part,
) -> Result<(Vec<usize>, Vec<usize>), String> {
    let mut listed = lists.listed.clone();
    if let Some(file) = env::var("SLURM_HOSTFILE").ok().filter(|_| arbitrary && listed.is_empty()) {
        listed = request::hosts(&Path::new(".").join(file).to_string_lossy(), true, &read_file)?;
    }
    let index_of = |name: &String| {
        let found = part.nodes.clone().find(|node| job.nodes[*node] == *name);
        let nodes = || hostlist::compress(&job.nodes[part.nodes.clone()]);
        found.ok_or_else(|| format!("{name} is not among the job's nodes, {}", nodes()))
    };
    let mut required: Vec<_> = listed.iter().map(index_of).collect::<Result<_, _>>()?;
    if arbitrary {
        let tasks = settings.count("tasks").map_or(required.len().max(1), |tasks| tasks as usize);
        if required.len() < tasks {
            return Err("an arbitrary distribution needs --nodelist to name a node for each task".into());
        }
        required.truncate(tasks);
    }
    let candidates = part.nodes.clone().skip(settings.count("relative").unwrap_or(0) as usize);
    let candidates: Vec<_> = candidates.filter(|node| !lists.excluded.contains(&job.nodes[*node])).collect();
    match required.iter().find(|node| !candidates.contains(node)) {
        Some(node) => Err(format!("{} is both asked for and left out", job.nodes[*node])),
        None => Ok((candidates, required)),
    }
}

fn gpus(settings: &Settings) -> Option<Gpus> {
    let key = settings.last_of(&["gpus", "gpus-per-task", "gpus-per-node"])?.option.key;
    settings.count(key).map(match key {
        "gpus" => Gpus::Total,
        "gpus-per-task" => Gpus::PerTask,
        _ => Gpus::PerNode,
    })
}

/// `--cpus-per-gpu` as CPUs for each task. A step that names no GPUs counts the job's.
fn cpus_for_gpus(each: u32, gpus: Option<Gpus>, step: &StepRequest, job: &Job, part: &Part) -> Result<u32, Error> {
    let of_job = &job.tasks[part.nodes.clone()];
    let nodes = step.nodes.map_or(of_job.len() as u32, |(fewest, _)| fewest);
    let on_a_node = step.tasks_per_node.or(step.tasks.map(|tasks| tasks.div_ceil(nodes))).unwrap_or(of_job[0]);
    let (gpus, tasks) = match gpus.unwrap_or_default() {
        Gpus::PerTask(gpus) => (gpus, 1),
        Gpus::Total(gpus) => (gpus, step.tasks.unwrap_or(on_a_node.saturating_mul(nodes))),
        Gpus::PerNode(gpus) => (gpus, on_a_node),
        Gpus::Shared => (job.launch.node.gpus, on_a_node),
    };
    match gpus {
        0 => Err(Error::Usage("--cpus-per-gpu needs GPUs to count; use --cpus-per-task".into())),
        _ => Ok((gpus.saturating_mul(each) / tasks.max(1)).max(1)),
    }
}

/// The job's binding, with each field that the step has an option for replaced.
fn binding(settings: &Settings, of_job: &Binding) -> Result<Binding, Error> {
    // Each node applies the job's own limit on threads.
    let inherited = Binding { threads_per_core: None, ..of_job.clone() };
    let mut binding = settings.laid_over(&inherited).map_err(|error| Error::Usage(error.to_string()))?;
    // `verbose` alone keeps the job's way to bind.
    if let (Some(own @ ("verbose" | "quiet")), Some(of_job)) = (settings.text("cpuBind"), inherited.cpu_bind) {
        binding.cpu_bind = Some(format!("{of_job},{own}"));
    }
    Ok(binding)
}

/// As in Slurm, a program that is not on PATH may be in the current directory.
fn find_program(mut command: Vec<OsString>) -> Vec<OsString> {
    if let Some(program) = command.first_mut()
        && Path::new(program).is_file()
        && !program.as_encoded_bytes().contains(&b'/')
        && !env::split_paths(&env::var_os("PATH").unwrap_or_default())
            .any(|directory| directory.join(&*program).is_file())
    {
        *program = Path::new(".").join(&*program).into();
    }
    command
}

pub fn place<'a>(parts: &'a [StepPart], grant: Grant, job: &Job, origin: IpAddr) -> Vec<Placed<'a>> {
    let names: Vec<_> = grant.parts.iter().flatten().filter_map(|granted| job.nodes.get(granted.node)).collect();
    let tasks: Vec<_> = grant.parts.iter().flatten().map(|granted| granted.tasks).collect();
    let (node_list, tasks_per_node) = (hostlist::compress(&names), counts::compress(&tasks));
    let mut placed = Vec::new();
    for (part, granted) in parts.iter().zip(grant.parts) {
        let first: u32 = tasks[..placed.len()].iter().sum();
        for (ranks, NodeGrant { node, cpus, gpus, .. }) in ranks(part, &granted).into_iter().zip(granted) {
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
                cpus: Some(cpus),
                gpus,
            };
            placed.push(Placed { node, part, layout });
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
