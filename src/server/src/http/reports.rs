//! The port for launchers and agents. A pod's token says which pod is speaking, so a job reports only about itself.
//!
//! A post waits for its pod's, its job's and its user's share before its body is read. Then each user has one place
//! in the queue for the database, and a long report needs many short turns. So a flood gets one turn in each round,
//! like anybody else.

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::body::{Body, Bytes};
use axum::extract::rejection::QueryRejection;
use axum::extract::{Query, Request, State as Shared};
use axum::http::{HeaderMap, StatusCode};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use hpcq_auth::{Refusal, Role};
use hpcq_protocol::history::{GpuReport, NodeReport, OUTPUT_CHUNK_BYTES, REPORT_BYTES, paths};
use itertools::Itertools;
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use tokio::sync::OwnedSemaphorePermit;

use super::answers::{self, invalid, whole_body};
use super::connections::{Port, Slot};
use super::shares::Shares;
use crate::job_pods::JobPods;
use crate::state::State;
use crate::store::{self, AttemptKey, JobPod, output};

/// For each share, and for the body.
const PATIENCE: Duration = Duration::from_secs(5);
/// Of steps, or of pods for an agent. One without fields takes 3 bytes in a post, and hundreds in memory.
const MOST_IN_A_POST: usize = 10_000;
const STEPS_IN_A_TURN: usize = 50;

type Answer = Result<StatusCode, Refusal>;

struct Reports {
    state: Arc<State>,
    pods: JobPods,
    /// By uid.
    of_pods: Shares<String>,
    of_jobs: Shares<AttemptKey>,
    /// By namespace, as is the next.
    of_users: Shares<String>,
    at_database: Shares<String>,
}

/// A launcher's post that has its shares.
struct Post {
    pod: JobPod,
    body: Bytes,
    _shares: [OwnedSemaphorePermit; 3],
}

pub fn reports(state: Arc<State>) -> Port {
    let reports = Arc::new(Reports {
        pods: JobPods::new(state.client.clone()),
        state,
        of_pods: Shares::new(1, "this pod"),
        of_jobs: Shares::new(2, "this job"),
        of_users: Shares::new(6, "this user"),
        at_database: Shares::new(1, "this user"),
    });
    let routes = Router::new()
        .route(paths::REPORT, post(report))
        .route(paths::OUTPUT, post(output_chunk))
        .route(paths::GPUS, post(gpus))
        .route_layer(middleware::from_fn_with_state(reports.clone(), see_through))
        .fallback(answers::no_such_path);
    Port { routes: routes.with_state(reports), buffer_bytes: 32 << 10 }
}

/// Finishes a post even if its sender goes away, since a transaction that is dropped costs a connection. Counts it.
async fn see_through(Shared(reports): Shared<Arc<Reports>>, request: Request, next: Next) -> Response {
    let slot = request.extensions().get::<Slot>().cloned();
    let post = async move {
        let _slot = slot;
        next.run(request).await
    };
    let answer = tokio::spawn(post).await.unwrap_or_else(|_| StatusCode::INTERNAL_SERVER_ERROR.into_response());
    let result = match answer.status().as_u16() {
        ..400 => "stored",
        429 => "throttled",
        400..500 => "refused",
        _ => "failed",
    };
    reports.state.metrics.reports.with_label_values(&[result]).inc();
    answer
}

fn forbidden(cause: &str) -> Refusal {
    Refusal(StatusCode::FORBIDDEN, cause.into())
}

fn unknown_pod(error: kube::Error) -> Refusal {
    Refusal(StatusCode::SERVICE_UNAVAILABLE, format!("cannot look up the pod: {error}"))
}

impl Reports {
    async fn admit(&self, headers: &HeaderMap, body: Body, most: usize) -> Result<Post, Refusal> {
        let caller = self.state.callers.identify(headers).await?;
        let (name, uid) = caller.pod.ok_or_else(|| forbidden("only a job's pod may report, with its own token"))?;
        answers::require_database(&self.state)?;
        let of_pod = self.of_pods.take(uid.clone(), PATIENCE).await?;
        let pod = self.pods.with_uid(&caller.namespace, &name, &uid).await.map_err(unknown_pod)?;
        let pod = pod.ok_or_else(|| forbidden("the token's pod is gone, or is no job's"))?;
        let of_job = self.of_jobs.take(AttemptKey { index: 0, attempt: 0, ..pod.key.attempt }, PATIENCE).await?;
        let of_user = self.of_users.take(caller.namespace, PATIENCE).await?;
        let body = whole_body(body, most, PATIENCE).await?;
        Ok(Post { pod, body, _shares: [of_pod, of_job, of_user] })
    }

