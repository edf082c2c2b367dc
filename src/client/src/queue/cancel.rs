//! `scancel`. One job's failure does not stop the others' cancellation.

use std::path::Path;
use std::process::ExitCode;

use anyhow::anyhow;
use hpcq_api::{Action, ActionType, SignalTarget};
use hpcq_protocol::history::StepId;
use hpcq_slurm::query::scancel::{ACCESS_DENIED, NO_SUCH_STEP, Scancel};
use hpcq_slurm::query::selection::Choice;
use hpcq_slurm::query::steps::{Task, id_text};
use hpcq_slurm::query::{Caller, Given, Source};
use itertools::Itertools;
use serde_json::json;

use super::client::{DENIED, Queue, report};
use super::launcher::{self, Reply};
use crate::cluster;
use crate::console::{read_text, say};

const MOST_HOST_FILE_BYTES: usize = 1 << 20;

pub async fn scancel(queue: &Queue, given: &Given, caller: &Caller) -> anyhow::Result<ExitCode> {
    let given = &match given.text("nodelist").filter(|hosts| hosts.contains('/')) {
        Some(path) => {
            let hosts = read_text(Path::new(path), MOST_HOST_FILE_BYTES).map_err(|cause| anyhow!("{path}: {cause}"))?;
            given.with_text("nodelist", &hosts.split_whitespace().join(","))
        }
        None => given.clone(),
    };
    let (command, mut code) = (Scancel::new(given, caller)?, 0_u8);
    let records = queue.records(&command.jobs(), false).await?;
    for id in command.ended(&records).into_iter().filter(|_| given.has("verbose") && !given.has("quiet")) {
        say(
            "scancel",
            format_args!("Terminating job {id}\nerror: Kill job error on job id {id}: Invalid job id specified"),
        );
    }
    for failure in command.failures(&records).into_iter().filter(|_| !given.has("quiet")) {
        report("scancel", &failure);
        code = 1;
    }
    for (task, step) in command.choose_steps(&records) {
        code = code.max(signal_step(queue, &task, step, given).await?);
    }
    for choice in command.choose(records) {
        let (verb, name) = (if command.signal.is_some() { "Signal" } else { "Cancel" }, choice.name());
        if choice.job.cron.is_some() && command.signal.is_none() && !given.has("cron") {
            let cause = "Cannot cancel scrontab jobs without --cron flag.";
            say("scancel", format_args!("error: Kill job error on job id {name}: {cause}"));
            code = code.max(1);
            continue;
        }
        let question = format!("{verb} job_id={name} name={}", choice.job.name.escape_debug());
        if given.has("interactive") && !confirm(&question)? {
            continue;
        }
        if given.has("verbose") {
            let action = command.signal.map_or("Terminating".into(), |signal| format!("Signal {signal} to"));
            say("scancel", format_args!("{action} job {name}"));
        }
        let (cause, failure) = match carry_out(queue, &choice, command.signal, given).await {
            Ok(()) => continue,
            Err(kube::Error::Api(status)) if status.code == 404 => continue,
            Err(kube::Error::Api(status)) if status.code == 403 => (DENIED.into(), ACCESS_DENIED),
            Err(error) => (cluster::plain(error).to_string(), 1),
        };
        say("scancel", format_args!("error: Kill job error on job id {name}: {cause}"));
        code = code.max(failure);
    }
    Ok(code.into())
}

/// Returns the exit code.
async fn signal_step(queue: &Queue, task: &Task, step: StepId, given: &Given) -> anyhow::Result<u8> {
    // KILL cancels a job, but to a step it is a signal like any other.
    let signal = given.text("signal").and_then(|name| hpcq_types::signal::parse(name).ok()).map(|it| it.to_string());
    let (step, verb) = (id_text(step), if signal.is_some() { "Signal" } else { "Cancel" });
    let name = format!("{}.{step}", task.name);
    if given.has("interactive") && !confirm(&format!("{verb} step_id={name} name={}", task.job.name.escape_debug()))? {
        return Ok(0);
    }
    if given.has("verbose") {
        let action = signal.as_ref().map_or("Terminating".into(), |signal| format!("Signal {signal} to"));
        say("scancel", format_args!("{action} step {name}"));
    }
    let words = Vec::from_iter(["signal-step", &step].into_iter().chain(signal.as_deref()));
    let (cause, code) = match launcher::ask(queue, task, None, &words).await {
        Ok(Reply::Done(_)) => return Ok(0),
        // Slurm says nothing of a signal to a step that has ended.
        Ok(Reply::NoSuchStep) if signal.is_some() || given.has("quiet") => return Ok(0),
        Ok(Reply::NoSuchStep) => ("Invalid job id specified".into(), NO_SUCH_STEP),
        Ok(Reply::Denied) => (DENIED.into(), ACCESS_DENIED),
        Err(error) => (format!("{error:#}"), 1),
    };
    say("scancel", format_args!("error: Kill job error on job step id {name}: {cause}"));
    Ok(code)
}

async fn carry_out(queue: &Queue, choice: &Choice, signal: Option<i32>, given: &Given) -> kube::Result<()> {
    let action = match signal {
        None if choice.is_whole => return queue.change(&choice.job, json!({"cancel": true})).await,
        None => Action::new(ActionType::Cancel),
        Some(signal) => {
            let targets = [("full", SignalTarget::All), ("batch", SignalTarget::Script)];
            let target = targets.into_iter().find(|(option, _)| given.has(option)).map(|(_, target)| target);
            Action { signal: Some(signal.to_string()), target, ..Action::new(ActionType::Signal) }
        }
    };
    let object = queue.object(&choice.job).await?;
    queue.change(&choice.job, json!({"actions": super::client::ask(&object, &action, &choice.tasks)})).await
}

fn confirm(question: &str) -> std::io::Result<bool> {
    eprint!("{question} [y/n]? ");
    let mut answer = String::new();
    std::io::stdin().read_line(&mut answer)?;
    Ok(answer.trim_start().starts_with(['y', 'Y']))
}
