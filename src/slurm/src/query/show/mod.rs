//! What `scontrol show` prints, and scontrol's other listings.

mod cluster;
mod config;
mod job;
mod licenses;

use hpcq_protocol::records::{Cluster, Config, State};
use hpcq_types::time::format_padded;
use serde_json::{Value, json};

pub(super) use self::cluster::reservation_table;
use super::document::{Document, warn_if_empty};
use super::filter::Filter;
use super::json as schema;
use super::json::values::moment;
use super::steps::{self, StepName, id_text};
use super::{Caller, Given, HistorySource, JobName, Source, admits, printable, same_name};
use crate::options::Error;

/// What to show. An empty list means all.
#[derive(Debug, PartialEq)]
pub enum Entity {
    Jobs(Vec<JobName>),
    Steps(Option<StepName>),
    Nodes(Vec<String>),
    Partitions(Vec<String>),
    Reservations(Vec<String>),
    Licenses(Vec<String>),
    Config,
    Ping,
    Completing,
    /// `listjobs`, or `liststeps`.
    OnNode {
        node: String,
        steps: bool,
    },
}

/// A listing in the form that was asked for.
enum Answer {
    Text(String),
    Document(Value),
}

pub(super) fn unknown_job() -> Error {
    Error::new("slurm_load_jobs error: Invalid job id specified", "there is no such job; it may have expired")
}

impl Entity {
    pub async fn print<Api: Source + HistorySource>(
        self,
        queue: &Api,
        given: &Given,
        caller: &Caller,
    ) -> Result<String, Api::Error> {
        let answer = match self {
            Self::Jobs(names) => jobs(queue, names, given, caller).await?,
            Self::Steps(name) => steps(queue, name, given, caller).await?,
            Self::Completing => Answer::Text(completing(queue, caller).await?),
            Self::OnNode { node, steps } => on_node(queue, node, steps, given).await?,
            Self::Config => {
                let Cluster { licenses, .. } = queue.get("cluster").await?;
                Answer::Text(config::print(&queue.get("config").await?, &licenses, given, caller))
            }
            Self::Ping => {
                queue.get::<Config>("config").await?;
                let host = config::CONTROLLER;
                let ping =
                    json!({"hostname": host, "responding": true, "latency": 0, "primary": true, "status": "No error"});
                if given.wants_document() {
                    Answer::Document(json!({"pings": [ping]}))
                } else {
                    Answer::Text(config::is_up())
                }
            }
            Self::Nodes(names) => nodes(queue.get("cluster").await?, &names, given, caller)?,
            Self::Partitions(names) => partitions(queue.get("cluster").await?, &names, given, caller)?,
            Self::Reservations(names) => reservations(queue.get("cluster").await?, &names, given, caller)?,
            Self::Licenses(names) => {
                let chosen = licenses::choose(queue.get::<Cluster>("cluster").await?.licenses, &names)?;
                match given.wants_document() {
                    true => Answer::Document(listed("licenses", chosen.iter().map(schema::cluster::license), caller)),
                    false => Answer::Text(licenses::print(&chosen, given)),
                }
            }
        };
        match (answer, Document::asked(given, caller)) {
            (Answer::Text(text), _) => Ok(text),
            (Answer::Document(body), Some(document)) => document.print(queue, caller, body).await,
            (Answer::Document(_), None) => Ok(String::new()),
        }
    }
}

async fn jobs<Api: Source + HistorySource>(
    queue: &Api,
    names: Vec<JobName>,
    given: &Given,
    caller: &Caller,
) -> Result<Answer, Api::Error> {
    let mut records = queue.records(&names, false).await?;
    queue.add_private(&mut records).await?;
    if !names.is_empty() {
        queue.add_task_times(&mut records).await?;
    }
    let (filter, details) = (Filter::only(names), given.has("details"));
    let mut rows = filter.rows_with_completing(records, false);
    // Slurm has an array's waiting tasks first, and then the others from the latest.
    rows.sort_by_key(|row| (row.job.id, !row.is_group, std::cmp::Reverse(row.id)));
    if !filter.jobs.is_empty() && (details || given.wants_document()) {
        // The rest of a job's keys are worth having without the history.
        let _ = steps::add_derived_endings(queue, &mut rows).await;
    }
    Ok(match rows.is_empty() {
        _ if given.wants_document() => Answer::Document(schema::job::jobs(&rows, &queue.get("cluster").await?, caller)),
        true if filter.jobs.is_empty() => Answer::Text("No jobs in the system\n".into()),
        true => return Err(unknown_job().into()),
        false => paragraphs(rows.iter().map(|row| job::lines(row, details, caller)), given),
    })
}

async fn steps<Api: Source + HistorySource>(
    queue: &Api,
    name: Option<StepName>,
    given: &Given,
    caller: &Caller,
) -> Result<Answer, Api::Error> {
    let filter = Filter::only(Vec::from_iter(name.iter().map(|name| name.job.clone())));
    let rows = filter.rows(queue.records(&filter.jobs, false).await?, false);
    if let Some(name) = name.as_ref().filter(|_| rows.is_empty() && !given.wants_document()) {
        let call = format!("scontrol_print_step: slurm_get_job_steps({})", name.job.id);
        return Err(
            Error { headline: format!("error: {call} failed: Invalid job id specified"), ..unknown_job() }.into()
        );
    }
    let mut steps = steps::running(queue, rows).await;
    steps.retain(|step| name.as_ref().is_none_or(|name| name.matches(step)));
    Ok(match name {
        _ if given.wants_document() => Answer::Document(schema::step::steps(&steps, caller)),
        _ if !steps.is_empty() => paragraphs(steps.iter().map(|step| job::step(step, caller)), given),
        None => Answer::Text("No job steps in the system\n".into()),
        Some(StepName { job, step }) => {
            let headline = format!("Job step {}.{} not found", job.id, step.map(id_text).unwrap_or_default());
            return Err(Error::new(headline, "squeue -s lists the steps that run, and sacct those that ran").into());
        }
    })
}

