//! `scancel` and `scontrol`. One job's failure does not stop the others' change.

use std::process::ExitCode;

use hpcq_api::queue::records::{Cluster, Job};
use hpcq_slurm::query::scancel::{ACCESS_DENIED, Scancel};
use hpcq_slurm::query::scontrol::Command;
use hpcq_slurm::query::{Caller, Given, JobName, show};
use serde_json::json;

use super::client::Queue;
use crate::cluster;
use crate::slurm::{print, say};

const DENIED: &str = "Access/permission denied";

pub async fn scancel(queue: &Queue, given: &Given, caller: &Caller) -> anyhow::Result<ExitCode> {
    let (command, mut code) = (Scancel::new(given, caller)?, 0_u8);
    for job in command.choose(queue.records(&command.ids(), false).await?) {
        let Ok(job) = job.inspect_err(|error| say("scancel", error)) else {
            code = code.max(1);
            continue;
        };
        if given.has("interactive") && !confirm(&job)? {
            continue;
        }
        if given.has("verbose") {
            say("scancel", format_args!("Terminating job {}", job.id));
        }
        let (cause, failure) = match queue.change(&job, json!({"cancel": true})).await {
            Ok(()) => continue,
            Err(kube::Error::Api(status)) if status.code == 404 => continue,
            Err(kube::Error::Api(status)) if status.code == 403 => (DENIED.into(), ACCESS_DENIED),
            Err(error) => (cluster::plain(error).to_string(), 1),
        };
        say("scancel", format_args!("error: Kill job error on job id {}: {cause}", job.id));
        code = code.max(failure);
    }
    Ok(code.into())
}

fn confirm(job: &Job) -> std::io::Result<bool> {
    eprint!("Cancel job_id={} name={} [y/n]? ", job.id, job.name.escape_debug());
    let mut answer = String::new();
    std::io::stdin().read_line(&mut answer)?;
    Ok(answer.trim_start().starts_with(['y', 'Y']))
}

pub async fn scontrol(queue: &Queue, given: &Given, caller: &Caller) -> anyhow::Result<ExitCode> {
    let ids = |names: &[JobName]| names.iter().map(|name| name.id).collect::<Vec<_>>();
    let text = match Command::parse(given, caller)? {
        Command::Print(text) => text,
        Command::Ping => queue.get::<Cluster>("cluster").await.map(|_| "Slurmctld(primary) at hpcq is UP\n".into())?,
        Command::ShowNodes(names) => show::nodes(&names, &queue.get("cluster").await?, given)?,
        Command::ShowPartitions(names) => show::partitions(&names, &queue.get("cluster").await?, given)?,
        Command::ShowJobs(names) => {
            let mut records = queue.records(&ids(&names), false).await?;
            queue.add_private(&mut records).await?;
            show::jobs(names, records, given, caller)?
        }
        Command::Change(names, change) => {
            let (records, mut code) = (queue.records(&ids(&names), false).await?, ExitCode::SUCCESS);
            for name in &names {
                let failure = match change.apply(name, &records) {
                    Err(error) => error.to_string(),
                    Ok((job, fields)) => match queue.change(&job, fields).await {
                        Ok(()) => continue,
                        Err(kube::Error::Api(status)) if status.code == 403 => format!("{DENIED} for job {}", job.id),
                        Err(error) => format!("{} for job {}", cluster::plain(error), job.id),
                    },
                };
                say("scontrol", failure);
                code = ExitCode::FAILURE;
            }
            return Ok(code);
        }
    };
    print(&text)?;
    Ok(ExitCode::SUCCESS)
}
