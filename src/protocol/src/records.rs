//! The queue API's answers. Partitions, QOSes and accounts go by their Slurm names.

mod accounts;
mod cluster;
mod jobs;
mod site;

pub use self::accounts::{Balance, Share, User};
pub use self::cluster::{Cluster, Node, NodeState, Partition};
pub use self::jobs::{Job, Part, Per, Priority, Private, Record, RecordList, Size, State};
pub use self::site::{Association, Config, Limits, Policy, Qos, Reservation, Weights};
