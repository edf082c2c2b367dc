//! What `srun` and `salloc` outside a job say to the launcher in its first pod, over an exec connection.
//!
//! An interactive job's script is the holder, which keeps the job alive while its client is. Each step has a
//! connection of its own, to a process that runs the pod's `srun` for it.

use std::collections::BTreeMap;

use hpcq_types::limits::Limits;
use serde::{Deserialize, Serialize};

/// A client that is not heard from for so long is lost.
pub const PATIENCE_SECONDS: u64 = 60;
/// On an HpcJob. Its client changes the value while the job waits, and the controller cancels the job if that stops.
pub const HEARTBEAT_ANNOTATION: &str = "hpcq.io/heartbeat";

/// The launcher as the script's interpreter. The script's arguments are the patience in seconds, and maybe [`RETURNS`].
pub const HOLD: &str = "hold";
/// The client calls again if its connection closes, so only silence ends the job.
pub const RETURNS: &str = "client-returns";
/// The launcher as a pipe to the holder.
pub const REACH_HOLDER: &str = "reach-holder";
/// The launcher as a step's end of the connection. Its argument is the patience in seconds.
pub const SERVE_STEP: &str = "serve-step";

#[derive(Debug, Serialize, Deserialize)]
pub enum ToHolder {
    /// The job ends with this exit code.
    Release(i32),
    /// The job goes on with no client.
    Detach,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub enum FromHolder {
    /// All nodes are ready for steps. These variables describe the job.
    Granted(BTreeMap<String, String>),
    Done,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum ToStep {
    Start(Request),
    Signal(i32),
    Resize(Window),
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Request {
    /// For the pod's `srun`.
    pub arguments: Vec<String>,
    pub variables: BTreeMap<String, String>,
    pub directory: String,
    /// Say nothing if the pod lacks that directory.
    pub is_directory_optional: bool,
    pub umask: u32,
    pub limits: Limits,
    /// The limits were asked for, and not merely inherited.
    pub propagate: bool,
    /// The client's input is a terminal of this size.
    pub terminal: Option<Window>,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub enum FromStep {
    Refused(String),
    /// Sent once the client has taken all output.
    Exited {
        exit_code: i32,
        is_job_stopping: bool,
    },
}

/// A terminal's size.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Window {
    pub rows: u16,
    pub columns: u16,
}
