//! What every user may know of jobs.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::accounts::User;
use super::site::Weights;

/// `GET /v1/records` has the jobs that are unfinished or still hold nodes,
/// `/v1/records/ID,ID` those jobs, and `/v1/history` all that are kept.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Record {
    #[serde(flatten)]
    pub job: Job,
    /// One for each task that has nodes, and one for each group of other tasks that are in the same state.
    pub parts: Vec<Part>,
    /// The uid of whoever cancelled the job: its owner's, or 0 for an administrator.
    #[serde(rename = "cancelledBy", default, skip_serializing_if = "Option::is_none")]
    pub cancelled_by: Option<u32>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Job {
    pub id: u64,
    pub name: String,
    pub cluster: String,
    pub user: User,
    /// It runs a script on its first node, rather than a command as every task.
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
    /// Such as `ansys:1,matlab:2`.
    pub licenses: Option<String>,
    pub reservation: Option<String>,
    pub required_nodes: Option<String>,
    pub excluded_nodes: Option<String>,
    pub nice: i32,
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
    pub gres_per_socket: Option<String>,
    /// What `requested` weighs in its partition. Unknown where that depends on its nodes.
    pub requested_billing: Option<f64>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub flags: Vec<Flag>,
    /// All that it may run in, if it named several.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub partitions: Vec<String>,
    pub tasks_per_core: Option<u32>,
    pub tasks_per_socket: Option<u32>,
    pub min_cpus: Option<u32>,
    pub tmp_megabytes: Option<u64>,
    /// Features that it would rather have.
    pub prefer: Option<String>,
    pub batch_features: Option<String>,
    /// The only counts of nodes that it takes.
    pub node_counts: Option<String>,
    pub segment_size: Option<u32>,
    /// What it leaves to the system on each node.
    pub core_spec: Option<u32>,
    pub thread_spec: Option<u32>,
    pub mcs_label: Option<String>,
    pub wckey: Option<String>,
    pub deadline: Option<Timestamp>,
    /// The five fields of a crontab.
    pub cron: Option<String>,
    /// A client fills this in from its user's own HpcJobs. The queue API never does.
    pub private: Option<Private>,
}

impl Job {
    pub fn has(&self, flag: Flag) -> bool {
        self.flags.contains(&flag)
    }
}

/// What a job asked for, beyond amounts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Flag {
    /// It named this itself, and does not have a default. So with the next five.
    Account,
    Partition,
    Qos,
    Tasks,
    Cpus,
    Memory,
    Contiguous,
    SpreadJob,
    UseMinNodes,
    Overcommit,
    Oversubscribe,
    ExclusiveUser,
    ExclusiveMcs,
    KillOnInvalidDependency,
    KeepOnInvalidDependency,
    /// One of a later release.
    #[serde(other)]
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
pub enum Per {
    Node,
    #[strum(to_string = "CPU")]
    Cpu,
    #[strum(to_string = "GPU")]
    Gpu,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Size {
    pub nodes: u64,
    pub cpus: u64,
    pub gpus: u64,
    pub memory_megabytes: Option<u64>,
}

impl Size {
    pub fn and(self, other: Self) -> Self {
        let memory = self.memory_megabytes.zip(other.memory_megabytes);
        Self {
            nodes: self.nodes.saturating_add(other.nodes),
            cpus: self.cpus.saturating_add(other.cpus),
            gpus: self.gpus.saturating_add(other.gpus),
            memory_megabytes: memory.map(|(own, other)| own.saturating_add(other)),
        }
    }
}

/// What only a job's owner may know.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Private {
    pub command: Option<String>,
    /// The command line that submitted it, without the values of variables.
    pub submit_line: Option<String>,
    pub directory: Option<String>,
    pub comment: Option<String>,
    pub input: Option<String>,
    pub output: Option<String>,
    pub error: Option<String>,
    pub extra: Option<String>,
    /// The machine that it was submitted from.
    pub host: Option<String>,
    pub mail_type: Option<String>,
    pub mail_user: Option<String>,
    pub gpu_bind: Option<String>,
}

/// What a running task has on each of some nodes.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Placement {
    /// A host list.
    pub nodes: String,
    pub cpus: u32,
    pub memory_megabytes: u64,
    /// Such as `0-7`. Unknown where nothing pins it.
    pub cpu_ids: Option<String>,
    /// Such as `gpu:v100:2(IDX:0-1)`.
    pub gres: Option<String>,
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
    /// An estimate while it waits. Not kept for the finished tasks of an array.
    pub start: Option<Timestamp>,
    /// For the finished tasks of an array, when the whole array ended.
    pub end: Option<Timestamp>,
    /// Its tasks ended while they waited.
    pub never_ran: bool,
    pub exit_code: Option<i32>,
    pub restarts: u32,
    /// While it has nodes, the number of its attempt.
    pub attempt: Option<u32>,
    pub priority: Option<Priority>,
    /// The length of its suspensions that are over.
    pub suspended_seconds: Option<u64>,
    /// When the present one began.
    pub suspended_since: Option<Timestamp>,
    /// While it has nodes, in their order.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub placement: Vec<Placement>,
    /// While it waits, the nodes that are booked for it. The next plan may book others.
    pub scheduled_nodes: Option<String>,
    /// Those of its finished tasks that still hold nodes, as for an epilog: each one's index, and a host list.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub completing: Vec<(u32, String)>,
}

impl Part {
    /// For how long it has been suspended, up to its end or else to `now`.
    pub fn suspended(&self, now: Timestamp) -> u64 {
        let present = self.suspended_since.map_or(0, |since| self.end.unwrap_or(now).as_second() - since.as_second());
        self.suspended_seconds.unwrap_or(0).saturating_add(present.max(0).unsigned_abs())
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::EnumIter)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum State {
    #[default]
    Pending,
    Configuring,
    Running,
    Suspended,
    Completing,
    Completed,
    Cancelled,
    Failed,
    Timeout,
    NodeFail,
    Preempted,
    OutOfMemory,
    Deadline,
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
            Self::Suspended => ["SUSPENDED", "S"],
            Self::Completing => ["COMPLETING", "CG"],
            Self::Completed => ["COMPLETED", "CD"],
            Self::Cancelled => ["CANCELLED", "CA"],
            Self::Failed => ["FAILED", "F"],
            Self::Timeout => ["TIMEOUT", "TO"],
            Self::NodeFail => ["NODE_FAIL", "NF"],
            Self::Preempted => ["PREEMPTED", "PR"],
            Self::OutOfMemory => ["OUT_OF_MEMORY", "OOM"],
            Self::Deadline => ["DEADLINE", "DL"],
        }
    }
}

/// `total` is the sum of the weighted parts, less the job's `nice`.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Priority {
    /// 1 is the head of the queue.
    pub position: usize,
    pub total: i64,
    #[serde(flatten)]
    pub parts: Weights,
}
