//! Commands for administrators.

mod claims;
mod doctor;
mod ledger;
mod node;
mod shutdown;
mod user;

use anyhow::Context;
use hpcq_api::Settings;
use k8s_openapi::api::core::v1::{ConfigMap, Pod};
use kube::{Api, Client, ResourceExt};

use crate::cluster::{list, plain};
use crate::{block_on, extend};

/// The name of the controller's Deployment and of its Lease.
const CONTROLLER: &str = "hpcq-controller";
/// Requests that a command has on their way at once.
const AT_ONCE: usize = 16;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Give a running job more time (administrators only)
    Extend(extend::Arguments),
    /// Set up a user's namespace, identity, rights and storage (administrators only)
    #[command(subcommand)]
    User(user::Command),
    /// Drain, resume and list nodes (administrators only)
    #[command(subcommand)]
    Node(node::Command),
    /// Back up and restore the record of usage (administrators only)
    #[command(subcommand)]
    Ledger(ledger::Command),
    /// Check the cluster, and say how to mend what is wrong (administrators only)
    Doctor(doctor::Arguments),
    /// Stop and charge every running job, then stop the controller (administrators only)
    Shutdown(shutdown::Arguments),
}

pub fn run(command: Command) -> anyhow::Result<()> {
    match command {
        Command::Extend(arguments) => block_on(extend::run(arguments)),
        Command::User(command) => block_on(user::run(command)),
        Command::Node(command) => block_on(node::run(command)),
        Command::Ledger(command) => block_on(ledger::run(command)),
        Command::Doctor(arguments) => block_on(doctor::run(arguments)),
        Command::Shutdown(arguments) => block_on(shutdown::run(arguments)),
    }
}

#[derive(clap::Args)]
pub struct Installation {
    /// Where hpcq is installed
    #[arg(long, env = "HPCQ_NAMESPACE", default_value = "hpcq-system", value_name = "NAMESPACE")]
    controller_namespace: String,
}

impl Installation {
    fn api<Kind>(&self, client: &Client) -> Api<Kind>
    where
        Kind: kube::Resource<Scope = k8s_openapi::NamespaceResourceScope, DynamicType = ()>,
    {
        Api::namespaced(client.clone(), &self.controller_namespace)
    }

    /// `None` without the chart.
    async fn settings(&self, client: &Client) -> anyhow::Result<Option<Settings>> {
        let object = self.api::<ConfigMap>(client).get_opt("hpcq-settings").await.map_err(plain)?;
        let text = object.and_then(|object| object.data?.remove("settings.yaml"));
        text.map(|text| Settings::from_yaml(&text)).transpose().context("the installed settings cannot be used")
    }

    fn absent(&self) -> String {
        format!("hpcq is not installed in namespace {}; set --controller-namespace", self.controller_namespace)
    }
}

/// The job pods that the controller has not yet charged and let go.
async fn unreleased_pods(client: &Client) -> anyhow::Result<Vec<Pod>> {
    let mut pods = list(&Api::<Pod>::all(client.clone()), "hpcq.io/job").await?;
    pods.retain(|pod| pod.finalizers().iter().any(|name| name == hpcq_controller::FINALIZER));
    Ok(pods)
}

/// A file's text, or standard input's for `-`.
fn read_text(file: &std::path::Path) -> anyhow::Result<String> {
    let read = || {
        let source: Box<dyn std::io::Read> =
            if file.as_os_str() == "-" { Box::new(std::io::stdin()) } else { Box::new(std::fs::File::open(file)?) };
        std::io::read_to_string(encoding_rs_io::DecodeReaderBytes::new(source))
    };
    read().with_context(|| format!("cannot read {}", file.display()))
}

/// Others' text must not drive an administrator's terminal.
fn printable(text: &str) -> String {
    text.replace(char::is_control, " ")
}

/// Unlike `println!`, lets a command finish its changes when the reader has gone.
fn say(line: &str) {
    use std::io::Write;
    let _ = writeln!(std::io::stdout(), "{}", printable(line));
}
