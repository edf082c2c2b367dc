//! The port for probes and metrics.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use axum::Router;
use axum::extract::State as Shared;
use axum::http::StatusCode;
use axum::routing::get;

use super::connections::Port;
use crate::state::State;

pub fn monitoring(state: Arc<State>) -> Port {
    let routes = Router::new()
        .route("/healthz", get(async || "ok\n"))
        .route("/readyz", get(ready))
        .route("/metrics", get(async |Shared(state): Shared<Arc<State>>| state.metrics.text()));
    Port { routes: routes.with_state(state), buffer_bytes: 64 << 10 }
}

/// It stays ready through an outage of the database, so that callers are told the cause.
async fn ready(Shared(state): Shared<Arc<State>>) -> (StatusCode, String) {
    match state.outage.borrow().as_ref().filter(|_| !state.is_ready.load(Ordering::Relaxed)) {
        Some(cause) => (StatusCode::SERVICE_UNAVAILABLE, format!("{cause}\n")),
        None => (StatusCode::OK, "ok\n".into()),
    }
}
