//! The limits that partitions, QOSes and accounts set, and the table of what Slurm calls each.
//!
//! Reason codes, the nouns in their sentences and the counts that `hpcq import` reads come from this file. See
//! "Adding a limit" in `docs/dev/contributing.md`.

use derive_more::Display;
use serde::{Deserialize, Serialize};
use strum::IntoStaticStr;

use self::Measure::{Cpus, Gpus, Memory, Nodes, RunningJobs, SubmittedJobs, Time};
use self::Scope::{AccountJob, AccountTotal, AccountUser, PartitionJob, QosAccount, QosJob, QosTotal, QosUser};
use crate::Seconds;

/// Bounds on amounts, summed over nodes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Amounts {
    pub nodes: Option<u64>,
    /// Physical cores held.
    pub cores: Option<u64>,
    /// Threads that the tasks asked for; all of a node's, for an exclusive job.
    pub cpus: Option<u64>,
    pub gpus: Option<u64>,
    #[serde(rename = "memoryMegabytes", serialize_with = "to_megabytes", deserialize_with = "from_megabytes")]
    pub memory_bytes: Option<u64>,
    pub tasks: Option<u64>,
}

fn to_megabytes<S: serde::Serializer>(bytes: &Option<u64>, serializer: S) -> Result<S::Ok, S::Error> {
    bytes.map(|bytes| bytes >> 20).serialize(serializer)
}

fn from_megabytes<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Option<u64>, D::Error> {
    Ok(Option::<u64>::deserialize(deserializer)?.map(|megabytes| megabytes.saturating_mul(1 << 20)))
}

impl Amounts {
    /// These bounds, and those of `general` where these have none.
    fn or(self, general: Self) -> Self {
        Self {
            nodes: self.nodes.or(general.nodes),
            cores: self.cores.or(general.cores),
            cpus: self.cpus.or(general.cpus),
            gpus: self.gpus.or(general.gpus),
            memory_bytes: self.memory_bytes.or(general.memory_bytes),
            tasks: self.tasks.or(general.tasks),
        }
    }
}

/// Bounds on one job.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct JobLimits {
    pub max_time: Option<Seconds>,
    pub minimum: Amounts,
    pub maximum: Amounts,
}

impl JobLimits {
    pub(crate) fn or(self, general: Self) -> Self {
        Self {
            max_time: self.max_time.or(general.max_time),
            minimum: self.minimum.or(general.minimum),
            maximum: self.maximum.or(general.maximum),
        }
    }
}

/// Bounds on several jobs together. Each task of an array counts as a job, and a node counts once. The queue API sends
/// this as it is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct GroupLimits {
    #[serde(flatten)]
    pub amounts: Amounts,
    pub running_jobs: Option<u64>,
    /// Waiting and running.
    pub submitted_jobs: Option<u64>,
}

impl GroupLimits {
    /// With no bound on the number of jobs.
    pub fn on(amounts: Amounts) -> Self {
        Self { amounts, ..Self::default() }
    }

    pub(crate) fn or(self, general: Self) -> Self {
        Self {
            amounts: self.amounts.or(general.amounts),
            running_jobs: self.running_jobs.or(general.running_jobs),
            submitted_jobs: self.submitted_jobs.or(general.submitted_jobs),
        }
    }
}

/// What a limit counts. It displays as the noun for one of it, and converts into the name of its field in a manifest.
#[derive(Clone, Copy, Debug, Display, PartialEq, Eq, IntoStaticStr)]
#[display(rename_all = "lowercase")]
#[strum(serialize_all = "camelCase")]
pub enum Measure {
    Time,
    #[display("node")]
    Nodes,
    #[display("core")]
    Cores,
    #[display("CPU")]
    Cpus,
    #[display("GPU")]
    Gpus,
    Memory,
    #[display("task")]
    Tasks,
    #[display("running job")]
    RunningJobs,
    #[display("submitted job")]
    SubmittedJobs,
}

/// Who sets a limit, and over which jobs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Scope {
    PartitionJob,
    QosJob,
    QosUser,
    QosAccount,
    QosTotal,
    AccountJob,
    AccountUser,
    AccountTotal,
}

