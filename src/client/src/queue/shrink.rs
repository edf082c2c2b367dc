//! Has a running job give up nodes, and waits until it has, so that the caller's next step cannot land on one.

use std::slice;
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use hpcq_api::{Action, ActionType};
use hpcq_protocol::records::Job;
use hpcq_slurm::query::shrink::Shrink;
use hpcq_slurm::query::{Caller, JobName, Source, selection};
use hpcq_types::{IndexSet, hostlist};
use serde_json::json;

use super::client::{Queue, about, ask};
use crate::console::print;

/// A kubelet may take a minute to pass on an annotation.
const LONGEST_WAIT: Duration = Duration::from_secs(120);

pub async fn shrink(queue: &Queue, name: &JobName, job: &Job, shrink: &Shrink, caller: &Caller) -> anyhow::Result<()> {
    let records = async || queue.records(slice::from_ref(name), false).await;
    if !shrink.given_up.is_empty() {
        let object = queue.object(job).await.map_err(|error| about(job, error))?;
        let tasks: IndexSet = selection::tasks_named(name, &records().await?)?.1 & object.open_to(ActionType::Shrink);
        let action = Action { nodes: Some(hostlist::compress(&shrink.given_up)), ..Action::new(ActionType::Shrink) };
        let fields = json!({"actions": ask(&object, &action, &tasks)});
        queue.change(job, fields).await.map_err(|error| about(job, error))?;
    }
    let began = Instant::now();
    while selection::nodes_named(name, &records().await?).iter().any(|node| shrink.given_up.contains(node)) {
        let id = name.id;
        ensure!(began.elapsed() < LONGEST_WAIT, "job {id} still has its nodes; it gives them up once they answer");
        tokio::time::sleep(Duration::from_millis(500)).await;
    }
    let Some(scripts) = shrink.scripts(name.id, caller) else { return Ok(()) };
    for (file, text) in &scripts {
        std::fs::write(file, text).with_context(|| format!("Could not create file {file}"))?;
    }
    let [(sh, _), (csh, _)] = scripts;
    Ok(print(&format!(
        "To reset Slurm environment variables, execute\n  For bash or sh shells:  . ./{sh}\n  For csh shells:         source ./{csh}\n"
    ))?)
}
