//! The limits that partitions, QOSes and accounts set, and the table of what Slurm calls each.
//!
//! Reason codes, the nouns in their sentences and the counts that `hpcq import` reads come from this file. See
//! "Adding a limit" in `docs/dev/contributing.md`.

use std::collections::BTreeMap;

use derive_more::Display;
use serde::{Deserialize, Serialize};
use strum::IntoStaticStr;

use self::Measure::{Cpus, Gpus, Memory, Nodes, RunningJobs, SubmittedJobs, Time};
use self::Scope::{AccountJob, AccountTotal, AccountUser, PartitionJob, QosAccount, QosJob, QosTotal, QosUser};
use crate::{Name, Seconds};

/// Bounds on amounts, summed over nodes.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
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
    /// GPUs of one type, whether or not their jobs asked for that type. Types are in lower case.
    #[serde(rename = "gpusByType", skip_serializing_if = "BTreeMap::is_empty")]
    pub gpus_by_type: BTreeMap<Name, u64>,
}

fn to_megabytes<S: serde::Serializer>(bytes: &Option<u64>, serializer: S) -> Result<S::Ok, S::Error> {
    bytes.map(|bytes| bytes >> 20).serialize(serializer)
}

fn from_megabytes<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Option<u64>, D::Error> {
    Ok(Option::<u64>::deserialize(deserializer)?.map(|megabytes| megabytes.saturating_mul(1 << 20)))
}

/// How two bounds on the same thing become one.
trait Join {
    fn join<T>(own: Option<T>, other: Option<T>) -> Option<T>;
}

/// Its own bound, or else the other.
struct Or;
/// Its own bound, unless the other is set.
struct Unless;

impl Join for Or {
    fn join<T>(own: Option<T>, other: Option<T>) -> Option<T> {
        own.or(other)
    }
}

impl Join for Unless {
    fn join<T>(own: Option<T>, other: Option<T>) -> Option<T> {
        own.filter(|_| other.is_none())
    }
}

impl Amounts {
    fn join<How: Join>(&self, other: &Self) -> Self {
        let (own_types, other_types) = (&self.gpus_by_type, &other.gpus_by_type);
        let mut gpus_by_type = BTreeMap::new();
        for model in own_types.keys().chain(other_types.keys()) {
            let bound = How::join(own_types.get(model), other_types.get(model));
            gpus_by_type.extend(bound.map(|bound| (model.clone(), *bound)));
        }
        Self {
            nodes: How::join(self.nodes, other.nodes),
            cores: How::join(self.cores, other.cores),
            cpus: How::join(self.cpus, other.cpus),
            gpus: How::join(self.gpus, other.gpus),
            memory_bytes: How::join(self.memory_bytes, other.memory_bytes),
            tasks: How::join(self.tasks, other.tasks),
            gpus_by_type,
        }
    }
}

/// Bounds on one job.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct JobLimits {
    pub max_time: Option<Seconds>,
    pub minimum: Amounts,
    pub maximum: Amounts,
}

impl JobLimits {
    /// These bounds, and those of `general` where these have none.
    pub fn or(&self, general: &Self) -> Self {
        self.join::<Or>(general)
    }

    /// These bounds, less those that `other` sets too.
    pub fn unless(&self, other: &Self) -> Self {
        self.join::<Unless>(other)
    }

    fn join<How: Join>(&self, other: &Self) -> Self {
        Self {
            max_time: How::join(self.max_time, other.max_time),
            minimum: self.minimum.join::<How>(&other.minimum),
            maximum: self.maximum.join::<How>(&other.maximum),
        }
    }
}

/// Bounds on several jobs together. Each task of an array counts as a job, and a node counts once. The queue API sends
/// this as it is.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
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

    /// These bounds, and those of `general` where these have none.
    pub fn or(&self, general: &Self) -> Self {
        self.join::<Or>(general)
    }

    /// These bounds, less those that `other` sets too.
    pub fn unless(&self, other: &Self) -> Self {
        self.join::<Unless>(other)
    }

    fn join<How: Join>(&self, other: &Self) -> Self {
        Self {
            amounts: self.amounts.join::<How>(&other.amounts),
            running_jobs: How::join(self.running_jobs, other.running_jobs),
            submitted_jobs: How::join(self.submitted_jobs, other.submitted_jobs),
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
