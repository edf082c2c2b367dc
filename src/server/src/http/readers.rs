//! The port for commands, which they reach through the API server's proxy.

use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::extract::rejection::{PathRejection, QueryRejection};
use axum::extract::{FromRequestParts, Path, Query};
use axum::http::StatusCode;
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use futures::TryStreamExt;
use hpcq_auth::{Refusal, Role};
use hpcq_protocol::history::{Key, Viewer, unpack};
use jiff::Timestamp;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::json;

use super::answers::{self, BYTES, Turns, begin, invalid, streamed};
use super::connections::Port;
use super::shares::Shares;
use crate::database::Database;
use crate::error::Error;
use crate::state::State;
use crate::store::{self, AttemptKey, SiteCache, output};

const JSON: &str = "application/json";
const PATIENCE: Duration = Duration::from_secs(30);
const BATCH_BYTES: usize = 16 << 20;

type Answer = Result<Response, Refusal>;
type InPath<Values> = Result<Path<Values>, PathRejection>;
type InQuery<Values> = Result<Query<Values>, QueryRejection>;

struct Readers {
    state: Arc<State>,
    site: SiteCache,
    /// Both are by namespace. A caller uses only a part of the database's connections.
    requests: Shares<String>,
    at_database: Shares<String>,
}

/// A caller who has been identified and has had their turn.
struct Reader {
    state: Arc<State>,
    database: Database,
    viewer: Viewer,
    role: Role,
    turns: Turns,
}

pub fn readers(state: Arc<State>) -> Port {
    let (requests, at_database) = (Shares::new(16, "this user"), Shares::new(2, "this user"));
    let routes = Router::new()
        .route("/v1/entries", get(entries))
        .route("/v1/usage", get(usage))
        .route("/v1/nodes", get(nodes))
        .route("/v1/measured/{id}/{uid}/{index}/{attempt}", get(measured))
        .route("/v1/requests/{id}/{uid}", get(request))
        .route("/v1/scripts/{id}/{uid}", get(script))
        .route("/v1/outputs/{id}/{uid}/{index}", get(outputs))
        .route("/v1/outputs/{id}/{uid}/{index}/{attempt}/{rank}", get(output_bytes))
        .route("/v1/backup", get(backup))
        .route("/v1/restore", post(restore))
        .route("/v1/items", post(items))
        .fallback(answers::no_such_path)
        .with_state(Arc::new(Readers { state, site: SiteCache::default(), requests, at_database }));
    Port { routes, buffer_bytes: 128 << 10 }
}

impl FromRequestParts<Arc<Readers>> for Reader {
    type Rejection = Refusal;

    async fn from_request_parts(request: &mut Parts, readers: &Arc<Readers>) -> Result<Self, Refusal> {
        let state = readers.state.clone();
        let caller = state.callers.identify(&request.headers).await?;
        answers::require_database(&state)?;
        // Guests and administrators have the same namespace.
        let share = format!("{}/{:?}", caller.namespace, caller.role);
        let _request = readers.requests.take(share.clone(), PATIENCE).await?;
        let turns = Turns { at_database: readers.at_database.of(share), _request };
        let viewer = match caller.role {
            Role::Administrator => Viewer::administrator(),
            Role::Agent => return Err(Refusal(StatusCode::FORBIDDEN, "an agent may not read the history".into())),
            role => {
                Viewer::user(&caller.namespace, role == Role::Guest, &*readers.site.current(&state.database).await?)
            }
        };
        Ok(Self { database: state.database.clone(), state, viewer, role: caller.role, turns })
    }
}

impl Reader {
    async fn in_turn<Output>(&self, work: impl Future<Output = Result<Output, Error>>) -> Result<Output, Refusal> {
        let _turn = self.turns.at_database.acquire().await;
        Ok(work.await?)
    }

    fn require_administrator(&self) -> Result<(), Refusal> {
        let refusal =
            || Refusal(StatusCode::FORBIDDEN, "only an administrator may back up or add to the history".into());
        (self.role == Role::Administrator).then_some(()).ok_or_else(refusal)
    }

    fn stored(&self, entries: u64) -> Answer {
        self.state.metrics.entries_stored.inc_by(entries);
        Ok(Json(json!({"entries": entries})).into_response())
    }
}

