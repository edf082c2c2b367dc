//! What a node does once all have joined, before it reports ready.

use std::net::{IpAddr, SocketAddr};
use std::os::unix::fs::symlink;
use std::path::Path;
use std::time::Duration;
use std::{env, fs};

use hpcq_protocol::launch::{CONFINEMENT_TIMEOUT_SECONDS, Confinement};
use hpcq_types::counts::MAX_TASKS_ON_A_NODE;

use super::program::Program;
use crate::error::Error;
use crate::job::Job;
use crate::paths::Paths;
use crate::pod::machine::{self, Machine};
use crate::pod::{directories, etc, memory};
use crate::step::pmi;
use crate::step::resources::Capacity;
use crate::tasks::output::Log;

/// A job can do without the agent's change to how memory runs out, so it waits only briefly for one that is down.
const AGENT_TIMEOUT: Duration = Duration::from_secs(10);
/// The commands that the launcher is itself.
const OWN_COMMANDS: &str = "srun scontrol";
/// The commands that need the cluster, and so are links to `hpcq`.
const HPCQ_COMMANDS: &str = "hpcq sacct sacctmgr saldo salloc sbatch scancel sinfo sprio squeue sshare";

/// Whether the node's agent has yet to confine or limit the container. Fails once confinement is overdue.
///
/// Confinement must come first: a new set of CPUs undoes binding, and shared memory stays where it was made.
pub fn awaits_agent(job: &Job, paths: &Paths, waited: Duration) -> Result<bool, Error> {
    let launch = &job.launch;
    if let Some(plan) = launch.confinement.as_ref().filter(|_| !launch.simulated_cpus)
        && let Some(found) = machine::unconfined(paths, plan)
    {
        let Confinement { cpus, mems, timeout_seconds } = plan.clone();
        let seconds = timeout_seconds.unwrap_or(CONFINEMENT_TIMEOUT_SECONDS);
        return if waited.as_secs() < seconds {
            Ok(true)
        } else {
            Err(Error::Unconfined { cpus, mems, seconds, found })
        };
    }
    Ok(launch.agent_limits_jobs && waited < AGENT_TIMEOUT && memory::kills_all_together(paths))
}

/// Sets up the pod's files. Returns what the node has for steps, and its program if it has one to run.
///
/// `listener_address` is where this launcher listens, if it is the head.
pub fn prepare(
    job: &Job,
    paths: &Paths,
    addresses: &[IpAddr],
    listener_address: Option<SocketAddr>,
    log: &Log,
) -> Result<(Capacity, Option<Program>), Error> {
    // The planner may pack more tasks on a node than the job's own fields show.
    let tasks = job.tasks[job.own_rank()];
    if tasks > MAX_TASKS_ON_A_NODE {
        return Err(Error::TooManyTasks(tasks));
    }
    etc::write_hosts(paths, &job.nodes, addresses)?;
    directories::check_required_volumes(&job.launch)?;
    directories::make_user_directories(&job.launch)?;
    link_commands(paths)?;
    let library = paths.shared(pmi::LIBRARY_FILE);
    fs::write(&library, pmi::LIBRARY).map_err(Error::file("write", &library))?;
    let mut peers: Vec<_> = addresses.iter().map(|address| SocketAddr::new(*address, paths.port)).collect();
    if let Some((head, own)) = peers.first_mut().zip(listener_address) {
        *head = own;
    }
    paths.write_start_and_peers(&peers)?;
    let machine = Machine::read(job, paths);
    let head_address = addresses.first().filter(|_| job.is_head() || !job.has_script());
    let program = head_address.map(|address| Program::prepare(job, paths, &machine, *address, log)).transpose()?;
    Ok((Capacity::new(job, &machine), program))
}

fn link_commands(paths: &Paths) -> Result<(), Error> {
    let directory = paths.commands();
    let link = |target: &Path, names: &str| names.split(' ').try_for_each(|name| symlink(target, directory.join(name)));
    fs::create_dir_all(&directory)
        .and_then(|()| link(&env::current_exe()?, OWN_COMMANDS))
        .and_then(|()| paths.installed_hpcq().map_or(Ok(()), |hpcq| link(&hpcq, HPCQ_COMMANDS)))
        .map_err(Error::file("fill", &directory))
}
