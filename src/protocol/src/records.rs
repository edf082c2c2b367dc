//! The queue API's answers. Partitions, QOSes and accounts go by their Slurm names.

mod accounts;
mod cluster;
mod jobs;
mod site;

use serde::Deserialize;

pub use self::accounts::{Balance, Share, User};
pub use self::cluster::{Cluster, License, Node, NodeState, Partition};
pub use self::jobs::{Flag, Job, Part, Per, Placement, Priority, Private, Record, Size, State};
pub use self::site::{Association, Config, Limits, Policy, Qos, Reservation, Weights};

/// An answer that is a list, under a key that names its items.
#[derive(Deserialize)]
pub struct List<Item> {
    #[serde(alias = "jobs", alias = "accounts", alias = "shares")]
    pub items: Vec<Item>,
}
