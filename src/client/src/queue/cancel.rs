//! `scancel`. One job's failure does not stop the others' cancellation.

use std::process::ExitCode;

use hpcq_api::{Action, ActionType, SignalTarget};
use hpcq_slurm::query::scancel::{ACCESS_DENIED, Scancel};
use hpcq_slurm::query::selection::Choice;
use hpcq_slurm::query::{Caller, Given, Source};
use serde_json::json;

use super::client::{DENIED, Queue};
use crate::cluster;
use crate::console::say;

pub async fn scancel(queue: &Queue, given: &Given, caller: &Caller) -> anyhow::Result<ExitCode> {
    let (command, mut code) = (Scancel::new(given, caller)?, 0_u8);
    let records = queue.records(command.jobs(), false).await?;
    for id in command.unreachable(&records) {
        say("scancel", format_args!("error: Kill job error on job id {id}: Job is not running"));
        code = 1;
    }
    for choice in command.choose(records) {
        let (verb, name) = (if command.signal.is_some() { "Signal" } else { "Cancel" }, choice.name());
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
