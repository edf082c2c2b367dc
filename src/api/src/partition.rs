//! The Partition kind.

use hpcq_types::{self as types, AllocationUnit, PartitionState, PreemptMode};
use k8s_openapi::api::core::v1::Toleration;
use kube::{CustomResource, ResourceExt};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::hooks::NodeHook;
use crate::invalid::{require, section};
use crate::resources::MOST_RESOURCES;
use crate::status::PartitionStatus;
use crate::validation::number::{JOBS_PER_CPU, RANK};
use crate::validation::{Rule, list, memory, text, time};
use crate::{
    Billing, Environment, GenericResource, IntOrString, Invalid, JobSize, Locality, NodeSelector, PodExtras, Validate,
    limits, nodes,
};

pub const DEFAULT_GPU_RESOURCE: &str = "nvidia.com/gpu";
const ALLOCATES_NOTHING: &str = "cannot be false with allocationUnit: Memory, which allocates nothing else";
const SHARES_CORES: &str = "needs allocationUnit: Core or Thread, and cannot go with exclusive: true";

/// Which nodes the partition has, who may use them, and on what terms.
#[skip_serializing_none]
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "hpcq.io", version = "v1alpha1", kind = "Partition", shortname = "part", category = "hpcq")]
#[kube(status = "PartitionStatus", derive = "PartialEq", derive = "Default")]
#[kube(doc = "A queue over a set of nodes, with its limits, defaults and prices. Partitions may overlap.")]
#[serde(rename_all = "camelCase")]
#[schemars(transform = limits::sizes_in_order())]
#[schemars(transform = limits::no_least_of_a_type())]
#[schemars(transform = allocates_something())]
#[schemars(transform = oversubscribes_cores())]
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
    #[schemars(with = "Option<String>", extend("enum" = ["Up", "Down", "Draining"]))]
    pub state: Option<PartitionState>,
    /// Jobs of a higher tier start first, and preempt those of lower tiers whose `preemptMode` allows it. Left out, 1.
    #[schemars(transform = &RANK)]
    pub priority_tier: Option<u32>,
    /// Its part in a job's weighted priority, relative to the highest of any partition. Left out, 0.
    #[schemars(transform = &RANK)]
    pub priority: Option<u32>,
    /// What happens to its jobs as victims. `Never` (the default) protects them. `Requeue` requeues those that allow
    /// it and ends the others. `Cancel` ends them. `Suspend` freezes them at once until their cores are free again. It
    /// frees no memory or GPUs, and works only on nodes where the agent pins.
    #[schemars(with = "Option<String>", extend("enum" = ["Never", "Requeue", "Cancel", "Suspend"]))]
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
    /// The Unix groups whose members may use it, by name or number, as their namespaces' `hpcq.io/gid` and
    /// `hpcq.io/groups` give them. Left out, all. A job must pass each list that is set.
    #[schemars(transform = &text::GROUPS)]
    pub allow_groups: Option<Vec<String>>,
    /// The QOSes that its jobs may have. Left out, all.
    #[schemars(transform = &text::NAMES)]
    pub allow_qoses: Option<Vec<String>>,
    /// A QOS whose limits bind all its jobs, beside those of their own QOS. Nothing else of that QOS applies.
    #[schemars(transform = &text::NAME)]
    pub qos: Option<String>,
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
    #[schemars(with = "Option<String>", extend("enum" = ["Thread", "Core", "Socket", "Board", "Node", "Memory"]))]
    pub allocation_unit: Option<AllocationUnit>,
    /// False gives jobs no memory limit and sets none aside, except where the kubelet pins. Left out, true.
    pub allocate_memory: Option<bool>,
    /// How many of its jobs may share each CPU, up to 64. Above 1 they are not pinned, and keep off nodes where a job
    /// has CPUs of its own. Memory and GPUs are never shared. Left out, 1.
    #[schemars(transform = &JOBS_PER_CPU)]
    pub oversubscribe: Option<u32>,
    /// Only jobs that set `oversubscribe` share their CPUs, as with Slurm's `OverSubscribe=YES`. The others get CPUs of
    /// their own, on other nodes.
    pub oversubscribe_on_request: Option<bool>,
    /// What tasks are bound to when neither their job nor its nodes say, such as `cores`.
    #[schemars(transform = &text::CPU_BIND)]
    pub cpu_bind: Option<String>,
    /// What its jobs may ask for in `gres`.
    #[schemars(length(max = MOST_RESOURCES))]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    pub generic_resources: Option<Vec<GenericResource>>,
    /// What its pods get, such as a fast network.
    pub pods: Option<PodExtras>,
    /// A script that runs as root on each of a job's nodes before the job starts. If it fails, the node is drained and
    /// the job goes back to the queue, uncharged.
    pub prolog: Option<NodeHook>,
    /// A script that runs as root on each of a job's nodes after the job. What the job had there stays taken until it
    /// has ended. If it fails, the node is drained.
    pub epilog: Option<NodeHook>,
    /// Mounts, variables and a profile for its jobs, laid over the site's. In paths and values, `{user}`, `{uid}`,
    /// `{namespace}`, `{account}` and `{job}` stand for the job's own.
    pub environment: Option<Environment>,
}

