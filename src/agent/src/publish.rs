//! Keeps the stored NodeReport equal to the agent's, and writes nothing while it is.

use std::fmt::Debug;
use std::pin::pin;
use std::time::Duration;

use futures::StreamExt;
use hpcq_api::node_report::NodeReport;
use kube::api::PostParams;
use kube::runtime::WatchStreamExt;
use kube::runtime::watcher::watch_object;
use kube::{Api, Resource};
use serde::de::DeserializeOwned;
use tokio::sync::watch;

const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

/// Mirrors one object until the agent ends.
pub async fn follow<Kind>(api: Api<Kind>, name: &str, mirror: &watch::Sender<Option<Kind>>)
where
    Kind: Resource<DynamicType = ()> + Clone + DeserializeOwned + Debug + Send + 'static,
{
    let mut changes = pin!(watch_object(api, name).default_backoff());
    while let Some(change) = changes.next().await {
        match change {
            Ok(object) => drop(mirror.send_replace(object)),
            Err(error) => tracing::warn!(%error, "cannot watch the {} {name}", Kind::kind(&())),
        }
    }
}

/// Keeps the stored report as wanted until the agent ends, which undoes any change by others.
pub async fn run(
    api: Api<NodeReport>,
    mut wanted: watch::Receiver<Option<NodeReport>>,
    mut stored: watch::Receiver<Option<NodeReport>>,
) {
    // What was last asked for and what was stored for it, which differ if an older definition lacks a field.
    let mut last: Option<(NodeReport, NodeReport)> = None;
    let mut pause = FIRST_PAUSE;
    loop {
        let (report, seen) = (wanted.borrow_and_update().clone(), stored.borrow_and_update().clone());
        let settled = |report: &NodeReport| {
            let both = last.as_ref().zip(seen.as_ref());
            both.is_some_and(|((asked, result), seen)| asked == report && says_the_same(result, seen))
        };
        if let Some(report) = report.filter(|report| !settled(report)) {
            match write(&api, &report).await {
                Ok(result) => (last, pause) = (Some((report, result)), FIRST_PAUSE),
                Err(error) => {
                    tracing::warn!(%error, "cannot write the NodeReport");
                    tokio::time::sleep(pause).await;
                    pause = LONGEST_PAUSE.min(pause * 2);
                    continue;
                }
            }
        }
        tokio::select! {
            _ = wanted.changed() => {}
            _ = stored.changed() => {}
        }
    }
}

/// Reads first, because the watch may not show the last write yet.
async fn write(api: &Api<NodeReport>, report: &NodeReport) -> kube::Result<NodeReport> {
    let name = report.metadata.name.as_deref().unwrap_or_default();
    let parameters = PostParams { field_manager: Some("hpcq-agent".into()), ..Default::default() };
    match api.get_opt(name).await? {
        None => api.create(&parameters, report).await,
        Some(stored) if says_the_same(&stored, report) => Ok(stored),
        Some(mut stored) => {
            stored.spec.clone_from(&report.spec);
            stored.metadata.owner_references.clone_from(&report.metadata.owner_references);
            api.replace(name, &parameters, &stored).await
        }
    }
}

fn says_the_same(one: &NodeReport, other: &NodeReport) -> bool {
    one.spec == other.spec && one.metadata.owner_references == other.metadata.owner_references
}
