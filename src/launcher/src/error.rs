//! Why a launcher cannot start its job.

use std::io;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use hpcq_protocol::launch::POD_ADDRESS_VARIABLE;
use hpcq_types::counts::MAX_TASKS_ON_A_NODE;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot {action} {path}: {source}")]
    File { action: &'static str, path: PathBuf, source: io::Error },
    #[error("the launch order is not valid: {0}")]
    Launch(String),
    #[error("{POD_ADDRESS_VARIABLE} must hold the pod's IP address, such as 10.0.0.5, but holds {0:?}")]
    PodAddress(String),
    #[error("cannot listen for the job's other nodes on {address}: {source}")]
    Listen { address: SocketAddr, source: io::Error },
    #[error("cannot bind the tasks: {0}")]
    Binding(String),
    #[error("{path} should be this user's own directory, but belongs to uid {owner}; ask an administrator")]
    ForeignDirectory { path: PathBuf, owner: u32 },
    #[error(
        "the node's agent did not confine the job to CPUs {cpus} and memory nodes {mems} within {seconds} s, \
         so nothing was run; it has {found}"
    )]
    Unconfined { cpus: String, mems: String, seconds: u64, found: String },
    #[error("{0} does not exist or is empty")]
    EmptyVolume(String),
    #[error("the job would run in group {0}, which is not the user's; remove the user from the image's /etc/group")]
    ForeignGroup(u32),
    #[error("the job has {0} tasks on one node, which runs at most {MAX_TASKS_ON_A_NODE}; ask for more nodes")]
    TooManyTasks(u32),
    #[error(transparent)]
    Payload(#[from] hpcq_protocol::payload::Error),
    #[error("the job has not started yet")]
    NotStarted,
    #[error("cannot set up the launcher's process: {0}")]
    Setup(#[source] io::Error),
}

impl Error {
    /// For `map_err`.
    pub fn file(action: &'static str, path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |source| Self::File { action, path: path.to_owned(), source }
    }
}
