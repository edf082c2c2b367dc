//! The `hpcq` command: a user's subcommands from `hpcq_client`, and those that only administrators need.
//!
//! Each subcommand has a file or a folder of its own. `admin` is for those that change or check a running cluster.

mod admin;
mod controller;
mod daemon;
mod history;
mod import;
mod server;
mod simulate;
mod time_zone;
mod try_rules;

use std::process::ExitCode;

use clap::Parser;
use hpcq_client::command;
use hpcq_client::runtime::block_on;

/// An HPC batch scheduler for Kubernetes.
#[derive(Parser)]
#[command(name = "hpcq", version)]
enum Command {
    #[command(flatten)]
    User(command::Command),
    #[command(flatten)]
    Admin(admin::Command),
    /// Back up, restore or add to the history of jobs (administrators only)
    #[command(subcommand)]
    History(history::Command),
    /// Replay a trace, or a period of the history, through the scheduler, to try a policy
    Simulate(simulate::Arguments),
    /// Show what submission rules would make of some jobs, with no cluster
    TryRules(try_rules::Arguments),
    /// Turn a Slurm cluster's configuration into manifests, settings and node labels
    Import(import::Arguments),
    /// Run the scheduler against the cluster in KUBECONFIG
    Controller(controller::Arguments),
    /// Keep the history of jobs, and their output, for the cluster in KUBECONFIG
    Server(server::Arguments),
}

fn main() -> ExitCode {
    command::exit_code(match command::parse() {
        Command::User(chosen) => return command::run::<Command>(chosen),
        Command::Admin(command) => block_on(admin::run(command)),
        Command::History(command) => block_on(history::run(command)),
        Command::Simulate(arguments) => simulate::run(arguments),
        Command::TryRules(arguments) => try_rules::run(arguments),
        Command::Import(arguments) => import::run(arguments),
        Command::Controller(arguments) => block_on(controller::run(arguments)),
        Command::Server(arguments) => block_on(server::run(arguments)),
    })
}
