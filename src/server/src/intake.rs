//! Stores what the controller leaves in Secrets, and then deletes each. Storing twice is harmless, so a crash in
//! between loses nothing, and replicas need not agree on who takes which.

use std::collections::HashSet;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use futures::StreamExt;
use hpcq_api::history::{BATCH, LABEL, PIECE_ANNOTATION, SCRIPT};
use hpcq_api::payload::KEY;
use hpcq_protocol::history::unpack;
use k8s_openapi::api::core::v1::Secret;
use kube::api::{DeleteParams, ListParams, Preconditions};
use kube::core::PartialObjectMeta;
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, ResourceExt};
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};
use tracing::{error, warn};

use crate::error::{Error, Result};
use crate::state::State;
use crate::store;

/// In case the watch misses one.
const LIST_EVERY: Duration = Duration::from_secs(60);
const RETRY_AFTER: Duration = Duration::from_secs(2);

pub async fn run(state: Arc<State>) {
    let arrived = Notify::new();
    tokio::join!(notice_arrivals(&state, &arrived), store_arrivals(&state, &arrived));
}

async fn notice_arrivals(state: &State, arrived: &Notify) {
    let secrets = Api::<PartialObjectMeta<Secret>>::default_namespaced(state.client.clone());
    let mut changes =
        pin!(watcher(secrets, watcher::Config::default().labels(LABEL)).default_backoff().applied_objects());
    while let Some(change) = changes.next().await {
        match change {
            Ok(_) => arrived.notify_one(),
            Err(error) => warn!(%error, "cannot watch the controller's batches"),
        }
    }
}

async fn store_arrivals(state: &State, arrived: &Notify) {
    let (mut unreadable, mut last_problem) = (HashSet::new(), None);
    loop {
        state.database_is_up().await;
        let problem = store_all(state, &mut unreadable).await.err().map(|problem| problem.to_string());
        state.metrics.unreadable_batches.set(unreadable.len() as i64);
        match &problem {
            None => {
                state.cannot_store.store(false, Ordering::Relaxed);
                timeout(LIST_EVERY, arrived.notified()).await.ok();
            }
            Some(cause) => {
                if problem != last_problem {
                    warn!("cannot take in the controller's batches, which stay in their Secrets: {cause}");
                }
                sleep(RETRY_AFTER).await;
            }
        }
        last_problem = problem;
    }
}

/// Oldest first, and one at a time. `unreadable` has the uids of those that are left in place.
async fn store_all(state: &State, unreadable: &mut HashSet<String>) -> anyhow::Result<()> {
    let secrets = Api::<Secret>::default_namespaced(state.client.clone());
    let mut waiting = secrets.list_metadata(&ListParams::default().labels(LABEL)).await?.items;
    // A creation time has only seconds.
    waiting.sort_by_cached_key(|it| {
        (it.creation_timestamp(), it.resource_version().and_then(|it| it.parse::<u64>().ok()))
    });
    let present = HashSet::<String>::from_iter(waiting.iter().filter_map(ResourceExt::uid));
    unreadable.retain(|uid| present.contains(uid));
    waiting.retain(|secret| !unreadable.contains(&secret.uid().unwrap_or_default()));
    for listed in waiting {
        let name = listed.name_any();
        let Some(secret) = secrets.get_opt(&name).await? else { continue };
        let uid = secret.uid();
        let stored = store_one(state, secret).await;
        state.cannot_store.store(stored.as_ref().is_err_and(|error| !error.is_permanent()), Ordering::Relaxed);
        match stored {
            Err(error) if error.is_permanent() => {
                error!(secret = name, %error, "cannot store this Secret, and leaving it in place");
                unreadable.extend(uid);
                continue;
            }
            stored => stored?,
        }
        let same =
            DeleteParams { preconditions: Some(Preconditions { uid, resource_version: None }), ..Default::default() };
        match secrets.delete(&name, &same).await {
            // Another replica was first.
            Err(kube::Error::Api(status)) if [404, 409].contains(&status.code) => {}
            deleted => drop(deleted?),
        }
    }
    Ok(())
}

async fn store_one(state: &State, mut secret: Secret) -> Result<()> {
    let data = secret.data.take().and_then(|mut data| data.remove(KEY));
    let data = data.ok_or_else(|| Error::Invalid(format!("it lacks the key {KEY}")))?.0;
    match secret.labels().get(LABEL).map(String::as_str) {
        Some(BATCH) => {
            let items = unpack(&data).map_err(|error| Error::Invalid(format!("it is no batch: {error}")))?;
            state.metrics.entries_stored.inc_by(store::store_items(&state.database, items).await?);
            Ok(())
        }
        Some(SCRIPT) => {
            let piece = secret.annotations().get(PIECE_ANNOTATION).and_then(|piece| piece.split_once('/'));
            let (namespace, name) =
                piece.ok_or_else(|| Error::Invalid(format!("it lacks {PIECE_ANNOTATION}: NAMESPACE/NAME")))?;
            store::store_piece(&state.database, namespace, name, data).await
        }
        _ => Err(Error::Invalid(format!("its label {LABEL} is neither {BATCH} nor {SCRIPT}"))),
    }
}