fn oversubscribes_cores() -> Rule {
    let rule = "self.?oversubscribe.orValue(1) <= 1 \
        || !self.?exclusive.orValue(false) && self.?allocationUnit.orValue('Core') in ['Core', 'Thread']";
    Rule::new(rule, SHARES_CORES).at("oversubscribe")
}

fn allocates_something() -> Rule {
    let rule = "self.?allocateMemory.orValue(true) || self.?allocationUnit.orValue('') != 'Memory'";
    Rule::new(rule, ALLOCATES_NOTHING).at("allocateMemory")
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
    /// The QOS, unless the job's account gives it one that the partition allows.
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
        mode,
        grace: time::span_with_unit("graceTime", grace)?.unwrap_or_default(),
        minimum_run_time: time::span("minRunTime", minimum_run_time)?.unwrap_or_default(),
    })
}

impl Validate for Partition {
    type Output = types::Partition;

    fn read_spec(&self) -> Result<types::Partition, Invalid> {
        let spec = &self.spec;
        let gpu_resource = text::RESOURCE.name("gpuResource", &spec.gpu_resource)?;
        section("environment", &spec.environment, Environment::check)?;
        section("prolog", &spec.prolog, NodeHook::check)?;
        section("epilog", &spec.epilog, NodeHook::check)?;
        text::CPU_BIND.read("cpuBind", &spec.cpu_bind, str::parse::<hpcq_types::binding::CpuBind>)?;
        let nothing = spec.allocation_unit == Some(AllocationUnit::Memory) && spec.allocate_memory == Some(false);
        require(!nothing, "allocateMemory", ALLOCATES_NOTHING)?;
        let oversubscribe = JOBS_PER_CPU.read("oversubscribe", spec.oversubscribe)?.filter(|jobs| *jobs > 1);
        let by_core = matches!(spec.allocation_unit, None | Some(AllocationUnit::Core | AllocationUnit::Thread));
        require(oversubscribe.is_none() || by_core && spec.exclusive != Some(true), "oversubscribe", SHARES_CORES)?;
        Ok(types::Partition {
            oversubscribe,
            oversubscribes_on_request: spec.oversubscribe_on_request.unwrap_or_default(),
            name: self.name_any().into(),
            slurm_name: text::NAME.name("slurmName", &spec.slurm_name)?,
            selector: nodes::selector(&spec.node_selector)?,
            tolerations: list(nodes::MOST_TOLERATIONS, "tolerations", &spec.tolerations, nodes::toleration)?,
            default: spec.default.unwrap_or_default(),
            state: spec.state.unwrap_or_default(),
            priority_tier: RANK.read("priorityTier", spec.priority_tier)?.unwrap_or(1),
            priority: RANK.read("priority", spec.priority)?.unwrap_or_default(),
            preemption: preemptibility(spec.preempt_mode.unwrap_or_default(), &spec.grace_time, &spec.min_run_time)?,
            job_limits: limits::job_limits(&spec.max_time, &spec.min_per_job, &spec.per_job)?,
            defaults: section("defaults", &spec.defaults, JobDefaults::read)?,
            access: limits::access(&spec.allow_accounts, &spec.allow_users, &spec.allow_groups)?,
            allowed_qoses: text::NAMES.read("allowQoses", &spec.allow_qoses)?,
            qos: text::NAME.name("qos", &spec.qos)?,
            exclusive: spec.exclusive.unwrap_or_default(),
            interactive_twin: text::NAME.name("interactivePartition", &spec.interactive_partition)?,
            billing: section("billing", &spec.billing, Billing::read)?,
            cpu_weight: section("billing", &spec.billing, Billing::read_cpu_weight)?,
            gpu_weights: section("billing", &spec.billing, Billing::read_gpu_weights)?,
            gpu_resource: gpu_resource.unwrap_or_else(|| DEFAULT_GPU_RESOURCE.into()),
            unit: spec.allocation_unit.unwrap_or_default(),
            shares_memory: spec.allocate_memory == Some(false),
            generic_resources: list(
                MOST_RESOURCES,
                "genericResources",
                &spec.generic_resources,
                GenericResource::read,
            )?,
            pod_resources: section("pods", &spec.pods, PodExtras::read)?,
            // It is the RuntimeClass's, which the controller looks up.
            overhead: types::Overhead::default(),
            prolog: spec.prolog.as_ref().map(NodeHook::limit).unwrap_or_default(),
            epilog: spec.epilog.as_ref().map(NodeHook::limit).unwrap_or_default(),
        })
    }
}
