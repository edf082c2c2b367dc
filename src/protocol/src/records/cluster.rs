//! What every user may know of partitions and nodes.

use serde::{Deserialize, Serialize};

use super::jobs::{Per, Size};
use super::site::Reservation;

/// `GET /v1/cluster`
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Cluster {
    /// The default first, then by name.
    pub partitions: Vec<Partition>,
    /// Those that are in a partition.
    pub nodes: Vec<Node>,
    /// Those that have not ended.
    pub reservations: Vec<Reservation>,
    pub licenses: Vec<License>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct License {
    pub name: String,
    pub total: u64,
    /// It can be above `total`, if that was lowered while jobs held more.
    pub used: u64,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Partition {
    pub name: String,
    pub default: bool,
    /// `up`, `down` or `drain`.
    pub state: String,
    pub max_time_seconds: Option<u64>,
    pub default_time_seconds: Option<u64>,
    pub default_qos: Option<String>,
    pub default_memory_megabytes: Option<(u64, Per)>,
    pub min_nodes: Option<u64>,
    pub max_nodes: Option<u64>,
    pub priority_tier: u32,
    pub priority: u32,
    /// `OFF`, `REQUEUE` or `CANCEL`.
    pub preempt_mode: String,
    pub grace_seconds: u64,
    pub exclusive: bool,
    /// How many jobs may share each CPU, if more than one.
    pub oversubscribe: Option<u32>,
    /// Only jobs that ask for it share them.
    pub oversubscribes_on_request: bool,
    /// Absent if it is open to all.
    pub accounts: Option<Vec<String>>,
    pub qoses: Option<Vec<String>>,
    pub groups: Option<Vec<String>>,
    /// The QOS whose limits bind all its jobs.
    pub qos: Option<String>,
    /// What all its nodes together weigh. Unknown if that depends on the types of their GPUs.
    pub billing: Option<f64>,
}

impl Partition {
    /// Slurm's `OverSubscribe`.
    pub fn sharing(&self) -> String {
        match self.oversubscribe {
            _ if self.exclusive => "EXCLUSIVE".into(),
            Some(jobs) if self.oversubscribes_on_request => format!("YES:{jobs}"),
            Some(jobs) => format!("FORCE:{jobs}"),
            None => "NO".into(),
        }
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Node {
    /// As in host lists.
    pub name: String,
    pub partitions: Vec<String>,
    pub state: NodeState,
    /// Why it takes no job.
    pub reason: Option<String>,
    pub architecture: Option<String>,
    pub sockets: u64,
    pub cores_per_socket: u64,
    pub threads_per_core: u64,
    pub cpus: u64,
    /// Less what the system and other schedulers' pods keep.
    pub usable_cpus: u64,
    /// Absent if it is 1.
    pub weight: Option<u32>,
    pub memory_megabytes: u64,
    pub features: Vec<String>,
    /// Such as `gpu:v100:4(S:0-1)`.
    pub gres: Vec<String>,
    /// Such as `gpu:v100:2(IDX:0-1)`.
    pub gres_used: Vec<String>,
    pub gpus: u64,
    pub allocated: Size,
    /// What the whole of it weighs in its dearest partition.
    pub billing: Option<f64>,
    /// The reservation that is in force on it.
    pub reservation: Option<String>,
    /// For each socket, the first CPU of each core, such as `0-7`.
    pub first_cpus: Vec<String>,
    /// Its ephemeral storage.
    pub tmp_megabytes: u64,
}

/// In the order in which sinfo lists them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum NodeState {
    Planned,
    Maintenance,
    Down,
    Draining,
    Drained,
    Reserved,
    Mixed,
    Allocated,
    #[default]
    Idle,
}
