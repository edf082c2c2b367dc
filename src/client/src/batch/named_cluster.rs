//! `--clusters`, for the commands that submit a job.

use hpcq_protocol::records::Config;
use hpcq_slurm::options::Settings;
use hpcq_slurm::query::Source;
use hpcq_slurm::sbatch::check_cluster;

use crate::queue::client::Queue;

/// This cluster's name, if the option was given. It fails if the option names only other clusters.
pub async fn named_cluster(settings: &Settings) -> anyhow::Result<Option<String>> {
    let Some(names) = settings.text("clusters") else { return Ok(None) };
    let Config { cluster, .. } = Queue::connect().await?.get("config").await?;
    check_cluster(names, &cluster)?;
    Ok(Some(cluster))
}
