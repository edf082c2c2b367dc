//! `hpcq extend`. It writes the job's status, which RBAC keeps from ordinary users.

use anyhow::{Context, bail};
use hpcq_api::HpcJob;
use hpcq_types::{Seconds, time};
use kube::api::{Patch, PatchParams};
use kube::{Api, Client, ResourceExt};

use crate::cluster::{self, JobArgument};
use crate::signature;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    job: JobArgument,
    /// The new limit, such as 2-00:00:00 or 36h; or what to add, such as +90m
    time: String,
}

pub async fn run(arguments: Arguments) -> anyhow::Result<()> {
    let added = arguments.time.strip_prefix('+');
    let span = time::parse_span(added.unwrap_or(&arguments.time))?;
    let client = cluster::connect().await?;
    let job = arguments.job.find_anywhere(&client).await?;
    let status = job.status.clone().unwrap_or_default();
    let id = status.job_id.context("the controller has not seen this job yet")?;
    if let Some(state) = status.state.filter(|state| !state.is_active()) {
        let hint = if state.is_finished() { "" } else { "; while it waits, change spec.time" };
        bail!("job {id} is {state}, and only a running job can be extended{hint}");
    }
    let limits = [&status.time_limit, &status.extended_time].into_iter().flatten();
    let current = limits.filter_map(|limit| time::parse_span(limit).ok()).max().unwrap_or(0);
    let limit = if added.is_some() { current.saturating_add(span) } else { span };
    if limit <= current {
        bail!("job {id} already has {}; give a longer limit, or +TIME to add to it", time::format(current));
    }
    if limit > Seconds::LONGEST.0 {
        bail!("the longest time limit is {}", time::format(Seconds::LONGEST.0));
    }

    grant(&client, &job, limit).await.map_err(cluster::plain)?;
    println!("job {id} may now run for {}", time::format(limit));
    Ok(())
}

pub async fn grant(client: &Client, job: &HpcJob, seconds: u64) -> kube::Result<()> {
    let patch = serde_json::json!({"metadata": {"uid": job.uid()}, "status": {"extendedTime": time::format(seconds)}});
    let jobs = Api::<HpcJob>::namespaced(client.clone(), &job.namespace().unwrap_or_default());
    let (name, options, patch) = (job.name_any(), PatchParams::default(), Patch::Merge(patch));
    // Tried first, so that nobody signs for an extension that they may not make.
    jobs.patch_status(&name, &options.clone().dry_run(), &patch).await?;
    let signed = serde_json::json!({"metadata": signature::metadata(client, &job.uid().unwrap_or_default()).await});
    // Someone who may write only the status extends it unnamed.
    jobs.patch(&name, &options, &Patch::Merge(signed)).await.ok();
    jobs.patch_status(&name, &options, &patch).await.map(drop)
}
