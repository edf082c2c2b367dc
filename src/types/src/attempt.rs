//! Work that holds resources, or has not been charged yet.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{AttemptId, Charge, Cost, Instant, Isolation, Layout, Licenses, Name, Overhead, Rate, Seconds, TaskId};

/// One try at running a task. Its job may have been deleted, and so may its partition, QOS or account.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Attempt {
    pub id: AttemptId,
    pub user: Name,
    pub terms: Terms,
    /// Only what it still holds: a share is dropped when the kubelet has finished with its pod.
    pub shares: Vec<Share>,
    pub gpu_resource: Name,
    /// When its tasks started; `None` while its pods come up.
    pub started: Option<Instant>,
    pub phase: Phase,
    /// What it may yet cost its account. Zero once the charge is in the account's usage.
    pub committed: Charge,
    /// The same in GPU time.
    pub committed_gpus: Charge,
    /// It runs or is suspended, and the agents of all its nodes can freeze it.
    pub can_suspend: bool,
    /// Only while it is active.
    pub suspension: Option<Suspension>,
    /// The length of its earlier suspensions.
    pub suspended_for: Seconds,
}

/// An attempt is frozen, or is about to be. It keeps all but its cores.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Suspension {
    /// When all its pods were frozen. Until then its cores are not free.
    pub since: Option<Instant>,
    /// The task that its cores are held for.
    pub preemptor: Option<TaskId>,
    /// An administrator keeps it suspended. Otherwise it resumes as soon as its cores are free.
    pub is_kept: bool,
}

impl Attempt {
    /// How much of its time limit it has used.
    pub fn run_time(&self, now: Instant) -> Seconds {
        let until = self.suspension.and_then(|suspension| suspension.since).unwrap_or(now);
        self.started.map_or(Seconds(0), |started| until - (started + self.suspended_for))
    }

    pub fn is_frozen(&self) -> bool {
        self.suspension.is_some_and(|suspension| suspension.since.is_some())
    }

    /// Whether other jobs may have the cores of this share of it now.
    pub fn lends_cores_of(&self, share: &Share) -> bool {
        self.is_frozen() && share.can_lend_cores()
    }

    /// Its licences, if it has any, until it has ended or its last pod has.
    pub fn licenses_held(&self) -> Option<&Licenses> {
        let licenses = &self.terms.licenses;
        (!licenses.is_empty() && self.phase != Phase::Ended && !self.shares.is_empty()).then_some(licenses)
    }
}

/// The partition, QOS, account, time limit and rate that a task was started under. Names are the objects' own, never
/// their Slurm names.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Terms {
    pub partition: Name,
    pub qos: Option<Name>,
    pub account: Name,
    pub reservation: Option<Name>,
    pub time_limit: Seconds,
    pub rate: Rate,
    /// In thousandths of a GPU, for budgets in GPU-hours.
    #[serde(default, skip_serializing_if = "is_free")]
    pub gpu_rate: Rate,
    /// The accounts above `account`, nearest first. Their budgets pay too, wherever it moves afterwards.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub above: Vec<Name>,
    pub requeue: bool,
    /// No other job may share its nodes.
    pub exclusive: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub isolation: Option<Isolation>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mcs_label: Option<Name>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub licenses: Licenses,
}

impl Terms {
    pub fn cost_of(&self, span: Seconds) -> Cost {
        Cost { cores: self.rate.over(span), gpus: self.gpu_rate.over(span) }
    }
}

fn is_free(rate: &Rate) -> bool {
    rate.0 == 0
}

