//! `scontrol`. One job's failure does not stop the others' change.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::process::ExitCode;
use std::slice;
use std::time::Duration;

use anyhow::{Context, anyhow, bail, ensure};
use hpcq_api::status::JobState;
use hpcq_api::{Account, Action, ActionType, HpcJobSpec, Partition, Qos};
use hpcq_protocol::records::{Record, State};
use hpcq_slurm::options::Error;
use hpcq_slurm::query::scontrol::{self, Command};
use hpcq_slurm::query::steps::{self, StepName, Task};
use hpcq_slurm::query::update::Edit;
use hpcq_slurm::query::{Caller, Given, JobName, Source, same_name, selection};
use hpcq_types::Seconds;
use hpcq_types::dependency::{Condition, Dependency, Target, Term};
use kube::api::{ApiResource, DynamicObject, ListParams};
use kube::{Api, ResourceExt};
use serde_json::{Value, json};

use super::client::{Queue, about, ask};
use super::launcher::{self, Reply};
use super::{rights, shrink, suspend, tasks, trial};
use crate::console::{print, say};
use crate::{cluster, extend};

pub async fn scontrol(queue: &Queue, given: &Given, caller: &Caller) -> anyhow::Result<ExitCode> {
    let mut code = ExitCode::SUCCESS;
    let mut report = |outcome: anyhow::Result<()>| {
        if let Err(error) = outcome {
            say("scontrol", error);
            code = ExitCode::FAILURE;
        }
    };
    match Command::parse(given, caller)? {
        Command::Print(answer) => print(&answer)?,
        Command::Show(entity) => print(&hpcq_types::bytes::printable(&entity.print(queue, given, caller).await?))?,
        Command::WriteScript { job, file } => {
            let script = scontrol::script(queue, &job).await?;
            if file == "-" {
                print(&script)?;
            } else {
                let path = OsString::from_vec(hpcq_types::bytes::from_text(&file).to_vec());
                std::fs::write(path, script).with_context(|| format!("failed to open file `{file}`"))?;
                print(&hpcq_types::bytes::printable(&format!("batch script for job {} written to {file}\n", job.id)))?;
            }
        }
        Command::Notify(name, text) => {
            for task in scontrol::to_notify(&name, &queue.records(slice::from_ref(&name), false).await?)? {
                let cause = match launcher::ask(queue, &task, None, &["notify", &text]).await? {
                    Reply::Done(_) => continue,
                    Reply::Denied => "Invalid user id",
                    Reply::NoSuchStep => "Job/step already completing or completed",
                };
                bail!(Error::new(format!("job notify failure: {cause}"), "only your own running jobs take a message"));
            }
        }
        Command::WaitFor(name) => {
            while !scontrol::is_ready(&name, &queue.records(slice::from_ref(&name), false).await?)? {
                tokio::time::sleep(Duration::from_secs(1)).await;
            }
            say("scontrol", format_args!("Nodes are ready for job {}", name.id));
        }
        Command::ListProcesses { name, node } => list_processes(queue, &name, node.as_deref(), given, caller).await?,
        Command::Change(names, change) => {
            let records = queue.records(&names, false).await?;
            for name in &names {
                report(async { update(queue, name, change.apply(name, &records)?, caller).await }.await);
            }
        }
        Command::ChangeNamed(named, change) => {
            let records = queue.records(&[], false).await?;
            // With no namespace, the right is for all of them.
            let is_administrator = rights::is_administrator(queue, "").await.map_err(cluster::plain)?;
            for name in named.find(&records, |job| is_administrator || job.user.namespace == caller.namespace)? {
                report(async { update(queue, &name, change.apply(&name, &records)?, caller).await }.await);
            }
        }
        Command::Top(names) => {
            let (records, now) = (queue.records(&names, false).await?, caller.now.timestamp().as_microsecond());
            for (earlier, name) in (0..).zip(&names) {
                report(top(queue, name, &records, now - earlier).await);
            }
        }
        Command::Suspend(names) => {
            let records = queue.records(&names, false).await?;
            for name in &names {
                report(suspend::suspend(queue, name, &records).await);
            }
        }
        Command::Resume(names) => {
            let records = queue.records(&names, false).await?;
            for name in &names {
                report(suspend::resume(queue, name, &records).await);
            }
        }
        Command::Requeue { names, hold } => {
            let records = queue.records(&names, false).await?;
            for name in &names {
                report(requeue(queue, name, &records, hold).await);
            }
        }
    }
    Ok(code)
}

async fn list_processes(
    queue: &Queue,
    name: &StepName,
    node: Option<&str>,
    given: &Given,
    caller: &Caller,
) -> anyhow::Result<()> {
    let tasks = Task::named(&name.job, &queue.records(slice::from_ref(&name.job), false).await?);
    if let Some(task) = tasks.iter().find(|task| task.state == State::Running) {
        let all = launcher::processes(queue, task, name.step, node).await?;
        if !all.is_empty() {
            return Ok(print(&steps::list_processes(task, &all, given, caller))?);
        }
    }
    let (id, node) = (name.job.id, node.unwrap_or("(null)"));
    let headline = match name.step.map(steps::id_text) {
        Some(step) => format!("StepId={id}.{step} does not exist on node {node}."),
        None => format!("There are no steps for job {id} on node {node}."),
    };
    bail!(Error::new(headline, "squeue -s lists the steps that run, and their nodes"))
}

