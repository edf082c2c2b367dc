//! Ends the outputs that their launchers did not: the server was away, or the launcher was killed or is older.
//!
//! The rest comes from the pod's log if the pod is still there. Otherwise the output says that its rest is lost.
//! Steps that the launcher could not send come from the pod's status.

use std::pin::Pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::{AsyncRead, AsyncReadExt, StreamExt};
use hpcq_api::pods::MAIN_CONTAINER;
use hpcq_protocol::history::OUTPUT_CHUNK_BYTES;
use hpcq_protocol::launch::ReportWithSteps;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Pod;
use kube::Api;
use kube::api::LogParams;
use tokio::time::{sleep, timeout};
use tracing::warn;

use crate::error::Error;
use crate::job_pods;
use crate::state::State;
use crate::store::unchecked::{self, Unchecked};
use crate::store::{self, JobPod, output};

const CHECK_EVERY: Duration = Duration::from_secs(1);
const QUIET_EVERY: Duration = Duration::from_secs(600);
/// For each answer of the API server, which in turn waits for a kubelet.
const PATIENCE: Duration = Duration::from_secs(15);
const PODS_AT_ONCE: usize = 8;
/// A pod's log that cannot be read is tried so often, a minute apart.
const TRIES: i64 = 3;
/// No kubelet rotates a log so short, so it is spared a second reading.
const SHORT_LOG_BYTES: u64 = 64 << 10;

type PodLog = Pin<Box<dyn AsyncRead + Send>>;

pub async fn run(state: Arc<State>) {
    let mut quiet_checked = Instant::now();
    loop {
        state.database_is_up().await;
        let mut more = check_ended(&state).await;
        if quiet_checked.elapsed() > QUIET_EVERY {
            quiet_checked = Instant::now();
            more = check_quiet(&state).await.and(more);
        }
        match more {
            Ok(true) => {}
            Ok(false) => sleep(CHECK_EVERY).await,
            Err(error) => {
                warn!(%error, "cannot check that outputs have ended");
                sleep(PATIENCE).await;
            }
        }
    }
}

/// Whether there were any.
async fn check_ended(state: &Arc<State>) -> anyhow::Result<bool> {
    let attempts = unchecked::take(&state.database, Timestamp::now()).await?;
    let any = !attempts.is_empty();
    let checks = futures::stream::iter(attempts).map(|attempt| end_attempt(state.clone(), attempt));
    let done: Vec<Option<i64>> = checks.buffer_unordered(PODS_AT_ONCE).collect().await;
    unchecked::done(&state.database, &Vec::from_iter(done.into_iter().flatten())).await?;
    Ok(any)
}

/// Gives its number, unless it is to be tried again.
async fn end_attempt(state: Arc<State>, Unchecked { number, entry, tries, ranks }: Unchecked) -> Option<i64> {
    for rank in ranks {
        let pod = job_pods::of_entry(&entry, rank);
        let ended = match fetch_rest(&state, &pod).await {
            Ok(true) => Ok(()),
            Err(error) if tries + 1 < TRIES || error.is::<Error>() => Err(error),
            Ok(false) | Err(_) => give_up(&state, &pod).await,
        };
        match ended {
            Err(error)
                if !matches!(error.downcast_ref(), Some(Error::NotOwner | Error::Invalid(_) | Error::Damaged(_))) =>
            {
                warn!(namespace = pod.namespace, pod = pod.name, %error, "cannot fetch the rest of this pod's log yet");
                return None;
            }
            _ => {}
        }
    }
    Some(number)
}

async fn check_quiet(state: &State) -> anyhow::Result<()> {
    loop {
        let pods = unchecked::take_quiet(&state.database, Timestamp::now()).await?;
        if pods.is_empty() {
            return Ok(());
        }
        for pod in pods {
            if find(state, &pod).await?.is_none() {
                give_up(state, &pod).await?;
            }
        }
    }
}

async fn give_up(state: &State, pod: &JobPod) -> anyhow::Result<()> {
    output::give_up(&state.database, &state.settings().output, pod).await?;
    state.metrics.pod_logs.with_label_values(&["lost"]).inc();
    Ok(())
}

fn pods(state: &State, pod: &JobPod) -> Api<Pod> {
    Api::namespaced(state.client.clone(), &pod.namespace)
}

async fn find(state: &State, pod: &JobPod) -> anyhow::Result<Option<Pod>> {
    if !job_pods::is_name(&pod.namespace) || !job_pods::is_name(&pod.name) {
        return Ok(None);
    }
    let found = timeout(PATIENCE, pods(state, pod).get_opt(&pod.name)).await??;
    Ok(found.filter(|found| job_pods::describe(&found.metadata).is_some_and(|found| found.key == pod.key)))
}

/// A launcher that was killed has left none.
fn last_report(pod: &Pod) -> Option<ReportWithSteps> {
    let containers = pod.status.as_ref()?.container_statuses.as_ref()?;
    let ending = containers.iter().find(|it| it.name == MAIN_CONTAINER)?.state.as_ref()?.terminated.as_ref()?;
    serde_json::from_str(ending.message.as_ref()?).ok()
}

