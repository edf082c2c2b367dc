//! `hpcq why`

mod ended;

use anyhow::{Context, anyhow, bail};
use hpcq_api::queue::{PriorityParts, QueuedJob, Wait};
use hpcq_api::status::HpcJobStatus;
use hpcq_protocol::records::{Record, Weights};
use hpcq_slurm::query::{JobName, Source};
use hpcq_types::array::parse_indexes;
use itertools::Itertools;
use jiff::Timestamp;

use self::ended::{Past, row};
use crate::cluster::{self, JobArgument};
use crate::console::print;
use crate::queue::client::Queue;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    job: JobArgument,
    /// Where hpcq is installed
    #[arg(long, env = "HPCQ_NAMESPACE", default_value = "hpcq-system", value_name = "NAMESPACE")]
    controller_namespace: String,
    /// Print the queue API's answer as it is, or the history's for a job that has left the queue
    #[arg(long)]
    json: bool,
}

pub async fn run(arguments: Arguments) -> anyhow::Result<()> {
    let client = cluster::connect().await?;
    // Anybody may ask the queue about an id. Only the owner may read the job itself, and so learn how it failed.
    let own = match (arguments.job.find(&client).await, arguments.job.id()) {
        (Err(_), Some(_)) => None,
        (found, _) => found?,
    };
    let status = own.map(|job| job.status.unwrap_or_default());
    let no_id = "the job has no id yet; if this lasts, the controller is not running";
    let id = status.as_ref().map(|status| status.job_id.context(no_id)).transpose()?.or(arguments.job.id());
    let queue = Queue { client, installed_in: arguments.controller_namespace, command: "hpcq" };
    let queued = match id {
        Some(id) => ask(&queue, id).await,
        None => Err(anyhow!(arguments.job.not_found(&queue.client))),
    };
    let lines: Vec<_> = match (queued, id.zip(status)) {
        (Ok(job), _) if arguments.json => return Ok(print(&(serde_json::to_string_pretty(&job)? + "\n"))?),
        (Ok(job), own) => {
            let is_ended_task = names_ended_task(&queue, &arguments.job, job.id).await?;
            let past = Past::find(&queue, &arguments.job, id).await.unwrap_or_else(|cause| {
                eprintln!("hpcq: leaving out the attempts that have ended, because {cause}");
                None
            });
            // An imported job may have had the same id.
            let past = past.filter(|past| !past.is_imported());
            let heading = match &past {
                Some(past) if is_ended_task => past.heading(),
                _ => describe(&job, own.as_ref().map(|(_, status)| status)),
            };
            heading.into_iter().chain(past.iter().flat_map(Past::rows)).collect()
        }
        (Err(error), Some((id, status))) if !arguments.json => {
            eprintln!("hpcq: showing the job's own status, because the queue API did not answer: {error}");
            let state = status.state.map(|state| state.to_string()).unwrap_or_default();
            [format!("Job {id} is {state}.")].into_iter().chain(stored_reason(&status)).collect()
        }
        (Err(error), Some(_)) => return Err(error),
        (Err(error), None) => match Past::find(&queue, &arguments.job, id).await {
            Ok(Some(past)) if arguments.json => return Ok(print(&(serde_json::to_string_pretty(&past)? + "\n"))?),
            Ok(Some(past)) => past.heading().into_iter().chain(past.rows()).collect(),
            Ok(None) if arguments.job.index().is_some() => {
                bail!("there is no task {}, or none that you may see", arguments.job.job)
            }
            Ok(None) => return Err(error),
            Err(cause) => return Err(anyhow!("{error:#}, and {cause}")),
        },
    };
    // A job's name and its last lines are a user's text, which must not drive the terminal.
    for line in lines.iter().flat_map(|text| text.lines()) {
        println!("{}", line.replace(|character: char| character.is_control() && character != '\t', "\u{fffd}"));
    }
    Ok(())
}

async fn ask(queue: &Queue, id: u64) -> anyhow::Result<QueuedJob> {
    let text = queue.find(&format!("jobs/{id}")).await?;
    Ok(serde_json::from_str(&text.with_context(|| format!("there is no job {id}, or none that you may see"))?)?)
}

