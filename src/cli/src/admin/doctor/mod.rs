//! `hpcq doctor`. It only reads.

mod cilium;
mod clocks;
mod findings;
mod homes;
mod installation;
mod nodes;
mod policy;
mod rights;
mod users;

use anyhow::ensure;
use hpcq_client::cluster::{self, plain};
use k8s_openapi::api::core::v1::Namespace;
use kube::Api;
use kube::api::ListParams;

use self::findings::{Checks, Severity};
use super::installation::Installation;
use super::text::say;

#[derive(clap::Args)]
pub struct Arguments {
    /// Fail on warnings too
    #[arg(long)]
    strict: bool,
    /// Print the findings as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    installation: Installation,
}

pub async fn run(Arguments { strict, json, installation }: Arguments) -> anyhow::Result<()> {
    let client = cluster::connect().await?;
    client.apiserver_version().await.map_err(plain)?;
    let namespaces = Api::<Namespace>::all(client.clone()).list_metadata(&ListParams::default().limit(1)).await;
    let is_forbidden = matches!(namespaces, Err(kube::Error::Api(status)) if status.code == 403);
    ensure!(!is_forbidden, "this needs the role hpcq-administrator; to learn why a job waits, run `hpcq why JOB`");
    let mut checks = Checks { client, installation, check: "", findings: Vec::new() };
    checks.run("definitions", json, installation::definitions).await;
    checks.run("controller", json, installation::controller).await;
    checks.run("settings", json, installation::settings).await;
    checks.run("guards", json, installation::guards).await;
    checks.run("ledgers", json, policy::ledgers).await;
    checks.run("policy", json, policy::objects).await;
    checks.run("nodes", json, nodes::availability).await;
    checks.run("agents", json, nodes::agents).await;
    checks.run("clocks", json, clocks::check).await;
    checks.run("network", json, cilium::check).await;
    checks.run("homes", json, homes::check).await;
    checks.run("users", json, users::check).await;
    checks.run("finalizers", json, policy::finalizers).await;
    if json {
        serde_json::to_string_pretty(&checks.findings)?.lines().for_each(say);
    }
    let errors = checks.findings.iter().filter(|finding| finding.severity == Severity::Error).count();
    let warnings = checks.findings.len() - errors;
    ensure!(errors == 0 && (warnings == 0 || !strict), "errors: {errors}, warnings: {warnings}");
    Ok(())
}
