//! What the launchers of one job say to each other.
//!
//! Every node, the head's own included, talks only to the head's coordinator:
//!
//! ```text
//! node:  Join          Ready        Failed.. StepEnded       Stopped
//! head:     Welcome Prepare   Start                     Stop         Finish
//! ```
//!
//! A node may send `Stop` at any time, and a worker `Leave` once it has started. The steps of `srun` have connections of their own.

use std::net::IpAddr;
use std::sync::Arc;

use hpcq_protocol::launch::{Ending, Failure, Report};
use serde::{Deserialize, Serialize};

use crate::step::pmi;
use crate::step::resources::Capacity;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Step {
    /// The script, which runs only on the head.
    #[default]
    Batch,
    /// Tasks across the nodes. A job's command is step 0.
    Tasks(u32),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "camelCase")]
pub enum ToHead {
    /// All names resolve here, and nothing stands in the way of starting.
    Ready {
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
    /// This node's tasks of the step have ended, and their failures have been sent.
    StepEnded {
        step: Step,
    },
    /// This node has begun to stop, and the others must too.
    Stop {
        ending: Ending,
    },
    /// This node is stopping, and the job goes on without it. The head hangs up, and ignores what it says next.
    Leave,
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
