//! Errors as refusals, and pages as streamed answers.

use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, Bytes};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use futures::{Stream, StreamExt, TryStreamExt, stream};
use hpcq_auth::Refusal;
use hpcq_protocol::history::{Entry, Line};
use serde::Serialize;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::error::{Error, Result};
use crate::state::State;

pub const BYTES: &str = "application/octet-stream";

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        let status = match error {
            Error::Missing(_) => StatusCode::NOT_FOUND,
            Error::NotOwner => StatusCode::FORBIDDEN,
            Error::OverQuota => StatusCode::TOO_MANY_REQUESTS,
            Error::Damaged(_) => StatusCode::INTERNAL_SERVER_ERROR,
            _ if error.is_permanent() => StatusCode::BAD_REQUEST,
            _ => StatusCode::SERVICE_UNAVAILABLE,
        };
        Self(status, error.to_string())
    }
}

pub fn invalid(cause: impl ToString) -> Refusal {
    Refusal(StatusCode::BAD_REQUEST, cause.to_string())
}

pub async fn no_such_path() -> Refusal {
    Refusal(StatusCode::NOT_FOUND, "the history server has no such path".into())
}

pub fn require_database(state: &State) -> Result<(), Refusal> {
    state.outage.borrow().clone().map_or(Ok(()), |cause| Err(Refusal(StatusCode::SERVICE_UNAVAILABLE, cause)))
}

pub async fn whole_body(body: Body, most: usize, patience: Duration) -> Result<Bytes, Refusal> {
    let read = async {
        let (mut pieces, mut bytes) = (body.into_data_stream(), Vec::new());
        while let Some(piece) = pieces.try_next().await.map_err(invalid)? {
            if bytes.len() + piece.len() > most {
                return Err(Refusal(StatusCode::PAYLOAD_TOO_LARGE, format!("the body may have at most {most} bytes")));
            }
            bytes.extend_from_slice(&piece);
        }
        Ok(bytes.into())
    };
    // Not 408, since a launcher repeats a post only after 429 or a failure of the server.
    let slow = |_| Refusal(StatusCode::TOO_MANY_REQUESTS, "the body came too slowly; try again".into());
    tokio::time::timeout(patience, read).await.map_err(slow)?
}

/// A caller's place among their own requests.
pub struct Turns {
    /// Taken for each page, so that a reader who has stopped reading holds none.
    pub at_database: Arc<Semaphore>,
    pub _request: OwnedSemaphorePermit,
}

/// Reads the first page at once, so that a failure from the start still gets its status.
pub async fn begin<Page: Send>(
    turns: Turns,
    pages: impl Stream<Item = Result<Page>> + Send,
) -> Result<impl Stream<Item = Result<Page>> + Send, Refusal> {
    let mut pages = Box::pin(
        stream::unfold((Box::pin(pages), turns), |(mut pages, turns)| async move {
            let _turn = turns.at_database.clone().acquire_owned().await;
            Some((pages.next().await?, (pages, turns)))
        })
        .fuse(),
    );
    let first = pages.try_next().await?;
    Ok(stream::iter(first.map(Ok)).chain(pages))
}

/// An error breaks the connection, so that the answer cannot be taken for whole.
pub fn streamed(kind: &'static str, pages: impl Stream<Item = Result<Vec<u8>>> + Send + 'static) -> Response {
    ([(header::CONTENT_TYPE, kind)], Body::from_stream(pages)).into_response()
}

fn add_json(text: &mut Vec<u8>, value: &impl Serialize) {
    serde_json::to_writer(text, value).expect("every key of an answer's maps is a text");
}

/// One JSON array of all the pages' items.
pub fn list<Item: Serialize>(pages: impl Stream<Item = Result<Vec<Item>>>) -> impl Stream<Item = Result<Vec<u8>>> {
    let mut is_first = true;
    let items = pages.map_ok(move |page| {
        let mut text = Vec::new();
        for item in &page {
            text.extend((!std::mem::take(&mut is_first)).then_some(b','));
            add_json(&mut text, item);
        }
        text
    });
    stream::iter([Ok(b"[".into())]).chain(items).chain(stream::iter([Ok(b"]\n".into())]))
}

/// A [`Line`] for each entry, and then one for the end or for an error.
pub fn lines(pages: impl Stream<Item = Result<Vec<Entry>>>) -> impl Stream<Item = Result<Vec<u8>>> {
    stream::unfold(Some(Box::pin(pages)), |pages| async move {
        let mut pages = pages?;
        let (lines, rest) = match pages.next().await {
            Some(Ok(page)) => (page.into_iter().map(|entry| Line::Entry(entry.into())).collect(), Some(pages)),
            Some(Err(error)) => (vec![Line::Error(error.to_string())], None),
            None => (vec![Line::End], None),
        };
        let mut text = Vec::new();
        for line in &lines {
            add_json(&mut text, line);
            text.push(b'\n');
        }
        Some((Ok(text), rest))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    async fn text(pages: impl Stream<Item = Result<Vec<u8>>>) -> String {
        String::from_utf8(pages.try_concat().await.unwrap()).unwrap()
    }

    #[tokio::test]
    async fn pages_make_one_list_even_if_some_are_empty() {
        let pages = [vec![], vec![1, 2], vec![], vec![3]];

        assert_eq!(text(list(stream::iter(pages.map(Ok)))).await, "[1,2,3]\n");
    }

    #[tokio::test]
    async fn entries_that_fail_midway_end_with_the_cause_and_no_end_mark() {
        let answer = text(lines(stream::iter([Ok(vec![Entry::default()]), Err(Error::Timeout)]))).await;

        assert_eq!(answer.lines().nth(1), Some(r#"{"error":"the history's database did not answer in time"}"#));
        assert_eq!(answer.lines().count(), 2);
    }

    #[tokio::test]
    async fn a_body_that_is_too_long_or_never_comes_is_refused() {
        let never = Body::from_stream(stream::pending::<Result<Vec<u8>>>());
        let status = |read: Result<Bytes, Refusal>| read.err().map(|refusal| refusal.0.as_u16());

        assert_eq!(status(whole_body("12345".into(), 4, Duration::from_secs(60)).await), Some(413));
        assert_eq!(status(whole_body(never, 4, Duration::ZERO).await), Some(429));
    }
}
