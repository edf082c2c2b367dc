//! Limits on one job and on several together, as Partitions, QOSes and Accounts declare them.

use std::collections::BTreeMap;

use hpcq_types as types;
use schemars::transform::Transform;
use schemars::{JsonSchema, Schema};
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::invalid::{Invalid, require, section};
use crate::validation::number::LIMIT;
use crate::validation::{Rule, Text, at_most, memory, text, time};

const MOST_GPU_TYPES: usize = 16;
const GPU_TYPES: &str = "must map types of GPU to whole numbers from 0 to 1000000000, such as {a100: 2}";
const NO_LEAST_OF_A_TYPE: &str = "cannot have gpusByType; give each type a Partition with minPerJob: {gpus: 1}";

/// Bounds on one job, summed over its nodes.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct JobSize {
    /// Nodes.
    #[schemars(transform = &LIMIT)]
    pub nodes: Option<u32>,
    /// Physical cores held.
    #[schemars(transform = &LIMIT)]
    pub cores: Option<u32>,
    /// Hardware threads that the tasks asked for; all of its nodes' for an exclusive job.
    #[schemars(transform = &LIMIT)]
    pub cpus: Option<u32>,
    /// GPUs.
    #[schemars(transform = &LIMIT)]
    pub gpus: Option<u32>,
    /// GPUs of single types, such as `{a100: 2}`. They count whether or not the job asked for that type.
    #[schemars(extend("maxProperties" = MOST_GPU_TYPES), transform = gpu_types)]
    pub gpus_by_type: Option<BTreeMap<String, u32>>,
    /// Memory on all nodes together, such as `64Gi`.
    #[schemars(transform = &memory::AMOUNT)]
    pub memory: Option<String>,
    /// Tasks.
    #[schemars(transform = &LIMIT)]
    pub tasks: Option<u32>,
}

/// Bounds on several jobs together.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct GroupLimits {
    /// Nodes in use. A node that several of the jobs share counts once.
    #[schemars(transform = &LIMIT)]
    pub nodes: Option<u32>,
    /// Physical cores that the running jobs hold.
    #[schemars(transform = &LIMIT)]
    pub cores: Option<u32>,
    /// Hardware threads that the running jobs' tasks asked for.
    #[schemars(transform = &LIMIT)]
    pub cpus: Option<u32>,
    /// GPUs in use.
    #[schemars(transform = &LIMIT)]
    pub gpus: Option<u32>,
    /// GPUs of single types in use, such as `{a100: 2}`. They count whether or not their jobs asked for that type.
    #[schemars(extend("maxProperties" = MOST_GPU_TYPES), transform = gpu_types)]
    pub gpus_by_type: Option<BTreeMap<String, u32>>,
    /// Memory that the running jobs hold, such as `512Gi`.
    #[schemars(transform = &memory::AMOUNT)]
    pub memory: Option<String>,
    /// Tasks of the running jobs.
    #[schemars(transform = &LIMIT)]
    pub tasks: Option<u32>,
    /// Jobs that run at once. Each task of an array counts as a job.
    #[schemars(transform = &LIMIT)]
    pub running_jobs: Option<u32>,
    /// Jobs that wait or run. One more is rejected. Each task of an array counts as a job.
    #[schemars(transform = &LIMIT)]
    pub submitted_jobs: Option<u32>,
}

fn limit(field: &str, value: Option<u32>) -> Result<Option<u64>, Invalid> {
    Ok(LIMIT.read(field, value)?.map(u64::from))
}

fn gpu_types(schema: &mut Schema) {
    if let Some(Ok(count)) = schema.get_mut("additionalProperties").map(<&mut Schema>::try_from) {
        { &LIMIT }.transform(count);
    }
    let rule = format!("self.all(model, size(model) <= 63 && {})", text::GPU_TYPE.test("model"));
    Rule::new(rule, GPU_TYPES).transform(schema);
}

