//! `hpcq api`

use super::client::Queue;
use crate::console::print;

#[derive(clap::Args)]
pub struct Arguments {
    /// A path of the queue API, such as /v1/jobs; or /metrics, for the leader's metrics
    path: String,
}

pub async fn run(Arguments { path }: Arguments) -> anyhow::Result<()> {
    let queue = Queue::connect().await?;
    let text = match path.trim_start_matches('/') {
        "metrics" => queue.metrics().await?,
        path => queue.text(path.strip_prefix("v1/").unwrap_or(path)).await? + "\n",
    };
    Ok(print(&text)?)
}
