//! The `hpcq` command. Each subcommand has a file of its own.

mod admin;
mod cluster;
mod completions;
mod controller;
mod extend;
mod inside;
mod interactive;
mod queue;
mod simulate;
mod slurm;
mod topology;
mod why;

use std::ffi::OsString;
use std::path::Path;
use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser};

/// An HPC batch scheduler for Kubernetes.
#[derive(Parser)]
#[command(name = "hpcq", version)]
enum Command {
    /// Submit a batch script, with Slurm's options
    Sbatch(slurm::Words),
    /// Run a program in a new job, or as a step of one that runs
    Srun(slurm::Words),
    /// Hold a job for as long as a shell or a command runs on this machine
    Salloc(slurm::Words),
    /// Print the HpcJob that sbatch would submit, with no cluster
    Convert(slurm::Words),
    /// List jobs in the queue
    Squeue(slurm::Words),
    /// List partitions and their nodes
    Sinfo(slurm::Words),
    /// Cancel jobs
    Scancel(slurm::Words),
    /// Show jobs, nodes and partitions; hold, release and change jobs
    Scontrol(slurm::Words),
    /// List jobs, finished ones too, until they expire
    Sacct(slurm::Words),
    /// Show the fair share tree
    Sshare(slurm::Words),
    /// Show the parts of waiting jobs' priorities
    Sprio(slurm::Words),
    /// Show accounts' balances
    Saldo(slurm::Words),
    /// Show accounts, their users and QOSes
    Sacctmgr(slurm::Words),
    /// Print a job's output
    Logs(queue::logs::Arguments),
    /// Open a shell, or run a command, in a running job
    Shell(queue::shell::Arguments),
    /// Reach a running job's ports from this machine
    Forward(queue::forward::Arguments),
    /// Say why a job waits, until when, and what would start it sooner
    Why(why::Arguments),
    /// Print an answer of the queue API as it is
    Api(queue::api::Arguments),
    #[command(flatten)]
    Admin(admin::Command),
    /// Replay a trace of jobs through the scheduler, to try a policy with no cluster
    Simulate(simulate::Arguments),
    /// Draw a node's sockets, NUMA nodes, cores and GPUs
    Topology(topology::Arguments),
    /// Turn a Slurm cluster's configuration into manifests, settings and node labels
    Import(slurm::import::Arguments),
    /// Print a script that completes commands and options in a shell
    Completions(completions::Arguments),
    /// Run the scheduler against the cluster in KUBECONFIG
    Controller(controller::Arguments),
}

fn main() -> ExitCode {
    let outcome = match parse() {
        Command::Sbatch(words) => return slurm::sbatch::run(words),
        Command::Srun(words) => return interactive::run(interactive::Program::Srun, words),
        Command::Salloc(words) => return interactive::run(interactive::Program::Salloc, words),
        Command::Convert(words) => return slurm::convert::run(words),
        Command::Squeue(words) => return queue::run(queue::Tool::Squeue, words),
        Command::Sinfo(words) => return queue::run(queue::Tool::Sinfo, words),
        Command::Scancel(words) => return queue::run(queue::Tool::Scancel, words),
        Command::Scontrol(words) => return queue::run(queue::Tool::Scontrol, words),
        Command::Sacct(words) => return queue::run(queue::Tool::Sacct, words),
        Command::Sshare(words) => return queue::run(queue::Tool::Sshare, words),
        Command::Sprio(words) => return queue::run(queue::Tool::Sprio, words),
        Command::Saldo(words) => return queue::run(queue::Tool::Saldo, words),
        Command::Sacctmgr(words) => return queue::run(queue::Tool::Sacctmgr, words),
        Command::Logs(arguments) => block_on(queue::logs::run(arguments)),
        Command::Shell(arguments) => block_on(queue::shell::run(arguments)),
        Command::Forward(arguments) => block_on(queue::forward::run(arguments)),
        Command::Import(arguments) => slurm::import::run(arguments),
        Command::Completions(arguments) => completions::run(arguments, Command::command()),
        Command::Why(arguments) => block_on(why::run(arguments)),
        Command::Api(arguments) => block_on(queue::api::run(arguments)),
        Command::Admin(command) => admin::run(command),
        Command::Simulate(arguments) => simulate::run(arguments),
        Command::Topology(arguments) => topology::run(arguments),
        Command::Controller(arguments) => block_on(controller::run(arguments)),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("hpcq: {error:#}");
            ExitCode::FAILURE
        }
    }
}

/// A link that has a subcommand's name, such as `sbatch`, runs that subcommand.
fn parse() -> Command {
    let mut words: Vec<OsString> = std::env::args_os().collect();
    let name = words.first().and_then(|path| Path::new(path).file_name()?.to_str()).unwrap_or_default().to_owned();
    let mut command = Command::command();
    if command.find_subcommand(&name).is_some() {
        words.splice(..1, ["hpcq".into(), name.into()]);
    } else if name == "kubectl-hpcq" {
        command = command.bin_name("kubectl hpcq");
    }
    Command::from_arg_matches(&command.get_matches_from(words)).unwrap_or_else(|error| error.exit())
}

fn block_on<Output>(command: impl Future<Output = anyhow::Result<Output>>) -> anyhow::Result<Output> {
    // The scheduler runs on this thread; two more are enough for its watches and writes.
    tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build()?.block_on(command)
}
