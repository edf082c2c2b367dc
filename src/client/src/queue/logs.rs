//! `hpcq logs`

use std::collections::HashMap;
use std::io::{self, Write};
use std::time::Duration;

use anyhow::ensure;
use futures::{AsyncBufReadExt, StreamExt, TryStreamExt};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{ContainerState, Pod};
use kube::ResourceExt;
use kube::api::LogParams;

use super::pods::{CONTAINER, Place, Task, container_state};
use crate::cluster;

const PAUSE: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    place: Place,
    /// Wait for the job to start, and print its output until it has ended, across requeues
    #[arg(short, long)]
    follow: bool,
}

pub async fn run(Arguments { place, follow }: Arguments) -> anyhow::Result<()> {
    let is_unread = |error: &io::Error| error.kind() == io::ErrorKind::BrokenPipe;
    match print(&place.find().await?, follow).await {
        Err(error) if error.downcast_ref().is_some_and(is_unread) => Ok(()),
        other => other,
    }
}

async fn print(task: &Task, follow: bool) -> anyhow::Result<()> {
    // The time of the last line that was printed of each pod.
    let mut printed: HashMap<String, Option<Timestamp>> = HashMap::new();
    loop {
        // Read before the logs, so that the pass which sees the end also sees the last line.
        let state = task.state().await?;
        let has_run = |container: ContainerState| container.running.is_some() || container.terminated.is_some();
        let pods = task.pods().await?;
        let names: Vec<_> = pods.iter().filter(|pod| has_run(container_state(pod))).map(Pod::name_any).collect();
        let copies = names.iter().map(|pod| copy(task, pod, printed.get(pod).copied().flatten(), follow));
        // Streams that are followed last as long as their pods, so all are read at once.
        let times = match follow {
            true => futures::future::try_join_all(copies).await?,
            false => futures::stream::iter(copies).then(|copy| copy).try_collect().await?,
        };
        printed.extend(names.into_iter().zip(times));
        if !follow || state.is_finished() {
            let hint = match state.is_finished() {
                true => "; it never ran, or its pod has made room for newer ones",
                false => " yet; -f waits for it",
            };
            ensure!(!printed.is_empty(), "{} is {state}, and has no output{hint}", task.title);
            return Ok(());
        }
        tokio::time::sleep(PAUSE).await;
    }
}

/// A kubelet closes an idle stream, so each pass goes on from the time of the last line of the one before.
async fn copy(task: &Task, pod: &str, after: Option<Timestamp>, follow: bool) -> anyhow::Result<Option<Timestamp>> {
    // The API server reads this in whole seconds, and it must not be rounded up.
    let since_time = after.and_then(|after| Timestamp::from_second(after.as_second()).ok());
    let parameters =
        LogParams { container: Some(CONTAINER.into()), follow, timestamps: true, since_time, ..LogParams::default() };
    let mut stream = Box::pin(task.api.log_stream(pod, &parameters).await.map_err(cluster::plain)?);
    let (mut line, mut last) = (Vec::new(), after);
    while stream.read_until(b'\n', &mut line).await? > 0 {
        let mut parts = line.splitn(2, |byte| *byte == b' ');
        let time = parts.next().and_then(|time| str::from_utf8(time).ok()?.parse::<Timestamp>().ok());
        if time.is_none() || time > after {
            io::stdout().write_all(parts.next().filter(|_| time.is_some()).unwrap_or(&line))?;
            last = last.max(time);
        }
        line.clear();
    }
    io::stdout().flush()?;
    Ok(last)
}