/// What an attempt has on one node.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Share {
    pub node: Name,
    pub tasks: u32,
    /// Rounded up, where it has only some threads of a core.
    pub cores: u32,
    /// The threads that it has to itself. With none, it shares the node's CPUs with jobs like it.
    pub cpus: u32,
    /// What it has in place of `cpus` in a partition that oversubscribes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub oversubscribed: Option<Oversubscribed>,
    /// What counts against a `cpus` limit.
    pub cpus_asked: u32,
    /// Zero where memory is not allocated: the pod then has no memory request or limit.
    pub memory_bytes: u64,
    pub gpus: u32,
    /// Its weight in its attempt's rate, and in the rate for GPUs. Zero if the attempt has one node.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub rate: u64,
    #[serde(default, skip_serializing_if = "is_zero")]
    pub gpu_rate: u64,
    /// Its scratch space, out of the node's ephemeral storage.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub tmp_bytes: u64,
    /// Which part of a heterogeneous job it is for.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub component: u32,
    /// How many threads of each core its tasks may use, if not all.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub threads_per_core: Option<u32>,
    /// The fewest sockets that its options allow it, if they say.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub fewest_sockets: u32,
    /// What the pod requests, if not all of `cpus`. Read it through [`Share::cpu_request`].
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub millicpus: Option<u64>,
    /// Its CPUs, NUMA nodes and GPUs by id, on a node that has an agent.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub layout: Option<Box<Layout>>,
    /// What `gpus` count as, if not the partition's resource: MIG instances, for one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gpu_resource: Option<Name>,
    /// Each of its GPUs is requested as an extended resource of its own, in `resources`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub exact_gpus: bool,
    /// Its parts of one GPU, where `gpus` is zero. Under hpcq's device plugin, `layout` says which.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub gpu_shares: u32,
    /// Extended resources. Read them through [`Share::extended_resources`].
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub resources: BTreeMap<Name, u32>,
    /// What it consumes of the counts in the node's labels, by `NAME` or `NAME.TYPE`.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub counts: BTreeMap<Name, u64>,
    #[serde(default, skip_serializing_if = "Overhead::is_none")]
    pub overhead: Overhead,
}

/// A number of a node's CPUs, each of which counts for up to `jobs_per_cpu` jobs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Oversubscribed {
    pub cpus: u32,
    pub jobs_per_cpu: u32,
}

impl Oversubscribed {
    /// Shared CPUs are counted in parts, of which one has this many. Most small numbers divide it.
    pub const PARTS_OF_A_CPU: u32 = 55_440;

    pub fn parts(self) -> u32 {
        self.cpus.saturating_mul(Self::PARTS_OF_A_CPU / self.jobs_per_cpu.max(1))
    }
}

fn is_zero<Count: Default + PartialEq>(count: &Count) -> bool {
    *count == Count::default()
}

impl Share {
    /// The threads that it pays for and is told of, whether they are its own or oversubscribed.
    pub fn cpus_given(&self) -> u32 {
        self.oversubscribed.map_or(self.cpus, |shared| shared.cpus)
    }

    /// The millicpus for the pod to request. Where the agent pins, the kubelet cannot admit a whole CPU for each.
    pub fn cpu_request(&self) -> u64 {
        self.millicpus.unwrap_or(u64::from(self.cpus) * 1000)
    }

    /// Whether its cores are free while its pod is frozen. That takes a node where the agent pins, since a kubelet goes
    /// on counting a frozen pod's request and keeps the CPUs that it gave it.
    pub fn can_lend_cores(&self) -> bool {
        self.cpus > 0 && self.millicpus.is_some() && self.layout.as_ref().is_some_and(|layout| !layout.cpus.is_empty())
    }

    /// A part of a GPU counts as a whole one, so that a limit of none keeps a user off them.
    pub fn gpus_for_limits(&self) -> u32 {
        self.gpus.max((self.gpu_shares > 0).into())
    }

    /// All that the pod must request of device plugins, GPUs included, given the partition's GPU resource.
    pub fn extended_resources(&self, gpu_resource: &Name) -> BTreeMap<Name, u32> {
        let mut resources = self.resources.clone();
        if self.gpus > 0 && !self.exact_gpus {
            let count = resources.entry(self.gpu_resource.as_ref().unwrap_or(gpu_resource).clone()).or_default();
            *count = count.saturating_add(self.gpus);
        }
        resources
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Phase {
    /// Should be gone by its start, plus its limit, plus the kill grace.
    #[default]
    Active,
    /// It has been told to stop, so preempting it gains nothing.
    Stopping {
        /// When it should be gone. Long past this it is stuck, and nothing is planned on its resources.
        gone_by: Instant,
        /// The task that its resources are held for.
        preemptor: Option<TaskId>,
    },
    /// Over. It counts against no limit, and any share that is left is held for an unknown time.
    Ended,
}
