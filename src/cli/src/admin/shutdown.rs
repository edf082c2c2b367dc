//! `hpcq shutdown`, which the chart runs before an uninstall.
//!
//! The controller does the charging, as it does for any pod that is deleted. This only sees to it that the controller
//! starts nothing meanwhile, and outlives the last pod.

use std::time::Duration;

use anyhow::{Context, ensure};
use futures::{StreamExt, TryStreamExt};
use hpcq_api::nodes::DRAIN;
use hpcq_client::cluster::{self, list, plain};
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::{Node, Pod};
use kube::api::{DeleteParams, Patch, PatchParams};
use kube::{Api, Client, ResourceExt};

use super::installation::{AT_ONCE, CONTROLLER, Installation, unreleased_pods};
use super::node::set_drain;
use super::text::say;

const REASON: &str = "hpcq is shutting down";
const POLL: Duration = Duration::from_millis(500);
const REPLICAS: &str = "app.kubernetes.io/name=hpcq,app.kubernetes.io/component=controller";

#[derive(clap::Args)]
pub struct Arguments {
    /// Confirm that every running job is to be stopped. Those that allow it are requeued
    #[arg(long)]
    yes: bool,
    /// How long to wait, such as 90s or 10m
    #[arg(long, default_value = "4m", value_name = "TIME", value_parser = hpcq_types::time::parse_span)]
    timeout: u64,
    #[command(flatten)]
    installation: Installation,
}

pub async fn run(Arguments { yes, timeout, installation }: Arguments) -> anyhow::Result<()> {
    ensure!(yes, "this stops every running job and the controller; give --yes to go on");
    let client = cluster::connect().await?;
    replicas(&client, &installation).await?;
    let stop = async {
        set_drain(&client, &nodes(&client, None).await?, Some(REASON)).await?;
        stop_everything(&client, &installation).await
    };
    let outcome = tokio::select! {
        outcome = tokio::time::timeout(Duration::from_secs(timeout), stop) => outcome.context(
            "jobs or the controller are still running; see `hpcq doctor`, then try again with a longer timeout",
        ),
        _ = tokio::signal::ctrl_c() => Err(anyhow::anyhow!("interrupted")),
    };
    set_drain(&client, &nodes(&client, Some(REASON)).await?, None).await?;
    outcome??;
    let namespace = &installation.controller_namespace;
    say("Every job is charged, and the controller has stopped.");
    say(&format!("To start it again: kubectl scale deployment {CONTROLLER} --namespace {namespace} --replicas 2"));
    Ok(())
}

/// The nodes with just this reason, so that an administrator's own drains stay as they are.
async fn nodes(client: &Client, reason: Option<&str>) -> anyhow::Result<Vec<String>> {
    let mut nodes = list(&Api::<Node>::all(client.clone()), "").await?;
    nodes.retain(|node| node.annotations().get(DRAIN).map(String::as_str) == reason);
    Ok(nodes.iter().map(ResourceExt::name_any).collect())
}

async fn stop_everything(client: &Client, installation: &Installation) -> anyhow::Result<()> {
    loop {
        // Read first: only a list of job pods that is made after the controller has gone is final.
        let controllers = list(&installation.api::<Pod>(client), REPLICAS).await?;
        let (pods, wanted) = (unreleased_pods(client).await?, replicas(client, installation).await?);
        match (pods.is_empty(), wanted) {
            (true, 0) if !controllers.iter().any(may_run) => return Ok(()),
            (true, 1..) => scale(client, installation, 0).await?,
            (false, 0) => scale(client, installation, 1).await?,
            _ => {}
        }
        let running = pods.iter().filter(|pod| pod.metadata.deletion_timestamp.is_none() && may_run(pod));
        let deletions = futures::stream::iter(running).map(|pod| delete(client, pod));
        deletions.buffer_unordered(AT_ONCE).try_collect::<()>().await?;
        tokio::time::sleep(POLL).await;
    }
}

fn may_run(pod: &Pod) -> bool {
    !matches!(pod.status.as_ref().and_then(|status| status.phase.as_deref()), Some("Succeeded" | "Failed"))
}

async fn delete(client: &Client, pod: &Pod) -> anyhow::Result<()> {
    let (namespace, name) = (pod.namespace().unwrap_or_default(), pod.name_any());
    say(&format!("stopping {namespace}/{name}"));
    match Api::<Pod>::namespaced(client.clone(), &namespace).delete(&name, &DeleteParams::default()).await {
        Err(kube::Error::Api(status)) if status.code == 404 => Ok(()),
        answer => answer.map(drop).map_err(plain),
    }
}

async fn replicas(client: &Client, installation: &Installation) -> anyhow::Result<i32> {
    match installation.api::<Deployment>(client).get_scale(CONTROLLER).await {
        Err(kube::Error::Api(status)) if status.code == 404 => anyhow::bail!(installation.absent()),
        answer => Ok(answer.map_err(plain)?.spec.and_then(|spec| spec.replicas).unwrap_or(0)),
    }
}

async fn scale(client: &Client, installation: &Installation, replicas: i32) -> anyhow::Result<()> {
    let patch = Patch::Merge(serde_json::json!({"spec": {"replicas": replicas}}));
    let deployments = installation.api::<Deployment>(client);
    deployments.patch_scale(CONTROLLER, &PatchParams::default(), &patch).await.map(drop).map_err(plain)
}