/// Each upper limit that Slurm has a name for: its measure, its scope, the reason code of a job that it stops, and the
/// spellings of the sacctmgr setting that gives it as a plain number. Limits on cores and tasks use the codes for CPUs.
pub const LIMITS: &[(Measure, Scope, &str, Option<&str>)] = &[
    (Time, PartitionJob, "PartitionTimeLimit", None),
    (Time, QosJob, "QOSMaxWallDurationPerJobLimit", None),
    (Time, AccountJob, "AssocMaxWallDurationPerJobLimit", None),
    (Cpus, QosJob, "QOSMaxCpuPerJobLimit", Some("MaxCPUs|MaxCPUsPerJob")),
    (Cpus, QosUser, "QOSMaxCpuPerUserLimit", Some("MaxCPUsPU|MaxCPUsPerUser")),
    (Cpus, QosAccount, "MaxCpuPerAccount", None),
    (Cpus, QosTotal, "QOSGrpCpuLimit", Some("GrpCPUs")),
    (Cpus, AccountJob, "AssocMaxCpuPerJobLimit", Some("MaxCPUs|MaxCPUsPerJob")),
    (Cpus, AccountUser, "AssocGrpCpuLimit", None),
    (Cpus, AccountTotal, "AssocGrpCpuLimit", Some("GrpCPUs")),
    (Nodes, PartitionJob, "PartitionNodeLimit", None),
    (Nodes, QosJob, "QOSMaxNodePerJobLimit", Some("MaxNodes|MaxNodesPerJob")),
    (Nodes, QosUser, "QOSMaxNodePerUserLimit", Some("MaxNodesPU|MaxNodesPerUser")),
    (Nodes, QosAccount, "MaxNodePerAccount", None),
    (Nodes, QosTotal, "QOSGrpNodeLimit", Some("GrpNodes")),
    (Nodes, AccountJob, "AssocMaxNodePerJobLimit", Some("MaxNodes|MaxNodesPerJob")),
    (Nodes, AccountUser, "AssocGrpNodeLimit", None),
    (Nodes, AccountTotal, "AssocGrpNodeLimit", Some("GrpNodes")),
    (Gpus, QosJob, "QOSMaxGRESPerJob", None),
    (Gpus, QosUser, "QOSMaxGRESPerUser", None),
    (Gpus, QosAccount, "MaxGRESPerAccount", None),
    (Gpus, QosTotal, "QOSGrpGRES", None),
    (Gpus, AccountJob, "AssocMaxGRESPerJob", None),
    (Gpus, AccountUser, "AssocGrpGRES", None),
    (Gpus, AccountTotal, "AssocGrpGRES", None),
    (Memory, PartitionJob, "MaxMemPerLimit", None),
    (Memory, QosJob, "QOSMaxMemoryPerJob", None),
    (Memory, QosUser, "QOSMaxMemoryPerUser", None),
    (Memory, QosAccount, "MaxMemoryPerAccount", None),
    (Memory, QosTotal, "QOSGrpMemLimit", None),
    (Memory, AccountJob, "AssocMaxMemPerJob", None),
    (Memory, AccountUser, "AssocGrpMemLimit", None),
    (Memory, AccountTotal, "AssocGrpMemLimit", None),
    (RunningJobs, QosUser, "QOSMaxJobsPerUserLimit", Some("MaxJobs|MaxJobsPU|MaxJobsPerUser")),
    (RunningJobs, QosAccount, "MaxJobsPerAccount", Some("MaxJobsPA|MaxJobsPerAccount")),
    (RunningJobs, QosTotal, "QOSGrpJobsLimit", Some("GrpJobs")),
    (RunningJobs, AccountUser, "AssocMaxJobsLimit", Some("MaxJobs")),
    (RunningJobs, AccountTotal, "AssocGrpJobsLimit", Some("GrpJobs")),
    (
        SubmittedJobs,
        QosUser,
        "QOSMaxSubmitJobPerUserLimit",
        Some("MaxSubmit|MaxSubmitJobs|MaxSubmitPU|MaxSubmitJobsPU|MaxSubmitJobsPerUser"),
    ),
    (SubmittedJobs, QosAccount, "MaxSubmitJobsPerAccount", Some("MaxSubmitPA|MaxSubmitJobsPA|MaxSubmitJobsPerAccount")),
    (SubmittedJobs, QosTotal, "QOSGrpSubmitJobsLimit", Some("GrpSubmit|GrpSubmitJobs")),
    (SubmittedJobs, AccountUser, "AssocMaxSubmitJobLimit", Some("MaxSubmit|MaxSubmitJobs")),
    (SubmittedJobs, AccountTotal, "AssocGrpSubmitJobsLimit", Some("GrpSubmit|GrpSubmitJobs")),
];
