//! Whose budget stops a job, and by how much.

use std::fmt;

use hpcq_types::{Charge, Instant, Name, Rate};

/// A budget, or one user's cap.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Payer {
    pub account: Name,
    /// The job's own account, if `account` is one above it.
    pub below: Option<Name>,
    /// Set if it is this user's cap.
    pub user: Option<Name>,
}

impl Payer {
    pub(super) fn is_spent(&self) -> String {
        match &self.user {
            Some(user) => format!("user {user} has reached their cap in account {}", self.account),
            None => format!("{self} has spent its budget"),
        }
    }

    pub(super) fn remedy(&self) -> &'static str {
        match self.user {
            Some(_) => "ask the account's manager for a higher cap",
            None => "ask an administrator for more hours",
        }
    }
}

/// The subject of a sentence.
impl fmt::Display for Payer {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self { account, user: Some(user), .. } => write!(formatter, "user {user}'s cap in account {account}"),
            Self { account, below: Some(below), .. } => write!(formatter, "account {account}, which is above {below},"),
            Self { account, .. } => write!(formatter, "account {account}"),
        }
    }
}

/// A job could cost more than is left.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Shortage {
    pub payer: Payer,
    /// `rate` and `cost` count GPUs.
    pub in_gpus: bool,
    pub rate: Rate,
    pub cost: Charge,
    /// There would be enough if no other job were running.
    pub committed: bool,
    /// When the next period begins, if renewals could pay for the job.
    pub renewal: Option<Instant>,
}

impl Shortage {
    pub fn unit(&self) -> &'static str {
        if self.in_gpus { "GPU-hours" } else { "core-hours" }
    }
}

impl fmt::Display for Shortage {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (cost, unit, payer) = (self.cost.core_hours(), self.unit(), &self.payer);
        write!(formatter, "could cost {cost:.2} {unit}, more than {payer} has left; lower its time limit or size, ")?;
        match self.renewal {
            _ if self.committed => write!(formatter, "or wait for running jobs to return unused time"),
            Some(at) => write!(formatter, "wait for the renewal at {at}, or {}", payer.remedy()),
            None => write!(formatter, "or {}", payer.remedy()),
        }
    }
}
