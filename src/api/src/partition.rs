//! The Partition kind.

use hpcq_types as types;
use k8s_openapi::api::core::v1::Toleration;
use kube::{CustomResource, ResourceExt};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::form::number::RANK;
use crate::form::{memory, text, time};
use crate::invalid::{require, section};
use crate::status::PartitionStatus;
use crate::{
    AllocationUnit, Billing, Environment, GenericResource, IntOrString, Invalid, JobSize, Locality, NodeSelector,
    PodExtras, Validate, limits, nodes, resources,
};

pub const DEFAULT_GPU_RESOURCE: &str = "nvidia.com/gpu";

/// Which nodes the partition has, who may use them, and on what terms.
#[skip_serializing_none]
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "hpcq.io", version = "v1alpha1", kind = "Partition", shortname = "part", category = "hpcq")]
#[kube(status = "PartitionStatus", derive = "PartialEq", derive = "Default")]
#[kube(doc = "A queue over a set of nodes, with its limits, defaults and prices. Partitions may overlap.")]
#[serde(rename_all = "camelCase")]
#[schemars(transform = limits::sizes_in_order())]
#[schemars(transform = resources::allocates_something())]
pub struct PartitionSpec {
    /// A second name, for one that Kubernetes does not allow, such as `usr_prod`. References accept either.
    #[schemars(transform = &text::NAME)]
    pub slurm_name: Option<String>,
    /// Its nodes, by their labels. Left out, every node.
    pub node_selector: Option<NodeSelector>,
    /// Taints that do not keep its jobs off a node. They are copied to the jobs' pods.
    #[schemars(transform = nodes::tolerations_schema)]
    pub tolerations: Option<Vec<Toleration>>,
    /// Jobs that name no partition go here.
    pub default: Option<bool>,
    /// `Up` (the default). `Down` accepts jobs and starts none. `Draining` starts those that it has and rejects
    /// new ones.
    pub state: Option<PartitionState>,
    /// Jobs of a higher tier start first, and preempt those of lower tiers whose `preemptMode` allows it. Left out, 1.
    #[schemars(transform = &RANK)]
    pub priority_tier: Option<u32>,
    /// Its part in a job's weighted priority, relative to the highest of any partition. Left out, 0.
    #[schemars(transform = &RANK)]
    pub priority: Option<u32>,
    /// What happens to its jobs as victims. `Never` (the default) protects them. `Requeue` requeues those that allow
    /// it and ends the others. `Cancel` ends them.
    pub preempt_mode: Option<PreemptMode>,
    /// The time between a victim's warning and its TERM, such as `120s`. Left out, none.
    #[schemars(transform = &time::SPAN_WITH_UNIT)]
    pub grace_time: Option<IntOrString>,
    /// How long a job runs before it may be preempted, such as `10m`. Left out, none.
    #[schemars(transform = &time::SPAN)]
    pub min_run_time: Option<IntOrString>,
    /// The longest time limit that a job may have, such as `24:00:00`. Left out, no maximum.
    #[schemars(transform = &time::LIMIT)]
    pub max_time: Option<IntOrString>,
    /// The smallest job. `gpus: 1` admits only jobs that ask for a GPU.
    pub min_per_job: Option<JobSize>,
    /// The largest job.
    pub per_job: Option<JobSize>,
    /// What a job gets for the fields that it leaves out.
    pub defaults: Option<JobDefaults>,
    /// The Accounts that may use it, each with those below it. Left out, all.
    #[schemars(transform = &text::NAMES)]
    pub allow_accounts: Option<Vec<String>>,
    /// The namespaces that may use it. Left out, all. With `allowAccounts`, a job must pass both.
    #[schemars(transform = &text::NAMESPACES)]
    pub allow_users: Option<Vec<String>>,
    /// The QOSes that its jobs may have. Left out, all.
    #[schemars(transform = &text::NAMES)]
    pub allow_qoses: Option<Vec<String>>,
    /// Every job gets whole nodes, and pays for them.
    pub exclusive: Option<bool>,
    /// The Partition that interactive jobs sent here go to instead.
    #[schemars(transform = &text::NAME)]
    pub interactive_partition: Option<String>,
    /// What its jobs cost. Left out, their largest share of each node.
    pub billing: Option<Billing>,
    /// The device plugin's resource that its jobs' GPUs are. Left out, `nvidia.com/gpu`.
    #[schemars(transform = &text::RESOURCE)]
    pub gpu_resource: Option<String>,
    /// What requests are rounded up to: `Thread`, `Core` (the default), `Socket`, `Board` or `Node`. With `Memory`,
    /// jobs share a node's CPUs and only its memory is handed out.
    pub allocation_unit: Option<AllocationUnit>,
    /// False gives jobs no memory limit and sets none aside, except where the kubelet pins. Left out, true.
    pub allocate_memory: Option<bool>,
    /// What tasks are bound to when neither their job nor its nodes say, such as `cores`.
    #[schemars(transform = &text::CPU_BIND)]
    pub cpu_bind: Option<String>,
    /// What its jobs may ask for in `gres`.
    #[schemars(length(max = resources::MOST_RESOURCES))]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    pub generic_resources: Option<Vec<GenericResource>>,
    /// What its pods get, such as a fast network.
    pub pods: Option<PodExtras>,
    /// Mounts, variables and a profile for its jobs, laid over the site's. In paths and values, `{user}`, `{uid}`,
    /// `{namespace}`, `{account}` and `{job}` stand for the job's own.
    pub environment: Option<Environment>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum PartitionState {
    #[default]
    Up,
    Down,
    Draining,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum PreemptMode {
    #[default]
    Never,
    Requeue,
    Cancel,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(transform = memory::one_form())]
pub struct JobDefaults {
    /// The time limit. Left out, the tightest maximum that applies, or 1 hour if there is none.
    #[schemars(transform = &time::LIMIT)]
    pub time: Option<IntOrString>,
    /// Memory on each node, or `all`. With none of the three forms, 1Gi.
    #[schemars(transform = &memory::PER_NODE)]
    pub memory: Option<IntOrString>,
    /// Memory for each hardware thread of the cores held.
    #[schemars(transform = &memory::AMOUNT)]
    pub memory_per_cpu: Option<IntOrString>,
    /// Memory for each GPU.
    #[schemars(transform = &memory::AMOUNT)]
    pub memory_per_gpu: Option<IntOrString>,
    /// The container image.
    #[schemars(transform = &text::IMAGE)]
    pub image: Option<String>,
    /// The architectures that `image` is built for, such as `[ppc64le]`. Left out, all.
    #[schemars(transform = &text::ARCHITECTURES)]
    pub architectures: Option<Vec<String>>,
    /// How close together a job's resources must be.
    pub locality: Option<Locality>,
    /// The QOS.
    #[schemars(transform = &text::NAME)]
    pub qos: Option<String>,
    /// Whether a job goes back to the queue when it is preempted or loses a node. Left out, true.
    pub requeue: Option<bool>,
}

impl JobDefaults {
    fn read(&self) -> Result<types::Defaults, Invalid> {
        Ok(types::Defaults {
            time: time::request("time", &self.time)?,
            memory: memory::request(&self.memory, &self.memory_per_cpu, &self.memory_per_gpu)?,
            qos: text::NAME.name("qos", &self.qos)?,
            requeue: self.requeue,
            image: text::IMAGE.name("image", &self.image)?,
            architectures: text::ARCHITECTURES.read("architectures", &self.architectures)?.unwrap_or_default(),
            locality: section("locality", &self.locality, Locality::read)?,
        })
    }
}

/// Reads the fields `preemptMode`, `graceTime` and `minRunTime`.
pub(crate) fn preemptibility(
    mode: PreemptMode,
    grace: &Option<IntOrString>,
    minimum_run_time: &Option<IntOrString>,
) -> Result<types::Preemptibility, Invalid> {
    Ok(types::Preemptibility {
        mode: match mode {
            PreemptMode::Never => types::PreemptMode::Never,
            PreemptMode::Requeue => types::PreemptMode::Requeue,
            PreemptMode::Cancel => types::PreemptMode::Cancel,
        },
        grace: time::span_with_unit("graceTime", grace)?.unwrap_or_default(),
        minimum_run_time: time::span("minRunTime", minimum_run_time)?.unwrap_or_default(),
    })
}

impl PartitionSpec {
    fn read(&self, name: types::Name) -> Result<types::Partition, Invalid> {
        let gpu_resource = text::RESOURCE.name("gpuResource", &self.gpu_resource)?;
        section("environment", &self.environment, Environment::check)?;
        text::CPU_BIND.read("cpuBind", &self.cpu_bind, str::parse::<hpcq_types::binding::CpuBind>)?;
        let nothing = self.allocation_unit == Some(AllocationUnit::Memory) && self.allocate_memory == Some(false);
        require(!nothing, "allocateMemory", resources::SOMETHING)?;
        Ok(types::Partition {
            name,
            slurm_name: text::NAME.name("slurmName", &self.slurm_name)?,
            selector: nodes::selector(&self.node_selector)?,
            tolerations: nodes::tolerations(&self.tolerations)?,
            default: self.default.unwrap_or_default(),
            state: match self.state.unwrap_or_default() {
                PartitionState::Up => types::PartitionState::Up,
                PartitionState::Down => types::PartitionState::Down,
                PartitionState::Draining => types::PartitionState::Draining,
            },
            priority_tier: RANK.read("priorityTier", self.priority_tier)?.unwrap_or(1),
            priority: RANK.read("priority", self.priority)?.unwrap_or_default(),
            preemption: preemptibility(self.preempt_mode.unwrap_or_default(), &self.grace_time, &self.min_run_time)?,
            job_limits: limits::job_limits(&self.max_time, &self.min_per_job, &self.per_job)?,
            defaults: section("defaults", &self.defaults, JobDefaults::read)?,
            access: limits::access(&self.allow_accounts, &self.allow_users)?,
            allowed_qoses: text::NAMES.read("allowQoses", &self.allow_qoses)?,
            exclusive: self.exclusive.unwrap_or_default(),
            interactive_twin: text::NAME.name("interactivePartition", &self.interactive_partition)?,
            billing: section("billing", &self.billing, Billing::read)?,
            gpu_resource: gpu_resource.unwrap_or_else(|| DEFAULT_GPU_RESOURCE.into()),
            unit: self.allocation_unit.unwrap_or_default().into(),
            shares_memory: self.allocate_memory == Some(false),
            generic_resources: resources::generic(&self.generic_resources)?,
            pod_resources: section("pods", &self.pods, PodExtras::read)?,
            // It is the RuntimeClass's, which the controller looks up.
            overhead: types::Overhead::default(),
        })
    }
}

impl Validate for Partition {
    type Output = types::Partition;

    fn validate(&self) -> Result<Self::Output, Invalid> {
        self.spec.read(self.name_any().into()).map_err(|error| error.within("spec"))
    }
}
