//! Turns options into what the head is asked for, and its grant into each node's layout.

use std::env;
use std::ffi::OsString;
use std::net::IpAddr;
use std::path::Path;

use hpcq_protocol::launch::Binding;
use hpcq_types::distribution::{Distribution, OverNodes};
use hpcq_types::{counts, hostlist};

use super::options::{self, Group};
use super::{Error, complain};
use crate::environment::job_variables::typed_cpus_per_task;
use crate::job::{Job, Part};
use crate::step::layout::{self, NodeLayout};
use crate::step::request::{Gpus, Grant, NodeGrant, StepRequest};

/// What the various `mpirun`s start on each node. These place and bind the real tasks, so they get the whole node.
const MPI_DAEMONS: [&str; 4] = ["orted", "prted", "hydra_pmi_proxy", "hydra_bstrap_proxy"];

/// The step's tasks in one part of the job.
pub struct Piece {
    pub request: StepRequest,
    pub command: Vec<OsString>,
    pub is_mpi_daemon: bool,
    binding: Binding,
    distribution: Distribution,
    cpus_per_task: Option<u32>,
}

pub struct Placed<'a> {
    /// In [`Job::nodes`].
    pub node: usize,
    pub piece: &'a Piece,
    pub layout: NodeLayout,
}

pub fn pieces(groups: &[Group], job: &Job) -> Result<Vec<Piece>, Error> {
    let (mut pieces, mut used) = (Vec::new(), Vec::new());
    for (index, group) in (0..).zip(groups) {
        for part in group.parts.clone().unwrap_or_else(|| vec![index]) {
            if part as usize >= job.parts.len() || used.contains(&part) {
                let last = job.parts.len() - 1;
                return Err(Error::Usage(format!(
                    "--het-group={part}: a step can use each of the parts 0 to {last} once"
                )));
            }
            used.push(part);
            pieces.push(piece(group, job, part as usize)?);
        }
    }
    Ok(pieces)
}

fn piece(group: &Group, job: &Job, part: usize) -> Result<Piece, Error> {
    let part = &job.parts[part];
    let program = group.command.first().and_then(|program| Path::new(program).file_name());
    let is_mpi_daemon = MPI_DAEMONS.iter().any(|daemon| program.is_some_and(|program| program == *daemon));
    let binding = match is_mpi_daemon {
        true => Binding { cpu_bind: Some("none".into()), ..Binding::default() },
        false => inherit(group.binding.clone(), job.launch.binding.clone()),
    };
    let distribution: Distribution = layout::parse("distribution", &binding.distribution)?;
    let arbitrary = distribution.nodes == Some(OverNodes::Arbitrary);

    let index_of = |name: &String| {
        let found = part.nodes.clone().find(|node| job.nodes[*node] == *name);
        let nodes = || hostlist::compress(&job.nodes[part.nodes.clone()]);
        found.ok_or_else(|| Error::Usage(format!("{name} is not among the job's nodes, {}", nodes())))
    };
    let listed = match env::var("SLURM_HOSTFILE") {
        Ok(file) if arbitrary && group.node_list.is_empty() => {
            options::hosts(&Path::new(".").join(file).to_string_lossy()).map_err(Error::Usage)?
        }
        _ => group.node_list.clone(),
    };
    let mut required: Vec<_> = listed.iter().map(index_of).collect::<Result<_, _>>()?;
    if arbitrary {
        let tasks = group.tasks.map_or(required.len().max(1), |tasks| tasks as usize);
        if required.len() < tasks {
            return Err(Error::Usage("an arbitrary distribution needs --nodelist to name a node for each task".into()));
        }
        required.truncate(tasks);
    }
    let candidates = part.nodes.clone().skip(group.relative as usize);
    let candidates: Vec<_> = candidates.filter(|node| !group.excluded.contains(&job.nodes[*node])).collect();
    if let Some(node) = required.iter().find(|node| !candidates.contains(node)) {
        return Err(Error::Usage(format!("{} is both asked for and left out", job.nodes[*node])));
    }
    if let Some(((nodes, _), tasks)) = group.nodes.zip(group.tasks).filter(|((nodes, _), tasks)| nodes > tasks) {
        complain(format_args!("warning: can't run {tasks} processes on {nodes} nodes, setting nnodes to {tasks}"));
    }

    let own_cpus_per_task = cpus_for_gpus(group, job, part)?.or(group.cpus_per_task);
    let cpus_per_task = own_cpus_per_task.or(part.asked.cpus_per_task);
    let of_job = part.asked.gpus_per_task.filter(|_| !is_mpi_daemon).map(Gpus::PerTask);
    // A job of whole nodes that gave no count of tasks has as many as its CPUs allow, once a task's size is known.
    let is_open = job.launch.exclusive && !part.asked.has_task_count() && !is_mpi_daemon && !arbitrary;
    let has_count = group.tasks.is_some() || matches!(group.gpus.or(of_job), Some(Gpus::PerTask(_)));
    let filling =
        group.cpus_per_task.or(typed_cpus_per_task(job, &part.asked)).filter(|_| is_open && !has_count).and_then(
            |each| candidates.iter().map(|node| job.usable_cpus[*node] / each.max(1)).min().filter(|tasks| *tasks > 0),
        );
    let request = StepRequest {
        candidates,
        required,
        arbitrary,
        nodes: group.nodes,
        tasks: group.tasks,
        tasks_per_node: group.tasks_per_node.or(filling),
        cpus_per_task: cpus_per_task.unwrap_or(1),
        threads_per_core: layout::threads_per_core(&binding),
        gpus: group.gpus.or(of_job).unwrap_or_default(),
        pack: distribution.pack == Some(true),
        exact: !is_mpi_daemon && group.exact.unwrap_or(own_cpus_per_task.is_some()),
        overlap: group.overlap || is_mpi_daemon,
        overcommit: group.overcommit,
    };
    Ok(Piece {
        request,
        command: find_program(group.command.clone()),
        is_mpi_daemon,
        binding,
        distribution,
        cpus_per_task,
    })
}

