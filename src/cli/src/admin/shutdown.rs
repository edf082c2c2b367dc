//! `hpcq shutdown`, which the chart runs before an uninstall.
//!
//! The controller does the charging, as it does for any pod that is deleted. This only sees to it that the controller
//! starts nothing meanwhile, and outlives the last pod.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use futures::{StreamExt, TryStreamExt};
use hpcq_api::nodes::DRAIN;
use hpcq_client::cluster::{list, plain};
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::{Node, Pod, Secret};
use kube::ResourceExt;
use kube::api::{DeleteParams, ListParams, Patch, PatchParams};

use super::cluster::{AT_ONCE, CONTROLLER, Cluster, Installation, if_found};
use super::node::set_drain;
use super::text::say;

const REASON: &str = "hpcq is shutting down";
const POLL: Duration = Duration::from_millis(500);
/// An uninstall must not fail for want of the history server.
const HISTORY_WAIT: Duration = Duration::from_secs(20);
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

pub async fn run(Arguments { yes, timeout, installation }: Arguments) -> Result<()> {
    ensure!(yes, "this stops every running job and the controller; give --yes to go on");
    let cluster = Cluster::connect(&installation).await?;
    replicas(&cluster).await?;
    let stop = async {
        replace_drain(&cluster, None, Some(REASON)).await?;
        stop_everything(&cluster).await
    };
    let outcome = tokio::select! {
        outcome = tokio::time::timeout(Duration::from_secs(timeout), stop) => outcome.context(
            "jobs or the controller are still running; see `hpcq doctor`, then try again with a longer timeout",
        ),
        _ = tokio::signal::ctrl_c() => Err(anyhow!("interrupted")),
    };
    replace_drain(&cluster, Some(REASON), None).await?;
    outcome??;
    if tokio::time::timeout(HISTORY_WAIT, history_is_stored(&cluster)).await.is_err() {
        say("The history server has not stored every job yet. The rest waits in Secrets until it does.");
    }
    let namespace = cluster.namespace;
    say("Every job is charged, and the controller has stopped.");
    say(&format!("To start it again: kubectl scale deployment {CONTROLLER} --namespace {namespace} --replicas 2"));
    Ok(())
}

/// Changes only the nodes whose reason is `old`, so that an administrator's own drains stay as they are.
async fn replace_drain(cluster: &Cluster, old: Option<&str>, new: Option<&str>) -> Result<()> {
    let mut nodes = cluster.list::<Node>().await?;
    nodes.retain(|node| node.annotations().get(DRAIN).map(String::as_str) == old);
    set_drain(&cluster.all(), &Vec::from_iter(nodes.iter().map(Node::name_any)), new).await
}

async fn stop_everything(cluster: &Cluster) -> Result<()> {
    loop {
        // Read first: only a list of job pods that is made after the controller has gone is final.
        let controllers = list(&cluster.own::<Pod>(), REPLICAS).await?;
        let pods = cluster.unreleased_pods().await?;
        match (pods.is_empty(), replicas(cluster).await?) {
            (true, 0) if !controllers.iter().any(may_run) => return Ok(()),
            (true, 1..) => scale(cluster, 0).await?,
            (false, 0) => scale(cluster, 1).await?,
            _ => {}
        }
        let running = pods.iter().filter(|pod| pod.metadata.deletion_timestamp.is_none() && may_run(pod));
        let deletions = futures::stream::iter(running).map(|pod| delete(cluster, pod));
        deletions.buffer_unordered(AT_ONCE).try_collect::<()>().await?;
        tokio::time::sleep(POLL).await;
    }
}

/// Returns at once for a caller who may not list Secrets. The server outlives their command anyway.
async fn history_is_stored(cluster: &Cluster) {
    let first = ListParams::default().labels(hpcq_api::history::LABEL).limit(1);
    while cluster.own::<Secret>().list_metadata(&first).await.is_ok_and(|waiting| !waiting.items.is_empty()) {
        tokio::time::sleep(POLL).await;
    }
}

fn may_run(pod: &Pod) -> bool {
    !matches!(pod.status.as_ref().and_then(|status| status.phase.as_deref()), Some("Succeeded" | "Failed"))
}

async fn delete(cluster: &Cluster, pod: &Pod) -> Result<()> {
    let (namespace, name) = (pod.namespace().unwrap_or_default(), pod.name_any());
    say(&format!("stopping {namespace}/{name}"));
    if_found(cluster.within::<Pod>(&namespace).delete(&name, &DeleteParams::default()).await).map(drop)
}

async fn replicas(cluster: &Cluster) -> Result<i32> {
    let scale = if_found(cluster.own::<Deployment>().get_scale(CONTROLLER).await)?;
    Ok(scale.with_context(|| cluster.not_installed())?.spec.and_then(|spec| spec.replicas).unwrap_or(0))
}

async fn scale(cluster: &Cluster, replicas: i32) -> Result<()> {
    let patch = Patch::Merge(serde_json::json!({"spec": {"replicas": replicas}}));
    cluster.own::<Deployment>().patch_scale(CONTROLLER, &PatchParams::default(), &patch).await.map(drop).map_err(plain)
}
