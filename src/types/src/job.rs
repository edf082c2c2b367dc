//! Jobs, from arrival until they expire. An array is one record.

use std::sync::Arc;

use crate::constraint::Constraint;
use crate::dependency::Dependency;
use crate::{
    Defaults, GpuTypes, Gres, HostList, IndexSet, Instant, Isolation, JobId, Licenses, Locality, Memory, Name,
    NodeRules, NodeShape, Seconds, Selector, Specialized, Spread,
};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Job {
    pub id: JobId,
    /// Its namespace.
    pub user: Name,
    /// The object's name, which dependencies may use.
    pub name: Name,
    /// Slurm's job name, which `singleton` compares.
    pub job_name: Name,
    pub submitted: Instant,
    /// The planner has accepted it, so policy can no longer reject it.
    pub accepted: bool,
    pub request: Arc<Request>,
    pub held: bool,
    /// It lacks something that the planner does not see, such as a volume. It waits as if held.
    pub blocked: bool,
    /// Taken off the weighted priority. Only an administrator can make it negative.
    pub nice: i32,
    /// Boxed, since few jobs have one.
    pub adjustment: Option<Box<QueueAdjustment>>,
    pub begin: Option<Instant>,
    /// As the last plan found it.
    pub eligibility: Eligibility,
    /// The end of the pause after a start that failed.
    pub retry_at: Option<Instant>,
    pub array: Option<Array>,
    pub tasks: Tasks,
    pub dependency: Option<Dependency>,
    /// What earlier plans learned, one for each term of `dependency`; empty before the first.
    pub outcomes: Vec<Outcome>,
}

impl Job {
    /// When its age starts to count. Time on hold does not count, or a job could wait out the starvation age there and
    /// overtake every other.
    pub fn waiting_since(&self, now: Instant) -> Instant {
        let eligible = match self.eligibility {
            Eligibility::Always => self.submitted,
            Eligibility::Barred => now,
            Eligibility::Since(since) => since,
        };
        self.begin.unwrap_or(self.submitted).max(self.submitted).max(eligible)
    }

    /// As [`Job::waiting_since`], but no earlier than its last start: an array that is starting tasks is not being
    /// passed over.
    pub fn passed_over_since(&self, now: Instant) -> Instant {
        let waiting = self.waiting_since(now);
        self.tasks.last_start.map_or(waiting, |start| start.max(waiting))
    }
}

/// How an administrator or its owner has changed a job's place in the queue.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct QueueAdjustment {
    /// Tasks that wait as if held, while the others may start.
    pub held_tasks: IndexSet,
    /// [`Job::held`] is an administrator's doing.
    pub held_by_administrator: bool,
    /// An administrator's, in place of the weighted priority.
    pub priority: Option<u32>,
    /// Its owner's other jobs go behind it, unless they have a higher number.
    pub top: Option<u64>,
}

/// Whether a hold, a dependency or a begin time keeps back all of a job's pending tasks, and since when none has.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Eligibility {
    #[default]
    Always,
    Barred,
    Since(Instant),
}

impl Eligibility {
    pub fn since(self) -> Option<Instant> {
        if let Self::Since(since) = self { Some(since) } else { None }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Array {
    /// The most tasks that may run at once.
    pub throttle: Option<u32>,
}

/// Where a job's tasks stand. A task in none of `pending`, `succeeded` and `failed` has an attempt under way.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Tasks {
    pub all: IndexSet,
    pub pending: IndexSet,
    pub succeeded: IndexSet,
    /// Ended for good in any other way, cancelled and rejected included.
    pub failed: IndexSet,
    /// When a task last began to run, or was cancelled before it had.
    pub last_start: Option<Instant>,
}

impl Tasks {
    /// How many are waiting or under way.
    pub fn unfinished(&self) -> u64 {
        self.all.len().saturating_sub(self.succeeded.len() + self.failed.len())
    }
}

/// What is known of one dependency term. It only grows, and outlives the job that it is about.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Outcome {
    /// The job that the term was found to mean. If that job goes before it has ended, it counts as cancelled.
    pub target: Option<JobId>,
    /// The dependent's own tasks for which the term holds.
    pub met: IndexSet,
    /// The dependent's own tasks for which the term will never hold.
    pub never: IndexSet,
    /// The term holds from then on: `after` with a delay.
    pub not_before: Option<Instant>,
}

