//! From submitting an interactive job until it runs. Whatever ends the wait early also ends the job.

use std::time::Duration;

use hpcq_api::status::{HpcJobStatus, JobState};
use hpcq_protocol::interactive::{CLIENT_TIMEOUT_SECONDS, HEARTBEAT_ANNOTATION};
use hpcq_slurm::options::Error;
use kube::api::{Patch, PatchParams};
use serde_json::json;
use tokio::time::{Instant, sleep, timeout};

use super::invocation::{Invocation, Signals};
use crate::batch::admission::{REQUEST_TIMEOUT, Submitted, is_done_or_gone, verdict};
use crate::batch::named_cluster::named_cluster;
use crate::batch::prepare::{NewJob, chosen_exit_code};
use crate::cluster;

const HEARTBEAT_EVERY: Duration = Duration::from_secs(CLIENT_TIMEOUT_SECONDS / 4);
const PAUSE_WHILE_PENDING: Duration = Duration::from_secs(1);
const PAUSE_WHILE_STARTING: Duration = Duration::from_millis(200);
/// A start that takes longer, as when an image is pulled, is remarked on.
const USUAL_START: Duration = Duration::from_secs(10);

/// An interactive job that the controller has accepted.
pub struct QueuedJob<'a> {
    pub invocation: &'a Invocation,
    pub id: u64,
    submitted: Submitted,
}

impl<'a> QueuedJob<'a> {
    pub async fn submit(
        invocation: &'a Invocation,
        job: &NewJob,
        signals: &mut Signals,
    ) -> anyhow::Result<(Self, HpcJobStatus)> {
        named_cluster(&invocation.line.settings).await?;
        let mut submitted = Submitted::new(cluster::connect().await?, job);
        let admitted = tokio::select! {
            admitted = submitted.admit(job) => admitted,
            _ = signals.recv() => Err(Error::new("Job aborted due to signal", "")),
        };
        if admitted.is_err() {
            // Should this fail, the job ends for lack of a client.
            submitted.withdraw().await;
        }
        Ok(admitted.map(|(id, status)| (Self { invocation, id, submitted }, status))?)
    }

    pub async fn await_start(&self, mut status: HpcJobStatus) -> anyhow::Result<()> {
        let (Self { invocation, id, .. }, submitted) = (self, Instant::now());
        let longest_wait =
            invocation.line.settings.text("immediate").map(|seconds| seconds.parse::<u64>().unwrap_or(0));
        let (mut last_heartbeat, mut starting_since) = (submitted, None);
        let (mut has_queued, mut has_been_slow) = (false, false);
        loop {
            let message = status.message.clone().unwrap_or_default();
            match status.state.unwrap_or(JobState::Pending) {
                JobState::Running => break,
                JobState::Pending if longest_wait.is_some_and(|seconds| submitted.elapsed().as_secs() >= seconds) => {
                    let busy = Error::new("error: Unable to allocate resources: Requested nodes are busy", message);
                    return Err(Error { exit_code: chosen_exit_code("SLURM_EXIT_IMMEDIATE"), ..busy }.into());
                }
                JobState::Pending => {
                    if !std::mem::replace(&mut has_queued, true) {
                        self.announce_wait(&status);
                    }
                    starting_since = None;
                }
                JobState::Starting => {
                    let is_slow = starting_since.get_or_insert_with(Instant::now).elapsed() >= USUAL_START;
                    if is_slow && !std::mem::replace(&mut has_been_slow, true) {
                        invocation.remark(format_args!("Waiting for resource configuration\n{message}"));
                    }
                }
                JobState::Completing => {}
                state => {
                    let cause = match state {
                        JobState::Cancelled => "Job has been cancelled".to_owned(),
                        _ => format!("job {id} is {state}"),
                    };
                    let over = Error::submission("Job/step already completing or completed", message);
                    return Err(Error { headline: format!("{cause}\n{}", over.headline), ..over }.into());
                }
            }
            let is_about_to_run = starting_since.is_some() && !has_been_slow;
            sleep(if is_about_to_run { PAUSE_WHILE_STARTING } else { PAUSE_WHILE_PENDING }).await;
            let heartbeat = (last_heartbeat.elapsed() >= HEARTBEAT_EVERY).then(|| submitted.elapsed().as_secs());
            if let Some(newer) = self.fetch_status(heartbeat).await? {
                status = newer;
                last_heartbeat = heartbeat.map_or(last_heartbeat, |_| Instant::now());
            }
        }
        if has_queued {
            invocation.remark(format_args!("job {id} has been allocated resources"));
        }
        Ok(())
    }

    fn announce_wait(&self, status: &HpcJobStatus) {
        let Self { invocation, id, .. } = self;
        if invocation.is_salloc() {
            invocation.remark(format_args!("Pending job allocation {id}"));
        }
        invocation.remark(format_args!("job {id} queued and waiting for resources"));
        if verdict(status).may_never_start() {
            invocation.remark(format_args!("Warning: it cannot start as things stand: {}", verdict(status).message));
        }
    }

    /// The job's status, after renewing any heartbeat. `None` while the API server is unreachable.
    async fn fetch_status(&self, heartbeat: Option<u64>) -> anyhow::Result<Option<HpcJobStatus>> {
        let Submitted { jobs, name, .. } = &self.submitted;
        let request = async {
            let Some(heartbeat) = heartbeat else { return jobs.get(name).await };
            let change = json!({"metadata": {"annotations": {HEARTBEAT_ANNOTATION: heartbeat.to_string()}}});
            jobs.patch(name, &PatchParams::default(), &Patch::Merge(change)).await
        };
        match timeout(REQUEST_TIMEOUT, request).await {
            Ok(Ok(job)) => Ok(job.status),
            Ok(Err(kube::Error::Api(status))) if status.code == 404 => anyhow::bail!("job {} was deleted", self.id),
            Ok(Err(kube::Error::Api(status))) if [401, 403].contains(&status.code) => anyhow::bail!(status.message),
            _ => Ok(None),
        }
    }

    pub async fn cancel(&self) {
        let Self { invocation, id, submitted: Submitted { jobs, name, .. } } = self;
        let change = Patch::Merge(json!({"spec": {"cancel": true}}));
        if !is_done_or_gone(jobs.patch(name, &PatchParams::default(), &change)).await {
            invocation.complain(format_args!(
                "job {id} could not be cancelled, and ends by itself {CLIENT_TIMEOUT_SECONDS} s after this command"
            ));
        }
    }
}
