//! What every user may know of jobs and nodes. Partitions, QOSes and accounts go by their Slurm names.

mod site;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

pub use self::site::{Amounts, Association, Config, Limits, Policy, Qos, Reservation, Weights};

/// `GET /v1/records` has the unfinished jobs, `/v1/records/ID,ID` those jobs, and `/v1/history` all that are kept.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct RecordList {
    pub jobs: Vec<Record>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Record {
    #[serde(flatten)]
    pub job: Job,
    /// One for each task that has nodes, and one for each group of other tasks that fare alike.
    pub parts: Vec<Part>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Job {
    pub id: u64,
    pub name: String,
    pub cluster: String,
    pub user: User,
    /// It runs a script, once.
    pub batch: bool,
    pub held: bool,
    /// The HpcJob, in the user's namespace.
    pub object_name: String,
    pub object_uid: String,
    pub submitted: Timestamp,
    pub begin: Option<Timestamp>,
    /// When a hold, a dependency or a begin time last ceased to keep it back.
    pub released: Option<Timestamp>,
    /// All the indexes of an array.
    pub array: Option<String>,
    pub throttle: Option<u32>,
    /// The terms that do not hold yet, such as `afterok:41(unfulfilled)`.
    pub dependency: Option<String>,
    pub features: Option<String>,
    pub reservation: Option<String>,
    pub required_nodes: Option<String>,
    pub excluded_nodes: Option<String>,
    pub nice: u32,
    pub exclusive: bool,
    pub requeue: bool,
    pub time_min_seconds: Option<u64>,
    pub tasks: u64,
    pub tasks_per_node: Option<u32>,
    pub cpus_per_task: u32,
    pub max_nodes: Option<u32>,
    /// The fewest sockets, cores of each and threads of each that its nodes must have.
    pub shape: [Option<u32>; 3],
    /// The least that it asked for.
    pub requested: Size,
    /// As it asked: for each node, CPU or GPU.
    pub memory_megabytes: Option<(u64, Per)>,
    /// For each node, such as `gpu:v100:2`.
    pub gres: Option<String>,
    pub gres_per_job: Option<String>,
    pub gres_per_task: Option<String>,
    /// A client fills this in from its user's own HpcJobs. The queue API never does.
    pub private: Option<Private>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct User {
    pub namespace: String,
    pub login: String,
    pub uid: u32,
    pub gid: u32,
    /// The name of that group, if it has one of its own.
    pub group: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Per {
    Node,
    Cpu,
    Gpu,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Size {
    pub nodes: u64,
    pub cpus: u64,
    pub gpus: u64,
    pub memory_megabytes: Option<u64>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Private {
    pub command: Option<String>,
    pub directory: Option<String>,
    pub comment: Option<String>,
    pub input: Option<String>,
    pub output: Option<String>,
    pub error: Option<String>,
    /// Host lists, each with its CPUs and GPU indexes.
    pub placement: Vec<[String; 3]>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Part {
    /// Its tasks, if the job is an array.
    pub indexes: Option<String>,
    pub state: State,
    /// A code, never a message.
    pub reason: Option<String>,
    pub partition: Option<String>,
    pub qos: Option<String>,
    pub account: Option<String>,
    pub time_limit_seconds: Option<u64>,
    pub node_list: Option<String>,
    /// For one task. Not kept for the finished tasks of an array whose tasks were given different sizes.
    pub allocated: Option<Size>,
    /// Known while it runs.
    pub on_first_node: Option<Size>,
    pub billing: Option<f64>,
    /// An estimate, while it waits. Not kept for the finished tasks of an array.
    pub start: Option<Timestamp>,
    /// For the finished tasks of an array, when the whole array ended.
    pub end: Option<Timestamp>,
    /// They ended while they waited.
    pub never_ran: bool,
    pub exit_code: Option<i32>,
    pub restarts: u32,
    pub priority: Option<Priority>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum State {
    #[default]
    Pending,
    Configuring,
    Running,
    Completing,
    Completed,
    Cancelled,
    Failed,
    Timeout,
    NodeFail,
    Preempted,
    OutOfMemory,
}

impl State {
    pub fn is_finished(self) -> bool {
        self > Self::Completing
    }

    /// Slurm's long and short names.
    pub fn names(self) -> [&'static str; 2] {
        match self {
            Self::Pending => ["PENDING", "PD"],
            Self::Configuring => ["CONFIGURING", "CF"],
            Self::Running => ["RUNNING", "R"],
            Self::Completing => ["COMPLETING", "CG"],
            Self::Completed => ["COMPLETED", "CD"],
            Self::Cancelled => ["CANCELLED", "CA"],
            Self::Failed => ["FAILED", "F"],
            Self::Timeout => ["TIMEOUT", "TO"],
            Self::NodeFail => ["NODE_FAIL", "NF"],
            Self::Preempted => ["PREEMPTED", "PR"],
            Self::OutOfMemory => ["OUT_OF_MEMORY", "OOM"],
        }
    }
}

/// Weighted parts. `total` is their sum, less the job's `nice`.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Priority {
    /// 1 is the head of the queue.
    pub position: usize,
    pub total: i64,
    pub age: u32,
    pub size: u32,
    pub partition: u32,
    pub qos: u32,
    pub fair_share: u32,
    pub quota: u32,
    pub brevity: u32,
}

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
    /// Absent if it is open to all.
    pub accounts: Option<Vec<String>>,
    pub qoses: Option<Vec<String>>,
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
    pub memory_megabytes: u64,
    pub features: Vec<String>,
    /// Such as `gpu:v100:4(S:0-1)`.
    pub gres: Vec<String>,
    /// Such as `gpu:v100:2(IDX:0-1)`.
    pub gres_used: Vec<String>,
    pub gpus: u64,
    pub allocated: Size,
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

/// An account's budget and use, in core-hours.
#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Balance {
    pub account: String,
    pub users: Vec<User>,
    pub start: Option<jiff::civil::Date>,
    pub end: Option<jiff::civil::Date>,
    pub total: Option<f64>,
    pub consumed: f64,
    pub committed: f64,
    pub month_total: Option<f64>,
    pub month_consumed: f64,
}

/// A line of the fair share tree.
#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Share {
    pub account: String,
    pub user: Option<User>,
    /// Zero for a top-level account.
    pub depth: u32,
    pub shares: u32,
    pub normalized_shares: f64,
    pub usage_core_hours: f64,
    pub effective_usage: f64,
    pub factor: Option<f64>,
}

impl User {
    /// As in its jobs' `/etc/group`.
    pub fn group(&self) -> &str {
        self.group.as_deref().unwrap_or(&self.login)
    }

    /// By login, namespace or uid. An empty filter admits everybody.
    pub fn is_among(&self, filter: &[String]) -> bool {
        let is_called = |name: &String| *name == self.login || *name == self.namespace || name.parse() == Ok(self.uid);
        filter.is_empty() || filter.iter().any(is_called)
    }
}
