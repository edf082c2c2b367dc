//! Posts reports to the history server, and holds them while it is away.

use std::path::PathBuf;
use std::time::Duration;
use std::{fs, mem};

use anyhow::Context;
use hpcq_protocol::history::{GpuReport, TOKEN_HEADER, paths};
use ureq::Agent;

/// No GPU is sampled meanwhile.
const TIMEOUT: Duration = Duration::from_secs(5);
/// Half an hour of eight jobs. Past it the oldest go.
const MOST_UNSENT: usize = 1000;

pub struct Poster {
    agent: Agent,
    url: String,
    token_file: PathBuf,
    unsent: Vec<GpuReport>,
    is_failing: bool,
}

impl Poster {
    pub fn new(address: &str, token_file: PathBuf) -> Self {
        let agent = Agent::config_builder().proxy(None).max_redirects(0).timeout_global(Some(TIMEOUT)).build().into();
        Self {
            agent,
            url: format!("http://{address}{}", paths::GPUS),
            token_file,
            unsent: Vec::new(),
            is_failing: false,
        }
    }

    /// Those that could not be sent go with the next.
    pub fn post(&mut self, reports: Vec<GpuReport>) {
        if reports.is_empty() {
            return;
        }
        self.unsent.extend(reports);
        self.unsent.drain(..self.unsent.len().saturating_sub(MOST_UNSENT));
        let error = self.send().err();
        let is_final =
            |error: &anyhow::Error| matches!(error.downcast_ref(), Some(ureq::Error::StatusCode(..=428 | 430..=499)));
        if error.as_ref().is_none_or(is_final) {
            self.unsent.clear();
        }
        if let (false, Some(error)) = (mem::replace(&mut self.is_failing, error.is_some()), error) {
            tracing::warn!(url = self.url, "cannot report jobs' use of GPUs: {error:#}");
        }
    }

    fn send(&self) -> anyhow::Result<()> {
        let token = fs::read_to_string(&self.token_file);
        let token = token.with_context(|| format!("cannot read {}", self.token_file.display()))?;
        let request = self.agent.post(&self.url).header(TOKEN_HEADER, token.trim()).content_type("application/json");
        request.send(&serde_json::to_vec(&self.unsent)?[..])?;
        Ok(())
    }
}
