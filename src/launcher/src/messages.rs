//! What the launchers of one job say to each other.
//!
//! Every node, the head's own included, talks only to the head's coordinator:
//!
//! ```text
//! node:  Join          Ready        Failed.. StepEnded       Stopped
//! head:     Welcome Prepare   Start                     Stop         Finish
//! ```
//!
//! A node may send `Stop` at any time. Work is named by [`Step`], so a job can run more than one.

use std::net::IpAddr;
use std::sync::Arc;

use hpcq_launcher::protocol::{Ending, Failure, Report};
use serde::{Deserialize, Serialize};

/// The first message of a connection.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Join {
    pub token: String,
    pub rank: u32,
    pub address: IpAddr,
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
    Ready,
    Failed {
        failure: Failure,
    },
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
    Finish {
        report: Report,
    },
    /// From a newer launcher.
    #[serde(other)]
    Unknown,
}