/// Whether one task of the array `id` was asked for, and has ended. The array's own state says nothing of such a task.
async fn names_ended_task(queue: &Queue, asked: &JobArgument, id: u64) -> anyhow::Result<bool> {
    let place = asked.id().map_or(0, |own| own.saturating_sub(id));
    if place == 0 && asked.index().is_none() {
        return Ok(false);
    }
    let records = queue.records(&[JobName { id, indexes: None }], true).await?;
    let Some(Record { job, parts, .. }) = records.into_iter().find(|record| record.job.id == id) else {
        return Ok(false);
    };
    let tasks = |list: &Option<String>| list.as_deref().and_then(|it| parse_indexes(it).ok()).unwrap_or_default();
    let index = asked.index().or_else(|| tasks(&job.array).iter().nth(place as usize));
    let part = parts.iter().find(|part| index.is_some_and(|index| tasks(&part.indexes).contains(index)));
    Ok(part.with_context(|| format!("there is no task {}", asked.job))?.state.is_finished())
}

fn describe(job: &QueuedJob, status: Option<&HpcJobStatus>) -> Vec<String> {
    let mut lines = vec![format!("Job {} ({}/{}) is {}.", job.id, job.user, job.name, job.state)];
    let limit = job.time_limit_seconds.map(hpcq_types::time::format);
    let terms = [("partition", &job.partition), ("QOS", &job.qos), ("account", &job.account), ("time limit", &limit)];
    let terms: Vec<_> = terms.iter().filter_map(|(name, value)| Some(format!("{name} {}", value.as_ref()?))).collect();
    lines.extend((!terms.is_empty()).then(|| row("Terms", &terms.join(", "))));
    lines.extend(status.and_then(|status| status.array.as_ref()).map(|array| row("Tasks", &array.summary)));
    match &job.waiting {
        Some(wait) => lines.extend(describe_wait(wait, status)),
        None => lines.extend(status.and_then(stored_reason)),
    }
    lines
}

fn describe_wait(wait: &Wait, status: Option<&HpcJobStatus>) -> Vec<String> {
    let expected = |start: Timestamp| format!("{}, if the jobs ahead run to their limits", start.strftime("%F %T UTC"));
    // A status ends by recommending this very command.
    let message = wait.message.split("; hpcq why ").next().unwrap_or_default();
    let stored = status.filter(|_| message == Wait::PRIVATE_MESSAGE).and_then(stored_reason);
    let mut lines = vec![stored.unwrap_or_else(|| row("Reason", &format!("{}: {message}", wait.reason)))];
    lines.extend(wait.estimated_start.map(|start| row("Starts", &expected(start))));
    lines.push(row("Position", &format!("{} in the queue, tier {}", wait.position, wait.priority.tier)));
    lines.push(row("Priority", &describe_priority(&wait.priority)));
    lines.extend(wait.advice.iter().map(|advice| row("Sooner", advice)));
    lines
}

fn describe_priority(priority: &PriorityParts) -> String {
    let PriorityParts { total, nice, parts, .. } = priority;
    let Weights { age, size, partition, qos, fair_share, quota, brevity } = parts;
    let sign = if *nice < 0 { '+' } else { '-' };
    let sum = format!(
        "{total} = age {age} + size {size} + partition {partition} + QOS {qos} + fair share {fair_share} \
         + quota {quota} + brevity {brevity} {sign} nice {}",
        nice.unsigned_abs()
    );
    let over_quota = priority.over_quota.then_some("behind accounts that have monthly quota left");
    let starving = priority.starving.then_some("moved ahead for its long wait");
    let over_share = priority.over_share.then_some("no age or brevity while its user is over their fair share");
    [Some(sum.as_str()), over_quota, over_share, starving].into_iter().flatten().join("; ")
}

fn stored_reason(status: &HpcJobStatus) -> Option<String> {
    Some(row("Reason", &format!("{}: {}", status.reason.as_ref()?, status.message.as_deref().unwrap_or_default())))
}
