//! Why a launcher cannot start its job.

use std::io;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use hpcq_launcher::protocol::POD_ADDRESS_VARIABLE;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot {action} {path}: {source}")]
    File { action: &'static str, path: PathBuf, source: io::Error },
    #[error("the launch file is not valid: {0}")]
    Launch(String),
    #[error("{POD_ADDRESS_VARIABLE} must hold the pod's IP address, such as 10.0.0.5, but holds {0:?}")]
    PodAddress(String),
    #[error("cannot listen for the job's other nodes on {address}: {source}")]
    Listen { address: SocketAddr, source: io::Error },
    #[error("cannot set up the launcher's process: {0}")]
    Setup(#[source] io::Error),
}

impl Error {
    /// For `map_err`.
    pub fn file(action: &'static str, path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |source| Self::File { action, path: path.to_owned(), source }
    }
}
