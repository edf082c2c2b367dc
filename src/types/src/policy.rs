//! What administrators declare. Every reference to one of these accepts `name` or `slurm_name`, or else
//! `name` with underscores for hyphens.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::{
    AllocationUnit, Budget, Cap, GenericResource, GroupLimits, JobLimits, Locality, Memory, Name, Overhead, Seconds,
    Selector, Toleration,
};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Partition {
    pub name: Name,
    pub slurm_name: Option<Name>,
    pub selector: Selector,
    pub tolerations: Vec<Toleration>,
    pub default: bool,
    pub state: PartitionState,
    pub priority_tier: u32,
    /// Its part in the weighted priority, relative to the highest.
    pub priority: u32,
    pub preemption: Preemptibility,
    pub job_limits: JobLimits,
    pub defaults: Defaults,
    pub access: Access,
    /// `None` is open to all.
    pub allowed_qoses: Option<Vec<Name>>,
    /// A QOS whose limits bind all its jobs, beside those of their own QOS.
    pub qos: Option<Name>,
    /// Every job gets whole nodes.
    pub exclusive: bool,
    /// Where interactive jobs sent here go instead.
    pub interactive_twin: Option<Name>,
    pub billing: Billing,
    /// By type of GPU. Each replaces the weight that `billing` gives a GPU.
    pub gpu_weights: BTreeMap<Name, u64>,
    /// What each thread of a core adds to the core's weight in [`Billing::Weighted`].
    pub cpu_weight: u64,
    pub gpu_resource: Name,
    pub unit: AllocationUnit,
    /// Memory is not allocated, except where the kubelet pins, which it does only for pods with a memory limit.
    pub shares_memory: bool,
    /// How many of its jobs may share each CPU, if more than one.
    pub oversubscribe: Option<u32>,
    /// Only jobs that ask to are oversubscribed.
    pub oversubscribes_on_request: bool,
    pub generic_resources: Vec<GenericResource>,
    /// Extended resources that each of its pods requests.
    pub pod_resources: BTreeMap<Name, u32>,
    pub overhead: Overhead,
    /// The time limit of its prolog, or zero if it has none. A job holds its nodes while that runs.
    pub prolog: Seconds,
    /// The same for its epilog.
    pub epilog: Seconds,
}

impl Partition {
    /// What a vendor's plugin would call GPUs of this type, if they were MIG instances or shared ones.
    pub fn resources_of_type(&self, model: &str) -> [String; 2] {
        let (resource, model) = (&*self.gpu_resource, model.to_lowercase());
        let vendor = resource.split_once('/').map_or(resource, |(vendor, _)| vendor);
        [format!("{vendor}/mig-{}", model.strip_prefix("mig-").unwrap_or(&model)), format!("{resource}.{model}")]
    }

    /// The terms on which its jobs of this QOS can be preempted. The QOS's own come first.
    pub fn preemption_under(&self, qos: Option<&Qos>) -> Preemptibility {
        qos.and_then(|qos| qos.preemption).unwrap_or(self.preemption)
    }