/// `--cpus-per-gpu` as CPUs for each task. A step that names no GPUs counts the job's.
fn cpus_for_gpus(group: &Group, job: &Job, part: &Part) -> Result<Option<u32>, Error> {
    let Some(each) = group.cpus_per_gpu else { return Ok(None) };
    let of_job = &job.tasks[part.nodes.clone()];
    let nodes = group.nodes.map_or(of_job.len() as u32, |(fewest, _)| fewest);
    let on_a_node = group.tasks_per_node.or(group.tasks.map(|tasks| tasks.div_ceil(nodes))).unwrap_or(of_job[0]);
    let (gpus, tasks) = match group.gpus.or(part.asked.gpus_per_task.map(Gpus::PerTask)).unwrap_or_default() {
        Gpus::PerTask(gpus) => (gpus, 1),
        Gpus::Total(gpus) => (gpus, group.tasks.unwrap_or(on_a_node.saturating_mul(nodes))),
        Gpus::PerNode(gpus) => (gpus, on_a_node),
        Gpus::Shared => (job.launch.node.gpus, on_a_node),
    };
    match gpus {
        0 => Err(Error::Usage("--cpus-per-gpu needs GPUs to count; use --cpus-per-task".into())),
        _ => Ok(Some((gpus.saturating_mul(each) / tasks.max(1)).max(1))),
    }
}

fn inherit(own: Binding, job: Binding) -> Binding {
    // `verbose` alone keeps the job's way to bind.
    let cpu_bind = match (own.cpu_bind, job.cpu_bind) {
        (Some(own), Some(job)) if own == "verbose" || own == "quiet" => Some(format!("{job},{own}")),
        (own, job) => own.or(job),
    };
    Binding {
        cpu_bind,
        default_cpu_bind: job.default_cpu_bind,
        gpu_bind: own.gpu_bind.or(job.gpu_bind),
        distribution: own.distribution.or(job.distribution),
        // Each node applies the job's own limit.
        threads_per_core: own.threads_per_core,
        tasks_per_core: own.tasks_per_core.or(job.tasks_per_core),
        tasks_per_socket: own.tasks_per_socket.or(job.tasks_per_socket),
        hint: own.hint.or(job.hint),
    }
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

pub fn place<'a>(pieces: &'a [Piece], grant: Grant, job: &Job, origin: IpAddr) -> Vec<Placed<'a>> {
    let names: Vec<_> = grant.parts.iter().flatten().filter_map(|granted| job.nodes.get(granted.node)).collect();
    let tasks: Vec<_> = grant.parts.iter().flatten().map(|granted| granted.tasks).collect();
    let (node_list, tasks_per_node) = (hostlist::compress(&names), counts::compress(&tasks));
    let mut placed = Vec::new();
    for (piece, granted) in pieces.iter().zip(grant.parts) {
        let first: u32 = tasks[..placed.len()].iter().sum();
        for (ranks, NodeGrant { node, cpus, gpus, .. }) in ranks(piece, &granted).into_iter().zip(granted) {
            let layout = NodeLayout {
                step: grant.step,
                node_list: node_list.clone(),
                tasks_per_node: tasks_per_node.clone(),
                node_count: tasks.len(),
                task_count: tasks.iter().sum(),
                origin,
                node_id: placed.len(),
                ranks: ranks.into_iter().map(|rank| first + rank).collect(),
                cpus_per_task: piece.cpus_per_task,
                gpus_per_task: if let Gpus::PerTask(gpus @ 1..) = piece.request.gpus { Some(gpus) } else { None },
                binding: piece.binding.clone(),
                cpus: Some(cpus),
                gpus,
            };
            placed.push(Placed { node, piece, layout });
        }
    }
    placed
}

fn ranks(piece: &Piece, granted: &[NodeGrant]) -> Vec<Vec<u32>> {
    if !piece.request.arbitrary {
        return piece.distribution.ranks(&Vec::from_iter(granted.iter().map(|granted| granted.tasks)));
    }
    let listed =
        |node| (0..).zip(&piece.request.required).filter(move |(_, listed)| **listed == node).map(|(rank, _)| rank);
    granted.iter().map(|granted| listed(granted.node).collect()).collect()
}
