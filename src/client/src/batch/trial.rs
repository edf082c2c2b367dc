//! `sbatch --test-only`, which submits nothing.

use std::process::ExitCode;

use hpcq_api::HpcJob;
use hpcq_api::trial::{self, Trial, TrialStart};
use hpcq_slurm::sbatch::Verdict;
use jiff::tz::TimeZone;

use super::prepare::NAME;
use crate::console::say;
use crate::queue::client::Queue;

/// Slurm names an id that no job will have. None is taken here, so it is 0.
pub async fn run(job: &HpcJob) -> anyhow::Result<ExitCode> {
    let queue = Queue::connect().await?;
    let Trial { rejected, reason, message, start } =
        queue.get(&trial::path(queue.client.default_namespace(), &job.spec)).await?;
    if let Some(refusal) = (Verdict { rejected, reason: &reason, message: &message }).refusal() {
        let headline = refusal.headline.replace("error: Batch job submission failed", "allocation failure");
        return Err(hpcq_slurm::options::Error { headline, ..refusal }.into());
    }
    let line = match start {
        Some(TrialStart { time, cpus, node_list, partition }) => {
            let time = time.to_zoned(TimeZone::system()).strftime("%Y-%m-%dT%H:%M:%S");
            format!("Job 0 to start at {time} using {cpus} processors on nodes {node_list} in partition {partition}")
        }
        None => format!("Job 0 would wait ({reason}): {message}"),
    };
    say(NAME, line);
    Ok(ExitCode::SUCCESS)
}
