//! What goes between the nodes' servers and the rendezvous.

use hpcq_protocol::pmix::Data;
use serde::{Deserialize, Serialize};

/// What a node's server reports.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Event {
    /// The step is an MPI program.
    Started,
    /// The node's own are at a fence in which `nodes` take part. None means all.
    Fence {
        fence: Fence,
        nodes: Option<usize>,
        data: Data,
    },
    /// It is passed on to every node as it is.
    Pass(Entries),
    Name {
        asker: Asker,
        service: String,
        action: NameAction,
    },
    Aborted {
        rank: u32,
        exit_code: i32,
    },
    /// The MPI program cannot go on, although no task has failed. The user must be told `cause`, and the step fails.
    Broken {
        rank: u32,
        cause: String,
    },
    /// Lines for the user from the tasks' MPI library, without the last line's end.
    Message(String),
    /// A task failed before it had finished with MPI.
    Failed,
}

/// What every node is sent. Each takes what concerns it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Entries {
    /// The data of all nodes that took part, joined.
    Fence(Fence, Data),
    /// A task wants what this rank has put through PMIx.
    Fetch(Asker, u32),
    /// The data for a [`Self::Fetch`], or the port for an [`Event::Name`]. None if there is no such thing.
    Answer(Asker, Option<Data>),
}

/// Its name on every node that takes part.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Fence {
    pub group: Group,
    /// How many the group has had before.
    pub number: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Group {
    /// All tasks, through PMI-1 or PMI-2.
    Pmi,
    /// These ranks, or all if there are none.
    Pmix(Vec<u32>),
}

/// One question of one node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Asker {
    /// It stands for the node.
    pub first_rank: u32,
    pub number: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum NameAction {
    Publish { port: String },
    Unpublish,
    Lookup,
}
