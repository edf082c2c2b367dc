//! The history server, through the API server's proxy.

use std::ops::ControlFlow;
use std::time::Duration;

use futures::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt, StreamExt};
use hpcq_api::history::SERVICE;
use hpcq_api::queue::TOKEN_HEADER;
use hpcq_protocol::history::{Entry, Line, Query, UsageQuery, UsageRow};
use hpcq_slurm::query::{HistorySource, NoAnswer};
use http::Method;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

use super::client::Queue;
use super::tokens;
use crate::cluster;

/// How long a server that is unavailable is tried again.
const RETRY_FOR: Duration = Duration::from_secs(5);
/// How long a server may take to begin its answer. One that has frozen must not stop a workflow tool's `sacct` for ever.
const PATIENCE: Duration = Duration::from_secs(60);

/// The answer at `/v1/PATH`, as it arrives.
pub async fn stream(queue: &Queue, path: &str) -> Result<impl AsyncBufRead + Unpin + use<>, NoAnswer> {
    if let Ok(answer) = tokio::time::timeout(RETRY_FOR, send(queue, Method::GET, path, &[])).await {
        return answer;
    }
    // kube's retries hide whether the server is slow or unavailable, and why.
    let client = cluster::connect_without_retries().await.map_err(NoAnswer::failed)?;
    let queue = Queue { client, installed_in: queue.installed_in.clone(), command: "hpcq" };
    let answer = tokio::time::timeout(PATIENCE, send(&queue, Method::GET, path, &[])).await;
    answer.map_err(|_| NoAnswer::failed(format!("it was silent for {} seconds", PATIENCE.as_secs())))?
}

/// kube cannot stream a request, so what is large must be sent in parts.
pub async fn post(queue: &Queue, path: &str, body: &[u8]) -> Result<Vec<u8>, NoAnswer> {
    whole(send(queue, Method::POST, path, body).await?).await
}

async fn send(
    queue: &Queue,
    method: Method,
    path: &str,
    body: &[u8],
) -> Result<impl AsyncBufRead + Unpin + use<>, NoAnswer> {
    let url = format!("/api/v1/namespaces/{}/services/{SERVICE}/proxy/v1/{path}", queue.installed_in);
    let ask = async |token: String| {
        let request = http::Request::builder().method(&method).uri(&url).header(TOKEN_HEADER, token);
        queue.client.request_stream(request.body(body.to_vec()).map_err(kube::Error::HttpError)?).await
    };
    tokens::with_token(&queue.client, &queue.installed_in, ask).await.map(Box::pin).map_err(|error| match error {
        kube::Error::Api(status) if status.code == 404 && status.details.is_none() => NoAnswer::NotFound,
        kube::Error::Api(status) if status.code == 403 && (method == Method::POST || path == "backup") => {
            NoAnswer::NotAdministrator
        }
        // A chart without the server grants no right to its Service.
        kube::Error::Api(status) if [403, 404].contains(&status.code) && status.message.starts_with("services") => {
            NoAnswer::NotInstalled
        }
        other => NoAnswer::failed(cluster::plain(other)),
    })
}

async fn whole(mut answer: impl AsyncBufRead + Unpin) -> Result<Vec<u8>, NoAnswer> {
    let mut bytes = Vec::new();
    answer.read_to_end(&mut bytes).await.map_err(NoAnswer::failed)?;
    Ok(bytes)
}

fn with_question(path: &str, question: &impl serde::Serialize) -> String {
    format!("{path}?q={}", utf8_percent_encode(&serde_json::json!(question).to_string(), NON_ALPHANUMERIC))
}

impl HistorySource for Queue {
    async fn history_bytes(&self, path: &str) -> Result<Vec<u8>, NoAnswer> {
        whole(stream(self, path).await?).await
    }

    async fn history_entries(
        &self,
        query: &Query,
        mut each: impl FnMut(Entry) -> ControlFlow<()>,
    ) -> Result<(), NoAnswer> {
        let mut lines = stream(self, &with_question("entries", query)).await?.lines();
        while let Some(line) = lines.next().await {
            match serde_json::from_str(&line.map_err(NoAnswer::failed)?).map_err(NoAnswer::failed)? {
                Line::Entry(entry) => {
                    if each(*entry).is_break() {
                        return Ok(());
                    }
                }
                Line::Error(cause) => return Err(NoAnswer::Failed(cause)),
                Line::End => return Ok(()),
            }
        }
        Err(NoAnswer::failed("its answer was cut off"))
    }

    async fn history_usage(&self, query: &UsageQuery) -> Result<Vec<UsageRow>, NoAnswer> {
        self.history(&with_question("usage", query)).await
    }
}
