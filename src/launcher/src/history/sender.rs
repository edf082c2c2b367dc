//! The thread that posts the outbox's contents, one request at a time.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;
use std::{fs, mem, thread};

use hpcq_protocol::history::{TOKEN_HEADER, TOKEN_PATH, paths};
use jiff::Timestamp;
use tokio::sync::watch;
use tokio::time::Instant;
use ureq::Agent;

use super::outbox::{Chunk, Outbox};
use crate::paths::Paths;

const SEND_EVERY: Duration = Duration::from_secs(1);
const CONNECT_TIMEOUT: Duration = Duration::from_millis(1500);
const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);
/// The pause before a retry doubles from the one to the other. Once the job has ended it is the first.
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);
const BUFFER_BYTES: usize = 32 << 10;
const TOO_MANY_REQUESTS: u16 = 429;

pub struct Sender {
    agent: Agent,
    address: String,
    token_file: PathBuf,
    outbox: Arc<Outbox>,
    answers: watch::Sender<Option<Instant>>,
}

impl Sender {
    pub fn new(address: &str, paths: &Paths, outbox: Arc<Outbox>, answers: watch::Sender<Option<Instant>>) -> Self {
        // A proxy that the job's variables name is for the job, and must not see the token.
        let config = Agent::config_builder()
            .proxy(None)
            .max_redirects(0)
            .http_status_as_error(false)
            .timeout_connect(Some(CONNECT_TIMEOUT))
            .timeout_global(Some(REQUEST_TIMEOUT))
            .input_buffer_size(BUFFER_BYTES)
            .output_buffer_size(BUFFER_BYTES);
        let (agent, token_file) = (config.build().new_agent(), paths.path(TOKEN_PATH));
        Self { agent, address: address.to_owned(), token_file, outbox, answers }
    }

    /// Returns once the outbox is closed and empty.
    pub fn run(self) {
        loop {
            self.outbox.gather(SEND_EVERY);
            // Output goes first, so that a short job's only report can also say that the output has ended.
            if let Some(Chunk { offset, bytes, has_file }) = self.outbox.take_output() {
                let path = format!("{}?offset={offset}&hasFile={has_file}", paths::OUTPUT);
                self.deliver(&path, "application/octet-stream", &bytes);
            }
            if let Some(report) = self.outbox.take_report() {
                self.deliver(paths::REPORT, "application/json", &serde_json::to_vec(&report).unwrap_or_default());
                self.outbox.note_report_delivered();
                if report.output_end.is_some() {
                    return;
                }
            }
        }
    }

    /// Tries until the server takes it, or refuses it for good.
    fn deliver(&self, path: &str, content_type: &str, body: &[u8]) {
        let (mut pause, mut was_told_to_wait) = (FIRST_PAUSE, false);
        loop {
            match self.post(path, content_type, body) {
                // Being told to wait shows that the server is there, but being told again is no progress.
                Some(TOO_MANY_REQUESTS) if mem::replace(&mut was_told_to_wait, true) => {}
                Some(TOO_MANY_REQUESTS) => self.note_answer(),
                None | Some(500..) => _ = self.answers.send(None),
                Some(_) => return self.note_answer(),
            }
            if self.outbox.is_closed() {
                thread::sleep(FIRST_PAUSE);
            }
            // The clock spreads out the pods that all lost the server together.
            self.outbox
                .pause(pause.mul_f64(0.5 + f64::from(Timestamp::now().subsec_microsecond().abs() % 1000) / 2000.0));
            pause = LONGEST_PAUSE.min(pause * 2);
        }
    }

    fn note_answer(&self) {
        let _ = self.answers.send(Some(Instant::now()));
    }

    /// Returns the status, if there was an answer.
    fn post(&self, path: &str, content_type: &str, body: &[u8]) -> Option<u16> {
        let token = fs::read_to_string(&self.token_file).ok()?;
        let request = self.agent.post(format!("http://{}{path}", self.address)).header(TOKEN_HEADER, token.trim());
        let mut response = request.content_type(content_type).send(body).ok()?;
        // The connection is used again only if the answer was read.
        let _ = response.body_mut().with_config().limit(BUFFER_BYTES as u64).read_to_vec();
        Some(response.status().as_u16())
    }
}
