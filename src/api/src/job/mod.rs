//! The HpcJob kind.

mod meaning;
pub(crate) mod rules;

use std::collections::BTreeMap;

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

pub use self::meaning::JobMeaning;
use crate::IntOrString;
use crate::form::number::{COUNT, GPU_COUNT, RANK};
use crate::form::{memory, text, time};
use crate::status::HpcJobStatus;

/// What to run, and what it needs. Only `hold`, `cancel` and `nice` can be changed later and, while the job waits,
/// `time`, `timeMin` and `begin`.
#[skip_serializing_none]
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "hpcq.io", version = "v1alpha1", kind = "HpcJob", namespaced, shortname = "hj", category = "hpcq")]
#[kube(status = "HpcJobStatus", derive = "PartialEq", derive = "Default")]
#[kube(doc = "A batch job, or an array of them. It waits in the queue, then runs as one pod on each of its nodes.")]
#[serde(rename_all = "camelCase")]
#[schemars(transform = rules::spec)]
pub struct HpcJobSpec {
    /// A script of at most 128 KiB, run once, on the first node. `#SBATCH` lines in it are comments here. Set this or
    /// `command`.
    #[schemars(length(max = rules::SCRIPT_BYTES))]
    pub script: Option<String>,
    /// A program and its arguments, run as every task, with no shell. Set this or `script`.
    #[schemars(length(max = rules::MOST_WORDS))]
    pub command: Option<Vec<String>>,
    /// The container image. Left out, the partition's default.
    #[schemars(transform = &text::IMAGE)]
    pub image: Option<String>,
    /// Environment variables, as a map of names to strings. With `command`, at most 64 KiB.
    #[schemars(extend("maxProperties" = rules::MOST_VARIABLES))]
    pub env: Option<BTreeMap<String, String>>,
    /// The directory that the job starts in, as an absolute path.
    #[schemars(transform = &text::DIRECTORY)]
    pub working_dir: Option<String>,
    /// Slurm's job name: free text, which a `singleton` dependency compares. Left out, the object's name.
    #[schemars(transform = &text::JOB_NAME)]
    pub job_name: Option<String>,

    /// The Partition, or several joined by commas, of which the job takes the first that can start it. Left out, the
    /// default Partition.
    #[schemars(transform = &text::PARTITIONS)]
    pub partition: Option<String>,
    /// The QOS. Left out, the partition's default, or none.
    #[schemars(transform = &text::NAME)]
    pub qos: Option<String>,
    /// The Account to charge. Left out, the only or default Account that is open to the namespace.
    #[schemars(transform = &text::NAME)]
    pub account: Option<String>,
    /// The Reservation to run in.
    #[schemars(transform = &text::NAME)]
    pub reservation: Option<String>,

    /// The time limit, of at most 365 days: minutes (`90`), `MM:SS`, `H:MM:SS`, `D-H`, `D-H:MM`, `D-H:MM:SS`, or units
    /// (`1h30m`). `0` or `unlimited` asks for the most allowed. Left out, the partition's default, else the tightest
    /// maximum that applies, else 1 hour.
    #[schemars(transform = &time::LIMIT)]
    pub time: Option<IntOrString>,
    /// The shortest time limit that the job would take in order to start sooner.
    #[schemars(transform = &time::LIMIT)]
    pub time_min: Option<IntOrString>,
    /// The earliest start: a time such as `2027-03-02T14:00:00Z`, or a span from the job's creation, such as `now+2h`.
    #[schemars(transform = &time::BEGIN)]
    pub begin: Option<String>,

