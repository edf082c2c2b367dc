//! `scontrol suspend` and `resume`. Each waits to see its effect, since that takes the nodes' agents a moment.

use std::time::{Duration, Instant};

use anyhow::{bail, ensure};
use hpcq_api::HpcJob;
use hpcq_api::status::{HpcJobStatus, JobState};
use hpcq_protocol::records::{Job, Record};
use hpcq_slurm::query::{JobName, selection};
use hpcq_types::IndexSet;
use kube::ResourceExt;
use kube::api::{Api, Patch, PatchParams};
use serde_json::json;

use super::client::{DENIED, Queue, about};
use super::rights::is_administrator;
use crate::console::say;

/// Longer than the controller gives the agents.
const SUSPEND_WAIT: Duration = Duration::from_secs(45);
const RESUME_WAIT: Duration = Duration::from_secs(5);
const POLL: Duration = Duration::from_millis(200);

pub async fn suspend(queue: &Queue, name: &JobName, records: &[Record]) -> anyhow::Result<()> {
    let (job, named, status) = find(queue, name, records).await?;
    let tasks = &named & &status.tasks_where(|state| matches!(state, JobState::Running | JobState::Suspended));
    if tasks.is_empty() {
        let has_ended = named.is_subset(&status.tasks_where(JobState::is_finished));
        bail!(
            "{} for job {}",
            if has_ended { "Job has already finished" } else { "Job is pending execution" },
            name.id
        );
    }
    set(queue, &job, &tasks, true).await?;
    let runs_on = |status: &HpcJobStatus| &tasks & &status.tasks_where(|state| state == JobState::Running);
    let has_failed = |status: &HpcJobStatus| status.reason.as_deref() == Some("SuspendFailed");
    let status = wait(queue, &job, SUSPEND_WAIT, |status| has_failed(status) || runs_on(status).is_empty()).await?;
    if runs_on(&status).is_empty() {
        return Ok(());
    }
    set(queue, &job, &runs_on(&status), false).await?;
    let unknown = "it runs on, since no agent froze it; check suspendsJobs in its nodes' NodeReports";
    let cause = status.message.as_deref().filter(|_| has_failed(&status)).unwrap_or(unknown);
    bail!("Requested operation not supported on this system for job {}\n{cause}", name.id)
}

pub async fn resume(queue: &Queue, name: &JobName, records: &[Record]) -> anyhow::Result<()> {
    let (job, named, status) = find(queue, name, records).await?;
    let suspended = |status: &HpcJobStatus| &named & &status.tasks_where(|state| state == JobState::Suspended);
    let was_kept = set(queue, &job, &named, false).await?;
    ensure!(was_kept || !suspended(&status).is_empty(), "Job is not suspended for job {}", name.id);
    let status = wait(queue, &job, RESUME_WAIT, |status| suspended(status).is_empty()).await?;
    if !suspended(&status).is_empty() {
        say(
            "scontrol",
            format!("Warning: job {} is still suspended, and resumes once no other job has its cores", name.id),
        );
    }
    Ok(())
}

async fn find(queue: &Queue, name: &JobName, records: &[Record]) -> anyhow::Result<(Job, IndexSet, HpcJobStatus)> {
    let (job, named) = selection::tasks_named(name, records)?;
    let is_allowed = is_administrator(queue, &job.user.namespace).await.map_err(|error| about(&job, error))?;
    ensure!(is_allowed, "{DENIED} for job {}\nonly an administrator can suspend or resume a job", name.id);
    let status = queue.object(&job).await.map_err(|error| about(&job, error))?.status.unwrap_or_default();
    Ok((job, named, status))
}

/// Says whether anything changed. The list is replaced whole, so the write is conditional, and is made again if it
/// meets another.
async fn set(queue: &Queue, job: &Job, tasks: &IndexSet, suspend: bool) -> anyhow::Result<bool> {
    let jobs = Api::<HpcJob>::namespaced(queue.client.clone(), &job.user.namespace);
    loop {
        let object = queue.object(job).await.map_err(|error| about(job, error))?;
        let entries = Some(object.suspensions(tasks, suspend)).filter(|entries| !entries.is_empty());
        if entries.as_ref() == object.spec.admin.as_ref().and_then(|admin| admin.suspend.as_ref()) {
            return Ok(false);
        }
        let mut patch = queue.signed(job, json!({"admin": {"suspend": entries}})).await;
        patch["metadata"]["resourceVersion"] = object.resource_version().into();
        let is_another = object.uid().as_ref() != Some(&job.object_uid);
        match jobs.patch(&job.object_name, &PatchParams::default(), &Patch::Merge(patch)).await {
            Err(kube::Error::Api(status)) if status.code == 409 && !is_another => {}
            outcome => return outcome.map(|_| true).map_err(|error| about(job, error)),
        }
    }
}

/// The job's status once it is as wanted, or after `longest`.
async fn wait(
    queue: &Queue,
    job: &Job,
    longest: Duration,
    is_wanted: impl Fn(&HpcJobStatus) -> bool,
) -> anyhow::Result<HpcJobStatus> {
    let began = Instant::now();
    loop {
        tokio::time::sleep(POLL).await;
        let status = queue.object(job).await.map_err(|error| about(job, error))?.status.unwrap_or_default();
        if is_wanted(&status) || began.elapsed() > longest {
            return Ok(status);
        }
    }
}
