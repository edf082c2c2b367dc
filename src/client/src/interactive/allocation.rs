//! A running interactive job, and the connection that keeps it alive.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, bail};
use hpcq_api::status::{HpcJobStatus, JobState};
use hpcq_protocol::interactive::{CLIENT_TIMEOUT_SECONDS, FromKeepalive, REACH_KEEPALIVE, ToKeepalive};
use hpcq_slurm::options::Error;
use tokio::time::{Instant, sleep, timeout};

use super::connection::Connection;
use super::invocation::{Invocation, NewJob, Signals};
use super::queueing::Ticket;
use crate::cluster;
use crate::queue::pods::{Place, Task};

pub const PATIENCE: Duration = Duration::from_secs(CLIENT_TIMEOUT_SECONDS);
/// Leaves salloc the time to call again before the job gives it up.
const SALLOC_PATIENCE: Duration = Duration::from_secs(CLIENT_TIMEOUT_SECONDS / 3);
const ANSWER_PATIENCE: Duration = Duration::from_secs(10);
const PAUSE: Duration = Duration::from_millis(500);

pub struct Allocation<'a> {
    pub ticket: Ticket<'a>,
    pub task: Task,
    /// The variables that describe the job, such as `SLURM_JOB_ID`.
    pub variables: BTreeMap<String, String>,
    holder: Option<Connection<FromKeepalive>>,
}

impl<'a> Allocation<'a> {
    /// Submits the job, and returns once steps can start in it.
    pub async fn obtain(invocation: &'a Invocation, job: &NewJob, signals: &mut Signals) -> anyhow::Result<Self> {
        let client = cluster::connect().await?;
        let (ticket, status) = Ticket::submit(invocation, job, client, signals).await?;
        let held = async {
            ticket.await_start(status).await?;
            let task = Place::of(ticket.id.to_string()).find().await?;
            let held = hold(&task, invocation).await?;
            anyhow::Ok((task, held))
        };
        let stop = if invocation.is_salloc() { ".\nJob aborted due to signal" } else { "" };
        let held = tokio::select! {
            held = held => held,
            _ = signals.recv() => Err(Error::new(format!("Job allocation {} has been revoked{stop}", ticket.id), "").into()),
        };
        if held.is_err() {
            ticket.cancel().await;
        }
        held.map(|(task, (holder, variables))| Self { ticket, task, variables, holder: Some(holder) })
    }

    /// Calls again whenever the connection drops. Returns when the job is over or out of reach. Safe to cancel.
    pub async fn ended(&mut self) {
        loop {
            if let Some(holder) = &mut self.holder {
                while holder.channel.receive().await.is_ok() {}
            }
            self.holder = None;
            let Ok((holder, _)) = hold(&self.task, self.ticket.invocation).await else { return };
            self.holder = Some(holder);
        }
    }

    /// The job ends with this code or, if its holder is out of reach, is cancelled.
    pub async fn release(&mut self, exit_code: u8) {
        if !self.order(ToKeepalive::Release(exit_code.into())).await {
            self.ticket.cancel().await;
        }
    }

    pub async fn detach(&mut self) -> anyhow::Result<()> {
        if !self.order(ToKeepalive::Detach).await {
            self.ticket.cancel().await;
            bail!("lost the connection to job {}", self.ticket.id);
        }
        Ok(())
    }

    async fn order(&mut self, order: ToKeepalive) -> bool {
        let Some(mut holder) = self.holder.take() else { return false };
        holder.channel.sender.tell(&order);
        matches!(timeout(ANSWER_PATIENCE, holder.channel.receive()).await, Ok(Ok(FromKeepalive::Done)))
    }
}

/// Tries for as long as the job would wait.
async fn hold(
    task: &Task,
    invocation: &Invocation,
) -> anyhow::Result<(Connection<FromKeepalive>, BTreeMap<String, String>)> {
    let (patience, deadline) =
        (if invocation.is_salloc() { SALLOC_PATIENCE } else { PATIENCE }, Instant::now() + PATIENCE);
    loop {
        let call = async {
            let (mut holder, _) = Connection::open(task, &[REACH_KEEPALIVE], patience).await?;
            match holder.channel.receive().await {
                Ok(FromKeepalive::Granted(variables)) => Ok((holder, variables)),
                _ => bail!("its first pod does not answer"),
            }
        };
        let error = match call.await {
            Ok(held) => return Ok(held),
            Err(error) => error,
        };
        if let Ok(Some(end)) = timeout(ANSWER_PATIENCE, end_of(task)).await {
            bail!("{}", describe(task, &end));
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
    timeout(ANSWER_PATIENCE, watch).await.ok()
}

pub fn describe(task: &Task, end: &HpcJobStatus) -> String {
    let state = end.state.unwrap_or(JobState::Failed);
    format!("{} is {state}: {}", task.title, end.message.as_deref().unwrap_or_default())
}
