//! `hpcq logs`
//!
//! The history has a pod's whole log, also once the pod has gone. The pod's own log, of which the kubelet keeps only
//! the end, stands in for what the history cannot give. `target` finds the job, and `cursor` copies one pod's output.

mod cursor;
mod target;

use std::collections::BTreeMap;
use std::io;
use std::time::{Duration, Instant};

use anyhow::{bail, ensure};
use hpcq_protocol::history::Output;
use hpcq_slurm::query::{HistorySource, NoAnswer};
use k8s_openapi::api::core::v1::Pod;

use self::cursor::Cursor;
use self::target::{Progress, Target};
use super::client::Queue;
use super::pods::{Place, attempt_and_rank, container_state};

const PAUSE: Duration = Duration::from_secs(1);
/// How long a launcher's report may lag behind its pod's log.
const REPORT_DELAY: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    place: Place,
    /// Wait for the job to start, and print its output until it has ended, across requeues
    #[arg(short, long)]
    follow: bool,
}

pub async fn run(Arguments { place, follow }: Arguments) -> anyhow::Result<()> {
    let queue = Queue::connect().await?;
    let target = Target::find(&queue, &place).await?;
    let mut reader = Reader { queue, target, follow, cursors: BTreeMap::new(), first_attempt: None, unreported: None };
    let is_unread = |error: &io::Error| error.kind() == io::ErrorKind::BrokenPipe;
    match reader.print().await {
        Err(error) if error.downcast_ref().is_some_and(is_unread) => Ok(()),
        other => other,
    }
}

struct Reader {
    queue: Queue,
    target: Target,
    follow: bool,
    /// By attempt and rank.
    cursors: BTreeMap<(u32, u32), Cursor>,
    /// The newest attempt when the command first saw one.
    first_attempt: Option<u32>,
    /// An attempt of which the history has nothing, and since when its first pod is known to have printed.
    unreported: Option<(u32, Instant)>,
}

/// What there is of each pod, by attempt and rank.
type Sources = BTreeMap<(u32, u32), (Option<Output>, Option<Pod>)>;

impl Reader {
    async fn print(&mut self) -> anyhow::Result<()> {
        let mut ended: Option<Instant> = None;
        loop {
            // Read before the logs, so that the pass which sees the end also sees the last line.
            let progress = self.target.progress().await?;
            let (sources, no_answer) = self.sources(&progress.pods).await?;
            let is_whole = sources.values().all(|(output, _)| output.as_ref().is_some_and(|output| output.complete));
            let may_grow = no_answer.is_none() && !is_whole && progress.is_recent;
            let is_over =
                progress.has_ended && (!may_grow || ended.get_or_insert_with(Instant::now).elapsed() > REPORT_DELAY);
            let is_last = is_over || !self.follow && !progress.has_ended;
            if self.follow || is_last {
                self.copy(&sources, no_answer.as_ref(), is_last, is_over).await?;
            }
            if is_last {
                self.cursors.values_mut().try_for_each(Cursor::finish)?;
                return self.check(&progress, &sources, no_answer);
            }
            tokio::time::sleep(if progress.has_ended { PAUSE / 5 } else { PAUSE }).await;
        }
    }

    async fn sources(&mut self, pods: &[Pod]) -> anyhow::Result<(Sources, Option<NoAnswer>)> {
        let (outputs, no_answer): (Vec<Output>, _) = match self.queue.history(&self.target.outputs_path()).await {
            Ok(outputs) => (outputs, None),
            Err(NoAnswer::NotFound) => (Vec::new(), None),
            Err(cause) => (Vec::new(), Some(cause)),
        };
        let newest = outputs.iter().map(|it| it.attempt).chain(pods.iter().map(|pod| attempt_and_rank(pod).0)).max();
        self.first_attempt = self.first_attempt.filter(|_| self.follow).or(newest);
        let mut sources = Sources::new();
        for output in outputs.into_iter().filter(|output| Some(output.attempt) >= self.first_attempt) {
            let key = (output.attempt, output.rank);
            if self.target.is_wanted(&self.queue, key, pods).await? {
                sources.insert(key, (Some(output), None));
            }
        }
        for pod in pods.iter().filter(|pod| Some(attempt_and_rank(pod).0) >= self.first_attempt) {
            let container = container_state(pod);
            if container.running.is_some() || container.terminated.is_some() {
                sources.entry(attempt_and_rank(pod)).or_default().1 = Some(pod.clone());
            }
        }
        Ok((sources, no_answer))
    }