async fn completing<Api: Source>(queue: &Api, caller: &Caller) -> Result<String, Api::Error> {
    let mut rows = Filter::default().rows_with_completing(queue.records(&[], false).await?, false);
    rows.retain(|row| row.part.state == State::Completing);
    let lines = rows.iter().map(|row| {
        let (now, nodes) = (caller.now.timestamp(), row.part.node_list.as_deref().unwrap_or_default());
        let end = row.part.end.unwrap_or(now);
        let since = format_padded(now.as_second().abs_diff(end.as_second()));
        format!("JobId={} EndTime={} CompletingTime={since} Nodes(COMPLETING)={nodes} \n", row.id, caller.date(end))
    });
    Ok(lines.collect())
}

async fn on_node<Api: Source + HistorySource>(
    queue: &Api,
    node: String,
    with_steps: bool,
    given: &Given,
) -> Result<Answer, Api::Error> {
    let mut filter = Filter::default();
    filter.nodes.insert(node.clone());
    let mut rows = filter.rows(queue.records(&[], false).await?, false);
    rows.retain(|row| row.part.attempt.is_some());
    let (key, header, items): (_, _, Vec<_>) = if with_steps {
        let steps = steps::running(queue, rows).await.into_iter().filter(|step| step.hosts().contains(&node));
        let item = |id: u64, step: String| (format!("{id:<8} {step:<8}\n"), json!({"job_id": id, "step_id": step}));
        ("steps", "JOBID    STEPID  \n", steps.map(|step| item(step.task.id, step.id())).collect())
    } else {
        ("jobs", "JOBID\n", rows.iter().map(|row| (format!("{:<8}\n", row.id), json!({"job_id": row.id}))).collect())
    };
    let (lines, objects): (String, Vec<_>) = items.into_iter().unzip();
    Ok(if given.wants_document() {
        Answer::Document(json!({key: objects}))
    } else {
        Answer::Text(format!("{header}{lines}"))
    })
}

fn nodes(Cluster { nodes, .. }: Cluster, names: &[String], given: &Given, caller: &Caller) -> Result<Answer, Error> {
    let find = |name: &String| {
        let missing = || Error::new(format!("Node {name} not found"), "sinfo -N lists the nodes");
        nodes.iter().find(|node| node.name == *name).ok_or_else(missing)
    };
    let chosen: Vec<_> =
        if names.is_empty() { nodes.iter().map(Ok).collect() } else { names.iter().map(find).collect() };
    if given.wants_document() {
        let body = listed("nodes", chosen.into_iter().flatten().map(schema::cluster::node), caller);
        return Ok(Answer::Document(warn_if_empty(body, "nodes", "No nodes to dump")));
    }
    let chosen = chosen.into_iter().collect::<Result<Vec<_>, _>>()?;
    Ok(paragraphs(chosen.into_iter().map(|node| cluster::node(node, given.has("details"))), given))
}

fn partitions(all: Cluster, names: &[String], given: &Given, caller: &Caller) -> Result<Answer, Error> {
    let chosen = all.partitions.iter().filter(|partition| admits(names, &partition.name));
    if given.wants_document() {
        let body = listed("partitions", chosen.map(|it| schema::cluster::partition(it, &all.nodes)), caller);
        return Ok(Answer::Document(warn_if_empty(body, "partitions", "No partitions to dump")));
    }
    if let Some(name) = names.iter().find(|name| !all.partitions.iter().any(|it| same_name(name, &it.name))) {
        return Err(Error::new(format!("Partition {name} not found"), "sinfo -s lists the partitions"));
    }
    Ok(paragraphs(chosen.map(|partition| cluster::partition(partition, &all.nodes)), given))
}

fn reservations(all: Cluster, names: &[String], given: &Given, caller: &Caller) -> Result<Answer, Error> {
    let chosen = Vec::from_iter(all.reservations.iter().filter(|it| admits(names, &it.name)));
    if given.wants_document() {
        let objects = chosen.into_iter().map(|it| schema::cluster::reservation(it, &all.nodes));
        return Ok(Answer::Document(listed("reservations", objects, caller)));
    }
    match (chosen.is_empty(), names.first()) {
        (true, Some(name)) => {
            Err(Error::new(format!("Reservation {name} not found"), "sinfo -T lists the reservations"))
        }
        (true, None) => Ok(Answer::Text(cluster::NO_RESERVATIONS.into())),
        (false, _) => Ok(paragraphs(chosen.into_iter().map(|it| cluster::reservation(it, &all.nodes, caller)), given)),
    }
}

fn listed(key: &str, objects: impl Iterator<Item = Value>, caller: &Caller) -> Value {
    json!({key: Vec::from_iter(objects), "last_update": moment(Some(caller.now.timestamp()))})
}

fn paragraphs(records: impl Iterator<Item = Vec<String>>, given: &Given) -> Answer {
    let paragraph = |lines: Vec<String>| {
        let lines: Vec<_> = lines.iter().map(|line| printable(line)).collect();
        if given.has("oneliner") { lines.join(" ") + "\n" } else { lines.join("\n   ") + "\n\n" }
    };
    Answer::Text(records.map(paragraph).collect())
}
