//! `hpcq api`

use hpcq_slurm::query::HistorySource;

use super::client::Queue;
use crate::console::print;

#[derive(clap::Args)]
pub struct Arguments {
    /// A path of the queue API, such as /v1/jobs; one of the history's after /history; or /metrics
    path: String,
}

pub async fn run(Arguments { path }: Arguments) -> anyhow::Result<()> {
    let queue = Queue::connect().await?;
    let text = match path.trim_start_matches('/') {
        "metrics" => queue.metrics().await?,
        path if let Some(path) = path.strip_prefix("history/v1/") => {
            return Ok(print(&queue.history_bytes(path).await?)?);
        }
        path => queue.text(path.strip_prefix("v1/").unwrap_or(path)).await? + "\n",
    };
    Ok(print(&text)?)
}
