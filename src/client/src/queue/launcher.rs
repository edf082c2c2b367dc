//! Commands that act inside a job, by running the launcher in one of its pods.

use anyhow::{Context, Result, bail};
use hpcq_protocol::history::StepId;
use hpcq_protocol::launch::INSTALLED_BINARY;
use hpcq_slurm::query::steps::{Process, Task, id_text};
use kube::ResourceExt;
use kube::api::AttachParams;
use tokio::io::{AsyncRead, AsyncReadExt};

use super::client::Queue;
use super::pods::{CONTAINER, Place};
use super::shell::exit_code;
use crate::cluster;

/// A job could put any program in the launcher's place, so its answer has a limit.
const MOST_BYTES: u64 = 16 << 20;
/// The launcher's exit codes for a subcommand that it lacks, and for a step that does not run.
const USAGE: i32 = 2;
const NO_SUCH_STEP: i32 = 3;

pub enum Reply {
    Done(String),
    NoSuchStep,
    /// It is another user's job.
    Denied,
}

/// With no `node`, in the task's first pod.
pub async fn ask(queue: &Queue, task: &Task, node: Option<&str>, words: &[&str]) -> Result<Reply> {
    match queue.object(&task.job).await {
        Err(kube::Error::Api(status)) if status.code == 403 => return Ok(Reply::Denied),
        Err(kube::Error::Api(status)) if status.code == 404 => return Ok(Reply::NoSuchStep),
        other => drop(other.map_err(cluster::plain)?),
    }
    let mut place = Place::of(task.name.clone());
    (place.namespace, place.node) = (Some(task.job.user.namespace.clone()), node.map(String::from));
    let Some(found) = place.find_in(&queue.client).await? else { return Ok(Reply::NoSuchStep) };
    let Some(pod) = found.pods().await?.first().map(ResourceExt::name_any) else { return Ok(Reply::NoSuchStep) };
    let command = Vec::from_iter([INSTALLED_BINARY].iter().chain(words).copied());
    let parameters = AttachParams::default().container(CONTAINER).stdout(true).stderr(true);
    let mut process = found.api.exec(&pod, command, &parameters).await.map_err(cluster::plain)?;
    let status = process.take_status().context("the cluster gives no exit status")?;
    let (output, errors) = tokio::try_join!(read(process.stdout()), read(process.stderr()))?;
    match exit_code(status.await.context("the connection to the job was lost")?)? {
        0 => Ok(Reply::Done(output)),
        NO_SUCH_STEP => Ok(Reply::NoSuchStep),
        USAGE => bail!("job {} was started by an older release of hpcq, which cannot do this", task.name),
        _ => bail!("{}", errors.trim()),
    }
}

async fn read(stream: Option<impl AsyncRead + Unpin>) -> Result<String> {
    let mut bytes = Vec::new();
    if let Some(stream) = stream {
        stream.take(MOST_BYTES).read_to_end(&mut bytes).await?;
    }
    anyhow::ensure!((bytes.len() as u64) < MOST_BYTES, "the job's answer is over {} MiB", MOST_BYTES >> 20);
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

/// Those of one step, or of all. Empty if no such step runs there.
pub async fn processes(queue: &Queue, task: &Task, step: Option<StepId>, node: Option<&str>) -> Result<Vec<Process>> {
    let step = step.map(id_text);
    match ask(queue, task, node, &Vec::from_iter(["list-pids"].into_iter().chain(step.as_deref()))).await? {
        Reply::Done(text) => Ok(Process::read_all(&text)),
        Reply::NoSuchStep => Ok(Vec::new()),
        Reply::Denied => bail!("Invalid user id\nonly the owner of job {} may list its processes", task.name),
    }
}
