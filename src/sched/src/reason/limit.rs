//! A limit that stops a job, and its sentence.

use derive_more::Display;
use hpcq_types::policy_limits::{Measure, Scope};
use hpcq_types::{Name, time};

use super::Kind;
use super::words::{count, size};

/// A limit, and the request that it stops.
#[derive(Clone, Debug, Display, PartialEq, Eq)]
#[display("{}", self.sentence())]
pub struct ExceededLimit {
    pub scope: Scope,
    /// The partition, QOS or account that sets it.
    pub owner: Name,
    pub measure: Measure,
    /// Set if it is a limit on one type of GPU.
    pub gpu_type: Option<Name>,
    pub fault: Fault,
    pub limit: u64,
    /// What the job itself needs.
    pub asked: u64,
    /// Set if it needs that much only because it gets whole nodes.
    pub exclusive: Option<Exclusive>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    TooSmall,
    /// The job alone is past the limit.
    TooLarge,
    /// It is past the limit only together with other jobs.
    InUse,
}

/// Who asks that a job get whole nodes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exclusive {
    Job,
    Partition,
}

impl ExceededLimit {
    fn sentence(&self) -> String {
        let (kind, whom) = match self.scope {
            Scope::PartitionJob => (Kind::Partition, "for a job"),
            Scope::QosJob => (Kind::Qos, "for a job"),
            Scope::QosUser => (Kind::Qos, "for a user"),
            Scope::QosAccount => (Kind::Qos, "for an account"),
            Scope::QosTotal => (Kind::Qos, "in all"),
            Scope::AccountJob => (Kind::Account, "for a job"),
            Scope::AccountUser => (Kind::Account, "for this user"),
            Scope::AccountTotal => (Kind::Account, "in all"),
        };
        let (owner, limit) = (format!("{kind} {}", self.owner), format!("{} {whom}", self.amount(self.limit)));
        let (allows, another) = (format!("{owner} allows {limit}"), format!("use another {kind}"));
        let (cause, remedy) = match self.exclusive {
            None => ("", format!("ask for less, or {another}")),
            Some(Exclusive::Job) => {
                (" (exclusive use takes all of a node's)", format!("submit it without exclusive, or {another}"))
            }
            Some(Exclusive::Partition) => (
                " (its partition is exclusive, and exclusive use takes all of a node's)",
                "use a partition that shares nodes".into(),
            ),
        };
        let needs = format!("needs {}", self.amount(self.asked));
        match (self.fault, self.measure) {
            (Fault::TooSmall, _) => {
                format!("{needs}, but {owner} requires at least {limit}; ask for more, or {another}")
            }
            (Fault::TooLarge, Measure::RunningJobs) => {
                format!("{allows}; {another}, or wait for an administrator to raise that")
            }
            (Fault::TooLarge, _) => format!("{needs}{cause}, but {allows}; {remedy}"),
            (Fault::InUse, Measure::SubmittedJobs) => format!("{allows}; submit it again when some have ended"),
            (Fault::InUse, Measure::RunningJobs) => format!("{allows}; it can start when fewer than that are running"),
            (Fault::InUse, _) => format!("{needs}{cause}, and {allows}; it can start when jobs that use them end"),
        }
    }

    fn amount(&self, amount: u64) -> String {
        // Rounding must not make an amount of memory and its limit look equal.
        let looks_equal = || self.asked != self.limit && size(self.asked) == size(self.limit);
        match self.measure {
            Measure::Time => format!("a time limit of {}", time::format(amount)),
            Measure::Memory if looks_equal() => format!("{amount} bytes of memory"),
            Measure::Memory => format!("{} of memory", size(amount)),
            Measure::Gpus if let Some(model) = &self.gpu_type => format!("{} of type {model}", count(amount, "GPU")),
            counted => count(amount, &counted.to_string()),
        }
    }
}
