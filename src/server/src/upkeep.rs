//! What a replica does by the clock: checks the database, follows the settings, and applies retention.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use anyhow::Context;
use hpcq_api::{HistorySettings, Settings};
use jiff::Timestamp;
use tokio::time::{sleep, timeout};
use tracing::{error, info, warn};

use crate::error::Error;
use crate::state::State;
use crate::store::{self, output};

const CHECK_EVERY: Duration = Duration::from_secs(2);
const MEASURE_EVERY: Duration = Duration::from_secs(15);
const RETAIN_EVERY: Duration = Duration::from_secs(3600);

/// Runs the migrations when they are needed. It ends only if a newer release has migrated the database.
pub async fn watch_database(state: Arc<State>) -> Error {
    loop {
        let checked = if state.database.is_current().await { Ok(()) } else { state.database.migrate().await };
        let outage = match checked {
            Err(error @ Error::NewerSchema(..)) => return error,
            other => other.err().map(|error| error.to_string()),
        };
        state.is_ready.fetch_or(outage.is_none(), Ordering::Relaxed);
        state.metrics.database_up.set((outage.is_none() && !state.cannot_store.load(Ordering::Relaxed)).into());
        if state.outage.send_replace(outage.clone()) != outage {
            match outage {
                Some(cause) => error!("{cause}; trying again"),
                None => info!("the database is up"),
            }
        }
        sleep(CHECK_EVERY).await;
    }
}

/// While the database is down, its figures stay as they were.
pub async fn measure(state: Arc<State>) {
    let State { database, metrics, .. } = &*state;
    loop {
        if let Some(disk) = database.disk() {
            metrics.disk_bytes.set(disk.size.try_into().unwrap_or(i64::MAX));
            metrics.disk_free_bytes.set(disk.free.try_into().unwrap_or(i64::MAX));
        }
        if timeout(MEASURE_EVERY, state.database_is_up()).await.is_err() {
            continue;
        }
        if let (Ok(all), Ok(output)) = (database.size().await, output::size(database).await) {
            metrics.database_bytes.set(all);
            metrics.output_bytes.set(output);
        }
        sleep(MEASURE_EVERY).await;
    }
}

pub fn read_settings(path: &Path) -> anyhow::Result<HistorySettings> {
    let read = || anyhow::Ok(Settings::from_yaml(&std::fs::read_to_string(path)?)?.history);
    read().with_context(|| format!("cannot use the settings in {}", path.display()))
}

/// The kubelet swaps a ConfigMap's files through symbolic links, which polling follows more simply than inotify.
pub async fn follow_settings(state: Arc<State>, path: PathBuf) {
    let mut last_problem = None;
    loop {
        sleep(CHECK_EVERY).await;
        let read = read_settings(&path).map_err(|problem| format!("{problem:#}"));
        match &read {
            Ok(new) if *new != state.settings() => {
                info!("the settings have changed");
                state.settings.send_replace(new.clone());
            }
            Err(problem) if last_problem.as_ref() != Some(problem) => {
                error!("{problem}; keeping the settings in force")
            }
            _ => {}
        }
        last_problem = read.err();
    }
}

/// At the start, each hour, and when the settings change.
pub async fn retain(state: Arc<State>) {
    let mut settings = state.settings.subscribe();
    loop {
        state.database_is_up().await;
        let in_force = settings.borrow_and_update().clone();
        let removed = store::remove_old(&state.database, &in_force, Timestamp::now()).await;
        let pause = if removed.is_ok() { RETAIN_EVERY } else { RETAIN_EVERY / 60 };
        if let Err(error) = removed {
            warn!(%error, "cannot remove what is too old");
        }
        timeout(pause, settings.changed()).await.ok();
    }
}
