//! An exec connection to the launcher in a job's first pod.

use std::time::Duration;

use anyhow::Context;
use hpcq_api::status::JobState;
use hpcq_launcher::channel::{Channel, Chunks};
use hpcq_protocol::launch::INSTALLED_BINARY;
use kube::api::{AttachParams, AttachedProcess};
use serde::de::DeserializeOwned;
use tokio::time::timeout;

use crate::cluster;
use crate::queue::pods::{CONTAINER, Task};

const BUFFER_BYTES: usize = 64 << 10;
/// Short, since a client that is cut off learns of it this much later.
const STATE_TIMEOUT: Duration = Duration::from_secs(5);

pub struct Connection<Incoming> {
    pub channel: Channel<Incoming>,
    /// Dropping it hangs up.
    _process: AttachedProcess,
}

impl<Incoming: DeserializeOwned + Send + 'static> Connection<Incoming> {
    /// `arguments` are the launcher's. The connection counts as lost after so long a `silence`.
    pub async fn open(task: &Task, arguments: &[&str], silence: Duration) -> anyhow::Result<(Self, Chunks)> {
        let parameters = AttachParams::default().container(CONTAINER).stdin(true).stdout(true).stderr(true);
        let parameters = parameters.max_stdin_buf_size(BUFFER_BYTES).max_stdout_buf_size(BUFFER_BYTES);
        let call = async {
            let words = [&[INSTALLED_BINARY], arguments].concat();
            task.api.exec(&task.running_pod().await?, words, &parameters).await.map_err(cluster::plain)
        };
        let mut process = timeout(silence, call).await.context("the cluster does not answer")??;
        let streams = process.stdout().zip(process.stdin()).zip(process.stderr());
        let ((reader, writer), mut errors) = streams.context("the cluster opened no stream")?;
        // Only the launcher's own complaints come this way.
        tokio::spawn(async move { tokio::io::copy(&mut errors, &mut tokio::io::stderr()).await });
        let task = task.clone();
        let (channel, chunks) = Channel::open_to_job(reader, writer, silence, move || is_suspended(task.clone()));
        Ok((Self { channel, _process: process }, chunks))
    }
}

pub async fn is_suspended(task: Task) -> bool {
    matches!(timeout(STATE_TIMEOUT, task.state()).await, Ok(Ok(JobState::Suspended)))
}
