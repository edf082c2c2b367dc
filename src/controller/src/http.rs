//! The probes and metrics, and on a port of its own the read-only queue API.

use std::sync::Arc;

use axum::extract::{FromRequestParts, Path};
use axum::http::request::Parts;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{MethodRouter, get};
use axum::{Json, Router};
use hpcq_auth::{Caller, Callers, Refusal, Role};
use hpcq_protocol::history::Viewer;
use hpcq_types::JobId;
use serde::{Serialize, Serializer};
use tokio::sync::{Semaphore, mpsc, oneshot};

use crate::health::Health;
use crate::metrics::Metrics;
use crate::scheduler::ViewRequest;
use crate::view::{View, cluster, policy, queue, records, trial};

/// An answer may cost several plans, and readers must leave the scheduler a CPU.
const ANSWERS_AT_ONCE: usize = 2;

/// The routes of the probes and of `/metrics`. Anybody gets the totals of the cluster and its partitions. Accounts'
/// balances need a token.
pub fn monitoring(metrics: Metrics, health: Health, callers: Callers) -> Router {
    let probe = |passes: fn(&Health) -> bool| {
        let health = health.clone();
        get(async move || match passes(&health) {
            true => (StatusCode::OK, "ok\n"),
            false => (StatusCode::SERVICE_UNAVAILABLE, "failing\n"),
        })
    };
    let scrape = async move |headers: HeaderMap| {
        let with_accounts = callers.may_read_accounts(&headers).await;
        // Thousands of accounts take a while to print, and the probes share these threads.
        match tokio::task::spawn_blocking(move || metrics.render(with_accounts)).await {
            Ok(Ok(text)) => ([(header::CONTENT_TYPE, prometheus::TEXT_FORMAT)], text).into_response(),
            Ok(Err(error)) => (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()).into_response(),
            Err(_) => StatusCode::INTERNAL_SERVER_ERROR.into_response(),
        }
    };
    Router::new()
        .route("/healthz", probe(Health::is_alive))
        .route("/readyz", probe(Health::is_ready))
        .route("/metrics", get(scrape))
}

#[derive(Clone)]
struct Shared {
    requests: mpsc::Sender<ViewRequest>,
    turns: Arc<Semaphore>,
    callers: Callers,
}

/// The queue, for a caller who has shown a token. No route can reach the model in another way.
struct Queue {
    shared: Shared,
    caller: Caller,
}

impl FromRequestParts<Shared> for Queue {
    type Rejection = Refusal;

    async fn from_request_parts(request: &mut Parts, shared: &Shared) -> Result<Self, Refusal> {
        Ok(Self { caller: shared.callers.identify(&request.headers).await?, shared: shared.clone() })
    }
}

pub fn queue(requests: mpsc::Sender<ViewRequest>, callers: Callers) -> Router {
    Router::new()
        .route("/v1/records", from_view(|view| list("jobs", records::unfinished(view))))
        .route("/v1/records/{ids}", get(some_records))
        .route("/v1/history", from_view(|view| list("jobs", records::history(view))))
        .route("/v1/cluster", from_view(|view| Json(cluster::of(view)).into_response()))
        .route("/v1/config", from_view(|view| Json(&view.config).into_response()))
        .route("/v1/policy", from_view(|view| Json(policy::of(view)).into_response()))
        .route("/v1/jobs", from_view(|view| list("jobs", queue::jobs(view))))
        .route("/v1/jobs/{id}", get(one_job))
        .route("/v1/accounts", from_view(|view| list("accounts", queue::accounts(view))))
        .route("/v1/shares", from_view(|view| list("shares", queue::shares(view))))
        .route("/v1/trial/{namespace}/{spec}", get(try_job))
        .with_state(Shared { requests, callers, turns: Arc::new(Semaphore::new(ANSWERS_AT_ONCE)) })
}

/// A route that takes no parameter.
fn from_view(question: fn(&View) -> Response) -> MethodRouter<Shared> {
    get(async move |queue: Queue| queue.answer(question).await)
}

async fn one_job(queue: Queue, Path(id): Path<u64>) -> Response {
    let unknown = (StatusCode::NOT_FOUND, "no such job\n");
    queue.answer(move |view| queue::job(view, JobId(id)).map(Json).ok_or(unknown).into_response()).await
}

async fn some_records(queue: Queue, Path(ids): Path<String>) -> Response {
    match ids.split(',').map(|id| id.parse().map(JobId)).collect::<Result<Vec<_>, _>>() {
        Ok(ids) => queue.answer(move |view| list("jobs", records::with_ids(view, &ids))).await,
        Err(_) => (StatusCode::BAD_REQUEST, "write job ids, joined by commas\n").into_response(),
    }
}

async fn try_job(queue: Queue, Path((namespace, spec)): Path<(String, String)>) -> Response {
    match serde_json::from_str(&spec) {
        Ok(spec) => queue.answer(move |view| Json(trial::of(view, namespace, spec)).into_response()).await,
        Err(error) => (StatusCode::BAD_REQUEST, format!("write a job's spec as JSON: {error}\n")).into_response(),
    }
}

/// `{"KEY": [ITEMS]}`. The items are made one at a time, since they take several times the memory of their text.
fn list(key: &str, items: impl Iterator<Item: Serialize>) -> Response {
    let mut text = format!(r#"{{"{key}":"#).into_bytes();
    if serde_json::Serializer::new(&mut text).collect_seq(items).is_err() {
        return StatusCode::INTERNAL_SERVER_ERROR.into_response();
    }
    text.push(b'}');
    ([(header::CONTENT_TYPE, "application/json")], text).into_response()
}

impl Queue {
    async fn answer(self, question: impl FnOnce(&View) -> Response + Send + 'static) -> Response {
        let turn = self.shared.turns.clone().acquire_owned().await;
        let Some(view) = self.view().await else {
            return (StatusCode::SERVICE_UNAVAILABLE, "this replica is not scheduling; try again in a moment\n")
                .into_response();
        };
        let namespace = &self.caller.namespace;
        if !view.site.users.contains(namespace) && self.caller.role == Role::User {
            let remedy = "switch to your own, or ask an administrator to run `hpcq user add`";
            let message = format!("namespace {namespace} is no user of hpcq; {remedy}");
            return Refusal(StatusCode::FORBIDDEN, message).into_response();
        }
        let viewer = match self.caller.role {
            Role::Administrator => Viewer::administrator(),
            role => Viewer::user(namespace, role == Role::Guest, &view.site),
        };
        let work = tokio::task::spawn_blocking(move || {
            let _turn = turn;
            question(&view.seen_by(viewer))
        });
        work.await.unwrap_or_else(|_| StatusCode::INTERNAL_SERVER_ERROR.into_response())
    }

    async fn view(&self) -> Option<View> {
        let (request, answer) = oneshot::channel();
        self.shared.requests.send(request).await.ok()?;
        answer.await.ok()?
    }
}
