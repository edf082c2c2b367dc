//! The history server.

use std::ops::ControlFlow;
use std::time::Duration;

use anyhow::Result;
use hpcq_client::cluster::plain;
use hpcq_client::queue::client::Queue;
use hpcq_protocol::history::Query;
use hpcq_slurm::query::HistorySource;
use k8s_openapi::api::apps::v1::Deployment;
use kube::core::Request;
use tokio::time::timeout;

use super::findings::Findings;
use crate::admin::cluster::Cluster;

const SERVER: &str = "hpcq-server";
const ANSWER_WITHIN: Duration = Duration::from_secs(10);
/// These two are the limits of the chart's alerts.
const MOST_DELAY_SECONDS: f64 = 600.0;
const LEAST_FREE_SHARE: f64 = 0.1;

pub async fn check(cluster: &Cluster, findings: &mut Findings) -> Result<()> {
    let namespace = &cluster.namespace;
    let Some(deployment) = cluster.own::<Deployment>().get_opt(SERVER).await.map_err(plain)? else {
        let remedy = "install the chart with the value server.enabled";
        findings.warn("there is no history server, so a job is forgotten once it leaves the queue", remedy);
        return Ok(());
    };
    let logs = format!(
        "see `kubectl describe pods` and `kubectl logs`, with `-n {namespace} -l app.kubernetes.io/component=server`"
    );
    let wanted = deployment.spec.and_then(|spec| spec.replicas).unwrap_or(1);
    let ready = deployment.status.and_then(|status| status.ready_replicas).unwrap_or(0);
    if wanted == 0 {
        let scale = format!("kubectl scale deployment {SERVER} -n {namespace} --replicas 1");
        findings.error("the history server is scaled to zero", scale);
    } else if ready == 0 {
        findings.error("no replica of the history server is ready", &logs);
    } else {
        if ready < wanted {
            findings.warn(format!("{ready} of the history server's {wanted} replicas are ready"), &logs);
        }
        running_server(cluster, findings, &logs).await;
    }
    let delay = gauge(&metrics(cluster, "hpcq-queue").await, "hpcq_history_backlog_oldest_seconds");
    if let Some(seconds) = delay.filter(|seconds| *seconds > MOST_DELAY_SECONDS) {
        findings.warn(format!("ended jobs have waited {:.0} minutes for the history server", seconds / 60.0), logs);
    }
    Ok(())
}

async fn running_server(cluster: &Cluster, findings: &mut Findings, logs: &str) {
    let metrics = metrics(cluster, "hpcq-history").await;
    let gauge = |name| gauge(&metrics, name);
    if gauge("hpcq_history_database_up") == Some(0.0) {
        findings.error("the history server cannot use its database", logs);
    } else if let Err(cause) = ask_for_no_job(cluster).await {
        findings.error(
            format!("the history server does not answer through the API server, so sacct is incomplete: {cause}"),
            "let the API server reach port 8081 of the server's pods: in a firewall or security group between the \
             control plane and the nodes, and in the chart's value networkPolicy.apiServerAddresses",
        );
    }
    if let Some((free, whole)) = gauge("hpcq_history_disk_free_bytes").zip(gauge("hpcq_history_disk_bytes"))
        && free < whole * LEAST_FREE_SHARE
    {
        let remedy = "raise server.persistence.size, free the node's disk, or keep less with settings.history";
        findings.warn(format!("only {:.0}% of the history's disk is free", 100.0 * free / whole), remedy);
    }
    if let Some(count) = gauge("hpcq_history_unreadable_batches").filter(|count| *count > 0.0) {
        findings.warn(format!("the history server cannot read {count} of the controller's batches"), logs);
    }
}

async fn ask_for_no_job(cluster: &Cluster) -> Result<()> {
    let queue = Queue { client: cluster.client.clone(), installed_in: cluster.namespace.clone(), command: "hpcq" };
    let query = Query { ids: vec![0], ..Query::default() };
    Ok(timeout(ANSWER_WITHIN, queue.history_entries(&query, |_| ControlFlow::Continue(()))).await??)
}

/// Empty if they cannot be had. A site need not let the API server reach that port.
async fn metrics(cluster: &Cluster, service: &str) -> String {
    let proxy = format!("/api/v1/namespaces/{}/services/{service}:metrics/proxy", cluster.namespace);
    let Ok(request) = Request::new(proxy).get("metrics", &Default::default()) else { return String::new() };
    timeout(ANSWER_WITHIN, cluster.client.request_text(request)).await.ok().and_then(Result::ok).unwrap_or_default()
}

fn gauge(metrics: &str, name: &str) -> Option<f64> {
    metrics.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(' ')?.parse().ok())
}