    /// How many nodes: a count, or a range such as `2-4`. Left out, 1, or as many as the tasks need.
    #[schemars(transform = &text::NODES)]
    pub nodes: Option<IntOrString>,
    /// How many tasks in all. Left out, `tasksPerNode` on each node, or 1.
    #[schemars(transform = &COUNT)]
    pub tasks: Option<u32>,
    /// How many tasks on each node. With `tasks`, the most on any node.
    #[schemars(transform = &COUNT)]
    pub tasks_per_node: Option<u32>,
    /// Hardware threads for each task, rounded up to whole cores. Left out, 1.
    #[schemars(transform = &COUNT)]
    pub cpus_per_task: Option<u32>,
    /// Memory on each node, with a unit, and at least `16Mi`. `K`, `M`, `G` and `T` are powers of 1024 as in Slurm, so
    /// `4G` is `4Gi`. `0` or `all` is the whole node's. With none of the three forms, the partition's default, or 1Gi.
    #[schemars(transform = &memory::PER_NODE)]
    pub memory: Option<IntOrString>,
    /// Memory for each hardware thread of the cores held, in place of `memory`.
    #[schemars(transform = &memory::AMOUNT)]
    pub memory_per_cpu: Option<IntOrString>,
    /// Memory for each GPU, in place of `memory`.
    #[schemars(transform = &memory::AMOUNT)]
    pub memory_per_gpu: Option<IntOrString>,
    /// GPUs, by exactly one count. Left out, none.
    pub gpus: Option<Gpus>,
    /// No other job shares its nodes, and it pays for all of them.
    pub exclusive: Option<bool>,
    /// Features that its nodes must have, such as `ib&(intel|amd)`. A node has the feature `ib` if it has the label
    /// `feature.hpcq.io/ib: "true"`.
    #[schemars(transform = &text::CONSTRAINT)]
    pub constraint: Option<String>,
    /// Nodes that must all be among its own, as a Slurm host list such as `node[01-04]`.
    #[schemars(transform = &text::HOST_LIST)]
    pub node_list: Option<String>,
    /// Nodes that it must not run on, as a Slurm host list.
    #[schemars(transform = &text::HOST_LIST)]
    pub exclude_nodes: Option<String>,

    /// Makes it an array with these indexes, such as `0-99`, `1,3,5` or `0-20:4`; `0-99%10` runs at most 10 at once. A
    /// bare number is that one index. At most 100,000 tasks, with no index above 4,000,000.
    #[schemars(transform = &text::ARRAY)]
    pub array: Option<IntOrString>,
    /// What it waits for, such as `afterok:41`: `after`, `afterany`, `afterok`, `afternotok` or `aftercorr`, with ids
    /// or names of jobs, or `singleton`. Terms joined by `,` must all hold; with `?`, one is enough.
    #[schemars(transform = &text::DEPENDENCY)]
    pub dependency: Option<String>,
    /// Whether it goes back to the queue when it is preempted or loses a node. Left out, the partition's default, or
    /// true.
    pub requeue: Option<bool>,
    /// Sends it to the partition's `interactivePartition`, if there is one.
    pub interactive: Option<bool>,
    /// A warning some seconds before the time limit, such as `USR1@60`. With `B:` in front it goes to the script's
    /// shell and not to the tasks.
    #[schemars(transform = &text::SIGNAL)]
    pub signal: Option<String>,
    /// Lowers its priority by this much.
    #[schemars(transform = &RANK)]
    pub nice: Option<u32>,
    /// Keeps it from starting, until this is set back to false.
    pub hold: Option<bool>,
    /// Cancels it and keeps its record. This cannot be undone.
    pub cancel: Option<bool>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(transform = rules::one_gpu_count())]
pub struct Gpus {
    /// GPUs for the whole job.
    #[schemars(transform = &GPU_COUNT)]
    pub total: Option<u32>,
    /// GPUs on each node.
    #[schemars(transform = &GPU_COUNT)]
    pub per_node: Option<u32>,
    /// GPUs for each socket that a node has.
    #[schemars(transform = &GPU_COUNT)]
    pub per_socket: Option<u32>,
    /// GPUs for each task.
    #[schemars(transform = &GPU_COUNT)]
    pub per_task: Option<u32>,
    /// The model, or one word of it, in any letter case, such as `v100`. Left out, any.
    #[serde(rename = "type")]
    #[schemars(transform = &text::GPU_TYPE)]
    pub model: Option<IntOrString>,
}
