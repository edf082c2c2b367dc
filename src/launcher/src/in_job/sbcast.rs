//! `sbcast`

use std::io::{self, Read};
use std::path;

use anyhow::Context;
use hpcq_launcher::broadcast::{self, Delivery};
use hpcq_slurm::in_job::commands::{CommandLine, Target};
use hpcq_types::{bytes, hostlist};

use super::delivery::{self, Failure, USUAL_WIDTH};
use super::steps::Steps;
use crate::error::Result;
use crate::job::Job;

/// `sent` describes standard input, if a client has opened the source.
pub async fn run(
    line: &CommandLine,
    sent: Option<Delivery>,
    job: &Job,
    steps: &Steps,
    complain: &impl Fn(String),
) -> Result<i32> {
    let nodes = nodes(line, job, steps).await?;
    let files: Vec<(Box<dyn Read + Send>, _)> = match sent {
        Some(file) => vec![(Box::new(io::stdin()), file)],
        None => broadcast::of_sbcast(line)?.into_iter().map(|(source, file)| (Box::new(source) as _, file)).collect(),
    };
    let width = match line.settings.text("treewidth") {
        None => USUAL_WIDTH,
        Some("off") => nodes.len(),
        Some(text) => text.parse().ok().context("--treewidth takes a number, or off")?,
    };
    for (source, mut file) in files {
        file.destination = bytes::os_to_text(path::absolute(bytes::to_path(&file.destination))?);
        if line.settings.has("verbose") {
            complain(format!("sending {} bytes to {} on {} nodes", file.bytes, file.destination, nodes.len()));
        }
        let failures = delivery::send(steps.peers.clone(), source, file, nodes.clone(), width).await;
        for Failure { node, cause, .. } in &failures {
            complain(format!("error: REQUEST_FILE_BCAST({}): {cause}", job.nodes[*node]));
        }
        if let Some(code) = failures.iter().map(|failure| failure.code).max() {
            return Ok(code);
        }
    }
    Ok(0)
}

async fn nodes(
    CommandLine { settings, target: Target { component, step, .. }, .. }: &CommandLine,
    job: &Job,
    steps: &Steps,
) -> Result<Vec<usize>> {
    let all = match (component, step) {
        (_, Some(step)) => steps
            .running()
            .await?
            .remove(step)
            .context(format!("Invalid job id specified: step {step} does not run"))?,
        (Some(index), _) => {
            job.parts.get(*index).context(format!("the job has no component {index}"))?.nodes.clone().collect()
        }
        (None, None) => (0..job.nodes.len()).collect(),
    };
    let list = match settings.text("nodelist") {
        None => return Ok(all),
        Some("localhost") => &job.own_node,
        Some(list) => list,
    };
    let find = |name: &String| {
        all.iter()
            .copied()
            .find(|node| job.nodes[*node] == *name)
            .context(format!("{name} is not among the job's nodes"))
    };
    let mut named = hostlist::expand(list)?.iter().map(find).collect::<Result<Vec<_>>>()?;
    named.sort_unstable();
    named.dedup();
    Ok(named)
}
