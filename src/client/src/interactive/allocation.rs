//! A running interactive job, and the connection that keeps it alive.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, bail};
use hpcq_api::status::{HpcJobStatus, JobState};
use hpcq_protocol::interactive::{CLIENT_TIMEOUT_SECONDS, FromKeepalive, REACH_KEEPALIVE, ToKeepalive};
use hpcq_slurm::options::Error;
use tokio::time::{Instant, sleep, timeout};

use super::connection::{Connection, is_suspended};
use super::invocation::{Invocation, Signals};
use super::queueing::QueuedJob;
use crate::batch::admission::REQUEST_TIMEOUT;
use crate::batch::prepare::NewJob;
use crate::queue::pods::{Place, Task};

pub const CLIENT_TIMEOUT: Duration = Duration::from_secs(CLIENT_TIMEOUT_SECONDS);
/// Shorter, so that salloc has the time to connect again before the job gives it up.
const SALLOC_TIMEOUT: Duration = Duration::from_secs(CLIENT_TIMEOUT_SECONDS / 3);
const PAUSE: Duration = Duration::from_millis(500);

pub struct Allocation<'a> {
    pub job: QueuedJob<'a>,
    pub task: Task,
    /// The variables that describe the job, such as `SLURM_JOB_ID`.
    pub variables: BTreeMap<String, String>,
    keepalive: Option<Connection<FromKeepalive>>,
}

impl<'a> Allocation<'a> {
    /// Submits the job, and returns once steps can start in it.
    pub async fn obtain(invocation: &'a Invocation, job: &NewJob, signals: &mut Signals) -> anyhow::Result<Self> {
        let (job, status) = QueuedJob::submit(invocation, job, signals).await?;
        let started = async {
            job.await_start(status).await?;
            let task = Place::of(job.id.to_string()).find().await?;
            anyhow::Ok((connect(&task, invocation).await?, task))
        };
        let stop = if invocation.is_salloc() { ".\nJob aborted due to signal" } else { "" };
        let revoked = Error::new(format!("Job allocation {} has been revoked{stop}", job.id), "");
        let started = tokio::select! {
            started = started => started,
            _ = signals.recv() => Err(revoked.into()),
        };
        if started.is_err() {
            job.cancel().await;
        }
        started.map(|((keepalive, variables), task)| Self { job, task, variables, keepalive: Some(keepalive) })
    }

    /// Connects again whenever the connection drops. Returns when the job is over or out of reach. Safe to cancel.
    pub async fn ended(&mut self) {
        loop {
            if let Some(keepalive) = &mut self.keepalive {
                while keepalive.channel.receive().await.is_ok() {}
            }
            self.keepalive = None;
            let Ok((keepalive, _)) = connect(&self.task, self.job.invocation).await else { return };
            self.keepalive = Some(keepalive);
        }
    }

    /// The job ends with this code or, if its keepalive is out of reach, is cancelled.
    pub async fn release(&mut self, exit_code: u8) {
        if !self.order(ToKeepalive::Release(exit_code.into())).await {
            self.job.cancel().await;
        }
    }

    pub async fn detach(&mut self) -> anyhow::Result<()> {
        if !self.order(ToKeepalive::Detach).await {
            self.job.cancel().await;
            bail!("lost the connection to job {}", self.job.id);
        }
        Ok(())
    }

    async fn order(&mut self, order: ToKeepalive) -> bool {
        let Some(mut keepalive) = self.keepalive.take() else { return false };
        keepalive.channel.sender.tell(&order);
        matches!(timeout(REQUEST_TIMEOUT, keepalive.channel.receive()).await, Ok(Ok(FromKeepalive::Done)))
    }
}

/// Connects to the job's keepalive, and gets the job's variables. It tries for as long as the job would wait.
async fn connect(
    task: &Task,
    invocation: &Invocation,
) -> anyhow::Result<(Connection<FromKeepalive>, BTreeMap<String, String>)> {
    let silence = if invocation.is_salloc() { SALLOC_TIMEOUT } else { CLIENT_TIMEOUT };
    let mut deadline = Instant::now() + CLIENT_TIMEOUT;
    loop {
        let call = async {
            let (mut keepalive, _) = Connection::open(task, &[REACH_KEEPALIVE], silence).await?;
            match keepalive.channel.receive().await {
                Ok(FromKeepalive::Granted(variables)) => Ok((keepalive, variables)),
                _ => bail!("its first pod does not answer"),
            }
        };
        let error = match call.await {
            Ok(connected) => return Ok(connected),
            Err(error) => error,
        };
        if let Ok(Some(end)) = timeout(REQUEST_TIMEOUT, end_of(task)).await {
            bail!("{}", describe(task, &end));
        }
        if is_suspended(task.clone()).await {
            deadline = Instant::now() + CLIENT_TIMEOUT;
        }
        if Instant::now() >= deadline {
            return Err(error).with_context(|| format!("cannot reach {}", task.title));
        }
        sleep(PAUSE).await;
    }
}

/// The job's final status, if it is known to have ended.
async fn end_of(task: &Task) -> Option<HpcJobStatus> {
    let deleted = || HpcJobStatus {
        state: Some(JobState::Cancelled),
        message: Some("it was deleted".into()),
        ..HpcJobStatus::default()
    };
    let status = task.status().await.ok()?.unwrap_or_else(deleted);
    status.state.is_some_and(JobState::is_finished).then_some(status)
}

/// Waits a short time for the final status of a job that seems to be ending.
pub async fn await_end(task: &Task) -> Option<HpcJobStatus> {
    let watch = async {
        loop {
            if let Some(end) = end_of(task).await {
                return end;
            }
            sleep(PAUSE).await;
        }
    };
    timeout(REQUEST_TIMEOUT, watch).await.ok()
}

pub fn describe(task: &Task, end: &HpcJobStatus) -> String {
    let state = end.state.unwrap_or(JobState::Failed);
    format!("{} is {state}: {}", task.title, end.message.as_deref().unwrap_or_default())
}
