//! Why the controller may stop.

use std::net::SocketAddr;
use std::path::PathBuf;

use crate::store;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("settings file {path}: {cause}")]
    Settings { path: PathBuf, cause: String },
    #[error("cannot listen on {0}")]
    Listen(SocketAddr, #[source] std::io::Error),
    #[error(
        "ConfigMap {} cannot be read; restore it, or delete it to go on from the highest id in use",
        store::COUNTER_NAME
    )]
    Counter(#[source] store::Unreadable),
    #[error(transparent)]
    Metrics(#[from] prometheus::Error),
    #[error("a write crashed")]
    Crashed(#[from] tokio::task::JoinError),
}
