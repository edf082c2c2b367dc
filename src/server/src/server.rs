//! Starts a replica's ports and tasks.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Context;
use hpcq_api::Settings;
use kube::Client;
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tracing::info;

use crate::database::Database;
use crate::state::State;
use crate::{http, intake, pod_logs, upkeep};

/// Of each list of addresses, the first that can be bound is used. With none, that port is not served.
pub struct Options {
    pub settings: Option<PathBuf>,
    pub database: Database,
    pub metrics_address: Vec<SocketAddr>,
    pub history_address: Vec<SocketAddr>,
    pub reports_address: Vec<SocketAddr>,
}

/// Runs until `stopping` is true. Every write is a transaction that its sender repeats, so nothing needs finishing.
pub async fn run(client: Client, options: Options, mut stopping: watch::Receiver<bool>) -> anyhow::Result<()> {
    let settings = options.settings.as_deref().map(upkeep::read_settings).transpose()?;
    let state = Arc::new(State::new(client, options.database, settings.unwrap_or_else(|| Settings::default().history)));
    let mut tasks = JoinSet::new();
    for (choices, port) in [
        (options.metrics_address, http::monitoring(state.clone())),
        (options.history_address, http::readers(state.clone())),
        (options.reports_address, http::reports(state.clone())),
    ] {
        let Some(address) = choices.last() else { continue };
        let listener = TcpListener::bind(&choices[..]).await.with_context(|| format!("cannot listen on {address}"))?;
        tasks.spawn(http::serve(listener, port));
    }
    tasks.spawn(intake::run(state.clone()));
    tasks.spawn(pod_logs::run(state.clone()));
    tasks.spawn(upkeep::measure(state.clone()));
    tasks.spawn(upkeep::retain(state.clone()));
    if let Some(path) = options.settings {
        tasks.spawn(upkeep::follow_settings(state.clone(), path));
    }
    let database = if state.database.is_sqlite() { "SQLite" } else { "PostgreSQL" };
    info!(version = env!("CARGO_PKG_VERSION"), database, "serving the history");
    tokio::select! {
        _ = stopping.wait_for(|stop| *stop) => Ok(()),
        error = upkeep::watch_database(state) => Err(error.into()),
        ended = tasks.join_next() => anyhow::bail!("a task of the server has ended: {ended:?}"),
    }
}
