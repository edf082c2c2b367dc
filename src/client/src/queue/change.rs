//! `scontrol`. One job's failure does not stop the others' change.

use std::process::ExitCode;

use anyhow::{anyhow, bail, ensure};
use hpcq_api::status::JobState;
use hpcq_api::{Account, Action, ActionType, Partition, Qos};
use hpcq_protocol::records::{Cluster, Job, Record};
use hpcq_slurm::query::scontrol::Command;
use hpcq_slurm::query::update::Edit;
use hpcq_slurm::query::{Caller, Given, JobName, selection, show};
use hpcq_types::Seconds;
use hpcq_types::dependency::{Condition, Dependency, Target, Term};
use kube::{Api, Resource, ResourceExt};
use serde_json::{Value, json};

use super::client::{DENIED, Queue, ask};
use crate::console::{print, say};
use crate::{cluster, extend};

pub async fn scontrol(queue: &Queue, given: &Given, caller: &Caller) -> anyhow::Result<ExitCode> {
    let ids = |names: &[JobName]| names.iter().map(|name| name.id).collect::<Vec<_>>();
    let (mut code, mut text) = (ExitCode::SUCCESS, String::new());
    let mut report = |outcome: anyhow::Result<()>| {
        if let Err(error) = outcome {
            say("scontrol", error);
            code = ExitCode::FAILURE;
        }
    };
    match Command::parse(given, caller)? {
        Command::Print(answer) => text = answer,
        Command::Ping => {
            text = queue.get::<Cluster>("cluster").await.map(|_| "Slurmctld(primary) at hpcq is UP\n".into())?
        }
        Command::ShowNodes(names) => text = show::nodes(&names, &queue.get("cluster").await?, given)?,
        Command::ShowPartitions(names) => text = show::partitions(&names, &queue.get("cluster").await?, given)?,
        Command::ShowReservations(names) => {
            text = show::reservations(&names, &queue.get("cluster").await?, given, caller)?
        }
        Command::ShowConfig => text = show::config(&queue.get("config").await?, given, caller),
        Command::ShowJobs(names) => {
            let mut records = queue.records(&ids(&names), false).await?;
            queue.add_private(&mut records).await?;
            text = show::jobs(names, records, given, caller)?;
        }
        Command::Change(names, change) => {
            let records = queue.records(&ids(&names), false).await?;
            for name in &names {
                report(async { update(queue, change.apply(name, &records)?).await }.await);
            }
        }
        Command::Requeue { names, hold } => {
            let records = queue.records(&ids(&names), false).await?;
            for name in &names {
                report(requeue(queue, name, &records, hold).await);
            }
        }
    }
    print(&hpcq_types::bytes::printable(&text))?;
    Ok(code)
}

fn about(job: &Job, error: kube::Error) -> anyhow::Error {
    match error {
        kube::Error::Api(status) if status.code == 403 => anyhow!("{DENIED} for job {}", job.id),
        error => anyhow!("{} for job {}", cluster::plain(error), job.id),
    }
}

async fn update(queue: &Queue, Edit { job, fields, extension }: Edit) -> anyhow::Result<()> {
    // A job would wait for a misspelt name, and have lost its age by the time that it was mended.
    let named = |field: &str| fields.get(field).and_then(Value::as_str);
    let refusal =
        |cause: &str, name: &str| anyhow!("{cause} for job {}\n{name} does not exist; check the name", job.id);
    if let Some(name) = missing::<Partition>(queue, named("partition"), |it| &it.spec.slurm_name).await? {
        return Err(refusal("Invalid partition name specified", name));
    }
    if let Some(name) = missing::<Qos>(queue, named("qos"), |it| &it.spec.slurm_name).await? {
        return Err(refusal("Invalid qos specification", name));
    }
    if let Some(name) = missing::<Account>(queue, named("account"), |it| &it.spec.slurm_name).await? {
        return Err(refusal("Invalid account or account/partition combination specified", name));
    }
    if let Some(term) = unknown_result(queue, named("dependency")).await? {
        bail!(
            "Job dependency problem for job {}\n{term} names a job that never existed, was deleted or has expired",
            job.id
        );
    }
    // The controller's hold after a failed launch ends with any change to the spec, and `hold` may be false already.
    if fields.get("hold") == Some(&false.into()) && !job.held {
        queue.change(&job, json!({"hold": null})).await.map_err(|error| about(&job, error))?;
    }
    if let Some(seconds) = extension {
        let (object, limit) =
            (queue.object(&job).await.map_err(|error| about(&job, error))?, seconds.min(Seconds::LONGEST.0));
        let advise = |error| anyhow!("{}\nonly an administrator can extend a running job", about(&job, error));
        extend::grant(&queue.client, &object, limit).await.map_err(advise)?;
    }
    if !fields.is_empty() {
        queue.change(&job, fields.into()).await.map_err(|error| about(&job, error))?;
    }
    Ok(())
}