#[derive(Deserialize)]
struct Question {
    q: Option<String>,
}

fn question<Asked: DeserializeOwned>(query: InQuery<Question>) -> Result<Asked, Refusal> {
    let text = query.map_err(invalid)?.0.q;
    serde_json::from_str(text.as_deref().unwrap_or("{}"))
        .map_err(|error| invalid(format!("the question in q is malformed: {error}")))
}

async fn entries(reader: Reader, query: InQuery<Question>) -> Answer {
    let pages = store::search(reader.database, reader.viewer, question(query)?);
    Ok(streamed("application/jsonl", answers::lines(begin(reader.turns, pages).await?)))
}

async fn usage(reader: Reader, query: InQuery<Question>) -> Answer {
    let pages = reader.in_turn(store::usage(reader.database.clone(), reader.viewer.clone(), question(query)?)).await?;
    Ok(streamed(JSON, answers::list(begin(reader.turns, pages).await?)))
}

#[derive(Deserialize)]
struct Period {
    since: Option<Timestamp>,
    until: Option<Timestamp>,
}

async fn nodes(reader: Reader, period: InQuery<Period>) -> Answer {
    let Period { since, until } = period.map_err(invalid)?.0;
    if !reader.viewer.sees_nodes() {
        return Ok(Json(json!([])).into_response());
    }
    let pages = store::node_events(reader.database, since.unwrap_or(Timestamp::MIN), until.unwrap_or(Timestamp::MAX));
    Ok(streamed(JSON, answers::list(begin(reader.turns, pages).await?)))
}

async fn measured(reader: Reader, path: InPath<(u64, String, u32, u32)>) -> Answer {
    let (job_id, job_uid, index, attempt) = path.map_err(invalid)?.0;
    let key = Key { job_id, job_uid, index, attempt };
    Ok(Json(reader.in_turn(store::measured(&reader.database, &reader.viewer, &key)).await?).into_response())
}

async fn request(reader: Reader, path: InPath<(u64, String)>) -> Answer {
    let (id, uid) = path.map_err(invalid)?.0;
    Ok(Json(reader.in_turn(store::request(&reader.database, &reader.viewer, id, &uid)).await?).into_response())
}

async fn script(reader: Reader, path: InPath<(u64, String)>) -> Answer {
    let (id, uid) = path.map_err(invalid)?.0;
    Ok(reader.in_turn(store::script(&reader.database, &reader.viewer, id, &uid)).await?.into_response())
}

async fn outputs(reader: Reader, path: InPath<(u64, String, u32)>) -> Answer {
    let (id, uid, index) = path.map_err(invalid)?.0;
    Ok(Json(reader.in_turn(output::list(&reader.database, &reader.viewer, id, &uid, index)).await?).into_response())
}

#[derive(Deserialize)]
struct Range {
    from: Option<u64>,
    to: Option<u64>,
}

async fn output_bytes(reader: Reader, path: InPath<(u64, String, u32, u32, u32)>, range: InQuery<Range>) -> Answer {
    let ((job_id, job_uid, index, attempt, rank), Range { from, to }) =
        (path.map_err(invalid)?.0, range.map_err(invalid)?.0);
    let key = AttemptKey::from(&Key { job_id, job_uid, index, attempt }).pod(rank.into());
    let pages = reader
        .in_turn(output::read(reader.database.clone(), reader.viewer.clone(), key, from.unwrap_or(0), to))
        .await?;
    Ok(streamed(BYTES, begin(reader.turns, pages).await?))
}

async fn backup(reader: Reader) -> Answer {
    reader.require_administrator()?;
    Ok(streamed(BYTES, begin(reader.turns, store::backup(reader.database)).await?))
}

async fn restore(reader: Reader, body: Body) -> Answer {
    reader.require_administrator()?;
    let backup = body.into_data_stream().map_err(|error| Error::Invalid(format!("the backup is cut off: {error}")));
    reader.stored(store::restore(&reader.database, backup).await?)
}

async fn items(reader: Reader, body: Body) -> Answer {
    reader.require_administrator()?;
    let batch = answers::whole_body(body, BATCH_BYTES, PATIENCE).await?;
    let items = unpack(&batch).map_err(|error| invalid(format!("the body is no batch: {error}")))?;
    reader.stored(store::store_items(&reader.database, items).await?)
}
