//! `hpcq doctor`. It only reads.

mod cilium;
mod clocks;
mod homes;
mod installation;
mod nodes;
mod policy;
mod rights;
mod users;

use anyhow::ensure;
use k8s_openapi::api::core::v1::Namespace;
use kube::api::ListParams;
use kube::{Api, Client};
use serde::Serialize;

use super::{Installation, say};
use crate::cluster::{self, plain};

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

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Severity {
    /// Jobs cannot run, charges or files may be lost, or a user can get round hpcq.
    Error,
    Warning,
}

#[derive(Serialize)]
struct Finding {
    check: &'static str,
    severity: Severity,
    message: String,
    remedy: String,
}

/// One visit to a cluster.
struct Examination {
    client: Client,
    installation: Installation,
    check: &'static str,
    findings: Vec<Finding>,
}

impl Examination {
    fn error(&mut self, message: impl Into<String>, remedy: impl Into<String>) {
        self.find(Severity::Error, message.into(), remedy.into());
    }

    fn warn(&mut self, message: impl Into<String>, remedy: impl Into<String>) {
        self.find(Severity::Warning, message.into(), remedy.into());
    }

    fn find(&mut self, severity: Severity, message: String, remedy: String) {
        self.findings.push(Finding { check: self.check, severity, message, remedy });
    }

    /// A check that cannot be made is a finding, and the others go on.
    async fn run(&mut self, name: &'static str, quiet: bool, check: impl AsyncFnOnce(&mut Self) -> anyhow::Result<()>) {
        let earlier = self.findings.len();
        self.check = name;
        if let Err(error) = check(self).await {
            let remedy = "mend the findings above, and run this with the role hpcq-administrator";
            self.error(format!("cannot check: {error:#}"), remedy);
        }
        if quiet {
            return;
        }
        if self.findings.len() == earlier {
            say(&format!("ok       {name}"));
        }
        for Finding { severity, message, remedy, .. } in self.findings.iter().skip(earlier) {
            say(&format!("{}  {name}: {message}", if *severity == Severity::Error { "ERROR  " } else { "warning" }));
            say(&format!("         To mend it: {remedy}"));
        }
    }
}

pub async fn run(Arguments { strict, json, installation }: Arguments) -> anyhow::Result<()> {
    let client = cluster::connect().await?;
    client.apiserver_version().await.map_err(plain)?;
    let namespaces = Api::<Namespace>::all(client.clone()).list_metadata(&ListParams::default().limit(1)).await;
    let is_forbidden = matches!(namespaces, Err(kube::Error::Api(status)) if status.code == 403);
    ensure!(!is_forbidden, "this needs the role hpcq-administrator; to learn why a job waits, run `hpcq why JOB`");
    let mut visit = Examination { client, installation, check: "", findings: Vec::new() };
    visit.run("definitions", json, installation::definitions).await;
    visit.run("controller", json, installation::controller).await;
    visit.run("settings", json, installation::settings).await;
    visit.run("guards", json, installation::guards).await;
    visit.run("ledgers", json, policy::ledgers).await;
    visit.run("policy", json, policy::objects).await;
    visit.run("nodes", json, nodes::availability).await;
    visit.run("agents", json, nodes::agents).await;
    visit.run("clocks", json, clocks::check).await;
    visit.run("network", json, cilium::check).await;
    visit.run("homes", json, homes::check).await;
    visit.run("users", json, users::check).await;
    visit.run("finalizers", json, policy::finalizers).await;
    if json {
        serde_json::to_string_pretty(&visit.findings)?.lines().for_each(say);
    }
    let errors = visit.findings.iter().filter(|finding| finding.severity == Severity::Error).count();
    let warnings = visit.findings.len() - errors;
    ensure!(errors == 0 && (warnings == 0 || !strict), "errors: {errors}, warnings: {warnings}");
    Ok(())
}
