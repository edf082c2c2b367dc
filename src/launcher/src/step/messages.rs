//! What `srun` and the other commands of a job say to the head and to each node's step runner.

use std::collections::BTreeMap;
use std::ffi::OsString;

use hpcq_protocol::interactive::Window;
use serde::{Deserialize, Serialize};

use super::request::{Grant, Refusal, StepRequest};
use crate::step::layout::NodeLayout;
use crate::step::pmi;

/// What the head is asked.
#[derive(Debug, Serialize, Deserialize)]
pub enum ToManager {
    /// A request for each part of the job that the step uses.
    Start(Vec<StepRequest>),
    List,
    /// Cancels a step that waits.
    Withdraw(u32),
    /// Answered once no step runs or waits.
    AwaitAll,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Answer {
    /// Other steps hold what the step of this number needs. A grant follows.
    Queued(u32),
    Granted(Grant),
    Refused(Refusal),
    /// Each running step's nodes.
    Running(BTreeMap<u32, Vec<usize>>),
    Done(bool),
}

/// The first message to a step runner.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Assignment {
    pub layout: NodeLayout,
    /// One for all of the node's tasks, or one for each.
    pub commands: Vec<Vec<OsString>>,
    pub variables: Vec<(OsString, OsString)>,
    /// The variables go on top of the pod's own, rather than standing alone.
    pub adds_to_pods_variables: bool,
    /// The variables that repeat `srun`'s options, and go on top of all.
    pub option_variables: BTreeMap<String, String>,
    pub directory: OsString,
    pub umask: u32,
    pub limits: Vec<(String, Option<u64>)>,
    pub name: String,
    /// What `%x` stands for.
    pub file_name: String,
    pub submit_line: Option<String>,
    pub endings: Endings,
    pub task_prolog: Option<OsString>,
    pub task_epilog: Option<OsString>,
    pub streams: Streams,
    pub pmi: Option<pmi::World>,
}

/// When a runner takes its step for ended, or ends it.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Endings {
    pub time_limit_seconds: Option<u64>,
    pub mebibytes: Option<u64>,
    pub waits_for_children: bool,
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
    Cancel,
    /// Text for `srun` to print.
    Notice(String),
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
        is_by_signal: bool,
        is_out_of_memory: bool,
    },
    Stopped(Stop),
    /// Its pod is being stopped, though the rest of the job may not be.
    PodStopping,
    Notice(String),
    Pmi(pmi::Event),
}

/// Why a runner has ended some or all of its processes.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Stop {
    TimeLimit,
    Memory,
    Cancelled,
}

/// The first message of a command other than the step's `srun`. The runner answers each with a [`StepHere`].
#[derive(Debug, Serialize, Deserialize)]
pub enum Visit {
    Look,
    Order(ToRunner),
    /// Frames of input follow, for that rank or for all. The runner sends what is [`Watched`].
    Attach {
        input_rank: Option<u32>,
    },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StepHere {
    pub ranks: Vec<u32>,
    /// On all nodes.
    pub task_count: u32,
    pub has_terminal: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Watched {
    /// A frame of bytes follows.
    Output {
        rank: u32,
        is_error: bool,
    },
    Exited {
        rank: u32,
        exit_code: i32,
    },
    Skipped,
}
