//! The node agent: it describes its node in a NodeReport, confines jobs, offers GPUs and runs the health check.
//!
//! Start at `agent`, the loop that joins the parts. `survey` reads the hardware, `kubelet` asks the kubelet, `report` words
//! what they found and `publish` stores it. `plugin` is the device plugin, and `runtime` confines and freezes jobs through the
//! container runtime and their cgroups. `seccomp` and `containers` say what jobs may ask of the kernel.
//! `gpu_use` tells the history server how busy jobs keep their GPUs. In the API server it writes only
//! its own node's report.

mod agent;
mod channel;
mod containers;
mod gpu_use;
mod grpc;
mod health;
mod host;
mod kubelet;
mod options;
mod plugin;
mod publish;
mod report;
mod runtime;
mod seccomp;
mod survey;
#[cfg(test)]
mod testing;

use std::process::ExitCode;

use clap::Parser;
use tokio::signal::unix::{SignalKind, signal};
use tracing_subscriber::EnvFilter;

use crate::options::{Command, Options};

fn main() -> ExitCode {
    let outcome = match Command::parse() {
        Command::Run(options) => run(*options),
        Command::OnHost { root, program, arguments } => Err(health::become_command(&root, &program, &arguments)),
    };
    let Err(error) = outcome else { return ExitCode::SUCCESS };
    eprintln!("hpcq-agent: {error:#}");
    ExitCode::FAILURE
}

#[tokio::main(flavor = "current_thread")]
async fn run(options: Options) -> anyhow::Result<()> {
    let filter = EnvFilter::builder().with_default_directive(tracing::Level::INFO.into()).from_env_lossy();
    // The client would warn of the kubelet's unchecked certificate at every start.
    let filter = filter.add_directive("kube_client::client::tls=error".parse()?);
    tracing_subscriber::fmt().with_env_filter(filter).with_writer(std::io::stderr).json().flatten_event(true).init();
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    // Nothing is undone on the way out: jobs stay confined, and the report stays true, while the agent is replaced.
    tokio::select! {
        outcome = agent::run(options) => outcome,
        _ = terminate.recv() => Ok(()),
        _ = interrupt.recv() => Ok(()),
    }
}