    /// One pass. `is_over`: the history will get no more.
    async fn copy(
        &mut self,
        sources: &Sources,
        no_answer: Option<&NoAnswer>,
        is_last: bool,
        is_over: bool,
    ) -> anyhow::Result<()> {
        let needs_pods = no_answer.is_some() || is_last || self.reports_nothing(sources).await?;
        for (&(attempt, rank), (output, pod)) in sources {
            let cursor = self.cursors.entry((attempt, rank)).or_default();
            let mut is_lacking = output.as_ref().map_or(needs_pods, |output| is_over && !output.complete);
            if let Some(output) = output.as_ref().filter(|_| !cursor.reads_pod) {
                let path = format!("{}/{attempt}/{rank}", self.target.outputs_path());
                match cursor.copy_history(&self.queue, &path, output).await? {
                    Err(cause) if pod.is_none() && is_last => return Err(cause.into()),
                    copied => is_lacking |= copied.is_err(),
                }
            }
            cursor.reads_pod |= is_lacking && pod.is_some();
            if let (Some(task), Some(pod), true) = (&self.target.task, pod, cursor.reads_pod && is_last) {
                cursor.copy_pod(task, pod, false, no_answer).await?;
            } else if is_lacking && output.is_some() && is_last {
                eprintln!("hpcq: the end of node {rank}'s output did not reach the history");
            }
            if is_last {
                cursor.finish()?;
            }
        }
        let Some(task) = self.target.task.as_ref().filter(|_| !is_last) else { return Ok(()) };
        // Streams that are followed last as long as their pods, so all are read at once, and none beside the history.
        let follow = sources.keys().all(|key| self.cursors.get(key).is_some_and(|cursor| cursor.reads_pod));
        let cursors = self.cursors.iter_mut().filter(|(_, cursor)| cursor.reads_pod);
        let copies = cursors
            .filter_map(|(key, cursor)| Some(cursor.copy_pod(task, sources.get(key)?.1.as_ref()?, follow, no_answer)));
        futures::future::try_join_all(copies).await.map(drop)
    }

    /// Whether the newest attempt has printed for a while, and none of its launchers has said so. Those of an earlier
    /// release never do.
    async fn reports_nothing(&mut self, sources: &Sources) -> anyhow::Result<bool> {
        let (Some(task), Some(&(attempt, _))) = (&self.target.task, sources.keys().last()) else { return Ok(false) };
        let mut newest = sources.range((attempt, 0)..).map(|(_, source)| source);
        if newest.clone().any(|(output, _)| output.is_some()) {
            return Ok(false);
        }
        if let Some((_, since)) = self.unreported.filter(|(unreported, _)| *unreported == attempt) {
            return Ok(since.elapsed() > REPORT_DELAY);
        }
        if let Some(pod) = newest.find_map(|(_, pod)| pod.as_ref())
            && cursor::has_printed(task, pod).await
        {
            self.unreported = Some((attempt, Instant::now()));
        }
        Ok(false)
    }

    /// Fails if there was nothing to read, or if the rest cannot be reached.
    fn check(
        &self,
        Progress { state, has_ended, .. }: &Progress,
        sources: &Sources,
        no_answer: Option<NoAnswer>,
    ) -> anyhow::Result<()> {
        let title = &self.target.title;
        if let Some(cause @ NoAnswer::Failed(_)) = no_answer.filter(|_| *has_ended && sources.is_empty()) {
            bail!("{title} has no pod left, and {cause}");
        }
        let hint = if *has_ended {
            "; it never ran on this cluster, or its output is no longer kept"
        } else {
            " yet; -f waits for it"
        };
        ensure!(!self.cursors.is_empty(), "{title} is {state}, and has no output{hint}");
        Ok(())
    }
}
