//! What a replica's tasks share.

use std::sync::atomic::AtomicBool;

use hpcq_api::HistorySettings;
use hpcq_auth::Callers;
use kube::Client;
use tokio::sync::watch;

use crate::database::Database;
use crate::metrics::Metrics;

pub struct State {
    pub client: Client,
    pub callers: Callers,
    pub database: Database,
    pub metrics: Metrics,
    pub settings: watch::Sender<HistorySettings>,
    /// Why the database cannot be used, as of the latest check. Meanwhile requests are refused at once.
    pub outage: watch::Sender<Option<String>>,
    /// The migrations have run.
    pub is_ready: AtomicBool,
    /// The latest batch failed. A full database still answers the check, so only this shows it.
    pub cannot_store: AtomicBool,
}

impl State {
    pub fn new(client: Client, database: Database, settings: HistorySettings) -> Self {
        Self {
            callers: Callers::new(client.clone()),
            client,
            metrics: Metrics::new(database.is_sqlite()),
            database,
            settings: watch::Sender::new(settings),
            outage: watch::Sender::new(Some("the history server is starting".into())),
            is_ready: AtomicBool::new(false),
            cannot_store: AtomicBool::new(false),
        }
    }

    pub fn settings(&self) -> HistorySettings {
        self.settings.borrow().clone()
    }

    pub async fn database_is_up(&self) {
        // This fails only without a sender, which `self` holds.
        self.outage.subscribe().wait_for(Option::is_none).await.map(drop).ok();
    }
}