/// The first term that needs the result of a job which the queue does not know.
async fn unknown_result(queue: &Queue, dependency: Option<&str>) -> anyhow::Result<Option<Term>> {
    for term in dependency.and_then(|text| text.parse::<Dependency>().ok()).into_iter().flat_map(|all| all.terms) {
        if let Term::On { condition: Condition::Succeeded | Condition::Failed, target: Target::Id { job, .. } } = term
            && queue.records(&[job], true).await?.is_empty()
        {
            return Ok(Some(term));
        }
    }
    Ok(None)
}

/// The first of a list of names that no object of this kind has, in any spelling.
async fn missing<'a, Kind>(
    queue: &Queue,
    names: Option<&'a str>,
    slurm_name: fn(&Kind) -> &Option<String>,
) -> anyhow::Result<Option<&'a str>>
where
    Kind: Resource<DynamicType = ()> + Clone + serde::de::DeserializeOwned + std::fmt::Debug,
{
    let Some(names) = names else { return Ok(None) };
    let all = cluster::list(&Api::<Kind>::all(queue.client.clone()), "").await?;
    let plain = |name: &str| name.to_ascii_lowercase().replace('_', "-");
    let known: Vec<_> = all.iter().flat_map(|it| [Some(it.name_any()), slurm_name(it).clone()]).flatten().collect();
    Ok(names.split(',').find(|name| !known.iter().any(|other| plain(other) == plain(name))))
}

async fn requeue(queue: &Queue, name: &JobName, records: &[Record], hold: bool) -> anyhow::Result<()> {
    let (job, named) = selection::tasks_named(name, records)?;
    let object = queue.object(&job).await.map_err(|error| about(&job, error))?;
    let (status, id) = (object.status.clone().unwrap_or_default(), name.id);
    let waiting = status.tasks_where(|state| state == JobState::Pending);
    let tasks = &named & &object.open_to(ActionType::Requeue);
    if object.annotations().contains_key("hpcq.io/heartbeat") {
        bail!("Only batch jobs are accepted or processed for job {id}");
    }
    ensure!(job.requeue, "Requested operation is presently disabled for job {id}\nsubmit it with --requeue");
    if tasks.is_empty() {
        ensure!(named.is_disjoint(&waiting), "Job is pending execution for job {id}");
        bail!("Job has already finished for job {id}\na job that was cancelled or rejected must be submitted again");
    }
    if hold && !waiting.is_subset(&named) {
        bail!("error: hpcq cannot hold some tasks of array {}\nrequeue them, and hold the whole array", job.id);
    }
    let mut fields = json!({"actions": ask(&object, &Action::new(ActionType::Requeue), &tasks)});
    if hold {
        fields["hold"] = true.into();
    }
    queue.change(&job, fields).await.map_err(|error| about(&job, error))?;
    if !status.state.is_some_and(JobState::is_finished)
        && !tasks.is_disjoint(&status.tasks_where(JobState::is_finished))
    {
        say(
            "scontrol",
            format_args!("Warning: finished tasks of array {} are requeued once its others have ended", job.id),
        );
    }
    Ok(())
}