    async fn in_turn(&self, namespace: &str, write: impl Future<Output = crate::error::Result<()>>) -> Answer {
        let _turn = self.at_database.take(namespace.into(), PATIENCE).await?;
        write.await?;
        Ok(StatusCode::OK)
    }
}

fn parse<Report: DeserializeOwned>(body: &[u8]) -> Result<Report, Refusal> {
    serde_json::from_slice(body).map_err(|error| invalid(format!("the report is malformed: {error}")))
}

fn require_few(items: Vec<IgnoredAny>, what: &str) -> Result<(), Refusal> {
    let too_many = || invalid(format!("a post may have at most {MOST_IN_A_POST} {what}"));
    (items.len() <= MOST_IN_A_POST).then_some(()).ok_or_else(too_many)
}

/// Of a [`NodeReport`].
#[derive(Deserialize)]
struct Outline {
    #[serde(default)]
    steps: Vec<IgnoredAny>,
}

fn parse_report(body: &[u8]) -> Result<NodeReport, Refusal> {
    require_few(parse::<Outline>(body)?.steps, "steps")?;
    parse(body)
}

async fn report(Shared(reports): Shared<Arc<Reports>>, headers: HeaderMap, body: Body) -> Answer {
    let (post, database) = (reports.admit(&headers, body, REPORT_BYTES).await?, &reports.state.database);
    // On a thread of its own, since the few that serve everybody would stand still meanwhile.
    let (pod, body) = (&post.pod, post.body.clone());
    let parsed = tokio::task::spawn_blocking(move || parse_report(&body)).await.map_err(invalid)?;
    let NodeReport { steps, mut series, output_end, .. } = parsed?;
    let mut steps = steps.into_iter();
    while steps.len() > 0 || series.is_some() {
        let some = steps.by_ref().take(STEPS_IN_A_TURN).collect();
        reports.in_turn(&pod.namespace, store::store_steps(database, pod, some, series.take())).await?;
    }
    if let Some(end) = output_end {
        reports.in_turn(&pod.namespace, output::finish(database, pod, end.bytes)).await?;
    }
    Ok(StatusCode::OK)
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Place {
    offset: u64,
    #[serde(default)]
    has_file: bool,
}

async fn output_chunk(
    Shared(reports): Shared<Arc<Reports>>,
    place: Result<Query<Place>, QueryRejection>,
    headers: HeaderMap,
    body: Body,
) -> Answer {
    let (post, state) = (reports.admit(&headers, body, OUTPUT_CHUNK_BYTES).await?, &reports.state);
    let Place { offset, has_file } = place.map_err(invalid)?.0;
    let (pod, settings) = (&post.pod, state.settings());
    let append = output::append(&state.database, &settings.output, pod, offset, &post.body, has_file);
    reports.in_turn(&pod.namespace, append).await
}

/// A report about a pod that has gone, or is on another node, is left out.
async fn gpus(Shared(reports): Shared<Arc<Reports>>, headers: HeaderMap, body: Body) -> Answer {
    let caller = reports.state.callers.identify(&headers).await?;
    let agent = caller.pod.zip(caller.node).filter(|_| caller.role == Role::Agent);
    let ((_, uid), node) = agent.ok_or_else(|| forbidden("only an agent may report on GPUs, with its pod's token"))?;
    answers::require_database(&reports.state)?;
    let _of_pod = reports.of_pods.take(uid, PATIENCE).await?;
    let body = whole_body(body, REPORT_BYTES, PATIENCE).await?;
    require_few(parse(&body)?, "reports")?;
    let posted: Vec<GpuReport> = parse(&body)?;
    let mut own = Vec::new();
    for ((namespace, name), of_pod) in posted.into_iter().into_group_map_by(|it| (it.namespace.clone(), it.pod.clone()))
    {
        if let Some(pod) = reports.pods.on_node(&namespace, &name, &node).await.map_err(unknown_pod)? {
            own.extend(of_pod.into_iter().map(|report| (pod.clone(), report)));
        }
    }
    reports.in_turn(&caller.namespace, store::store_gpus(&reports.state.database, &own)).await
}
