//! The `hpcq` that a job gets. Each pod copies it as it starts, so it holds only a user's commands.

use std::process::ExitCode;

use hpcq_client::command::{self, Command};

/// An HPC batch scheduler for Kubernetes. This copy, for use in a job, lacks the commands for administrators.
#[derive(clap::Parser)]
#[command(name = "hpcq", version)]
struct Program {
    #[command(subcommand)]
    command: Command,
}

fn main() -> ExitCode {
    command::run::<Program>(command::parse::<Program>().command)
}