/// What a job asked for, before any default.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Request {
    pub partitions: Vec<Name>,
    pub qos: Option<Name>,
    pub account: Option<Name>,
    pub reservation: Option<Name>,
    /// [`Seconds::LONGEST`] stands for "unlimited": the tightest maximum that applies.
    pub time: Option<Seconds>,
    /// The shortest limit that it would take in order to start now.
    pub time_min: Option<Seconds>,
    pub nodes: Option<NodeRange>,
    pub tasks: Option<u32>,
    pub tasks_per_node: Option<u32>,
    pub cpus_per_task: Option<u32>,
    /// The fewest threads on each node, however few its tasks need.
    pub min_cpus: Option<u32>,
    /// Each node gives it the CPUs of one task, which all its tasks there share.
    pub overcommit: bool,
    pub memory: Option<Memory>,
    /// Bytes of scratch space on each node.
    pub tmp: Option<u64>,
    pub gpus: Option<GpuRequest>,
    pub gpu_types: GpuTypes,
    /// The fewest threads on a node for each GPU that it asks for there.
    pub cpus_per_gpu: Option<u32>,
    /// Each node has so many tasks for each of its GPUs. Only with a total of GPUs, and that many times as many `tasks`.
    pub tasks_per_gpu: Option<u32>,
    pub constraint: Option<Constraint>,
    /// Full or short names of nodes that it must get, or choose among if they are more than it takes.
    pub required_nodes: HostList,
    pub excluded_nodes: HostList,
    pub rules: NodeRules,
    pub exclusive: bool,
    pub isolation: Option<Isolation>,
    pub mcs_label: Option<Name>,
    /// Only with `exclusive`.
    pub specialized: Option<Specialized>,
    /// It shares its CPUs with other jobs, where the partition leaves that to the job.
    pub oversubscribe: bool,
    pub interactive: bool,
    pub requeue: Option<bool>,
    /// It names an image. Otherwise it needs a partition that has a default image.
    pub has_image: bool,
    pub shape: NodeShape,
    pub spread: Option<Spread>,
    pub gres: Vec<Gres>,
    /// For each task of an array, whatever its nodes.
    pub licenses: Licenses,
    pub architecture: Option<Name>,
    pub locality: Locality,
    /// From its volumes. A node must match some selector of every list.
    pub node_filters: Vec<Vec<Selector>>,
    /// Parts 1 and up of a heterogeneous job. Of each, only the size, `gres` and `constraint` are read.
    pub components: Vec<Request>,
}

impl Request {
    /// The memory that it asked for, or else its default.
    pub fn memory_with(&self, defaults: &Defaults, exclusive: bool) -> Memory {
        let applies = |memory: &Memory| self.gpu_count().is_some() || !matches!(memory, Memory::PerGpu(_));
        let default = if exclusive { Some(Memory::WholeNode) } else { defaults.memory };
        self.memory.filter(applies).or(default.filter(applies)).unwrap_or(Defaults::MEMORY)
    }

    /// `None` if it asks for none.
    pub fn gpu_count(&self) -> Option<GpuCount> {
        self.gpus.as_ref().map(|gpus| gpus.count).filter(|count| {
            !matches!(count, GpuCount::Total(0) | GpuCount::PerNode(0) | GpuCount::PerSocket(0) | GpuCount::PerTask(0))
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct NodeRange {
    pub min: u32,
    pub max: u32,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct GpuRequest {
    pub count: GpuCount,
    /// Matches a GPU's whole model or one of its words, in any letter case.
    pub model: Option<Name>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum GpuCount {
    Total(u32),
    PerNode(u32),
    /// For each socket that the node has.
    PerSocket(u32),
    PerTask(u32),
}