    pub fn gives_whole_nodes(&self) -> bool {
        self.exclusive || self.unit == AllocationUnit::Node
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum PartitionState {
    #[default]
    Up,
    /// Accepts jobs and starts none.
    Down,
    /// Starts the jobs that it has and refuses new ones.
    Draining,
}

/// The terms on which a job can be preempted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Preemptibility {
    pub mode: PreemptMode,
    /// Between the warning and TERM.
    pub grace: Seconds,
    pub minimum_run_time: Seconds,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum PreemptMode {
    #[default]
    Never,
    /// Requeued if the job allows it, and ended otherwise.
    Requeue,
    Cancel,
    /// Frozen, with its memory and GPUs, until its cores are free again.
    Suspend,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Defaults {
    pub time: Option<Seconds>,
    pub memory: Option<Memory>,
    pub qos: Option<Name>,
    pub requeue: Option<bool>,
    pub image: Option<Name>,
    /// The architectures that `image` runs on. Empty is all.
    pub architectures: Vec<Name>,
    pub locality: Locality,
}

impl Defaults {
    /// Where there is neither a default time nor a longest one.
    pub const TIME: Seconds = Seconds(3600);
    /// Where there is no default memory.
    pub const MEMORY: Memory = Memory::PerNode(1 << 30);
}

/// Who may use something. `None` is open to all; each that is set must allow the job.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Access {
    /// An account stands for those below it too.
    pub accounts: Option<Vec<Name>>,
    pub users: Option<Vec<Name>>,
    /// Unix groups, by name or number.
    pub groups: Option<Vec<Name>>,
}

/// Weights are in thousandths of a core.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Billing {
    /// On each node, the largest of the job's core, memory and GPU shares, times the node's physical cores.
    #[default]
    LargestShare,
    /// On each node, the sum of the weighted amounts, or only the largest.
    Weighted { core: u64, memory_gibibyte: u64, gpu: u64, largest_only: bool },
    /// Costs nothing, and stays open to spent and expired accounts.
    Free,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Qos {
    pub name: Name,
    pub slurm_name: Option<Name>,
    pub priority: u32,
    pub job_limits: JobLimits,
    pub per_user: GroupLimits,
    pub per_account: GroupLimits,
    pub total: GroupLimits,
    /// The partition's `max_time` does not apply.
    pub lifts_partition_time: bool,
    /// The partition's smallest and largest job do not apply.
    pub lifts_partition_size: bool,
    /// Each limit that it sets replaces the same limit of the partition's QOS.
    pub overrides_partition_qos: bool,
    pub access: Access,
    /// Thousandths that multiply the rate; `None` is 1000.
    pub usage_factor: Option<u64>,
    /// Its jobs start whatever is left of the budget, as long as the account is in date.
    pub ignores_budget: bool,
    /// QOSes whose jobs its own may preempt, in the same tier or a lower one.
    pub preempts: Vec<Name>,
    /// The terms on which its jobs can be preempted, in place of their partition's.
    pub preemption: Option<Preemptibility>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Account {
    pub name: Name,
    pub slurm_name: Option<Name>,
    /// Who may charge it.
    pub users: BTreeSet<Name>,
    /// Chosen for a job that names none, when several are open to its user.
    pub default: bool,
    /// Shapes fair share and access lists. Its budget pays for this account too.
    pub parent: Option<Name>,
    pub shares: u32,
    pub budget: Option<Budget>,
    /// What single users may spend in each period.
    pub caps: BTreeMap<Name, Cap>,
    /// This and the next two also hold in the accounts below it, wherever those set none of their own.
    pub default_qos: Option<Name>,
    pub job_limits: JobLimits,
    pub per_user: GroupLimits,
    /// It has no longest time limit, whatever the accounts above it have.
    pub lifts_max_time: bool,
    /// On its jobs and those of all accounts below it, together.
    pub total: GroupLimits,
    pub members: BTreeMap<Name, Member>,
    /// They also hold in the accounts below it.
    pub qoses: Grants,
}

impl Account {
    /// Whether the user's own entry makes it their default, which outranks [`Account::default`].
    pub fn is_default_of(&self, user: &str) -> bool {
        self.members.get(user).is_some_and(|member| member.default)
    }
}

/// QOSes, each with whether it is granted or withheld. The nearest level that has one decides, ahead of its [`Access`].
pub type Grants = Vec<(Name, bool)>;

/// A user's terms in one partition. They take the place of the [`Member`]'s, and the jobs there are counted apart.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct PartitionTerms {
    pub partition: Name,
    pub default_qos: Option<Name>,
    pub qoses: Grants,
    pub job_limits: JobLimits,
    pub per_user: GroupLimits,
}

/// One user's shares and limits in an account. Each limit that is set replaces the account's.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Member {
    /// `None` is 1.
    pub shares: Option<u32>,
    /// The account is this user's default.
    pub default: bool,
    pub default_qos: Option<Name>,
    pub qoses: Grants,
    /// The partitions in which the user may charge the account. `None` is all.
    pub allowed_partitions: Option<Vec<Name>>,
    pub partitions: Vec<PartitionTerms>,
    pub job_limits: JobLimits,
    pub per_user: GroupLimits,
}
