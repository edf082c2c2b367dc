//! A limit that stops a job, and its sentence.

use derive_more::Display;
use hpcq_types::policy_limits::{Measure, Scope};
use hpcq_types::{Name, time};

use super::Kind;
use super::words::{count, size};

/// A limit, and the request that it stops.
#[derive(Clone, Debug, Display, PartialEq, Eq)]
#[display("{}", self.sentence())]
pub struct Breach {
    pub scope: Scope,
    /// The partition, QOS or account that sets it.
    pub owner: Name,
    pub measure: Measure,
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

impl Breach {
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
        let (owner, limit, asked) = (&self.owner, self.amount(self.limit), self.amount(self.asked));
        let (allows, another) = (format!("{kind} {owner} allows {limit} {whom}"), format!("use another {kind}"));
        let whole_nodes = "exclusive use takes all of a node's";
        let (cause, remedy) = match self.exclusive {
            None => (String::new(), format!("ask for less, or {another}")),
            Some(Exclusive::Job) => (format!(" ({whole_nodes})"), format!("submit it without exclusive, or {another}")),
            Some(Exclusive::Partition) => (
                format!(" (its partition is exclusive, and {whole_nodes})"),
                "use a partition that shares nodes".into(),
            ),
        };
        match (self.fault, self.measure) {
            (Fault::TooSmall, _) => {
                format!(
                    "needs {asked}, but {kind} {owner} requires at least {limit} {whom}; ask for more, or {another}"
                )
            }
            (Fault::TooLarge, Measure::RunningJobs) => {
                format!("{allows}; {another}, or wait for an administrator to raise that")
            }
            (Fault::TooLarge, _) => format!("needs {asked}{cause}, but {allows}; {remedy}"),
            (Fault::InUse, Measure::SubmittedJobs) => format!("{allows}; submit it again when some have ended"),
            (Fault::InUse, Measure::RunningJobs) => format!("{allows}; it can start when fewer than that are running"),
            (Fault::InUse, _) => {
                format!("needs {asked}{cause}, and {allows}; it can start when jobs that use them end")
            }
        }
    }

    fn amount(&self, amount: u64) -> String {
        // Rounding must not make an amount of memory and its limit look equal.
        let looks_equal = || self.asked != self.limit && size(self.asked) == size(self.limit);
        match self.measure {
            Measure::Time => format!("a time limit of {}", time::format(amount)),
            Measure::Memory if looks_equal() => format!("{amount} bytes of memory"),
            Measure::Memory => format!("{} of memory", size(amount)),
            counted => count(amount, &counted.to_string()),
        }
    }
}
