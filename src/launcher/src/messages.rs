//! What the launchers of one job say to each other.
//!
//! Every node, the head's own included, talks only to the head's coordinator:
//!
//! ```text
//! node:  Join          Ready        Failed.. StepEnded       Stopped
//! head:     Welcome Prepare   Start                     Stop         Finish
//! ```
//!
//! A node may send `Stop` at any time. The steps of `srun` have connections of their own.

use std::net::IpAddr;
use std::sync::Arc;

use hpcq_protocol::launch::{Ending, Failure, Report};
use serde::{Deserialize, Serialize};

use crate::pmi;
use crate::step::ledger::Capacity;

/// The first message of a connection.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Knock {
    pub token: String,
    #[serde(flatten)]
    pub purpose: Purpose,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(tag = "purpose", rename_all = "camelCase")]
pub enum Purpose {
    /// `srun` asks the head for a share of the job.
    Allocate,
    /// `srun` has tasks for this node.
    Step,
    /// Another node's launcher calls the head.
    #[serde(untagged)]
    Join { rank: u32, address: IpAddr },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Step {
    /// The script, which only the head has a share in.
    Batch,
    /// Tasks across the nodes. A job's command is step 0.
    Tasks(u32),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "camelCase")]
pub enum ToHead {
    /// All names resolve here, and nothing stands in the way of starting.
    Ready {
        #[serde(default)]
        capacity: Capacity,
    },
    Pmi {
        event: pmi::Event,
    },
    Failed {
        failure: Failure,
    },
    /// The kernel has killed a process here for lack of memory.
    MemoryKill,
    /// This node's share of the step has ended, and its failures have been sent.
    StepEnded {
        step: Step,
    },
    /// This node has begun to stop, and the others must too.
    Stop {
        ending: Ending,
    },
    /// None of the job's processes is left here.
    Stopped,
    /// From a newer launcher.
    #[serde(other)]
    Unknown,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "camelCase")]
pub enum ToNode {
    /// From here on, a lost connection ends the job.
    Welcome,
    /// Every node's address, in rank order.
    Prepare {
        addresses: Arc<[IpAddr]>,
    },
    Start {
        step: Step,
    },
    Stop {
        ending: Ending,
    },
    /// Ends a barrier of an MPI program.
    Release {
        entries: pmi::Entries,
    },
    Finish {
        report: Report,
    },
    /// From a newer launcher.
    #[serde(other)]
    Unknown,
}
