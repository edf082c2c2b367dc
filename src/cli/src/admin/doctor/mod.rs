//! `hpcq doctor`. It only reads.

mod cilium;
mod findings;
mod history;
mod installation;
mod nodes;
mod policy;
mod rights;
mod users;

use anyhow::{Result, ensure};
use futures::future::LocalBoxFuture;
use hpcq_client::cluster::plain;
use k8s_openapi::api::core::v1::Namespace;
use kube::api::ListParams;

use self::findings::{Findings, Severity};
use super::cluster::{Cluster, Installation};
use super::text::say;

type Check = for<'a> fn(&'a Cluster, &'a mut Findings) -> LocalBoxFuture<'a, Result<()>>;

const CHECKS: [(&str, Check); 14] = [
    ("definitions", |cluster, findings| Box::pin(installation::definitions(cluster, findings))),
    ("controller", |cluster, findings| Box::pin(installation::controller(cluster, findings))),
    ("history", |cluster, findings| Box::pin(history::check(cluster, findings))),
    ("settings", |cluster, findings| Box::pin(installation::settings(cluster, findings))),
    ("guards", |cluster, findings| Box::pin(installation::guards(cluster, findings))),
    ("ledgers", |cluster, findings| Box::pin(policy::ledgers(cluster, findings))),
    ("policy", |cluster, findings| Box::pin(policy::objects(cluster, findings))),
    ("nodes", |cluster, findings| Box::pin(nodes::availability(cluster, findings))),
    ("agents", |cluster, findings| Box::pin(nodes::agents(cluster, findings))),
    ("clocks", |cluster, findings| Box::pin(nodes::clocks(cluster, findings))),
    ("network", |cluster, findings| Box::pin(cilium::check(cluster, findings))),
    ("homes", |cluster, findings| Box::pin(users::homes(cluster, findings))),
    ("users", |cluster, findings| Box::pin(users::check(cluster, findings))),
    ("finalizers", |cluster, findings| Box::pin(policy::finalizers(cluster, findings))),
];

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

pub async fn run(Arguments { strict, json, installation }: Arguments) -> Result<()> {
    let cluster = Cluster::connect(&installation).await?;
    cluster.client.apiserver_version().await.map_err(plain)?;
    let namespaces = cluster.all::<Namespace>().list_metadata(&ListParams::default().limit(1)).await;
    let is_forbidden = matches!(namespaces, Err(kube::Error::Api(status)) if status.code == 403);
    ensure!(!is_forbidden, "this needs the role hpcq-administrator; to learn why a job waits, run `hpcq why JOB`");
    let mut all = Vec::new();
    for (name, check) in CHECKS {
        let mut findings = Findings { check: name, list: Vec::new() };
        if let Err(error) = check(&cluster, &mut findings).await {
            let remedy = "mend the findings above, and run this with the role hpcq-administrator";
            findings.error(format!("cannot check: {error:#}"), remedy);
        }
        if !json {
            findings.print();
        }
        all.extend(findings.list);
    }
    if json {
        serde_json::to_string_pretty(&all)?.lines().for_each(say);
    }
    let errors = all.iter().filter(|finding| finding.severity == Severity::Error).count();
    let warnings = all.len() - errors;
    ensure!(errors == 0 && (warnings == 0 || !strict), "errors: {errors}, warnings: {warnings}");
    Ok(())
}
