//! What the controller reports. A job's status is also all that a new leader knows of its past.

use std::collections::BTreeMap;

use derive_more::Display;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

pub use crate::account_status::*;

/// An annotation of an HpcJob. A new value has every term of its dependency judged afresh, even if the text is the
/// same.
pub const DEPENDENCY_SET: &str = "hpcq.io/dependency-set";

/// Where a job, or one task of an array, stands.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    JsonSchema,
    Display,
    strum::EnumIter,
)]
pub enum JobState {
    Pending,
    Starting,
    Running,
    Suspended,
    Completing,
    Completed,
    Failed,
    Cancelled,
    Timeout,
    Preempted,
    NodeFail,
    OutOfMemory,
    Rejected,
    Deadline,
}

impl JobState {
    /// Whether a job in this state has pods.
    pub fn is_active(self) -> bool {
        matches!(self, Self::Starting | Self::Running | Self::Suspended | Self::Completing)
    }

    /// Whether a job with `spec.cron` stays in this state, where after any other end it is queued again.
    pub fn ends_recurrence(self) -> bool {
        matches!(self, Self::Cancelled | Self::Rejected | Self::Deadline)
    }

    pub fn is_finished(self) -> bool {
        self != Self::Pending && !self.is_active()
    }
}

/// What has become of the job.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct HpcJobStatus {
    /// The job's number, unique in the cluster. The tasks of an array count up from it.
    pub job_id: Option<u64>,
    /// Pending, Starting, Running, Suspended or Completing; then Completed, Failed, Cancelled, Timeout, Preempted,
    /// NodeFail, OutOfMemory, Rejected or Deadline. An array is Completed only if all its tasks are.
    pub state: Option<JobState>,
    /// A code for why the job waits or how it ended: Slurm's, where it has one. Past the first 1,000 waiting jobs and
    /// each user's first 20, it is not stored anew when it changes; `squeue` and `hpcq why` have the present one.
    pub reason: Option<String>,
    /// The reason as a sentence that says what to do. For a failed job, the first task that failed and its last lines.
    pub message: Option<String>,
    /// When it should start if every job runs to its limit. Set near the head of the queue; `hpcq why` goes deeper.
    pub estimated_start: Option<Time>,
    /// How often the job has been given nodes. Its newest pods carry this as the label hpcq.io/attempt.
    pub attempt: Option<u32>,
    /// How many attempts ran and were then requeued.
    pub restart_count: Option<u32>,
    /// The script's exit code, or the highest of the tasks'. A signal counts as 128 plus its number.
    pub exit_code: Option<i32>,
    /// Core-hours charged for each hour that the job, or one task of an array, runs.
    pub billing: Option<f64>,
    /// Core-hours charged for the attempts that have ended.
    pub charged_core_hours: Option<f64>,
    /// The same exactly, in thousandths of a core-second, as the account's ledger counts.
    pub charged_milli_core_seconds: Option<u64>,
    /// The Partition that it waits or runs in.
    pub partition: Option<String>,
    /// The QOS that applies to it.
    pub qos: Option<String>,
    /// The Account that it charges.
    pub account: Option<String>,
    /// The time limit in force, in Slurm's form.
    pub time_limit: Option<String>,
    /// A longer time limit for its running attempts, such as 2-00:00:00. An administrator sets it with `hpcq extend`.
    /// It lapses when the job's owner requeues or moves the job.
    pub extended_time: Option<String>,
    /// The nodes of its newest attempt, as a Slurm host list.
    pub node_list: Option<String>,
    /// What its newest attempt was given in all.
    pub allocated: Option<Allocated>,
    /// The part of that on its first node, if it has several.
    pub allocated_on_first_node: Option<Allocated>,
    /// What its newest attempt has on each node. Nodes that gave the same are listed together, in up to 256 entries.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub placement: Vec<Placement>,
    /// What it had asked for when policy last judged it.
    pub admission: Option<Admission>,
    /// What the site's SubmissionRules made of it.
    pub rules: Option<Box<crate::submission_rule::Ruling>>,
    /// When its owner last requeued it, or changed its partition, QOS, account, size or nodes. Its age in the queue counts from then.
    pub queued_time: Option<Time>,
    /// When a hold, a dependency or a begin time ceased to keep it back, if one did. Its age counts from then.
    pub eligible_time: Option<Time>,
    /// A hold, a dependency or a begin time keeps it back, whatever `reason` names, so it does not age.
    pub ineligible: Option<bool>,
    /// When its tasks started. For an array, when a task last did.
    pub start_time: Option<Time>,
    /// For how long its newest attempt was suspended, once that has ended. Not kept for an array.
    pub suspended_seconds: Option<u64>,
    /// When it ended for good. The job expires a set time later.
    pub end_time: Option<Time>,
    /// Where the tasks of an array stand.
    pub array: Option<ArrayStatus>,
    /// What is known of each term of spec.dependency. It is kept after the other job has expired.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub dependencies: Vec<DependencyStatus>,
    /// The value of the annotation hpcq.io/dependency-set when those were last judged afresh.
    pub dependency_set: Option<String>,
    /// Why an array's waiting tasks are held. Any change to the spec releases them.
    pub launch_failure: Option<LaunchFailure>,
    /// Complete once the job has succeeded; Failed once it has ended in any other way.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Admission {
    /// Its spec.partition.
    pub partition: Option<String>,
    /// Its spec.qos.
    pub qos: Option<String>,
    /// Its spec.account.
    pub account: Option<String>,
    /// A digest of its size and its choice of nodes.
    pub resources: Option<String>,
    /// It was moved, resized, or requeued after its end, and waits until policy would accept it as a new job.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub due: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct ArrayStatus {
    /// How many tasks are in each state, such as "90 Pending, 10 Running".
    pub summary: String,
    /// The indexes in each state, such as Running: 0-9.
    pub states: BTreeMap<String, String>,
    /// The tasks that have had attempts, grouped by how many.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub attempts: Vec<AttemptGroup>,
    /// The first 20 tasks that did not complete.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub failures: Vec<TaskFailure>,
    /// The tasks that ended with each exit code but 0. Past 5,000 ranges of tasks, no more are listed.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub exit_codes: BTreeMap<String, String>,
    /// Its tasks were not all given the same, so `allocated` describes only the newest.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub sizes_differ: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Allocated {
    /// How many nodes.
    pub nodes: u64,
    /// Hardware threads.
    pub cpus: u64,
    /// Whole GPUs.
    pub gpus: u64,
    /// Memory, in MiB.
    pub memory_mebibytes: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct LaunchFailure {
    /// The task that could not start, and the cause.
    pub message: String,
    /// The job's metadata.generation at that time.
    pub generation: i64,
}

