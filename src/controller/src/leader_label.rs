//! Marks the leader's pod, which is how the queue API's Service finds it.

use std::time::Duration;

use k8s_openapi::api::core::v1::Pod;
use kube::api::{ListParams, Patch, PatchParams};
use kube::{Api, Client, ResourceExt};
use serde_json::json;
use tracing::warn;

const LABEL: &str = "hpcq.io/leader";

/// Moves the label here from any former leader, which may be too dead to drop it. Retries until that is done.
pub async fn claim(client: Client, own_pod: Option<&str>) {
    let pods = Api::<Pod>::default_namespaced(client);
    while let Err(error) = move_label(&pods, own_pod).await {
        warn!(%error, "could not label the leader's pod; the queue API may be unreachable");
        tokio::time::sleep(Duration::from_secs(5)).await;
    }
}

async fn move_label(pods: &Api<Pod>, own_pod: Option<&str>) -> kube::Result<()> {
    for pod in pods.list_metadata(&ListParams::default().labels(LABEL)).await? {
        if Some(pod.name_any().as_str()) != own_pod {
            match set(pods, &pod.name_any(), None).await {
                // A former leader is often on its way out.
                Err(kube::Error::Api(status)) if status.code == 404 => {}
                outcome => outcome?,
            }
        }
    }
    match own_pod {
        Some(name) => set(pods, name, Some("true")).await,
        None => Ok(()),
    }
}

async fn set(pods: &Api<Pod>, name: &str, value: Option<&str>) -> kube::Result<()> {
    let patch = Patch::Merge(json!({"metadata": {"labels": {LABEL: value}}}));
    pods.patch_metadata(name, &PatchParams::default(), &patch).await.map(drop)
}