/// A type matches in any letter case, so of two that differ only in case the tighter holds.
fn gpus_by_type(bounds: &Option<BTreeMap<String, u32>>) -> Result<BTreeMap<types::Name, u64>, Invalid> {
    at_most(MOST_GPU_TYPES, "gpusByType", bounds.iter().flatten().count())?;
    let mut read = BTreeMap::<types::Name, u64>::new();
    for (model, most) in bounds.iter().flatten() {
        text::GPU_TYPE.check("gpusByType", model)?;
        LIMIT.read("gpusByType", Some(*most))?;
        let bound = read.entry(model.to_lowercase().into()).or_insert(u64::MAX);
        *bound = u64::from(*most).min(*bound);
    }
    Ok(read)
}

impl JobSize {
    fn read(&self) -> Result<types::Amounts, Invalid> {
        Ok(types::Amounts {
            nodes: limit("nodes", self.nodes)?,
            cores: limit("cores", self.cores)?,
            cpus: limit("cpus", self.cpus)?,
            gpus: limit("gpus", self.gpus)?,
            memory_bytes: memory::amount("memory", &self.memory)?,
            tasks: limit("tasks", self.tasks)?,
            gpus_by_type: gpus_by_type(&self.gpus_by_type)?,
        })
    }
}

pub(crate) fn group_limits(field: &str, limits: &Option<GroupLimits>) -> Result<types::GroupLimits, Invalid> {
    section(field, limits, |limits| {
        let GroupLimits { nodes, cores, cpus, gpus, gpus_by_type, memory, tasks, running_jobs, submitted_jobs } =
            limits.clone();
        Ok(types::GroupLimits {
            amounts: JobSize { nodes, cores, cpus, gpus, gpus_by_type, memory, tasks }.read()?,
            running_jobs: limit("runningJobs", running_jobs)?,
            submitted_jobs: limit("submittedJobs", submitted_jobs)?,
        })
    })
}

const SIZES_IN_ORDER: &str = "must not exceed perJob, such as minPerJob: {nodes: 17} with perJob: {nodes: 256}";

pub(crate) fn sizes_in_order() -> Rule {
    let tests = ["nodes", "cores", "cpus", "gpus", "tasks"]
        .map(|amount| format!("self.?minPerJob.?{amount}.orValue(0) <= self.?perJob.?{amount}.orValue({})", u32::MAX));
    Rule::new(tests.join(" && "), SIZES_IN_ORDER).at("minPerJob")
}

pub(crate) fn no_least_of_a_type() -> Rule {
    Rule::new("!has(self.minPerJob) || !has(self.minPerJob.gpusByType)", NO_LEAST_OF_A_TYPE).at("minPerJob")
}

/// Reads the fields `maxTime`, `minPerJob` and `perJob`.
pub(crate) fn job_limits(
    max_time: &Option<impl Text>,
    minimum: &Option<JobSize>,
    maximum: &Option<JobSize>,
) -> Result<types::JobLimits, Invalid> {
    require(minimum.as_ref().is_none_or(|size| size.gpus_by_type.is_none()), "minPerJob", NO_LEAST_OF_A_TYPE)?;
    let minimum = section("minPerJob", minimum, JobSize::read)?;
    let maximum = section("perJob", maximum, JobSize::read)?;
    let amounts = |size: &types::Amounts| [size.nodes, size.cores, size.cpus, size.gpus, size.memory_bytes, size.tasks];
    let in_order =
        amounts(&minimum).into_iter().zip(amounts(&maximum)).all(|(least, most)| most.is_none() || least <= most);
    require(in_order, "minPerJob", SIZES_IN_ORDER)?;
    Ok(types::JobLimits { max_time: time::bound("maxTime", max_time)?, minimum, maximum })
}

/// Reads the fields `allowAccounts`, `allowUsers` and `allowGroups`.
pub(crate) fn access(
    accounts: &Option<Vec<String>>,
    users: &Option<Vec<String>>,
    groups: &Option<Vec<String>>,
) -> Result<types::Access, Invalid> {
    Ok(types::Access {
        accounts: text::NAMES.read("allowAccounts", accounts)?,
        users: text::NAMESPACES.read("allowUsers", users)?,
        groups: text::GROUPS.read("allowGroups", groups)?,
    })
}
