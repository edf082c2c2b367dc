//! From submitting an interactive job until it runs. Whatever ends the wait early also ends the job.

use std::hash::{BuildHasher, RandomState};
use std::time::Duration;

use hpcq_api::HpcJob;
use hpcq_api::status::{HpcJobStatus, JobState};
use hpcq_protocol::interactive::{CLIENT_TIMEOUT_SECONDS, HEARTBEAT_ANNOTATION};
use hpcq_slurm::options::Error;
use kube::api::{DeleteParams, Patch, PatchParams};
use kube::{Api, Client, ResourceExt};
use serde_json::json;
use tokio::time::{Instant, sleep, timeout};

use super::invocation::{Invocation, NewJob, Signals};
use crate::batch::prepare::chosen_exit_code;
use crate::batch::sbatch::{admit, verdict};

const ADMISSION_PATIENCE: Duration = Duration::from_secs(30);
const REQUEST_PATIENCE: Duration = Duration::from_secs(10);
const HEARTBEAT_EVERY: Duration = Duration::from_secs(CLIENT_TIMEOUT_SECONDS / 4);
const PAUSE_WHILE_PENDING: Duration = Duration::from_secs(1);
const PAUSE_WHILE_STARTING: Duration = Duration::from_millis(200);
/// A start that takes longer, as when an image is pulled, is remarked on.
const USUAL_START: Duration = Duration::from_secs(10);
const UNREACHABLE: &str = "Unable to contact slurm controller (connect failure)";

/// A job that has been submitted.
pub struct Ticket<'a> {
    pub invocation: &'a Invocation,
    pub id: u64,
    pub name: String,
    jobs: Api<HpcJob>,
}

impl<'a> Ticket<'a> {
    pub async fn submit(
        invocation: &'a Invocation,
        NewJob { object, contents }: &NewJob,
        client: Client,
        signals: &mut Signals,
    ) -> Result<(Self, HpcJobStatus), Error> {
        let mut job = object.clone();
        // Chosen here and not by the API server, so that the job can be withdrawn even if the answer is lost.
        let name = format!("{:.40}-{:010x}", job.name_any(), RandomState::new().hash_one(0) >> 24);
        job.metadata.name = Some(name.clone());
        let (jobs, mut exists) = (Api::default_namespaced(client.clone()), false);
        let silent = Error::submission(UNREACHABLE, "no answer came in 30 s; try again, or tell an administrator");
        let admitted = tokio::select! {
            admitted = timeout(ADMISSION_PATIENCE, admit(&client, job, contents, &mut exists)) => admitted.unwrap_or(Err(silent)),
            _ = signals.recv() => Err(Error::new("Job aborted due to signal", "")),
        };
        if admitted.is_err() && exists {
            // Should this fail, the job ends for lack of a client.
            let _ = timeout(REQUEST_PATIENCE, jobs.delete(&name, &DeleteParams::default())).await;
        }
        admitted.map(|(id, status)| (Self { invocation, id, name, jobs }, status))
    }

    pub async fn await_start(&self, mut status: HpcJobStatus) -> anyhow::Result<()> {
        let (Self { invocation, id, .. }, submitted) = (self, Instant::now());
        let (mut last_heartbeat, mut starting_since) = (submitted, None);
        let (mut has_queued, mut has_been_slow) = (false, false);
        loop {
            let message = status.message.clone().unwrap_or_default();
            let is_late =
                invocation.line.immediate_seconds().is_some_and(|seconds| submitted.elapsed().as_secs() >= seconds);
            match status.state.unwrap_or(JobState::Pending) {
                JobState::Running => break,
                JobState::Pending if is_late => {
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
            let is_brisk = starting_since.is_some() && !has_been_slow;
            sleep(if is_brisk { PAUSE_WHILE_STARTING } else { PAUSE_WHILE_PENDING }).await;
            let heartbeat = (last_heartbeat.elapsed() >= HEARTBEAT_EVERY).then(|| submitted.elapsed().as_secs());
            if let Some(newer) = self.look(heartbeat).await? {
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
        if verdict(status).is_worrying() {
            invocation.remark(format_args!("Warning: it cannot start as things stand: {}", verdict(status).message));
        }
    }

    /// The job's status, after renewing any heartbeat. `None` while the API server is unreachable.
    async fn look(&self, heartbeat: Option<u64>) -> anyhow::Result<Option<HpcJobStatus>> {
        let request = async {
            let Some(heartbeat) = heartbeat else { return self.jobs.get(&self.name).await };
            let change = json!({"metadata": {"annotations": {HEARTBEAT_ANNOTATION: heartbeat.to_string()}}});
            self.jobs.patch(&self.name, &PatchParams::default(), &Patch::Merge(change)).await
        };
        match timeout(REQUEST_PATIENCE, request).await {
            Ok(Ok(job)) => Ok(job.status),
            Ok(Err(kube::Error::Api(status))) if status.code == 404 => anyhow::bail!("job {} was deleted", self.id),
            Ok(Err(kube::Error::Api(status))) if [401, 403].contains(&status.code) => anyhow::bail!(status.message),
            _ => Ok(None),
        }
    }

    pub async fn cancel(&self) {
        let (parameters, change) = (PatchParams::default(), Patch::Merge(json!({"spec": {"cancel": true}})));
        match timeout(REQUEST_PATIENCE, self.jobs.patch(&self.name, &parameters, &change)).await {
            Ok(Ok(_)) => {}
            Ok(Err(kube::Error::Api(status))) if status.code == 404 => {}
            _ => self.invocation.complain(format_args!(
                "job {} could not be cancelled, and ends by itself {CLIENT_TIMEOUT_SECONDS} s after this command",
                self.id
            )),
        }
    }
}