/// What an attempt has on some of its nodes. Nodes that no agent describes have no entry.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Placement {
    /// The nodes, as a Slurm host list.
    pub nodes: String,
    /// Its hardware threads on each, such as 0-7. Absent where nothing pins it.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub cpus: String,
    /// The NUMA nodes of those threads.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub numa_nodes: String,
    /// Its GPUs, by their indexes on the node.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub gpus: String,
    /// Whether its GPUs are linked and its cores beside them, on as few sockets as the node allows.
    pub aligned: bool,
    /// Planned, until the node's agent has read back what the pod really got; then Observed.
    pub source: PlacementSource,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub enum PlacementSource {
    #[default]
    Planned,
    Observed,
}

/// Tasks with the same history.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AttemptGroup {
    /// Their indexes.
    pub tasks: String,
    /// How often each has been given nodes.
    pub attempt: u32,
    /// How many of those attempts ran and were then requeued.
    pub restart_count: u32,
}

/// A task that did not complete.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TaskFailure {
    /// Its index.
    pub index: u32,
    /// How it ended.
    pub state: JobState,
    /// Its exit code, if it ran.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exit_code: Option<i32>,
    /// What went wrong.
    pub message: String,
}

/// One term of a dependency.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct DependencyStatus {
    /// The term, such as afterok:41.
    pub term: String,
    /// The job that it was found to mean.
    pub job_id: Option<u64>,
    /// This job's tasks for which it holds. A job that is no array has the one task 0.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub met: String,
    /// This job's tasks for which it never will.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub never: String,
    /// When the delay of an `after` term is over.
    pub not_before: Option<Time>,
}

/// What the partition's selector finds.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct PartitionStatus {
    /// Its nodes.
    pub nodes: u32,
    /// Those that can take jobs now.
    pub ready_nodes: u32,
    /// Cores on its nodes.
    pub cores: u64,
    /// GPUs on its nodes.
    pub gpus: u64,
    /// Likely mistakes in it, such as a name that matches nothing, and what happens instead.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
}

/// What the controller makes of it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct PolicyStatus {
    /// Likely mistakes in it, such as a name that matches nothing, and what happens instead.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
}
