//! The `hpcq` command. Each subcommand has a file of its own.

mod admin;
mod cluster;
mod controller;
mod extend;
mod simulate;
mod topology;
mod why;

use std::process::ExitCode;

use clap::Parser;

/// An HPC batch scheduler for Kubernetes.
#[derive(Parser)]
#[command(name = "hpcq", version)]
enum Command {
    /// Say why a job waits, until when, and what would start it sooner
    Why(why::Arguments),
    #[command(flatten)]
    Admin(admin::Command),
    /// Replay a trace of jobs through the scheduler, to try a policy with no cluster
    Simulate(simulate::Arguments),
    /// Draw a node's sockets, NUMA nodes, cores and GPUs
    Topology(topology::Arguments),
    /// Run the scheduler against the cluster in KUBECONFIG
    Controller(controller::Arguments),
}

fn main() -> ExitCode {
    let outcome = match Command::parse() {
        Command::Why(arguments) => block_on(why::run(arguments)),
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

fn block_on(command: impl Future<Output = anyhow::Result<()>>) -> anyhow::Result<()> {
    // The scheduler runs on this thread; two more are enough for its watches and writes.
    tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build()?.block_on(command)
}
