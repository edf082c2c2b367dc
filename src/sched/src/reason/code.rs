//! The code of each reason. Every string in this file, and every code in [`LIMITS`], is in `docs/reference/reasons.md`.

use hpcq_types::policy_limits::LIMITS;

use super::{ExceededLimit, Fault, Kind, Measure, Misfit, Reason, Scope};

impl Reason {
    /// Slurm's name for it, where Slurm has one.
    pub fn code(&self) -> &'static str {
        match self {
            Self::Held => "JobHeldUser",
            Self::HeldByAdministrator => "JobHeldAdmin",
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
            | Self::GroupNotAllowed { kind: Kind::Qos, .. }
            | Self::NoAccountAllowed { kind: Kind::Qos, .. }
            | Self::AccountNotAllowed { kind: Kind::Qos, .. } => "InvalidQOS",
            Self::Missing { kind: Kind::Account, .. }
            | Self::UserNotAllowed { kind: Kind::Account, .. }
            | Self::PartitionNotAllowed { .. }
            | Self::NoAccount { .. }
            | Self::AmbiguousAccount { .. } => "InvalidAccount",
            Self::Missing { kind: Kind::Reservation, .. }
            | Self::ReservationAhead { .. }
            | Self::ReservationTooShort { .. } => "Reservation",
            Self::NoImage { .. } => "NoImage",
            Self::UserNotAllowed { kind: Kind::Reservation, .. } => "AccountNotAllowed",
            Self::UserNotAllowed { .. } | Self::GroupNotAllowed { .. } => "UserNotAllowed",
            Self::AccountNotAllowed { .. } | Self::NoAccountAllowed { .. } | Self::Maintenance { .. } => {
                "AccountNotAllowed"
            }
            Self::QosNotAllowed { .. } => "QOSNotAllowed",
            Self::PartitionDown { .. } => "PartitionDown",
            Self::PartitionDraining { .. } => "PartitionInactive",
            Self::Limit(exceeded) => exceeded.code(),
            Self::UnknownLicense { .. } | Self::TooFewLicenses { .. } => "InvalidLicense",
            Self::Licenses { .. } => "Licenses",
            Self::AccountNotStarted { .. } => "AccountNotStarted",
            Self::AccountExpired { .. } => "AccountExpired",
            Self::BudgetShort(shortage) if shortage.in_gpus => "AssocGrpGRESMinutes",
            Self::BudgetSpent(_) | Self::BudgetAwaitsRenewal { .. } | Self::BudgetShort(_) => "AssocGrpBillingMinutes",
            Self::NodesReserved(_) | Self::NeverFree { .. } => "ReqNodeNotAvail",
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
            | Self::NoSuchSet(_)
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

impl ExceededLimit {
    fn code(&self) -> &'static str {
        let row = |measure| LIMITS.iter().find(|(own, scope, ..)| (*own, *scope) == (measure, self.scope));
        match (self.fault, self.scope, self.measure) {
            (Fault::TooSmall, Scope::QosJob, Measure::Nodes) => "QOSMinNode",
            (Fault::TooSmall, Scope::QosJob, Measure::Gpus) => "QOSMinGRES",
            (Fault::TooSmall, Scope::QosJob, Measure::Memory) => "QOSMinMemory",
            (Fault::TooSmall, Scope::QosJob, _) => "QOSMinCpuNotSatisfied",
            (Fault::TooSmall, Scope::AccountJob, _) => "AssocMinPerJob",
            (Fault::TooSmall, Scope::PartitionJob, Measure::Memory) => "PartitionConfig",
            // Only a partition has no code for CPUs.
            _ => row(self.measure).or_else(|| row(Measure::Cpus)).map_or("PartitionConfig", |(_, _, code, _)| *code),
        }
    }
}