fn least_printed(pod: &Pod) -> Option<u64> {
    Some(last_report(pod)?.report.used?.printed_bytes)
}

async fn open(state: &State, pod: &JobPod) -> anyhow::Result<PodLog> {
    let parameters = LogParams { container: Some(MAIN_CONTAINER.into()), ..LogParams::default() };
    Ok(Box::pin(timeout(PATIENCE, pods(state, pod).log_stream(&pod.name, &parameters)).await??))
}

/// Fewer only at its end.
async fn next_bytes(log: &mut PodLog, count: u64) -> anyhow::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    timeout(PATIENCE, log.take(count.min(OUTPUT_CHUNK_BYTES as u64)).read_to_end(&mut bytes)).await??;
    Ok(bytes)
}

/// Reads the first `length` bytes, and says whether they end with `ending`.
async fn skip(log: &mut PodLog, length: u64, ending: &[u8]) -> anyhow::Result<bool> {
    let mut left = length.saturating_sub(ending.len() as u64);
    while left > 0 {
        match next_bytes(log, left).await?.len() {
            0 => return Ok(false),
            count => left -= count as u64,
        }
    }
    Ok(next_bytes(log, ending.len() as u64).await? == ending)
}

/// False if the pod is gone.
async fn fetch_rest(state: &State, pod: &JobPod) -> anyhow::Result<bool> {
    let Some(found) = find(state, pod).await? else { return Ok(false) };
    let (database, settings) = (&state.database, state.settings().output);
    // The job can write anything there, and spoils only its own steps by that.
    if let Some(steps) = last_report(&found).and_then(|report| report.steps().ok()).filter(|steps| !steps.is_empty()) {
        store::store_steps(database, pod, steps, None).await?;
    }
    let so_far = output::progress(database, pod.key).await?;
    if so_far.is_complete {
        return Ok(true);
    }
    let mut offset = so_far.printed;
    // With nothing stored to compare, only its length can show that the log has lost its start.
    if (offset, so_far.expected) == (0, None)
        && let Some(least @ SHORT_LOG_BYTES..) = least_printed(&found)
        && !skip(&mut open(state, pod).await?, least, b"").await?
    {
        let words = "the start of the output may be missing: what follows is all that the pod's own log still had";
        offset = output::append_line(database, &settings, pod, words).await?;
    }
    let mut log = open(state, pod).await?;
    // A kubelet gives only the newest file of a log that it has rotated.
    if !skip(&mut log, so_far.printed, &so_far.ending).await? {
        if so_far.expected.is_some() {
            return Ok(false);
        }
        log = open(state, pod).await?;
        let words = "output may be missing or repeated here: what follows is all that the pod's own log still had";
        offset = output::append_line(database, &settings, pod, words).await?;
    }
    loop {
        let bytes = next_bytes(&mut log, u64::MAX).await?;
        if bytes.is_empty() {
            break;
        }
        output::append(database, &settings, pod, offset, &bytes, so_far.has_file).await?;
        offset += bytes.len() as u64;
    }
    if so_far.expected.is_some_and(|expected| expected > offset) {
        return Ok(false);
    }
    output::finish(database, pod, offset).await?;
    state.metrics.pod_logs.with_label_values(&["fetched"]).inc();
    Ok(true)
}

#[cfg(test)]
mod tests {
    use hpcq_protocol::history::Used;
    use hpcq_protocol::launch::{Ending, Report};
    use serde_json::json;

    use super::*;

    #[test]
    fn a_launchers_last_report_says_how_long_its_log_must_be() {
        let pod = |message: String| -> Pod {
            let state = json!({"terminated": {"exitCode": 0, "message": message}});
            serde_json::from_value(json!({"status": {"containerStatuses": [{"name": MAIN_CONTAINER, "state": state}]}}))
                .unwrap()
        };
        let used = Some(Used { printed_bytes: 70_000, ..Used::default() });
        let report = Report { ending: Ending::Exited, exit_code: 0, first_failure: None, used };

        assert_eq!(least_printed(&pod(json!(report).to_string())), Some(70_000));
        assert_eq!(least_printed(&pod("killed".into())), None);
    }

    #[tokio::test]
    async fn a_pods_log_continues_the_stored_one_only_if_it_has_the_same_ending_at_the_same_place() {
        let log = |text: &'static str| -> PodLog { Box::pin(text.as_bytes()) };
        let mut whole = log("one\ntwo\nthree\n");

        assert!(skip(&mut whole, 8, b"two\n").await.unwrap());
        assert_eq!(next_bytes(&mut whole, u64::MAX).await.unwrap(), b"three\n");
        assert!(!skip(&mut log("two\nthree\n"), 8, b"two\n").await.unwrap());
        assert!(!skip(&mut log("e\n"), 8, b"").await.unwrap());
    }
}
