//! The code of each reason. Every string in this file is a row of `docs/reference/reasons.md`.

use super::{Breach, Fault, Kind, Measure, Misfit, Reason, Scope};

impl Reason {
    /// Slurm's name for it, where Slurm has one.
    pub fn code(&self) -> &'static str {
        match self {
            Self::Held => "JobHeldUser",
            Self::BeginTime { .. } | Self::Retry { .. } => "BeginTime",
            Self::Cleaning => "Cleaning",
            Self::ArrayThrottle { .. } => "JobArrayTaskLimit",
            Self::Dependency(_) => "Dependency",
            Self::DependencyNeverSatisfied(_) => "DependencyNeverSatisfied",
            Self::DependencyUnknown { .. } => "DependencyUnknown",
            Self::DependencyCycle { .. } => "DependencyCycle",
            Self::Missing { kind: Kind::Partition, .. } | Self::NoDefaultPartition => "InvalidPartition",
            Self::Missing { kind: Kind::Qos, .. }
            | Self::UserNotAllowed { kind: Kind::Qos, .. }
            | Self::NoAccountAllowed { kind: Kind::Qos, .. }
            | Self::AccountNotAllowed { kind: Kind::Qos, .. } => "InvalidQOS",
            Self::Missing { kind: Kind::Account, .. }
            | Self::UserNotAllowed { kind: Kind::Account, .. }
            | Self::NoAccount { .. }
            | Self::AmbiguousAccount { .. } => "InvalidAccount",
            Self::Missing { kind: Kind::Reservation, .. }
            | Self::ReservationAhead { .. }
            | Self::ReservationTooShort { .. } => "Reservation",
            Self::NoImage { .. } => "NoImage",
            Self::UserNotAllowed { .. } => "UserNotAllowed",
            Self::AccountNotAllowed { .. } | Self::NoAccountAllowed { .. } | Self::Maintenance { .. } => {
                "AccountNotAllowed"
            }
            Self::QosNotAllowed { .. } => "QOSNotAllowed",
            Self::PartitionDown { .. } => "PartitionDown",
            Self::PartitionDraining { .. } => "PartitionInactive",
            Self::Limit(breach) => breach.code(),
            Self::AccountNotStarted { .. } => "AccountNotStarted",
            Self::AccountExpired { .. } => "AccountExpired",
            Self::BudgetSpent { .. } | Self::BudgetShort { .. } => "AssocGrpBillingMinutes",
            Self::NodesReserved(_) => "ReqNodeNotAvail",
            Self::Unfit { misfit, .. } => misfit.code(),
            Self::Resources { .. } | Self::Preempting { .. } => "Resources",
            Self::Locality { .. } => "Locality",
            Self::Priority { .. } | Self::BehindStarving { .. } => "Priority",
        }
    }
}

impl Misfit {
    /// Whether it would remain if every node were in service.
    pub(crate) fn is_lasting(&self) -> bool {
        match self {
            Self::Part(_, misfit) => misfit.is_lasting(),
            Self::NamedNode(_) => true,
            other => other.code() != "ReqNodeNotAvail",
        }
    }

    fn code(&self) -> &'static str {
        match self {
            Self::EmptyPartition | Self::NodesTooSmall(_) | Self::Architectures | Self::Parts => "PartitionConfig",
            Self::TooFewNodes(_) => "PartitionNodeLimit",
            Self::Contradiction
            | Self::NoMatch { .. }
            | Self::UnknownGres { .. }
            | Self::UnknownLevel { .. }
            | Self::GpusAndShares(_)
            | Self::Layout(..)
            | Self::Spread { .. } => "BadConstraints",
            Self::Part(_, misfit) => misfit.code(),
            Self::NamedNode(_)
            | Self::Down(_)
            | Self::Drained { .. }
            | Self::Cordoned(_)
            | Self::Tainted(_)
            | Self::ForeignPods
            | Self::StuckJob(_) => "ReqNodeNotAvail",
        }
    }
}

impl Breach {
    fn code(&self) -> &'static str {
        // Slurm counts cores and tasks as CPUs.
        let by_amount = |nodes, cpus, gpus, memory| match self.measure {
            Measure::Nodes => nodes,
            Measure::Gpus => gpus,
            Measure::Memory => memory,
            _ => cpus,
        };
        let too_small = self.fault == Fault::TooSmall;
        match (self.scope, self.measure) {
            (Scope::PartitionJob, Measure::Time) => "PartitionTimeLimit",
            (Scope::PartitionJob, Measure::Nodes) => "PartitionNodeLimit",
            (Scope::PartitionJob, Measure::Memory) if !too_small => "MaxMemPerLimit",
            (Scope::PartitionJob, _) => "PartitionConfig",

            (Scope::QosJob, Measure::Time) => "QOSMaxWallDurationPerJobLimit",
            (Scope::QosJob, _) if too_small => {
                by_amount("QOSMinNode", "QOSMinCpuNotSatisfied", "QOSMinGRES", "QOSMinMemory")
            }
            (Scope::QosJob, _) => {
                by_amount("QOSMaxNodePerJobLimit", "QOSMaxCpuPerJobLimit", "QOSMaxGRESPerJob", "QOSMaxMemoryPerJob")
            }
            (Scope::QosUser, Measure::RunningJobs) => "QOSMaxJobsPerUserLimit",
            (Scope::QosUser, Measure::SubmittedJobs) => "QOSMaxSubmitJobPerUserLimit",
            (Scope::QosUser, _) => {
                by_amount("QOSMaxNodePerUserLimit", "QOSMaxCpuPerUserLimit", "QOSMaxGRESPerUser", "QOSMaxMemoryPerUser")
            }
            (Scope::QosAccount, Measure::RunningJobs) => "MaxJobsPerAccount",
            (Scope::QosAccount, Measure::SubmittedJobs) => "MaxSubmitJobsPerAccount",
            (Scope::QosAccount, _) => {
                by_amount("MaxNodePerAccount", "MaxCpuPerAccount", "MaxGRESPerAccount", "MaxMemoryPerAccount")
            }
            (Scope::QosTotal, Measure::RunningJobs) => "QOSGrpJobsLimit",
            (Scope::QosTotal, Measure::SubmittedJobs) => "QOSGrpSubmitJobsLimit",
            (Scope::QosTotal, _) => by_amount("QOSGrpNodeLimit", "QOSGrpCpuLimit", "QOSGrpGRES", "QOSGrpMemLimit"),

            (Scope::AccountJob, Measure::Time) => "AssocMaxWallDurationPerJobLimit",
            (Scope::AccountJob, _) if too_small => "AssocMinPerJob",
            (Scope::AccountJob, _) => by_amount(
                "AssocMaxNodePerJobLimit",
                "AssocMaxCpuPerJobLimit",
                "AssocMaxGRESPerJob",
                "AssocMaxMemPerJob",
            ),
            (Scope::AccountUser, Measure::RunningJobs) => "AssocMaxJobsLimit",
            (Scope::AccountUser, Measure::SubmittedJobs) => "AssocMaxSubmitJobLimit",
            (Scope::AccountTotal, Measure::RunningJobs) => "AssocGrpJobsLimit",
            (Scope::AccountTotal, Measure::SubmittedJobs) => "AssocGrpSubmitJobsLimit",
            (Scope::AccountUser | Scope::AccountTotal, _) => {
                by_amount("AssocGrpNodeLimit", "AssocGrpCpuLimit", "AssocGrpGRES", "AssocGrpMemLimit")
            }
        }
    }
}
