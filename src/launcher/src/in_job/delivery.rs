//! Copies a file to many nodes. Each node that has it passes it on to a few more.

use std::fs::{self, DirBuilder, File, FileTimes, Permissions};
use std::io::{self, Read, Write};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::Path;
use std::process;
use std::time::{Duration, SystemTime};

use hpcq_launcher::broadcast::{Delivery, NODE_NAME};
use hpcq_types::bytes;
use serde::{Deserialize, Serialize};
use tokio::task::JoinSet;

use crate::error::Result;
use crate::job::Job;
use crate::paths::Paths;
use crate::peers::{Peers, remote};

pub const SUBCOMMAND: &str = "receive-file";
pub const USUAL_WIDTH: usize = 8;

#[derive(Serialize, Deserialize)]
struct Order {
    file: Delivery,
    /// The nodes that are to get it from this one.
    others: Vec<usize>,
    width: usize,
}

/// A node that did not get its copy.
#[derive(Debug, Serialize, Deserialize)]
pub struct Failure {
    pub node: usize,
    pub cause: String,
    /// The system's number for the error, or 1.
    pub code: i32,
}

pub async fn send(
    peers: Peers,
    source: Box<dyn Read + Send>,
    file: Delivery,
    nodes: Vec<usize>,
    width: usize,
) -> Vec<Failure> {
    let Some((&first, others)) = nodes.split_first() else { return Vec::new() };
    let send = async {
        let order = serde_json::to_string(&Order { file, others: others.to_vec(), width })?;
        let (request, mut answer, mut errors) =
            (remote::of_launcher([SUBCOMMAND.into(), order])?, Vec::new(), Vec::new());
        remote::run((&peers, first), request, Some(source), &mut answer, &mut errors).await?;
        serde_json::from_slice(&answer).map_err(|_| anyhow::anyhow!("{}", String::from_utf8_lossy(&errors).trim()))
    };
    send.await.unwrap_or_else(|error: anyhow::Error| vec![Failure { node: first, cause: error.to_string(), code: 1 }])
}

/// Stores standard input on this node and passes it on. Prints the failures, as JSON.
pub async fn receive(order: &str, paths: &Paths) -> Result<i32> {
    let (Order { file, others, width }, job) = (serde_json::from_str(order)?, Job::read(paths)?);
    let destination = bytes::to_path(file.destination.replace(NODE_NAME, &job.own_node));
    // It gets its name only once it is whole.
    let partial = destination.with_file_name(format!(".sbcast-{}-{}", job.own_node, process::id()));
    let failed = |error: io::Error| {
        let cause = error.to_string().split(" (os error").next().unwrap_or_default().to_owned();
        Failure { node: job.own_rank(), cause, code: error.raw_os_error().unwrap_or(1) }
    };
    let (mut sending, mut failures) = (JoinSet::new(), Vec::new());
    let stored = store(&file, &partial).and_then(|()| {
        for nodes in others.chunks(others.len().div_ceil(width.max(1)).max(1)) {
            let (peers, source) = (Peers::of(&job).map_err(io::Error::other)?, Box::new(File::open(&partial)?));
            sending.spawn(send(peers, source, file.clone(), nodes.to_vec(), width));
        }
        if file.replaces || !destination.try_exists()? {
            fs::rename(&partial, &destination)
        } else {
            Err(rustix::io::Errno::EXIST.into())
        }
    });
    let _ = fs::remove_file(&partial);
    failures.extend(stored.err().map(failed));
    failures.extend(sending.join_all().await.into_iter().flatten());
    Ok(io::stdout().write_all(&serde_json::to_vec(&failures)?).map(|()| 0)?)
}

fn store(file: &Delivery, path: &Path) -> io::Result<()> {
    if let Some(directory) = path.parent().filter(|_| file.makes_directory) {
        DirBuilder::new().recursive(true).mode(0o700).create(directory)?;
    }
    let mut copy = File::create_new(path)?;
    copy.set_permissions(Permissions::from_mode(0o600))?;
    if io::copy(&mut io::stdin().take(file.bytes), &mut copy)? < file.bytes {
        return Err(io::Error::other("the file was cut short on its way"));
    }
    if let Some([read, written]) =
        file.times.map(|times| times.map(|time| SystemTime::UNIX_EPOCH + Duration::from_secs(time)))
    {
        copy.set_times(FileTimes::new().set_accessed(read).set_modified(written))?;
    }
    copy.set_permissions(Permissions::from_mode(file.mode | 0o400))
}
