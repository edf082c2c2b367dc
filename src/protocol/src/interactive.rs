//! What `srun` and `salloc` outside a job say to the launcher in its first pod, over an exec connection.
//!
//! An interactive job's script is the keepalive, which runs for as long as its client is there. Each step has a
//! connection of its own, to a process that runs the pod's `srun` for it.

use std::collections::BTreeMap;

use hpcq_types::limits::Limits;
use serde::{Deserialize, Serialize};

/// A client that is not heard from for so long is lost.
pub const CLIENT_TIMEOUT_SECONDS: u64 = 60;
/// On an HpcJob. Its client changes the value while the job waits, and the controller cancels the job if that stops.
pub const HEARTBEAT_ANNOTATION: &str = "hpcq.io/heartbeat";

/// The launcher's subcommand that is the keepalive, named in the script's `#!` line. The script's arguments are the
/// timeout in seconds, and maybe [`RETURNS`].
pub const HOLD: &str = "hold";
/// The client connects again if its connection closes, so only silence ends the job.
pub const RETURNS: &str = "client-returns";
/// The subcommand that joins its standard streams to the keepalive.
pub const REACH_KEEPALIVE: &str = "reach-holder";
/// The subcommand that runs a step for the client. Its argument is the timeout in seconds.
pub const SERVE_STEP: &str = "serve-step";
/// The same for `sattach`, `sbcast` or `swait`, whose name comes before the timeout.
pub const SERVE_COMMAND: &str = "serve-command";

#[derive(Debug, Serialize, Deserialize)]
pub enum ToKeepalive {
    /// The job ends with this exit code.
    Release(i32),
    /// The job goes on with no client.
    Detach,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub enum FromKeepalive {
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
    /// For the pod's command.
    pub arguments: Vec<String>,
    /// The client's own command line, without the values of variables.
    pub submit_line: Option<String>,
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
