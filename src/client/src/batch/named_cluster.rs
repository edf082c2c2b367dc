//! `--clusters`, for the commands that submit a job.

use hpcq_protocol::records::Config;
use hpcq_slurm::options::Settings;
use hpcq_slurm::query::{Source, this_cluster};

use crate::queue::client::Queue;

/// This cluster's name, if the option was given. It fails if the option names only other clusters.
pub async fn named_cluster(settings: &Settings) -> anyhow::Result<Option<String>> {
    let Some(names) = settings.text("clusters") else { return Ok(None) };
    let Config { cluster, .. } = Queue::connect().await?.get("config").await?;
    // A job may run on any one of those named.
    if names.split(',').all(|name| name.is_empty() || this_cluster(name, &cluster).is_err()) {
        this_cluster(names, &cluster)?;
    }
    Ok(Some(cluster))
}
