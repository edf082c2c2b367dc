//! What a node does once all have joined, before it reports ready.

use std::net::{IpAddr, SocketAddr};
use std::os::unix::fs::symlink;
use std::path::Path;
use std::time::Duration;
use std::{env, fs};

use anyhow::ensure;
use hpcq_protocol::launch::{CONFINEMENT_TIMEOUT_SECONDS, Confinement};
use hpcq_types::counts::MAX_TASKS_ON_A_NODE;

use super::program;
use crate::error::{self, Result};
use crate::history::Outbox;
use crate::job::Job;
use crate::paths::Paths;
use crate::pod::machine::{self, Machine};
use crate::pod::{directories, etc, forward, memory};
use crate::step::registry;
use crate::step::resources::Capacity;
use crate::step::running::Program;
use crate::tasks::output::Log;

/// A job can do without the agent's change to how memory runs out, so it waits only briefly for one that is down.
const AGENT_TIMEOUT: Duration = Duration::from_secs(10);
/// The commands that the launcher is itself.
const OWN_COMMANDS: &str = "sattach sbcast scontrol scp srun ssh swait";
/// The commands that need the cluster, and so are links to `hpcq`.
const HPCQ_COMMANDS: &str =
    "hpcq sacct sacctmgr saldo salloc sbatch scancel scrontab seff sinfo sprio squeue sreport sshare sstat";

/// Whether the node's agent has yet to confine or limit the container. Fails once confinement is overdue.
///
/// Confinement must come first: a new set of CPUs undoes binding, and shared memory stays where it was made.
pub fn awaits_agent(Job { launch, paths, .. }: &Job, waited: Duration) -> Result<bool> {
    if let Some(plan) = &launch.node.confinement
        && let Some(found) = machine::unconfined(paths, plan)
    {
        let Confinement { cpus, mems, timeout_seconds } = plan.clone();
        let seconds = timeout_seconds.unwrap_or(CONFINEMENT_TIMEOUT_SECONDS);
        ensure!(
            waited.as_secs() < seconds,
            "the node's agent did not confine the job to CPUs {cpus} and memory nodes {mems} within {seconds} s, \
             so nothing was run; it has {found}"
        );
        return Ok(true);
    }
    Ok(launch.node.agent_limits_jobs && waited < AGENT_TIMEOUT && memory::kills_all_together(paths))
}

/// Sets up the pod's files. Returns what the node has for steps, and its program if it has one to run.
///
/// `own` is where this launcher listens.
pub fn prepare(
    job: &Job,
    addresses: &[IpAddr],
    own: SocketAddr,
    log: &Log,
    history: Option<&Outbox>,
) -> Result<(Capacity, Option<Program>)> {
    let paths = &job.paths;
    // The planner may pack more tasks on a node than the job's own fields show.
    let tasks = job.tasks[job.own_rank()];
    let most = MAX_TASKS_ON_A_NODE;
    ensure!(tasks <= most, "the job has {tasks} tasks on one node, which runs at most {most}; ask for more nodes");
    etc::write_hosts(paths, &job.nodes, addresses, &job.launch.neighbours)?;
    addresses.get(job.own_rank()).into_iter().for_each(|address| forward::to_submitter(job, *address));
    directories::check_required_volumes(&job.launch)?;
    directories::make_user_directories(&job.launch)?;
    link_commands(paths)?;
    registry::prepare(paths).map_err(error::setup)?;
    let peers: Vec<_> = addresses.iter().map(|address| SocketAddr::new(*address, paths.port)).collect();
    paths.write_start_and_peers(if job.nodes.len() == 1 { std::slice::from_ref(&own) } else { &peers })?;
    let machine = Machine::discover(job)?;
    let head_address = addresses.first().filter(|_| job.is_head() || !job.has_script());
    let program = head_address.map(|address| program::prepare(job, &machine, *address, log, history)).transpose()?;
    // Only the launcher's own lines are in this pod's log. They must not raise the cap on what is kept of the job.
    if let Some(history) = history.filter(|_| program.is_none()) {
        history.note_file();
    }
    Ok((Capacity::new(job, &machine), program))
}

fn link_commands(paths: &Paths) -> Result<()> {
    let directory = paths.commands();
    let link = |target: &Path, names: &str| names.split(' ').try_for_each(|name| symlink(target, directory.join(name)));
    fs::create_dir_all(&directory)
        .and_then(|()| link(&env::current_exe()?, OWN_COMMANDS))
        .and_then(|()| paths.installed_hpcq().map_or(Ok(()), |hpcq| link(&hpcq, HPCQ_COMMANDS)))
        .map_err(error::file("fill", &directory))
}
