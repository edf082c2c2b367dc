//! What `srun` says to the head and to each node's step runner.

use std::collections::BTreeMap;
use std::ffi::OsString;

use hpcq_protocol::interactive::Window;
use serde::{Deserialize, Serialize};

use super::request::Grant;
use crate::step::layout::NodeLayout;
use crate::step::pmi;

/// The head's answers to a list of requests.
#[derive(Debug, Serialize, Deserialize)]
pub enum Answer {
    /// Other steps hold what it needs. A grant follows.
    Busy,
    Granted(Grant),
    Refused(String),
}

/// The first message to a step runner.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Assignment {
    #[serde(rename = "share")]
    pub layout: NodeLayout,
    pub command: Vec<OsString>,
    pub variables: Vec<(OsString, OsString)>,
    /// The variables go on top of the pod's own, rather than standing alone.
    pub adds_to_pods_variables: bool,
    /// The variables that repeat `srun`'s options, and go on top of all.
    pub option_variables: BTreeMap<String, String>,
    pub directory: OsString,
    pub umask: u32,
    pub limits: Vec<(String, Option<u64>)>,
    pub name: String,
    /// `name` is the step's own, and not the job's.
    pub is_named: bool,
    pub submit_line: Option<String>,
    pub time_limit_seconds: Option<u64>,
    pub streams: Streams,
    pub pmi: Option<pmi::World>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Streams {
    pub input: Input,
    /// A pattern, when each node or task has a file of its own. Otherwise the stream goes to `srun`.
    pub output: Option<String>,
    pub error: Option<String>,
    /// Errors go where output does.
    pub merged: bool,
    pub append: bool,
    pub labelled: bool,
    pub unbuffered: bool,
    /// The first task gets a terminal of this size, and the others no streams.
    pub terminal: Option<Window>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Input {
    #[default]
    AllTasks,
    Task(u32),
    /// A pattern, opened on the node.
    File(String),
}

#[derive(Debug, Serialize, Deserialize)]
pub enum ToRunner {
    /// Every node is ready.
    Start,
    /// A frame of bytes follows, which is empty at the input's end.
    Input,
    Signal(i32),
    /// The signals that follow are for the step's time limit.
    TimeLimit,
    Resize(Window),
    Release(pmi::Entries),
}

#[derive(Debug, Serialize, Deserialize)]
pub enum FromRunner {
    Ready,
    Refused(String),
    /// A frame of bytes follows.
    Output,
    /// A frame of bytes follows.
    Error,
    /// There is room for more.
    InputTaken,
    Exited {
        rank: u32,
        exit_code: i32,
        is_out_of_memory: bool,
    },
    Pmi(pmi::Event),
}