/// `rank` is higher than that of any job which was put on top earlier.
async fn top(queue: &Queue, name: &JobName, records: &[Record], rank: i64) -> anyhow::Result<()> {
    let (job, named) = selection::tasks_named(name, records)?;
    let status = queue.object(&job).await.map_err(|error| about(&job, error))?.status.unwrap_or_default();
    let waiting = status.tasks_where(|state| state == JobState::Pending);
    ensure!(
        status.state.is_none() || !named.is_disjoint(&waiting),
        "Job is no longer pending execution for job {}",
        name.id
    );
    ensure!(
        waiting.is_subset(&named),
        "error: hpcq cannot move some tasks of array {0}\ngive {0} alone, for all",
        job.id
    );
    queue.change(&job, json!({"top": rank})).await.map_err(|error| about(&job, error))
}

async fn update(queue: &Queue, name: &JobName, mut edit: Edit, caller: &Caller) -> anyhow::Result<()> {
    if let Some(nodes) = &edit.shrink {
        return shrink::shrink(queue, name, &edit.job, nodes, caller).await;
    }
    if let Some(tasks) = &edit.tasks {
        return tasks::update(queue, &edit, tasks).await;
    }
    if edit.job.array.is_some() && edit.fields.contains_key("time") {
        edit.fields.insert("taskTimes".into(), Value::Null);
    }
    if edit.depends_on_rights() {
        let both = tokio::try_join!(queue.object(&edit.job), rights::is_administrator(queue, &edit.job.user.namespace));
        let (object, is_administrator) = both.map_err(|error| about(&edit.job, error))?;
        rights::apply_rights(&mut edit, &object, is_administrator)?;
    }
    let Edit { job, fields, extension, .. } = edit;
    let (id, failed) = (job.id, |error| about(&job, error));
    // A job would wait for a misspelt name, and have lost its age by the time that it was mended.
    let named = |field: &str| fields.get(field).and_then(Value::as_str);
    let kinds = [
        ("partition", ApiResource::erase::<Partition>(&()), "Invalid partition name specified"),
        ("qos", ApiResource::erase::<Qos>(&()), "Invalid qos specification"),
        ("account", ApiResource::erase::<Account>(&()), "Invalid account or account/partition combination specified"),
    ];
    for (field, kind, cause) in kinds {
        if let Some(name) = missing(queue, &kind, named(field)).await? {
            bail!("{cause} for job {id}\n{name} does not exist; check the name");
        }
    }
    if let Some(term) = unknown_result(queue, named("dependency")).await? {
        bail!("Job dependency problem for job {id}\n{term} names a job that never existed, was deleted or has expired");
    }
    if fields.keys().any(|field| HpcJobSpec::RESOURCES.contains(&field.as_str())) {
        trial::check(queue, &job, &json!(fields)).await?;
    }
    // A job that the controller holds after a failed launch is released by any change to its spec. If `hold` is false
    // already, writing false changes nothing, so the field is removed first.
    if fields.get("hold") == Some(&false.into()) && !job.held {
        queue.change(&job, json!({"hold": null})).await.map_err(failed)?;
    }
    if let Some(seconds) = extension {
        let object = queue.object(&job).await.map_err(failed)?;
        let advise = |error| anyhow!("{}\nonly an administrator can extend a running job", failed(error));
        extend::grant(&queue.client, &object, seconds.min(Seconds::LONGEST.0)).await.map_err(advise)?;
    }
    if !fields.is_empty() {
        queue.change(&job, fields.into()).await.map_err(failed)?;
    }
    Ok(())
}

/// The first term that needs the result of a job which the queue does not know.
async fn unknown_result(queue: &Queue, dependency: Option<&str>) -> anyhow::Result<Option<Term>> {
    for term in dependency.and_then(|text| text.parse::<Dependency>().ok()).into_iter().flat_map(|all| all.terms) {
        if let Term::On { condition: Condition::Succeeded | Condition::Failed, target: Target::Id { job, .. } } = term
            && queue.records(&[JobName { id: job, indexes: None }], true).await?.is_empty()
        {
            return Ok(Some(term));
        }
    }
    Ok(None)
}

/// The first of a list of names that no object of this kind has, in any spelling.
async fn missing<'a>(queue: &Queue, kind: &ApiResource, names: Option<&'a str>) -> anyhow::Result<Option<&'a str>> {
    let Some(names) = names else { return Ok(None) };
    let api = Api::<DynamicObject>::all_with(queue.client.clone(), kind);
    // Where usage is private, users may not read Accounts. The job's reason then names a mistake.
    let first = api.list_metadata(&ListParams::default().limit(1)).await;
    if matches!(first, Err(kube::Error::Api(status)) if status.code == 403) {
        return Ok(None);
    }
    let all = cluster::list(&api, "").await?;
    let known = all.iter().flat_map(|it| [it.metadata.name.as_deref(), it.data["spec"]["slurmName"].as_str()]);
    Ok(names.split(',').find(|name| !known.clone().flatten().any(|other| same_name(other, name))))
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
    let mut fields = json!({"actions": ask(&object, &Action::new(ActionType::Requeue), &tasks)});
    if hold && !(status.tasks_where(|state| !state.is_finished())).is_subset(&named) {
        tasks::hold(queue, &job, &tasks).await?;
    } else if hold {
        fields["hold"] = true.into();
    }
    queue.change(&job, fields).await.map_err(|error| about(&job, error))?;
    let has_ended = status.state.is_some_and(JobState::is_finished);
    if !has_ended && !tasks.is_disjoint(&status.tasks_where(JobState::is_finished)) {
        let warning = format!("Warning: finished tasks of array {} are requeued once its others have ended", job.id);
        say("scontrol", warning);
    }
    Ok(())
}
