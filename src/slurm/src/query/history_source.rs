//! Where the commands get the history.

use std::ops::ControlFlow;

use hpcq_protocol::history::{Entry, Query, UsageQuery, UsageRow};
use serde::de::DeserializeOwned;

use crate::options::Error;

/// The history server. The client implements it, since this crate does no I/O.
#[allow(async_fn_in_trait, reason = "no caller sends these futures to another thread")]
pub trait HistorySource {
    /// The answer at `/v1/PATH`.
    async fn history_bytes(&self, path: &str) -> Result<Vec<u8>, NoAnswer>;
    /// Hands over each entry as it arrives, until `each` breaks off.
    async fn history_entries(&self, query: &Query, each: impl FnMut(Entry) -> ControlFlow<()>) -> Result<(), NoAnswer>;
    async fn history_usage(&self, query: &UsageQuery) -> Result<Vec<UsageRow>, NoAnswer>;

    async fn history<Answer: DeserializeOwned>(&self, path: &str) -> Result<Answer, NoAnswer> {
        serde_json::from_slice(&self.history_bytes(path).await?).map_err(NoAnswer::failed)
    }
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum NoAnswer {
    #[error("this cluster keeps no history")]
    NotInstalled,
    #[error("the history has no such thing, or you may not see it")]
    NotFound,
    #[error("only an administrator may back up the history, or add to it")]
    NotAdministrator,
    #[error("the history server did not answer: {0}")]
    Failed(String),
}

impl NoAnswer {
    pub fn failed(cause: impl std::fmt::Display) -> Self {
        Self::Failed(cause.to_string())
    }
}

impl From<NoAnswer> for Error {
    fn from(cause: NoAnswer) -> Self {
        let advice = match cause {
            NoAnswer::NotInstalled => "an administrator can turn it on with the chart's value server.enabled",
            NoAnswer::NotFound => "check the id with sacct",
            NoAnswer::NotAdministrator => "ask one",
            NoAnswer::Failed(_) => "try again later; jobs that end meanwhile are still recorded",
        };
        Self::new(format!("error: {cause}"), advice)
    }
}
