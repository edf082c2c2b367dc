//! The sentence of each reason: what the job waits for, until when, and what to do.

use std::fmt::{Display, Formatter, Result};

use super::{Awaited, Breach, Fault, Kind, Measure, Misfit, Need, Outage, Reason, Release, Scope};
use crate::model::Memory;

const SOONER: &str = "a shorter time limit or a smaller size may start it sooner";

impl Display for Reason {
    fn fmt(&self, formatter: &mut Formatter<'_>) -> Result {
        let sentence = match self {
            Self::Held => "held; set spec.hold to false to release it".to_owned(),
            Self::BeginTime { at } => format!("waits for its begin time, {at}; no action is needed"),
            Self::Retry { at } => format!("its last start failed; it is tried again at {at}"),
            Self::Cleaning => "waits for the pods of its last attempt to exit; no action is needed".to_owned(),
            Self::BehindStarving { job } => {
                format!("shares a limit with job {job}, which has waited very long and goes first; no action is needed")
            }
            Self::ArrayThrottle { limit } => {
                format!("the array may run {} at once; the next starts when one ends", count(*limit, "task"))
            }
            Self::Dependency(awaited) => format!("waits for {awaited}"),
            Self::DependencyNeverSatisfied(awaited) => {
                format!("waits for {awaited}, which can no longer happen; cancel it and submit it again")
            }
            Self::DependencyCycle { through } => {
                format!("depends on itself, through job {through}; submit it without that dependency")
            }
            Self::Missing { kind, name } => {
                format!("{kind} {name} does not exist; check the name, or ask an administrator to create it")
            }
            Self::NoDefaultPartition => {
                "there is no default partition; name one, or ask an administrator to mark one as the default".to_owned()
            }
            Self::NoAccount { user } => {
                format!("no account lists namespace {user}; ask an administrator to add it to one")
            }
            Self::AmbiguousAccount { user } => {
                format!(
                    "namespace {user} may charge several accounts and none is the default; name one in spec.account"
                )
            }
            Self::NoImage { partition } => {
                format!("it names no image and partition {partition} has no default; set spec.image")
            }
            Self::UserNotAllowed { kind, name, user } => {
                format!(
                    "{kind} {name} is not open to namespace {user}; use another, or ask an administrator for access"
                )
            }
            Self::AccountNotAllowed { kind, name, account } => {
                format!(
                    "{kind} {name} is not open to account {account}; use another, or ask an administrator for access"
                )
            }
            Self::QosNotAllowed { partition, qos: Some(qos) } => {
                format!("partition {partition} does not allow QOS {qos}; use another QOS or partition")
            }
            Self::QosNotAllowed { partition, qos: None } => {
                format!("partition {partition} takes only jobs with a QOS that it lists; name one in spec.qos")
            }
            Self::PartitionDown { partition } => {
                format!("partition {partition} is down; wait for an administrator to bring it up, or use another")
            }
            Self::PartitionDraining { partition } => {
                format!("partition {partition} is draining and takes no new jobs; use another")
            }
            Self::Limit(breach) => breach.to_string(),
            Self::AccountNotStarted { account, start } => {
                format!("the budget of account {account} opens at {start}; wait, or use another account")
            }
            Self::AccountExpired { account, end } => {
                format!("account {account} expired at {end}; use another, or ask an administrator to extend it")
            }
            Self::BudgetSpent { account } => {
                format!("account {account} has spent its budget; use another, or ask an administrator for more hours")
            }
            Self::BudgetShort { account, cost, .. } => format!(
                "could cost {:.2} core-hours, more than account {account} has left; lower its time limit or size, \
                 or wait for running jobs to return unused time",
                cost.core_hours()
            ),
            Self::ReservationAhead { reservation, start } => {
                format!("waits for reservation {reservation} to begin at {start}; no action is needed")
            }
            Self::ReservationTooShort { reservation, end } => format!(
                "cannot finish inside reservation {reservation}, which ends at {end}; lower its time limit, \
                 or submit it without the reservation"
            ),
            Self::NodesReserved { reservation, start, end } => format!(
                "reservation {reservation} holds its nodes from {start} to {end}; \
                 only a job that ends before the reservation can start earlier"
            ),
            Self::Unfit { partition, need, misfit } => format!("needs {need}, but {}", misfit.sentence(partition)),
            Self::Resources { need, release: Some(release) } => format!("needs {need}; {release}; {SOONER}"),
            Self::Resources { need, release: None } => format!("needs {need}; waits for running jobs to end; {SOONER}"),
            Self::Priority { need, release: Some(release) } => {
                format!("needs {need}; other jobs go first, and {release}; {SOONER}")
            }
            Self::Priority { need, release: None } => format!("needs {need}; other jobs go first; {SOONER}"),
            Self::Preempting { need, victim } => {
                format!("needs {need}; job {victim} is being preempted for it, and it starts when the room is free")
            }
        };
        formatter.write_str(&sentence)
    }
}

impl Misfit {
    fn sentence(&self, partition: &str) -> String {
        match self {
            Self::EmptyPartition => {
                format!(
                    "partition {partition} has no nodes; use another, or ask an administrator to check its selector"
                )
            }
            Self::Contradiction => {
                "its counts of nodes, tasks, tasks per node and named nodes disagree; submit it with counts that agree"
                    .to_owned()
            }
            Self::NamedNode(node) => {
                format!("node {node} is not in partition {partition} or does not suit the job; check the node list")
            }
            Self::NoMatch => format!(
                "no node of partition {partition} matches its constraint, GPU type, reservation and excluded nodes; \
                 change those, or use another partition"
            ),
            Self::TooFewNodes(nodes) => format!(
                "partition {partition} has only {} for it; ask for fewer, or use another partition",
                count(*nodes, "node")
            ),
            Self::NodesTooSmall => {
                format!("the nodes of partition {partition} cannot hold that; ask for less, or use another partition")
            }
            Self::Unavailable(node, outage) => {
                let state = match outage {
                    Outage::Down => "down",
                    Outage::Cordoned => "cordoned",
                    Outage::Tainted => "tainted",
                };
                format!("node {node} is {state}; wait for it to return, or ask for less")
            }
            Self::ForeignPods => {
                format!(
                    "other schedulers' pods take that room in partition {partition}; wait for them, or ask for less"
                )
            }
            Self::StuckJob(job) => {
                format!("pods of job {job} have not exited; ask an administrator to check their nodes, or ask for less")
            }
        }
    }
}

impl Display for Breach {
    fn fmt(&self, formatter: &mut Formatter<'_>) -> Result {
        let Self { owner, measure, .. } = self;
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
        let (limit, asked) = (measure.amount(self.limit), measure.amount(self.asked));
        match (self.fault, measure) {
            (Fault::TooSmall, _) => write!(
                formatter,
                "needs {asked}, but {kind} {owner} requires at least {limit} {whom}; ask for more, or use another {kind}"
            ),
            (Fault::TooLarge, _) => write!(
                formatter,
                "needs {asked}, but {kind} {owner} allows {limit} {whom}; ask for less, or use another {kind}"
            ),
            (Fault::InUse, Measure::SubmittedJobs) => {
                write!(formatter, "{kind} {owner} allows {limit} {whom}; submit it again when some have ended")
            }
            (Fault::InUse, Measure::RunningJobs) => {
                write!(formatter, "{kind} {owner} allows {limit} {whom}; it can start when one ends")
            }
            (Fault::InUse, _) => write!(
                formatter,
                "needs {asked}, and {kind} {owner} allows {limit} {whom}; it can start when jobs that use them end"
            ),
        }
    }
}

impl Measure {
    fn amount(self, amount: u64) -> String {
        match self {
            Self::Time => format!("a time limit of {}", hpcq_slurm::time::format(amount)),
            Self::Nodes => count(amount, "node"),
            Self::Cores => count(amount, "core"),
            Self::Cpus => count(amount, "CPU"),
            Self::Gpus => count(amount, "GPU"),
            Self::Memory => format!("{} of memory", size(amount)),
            Self::Tasks => count(amount, "task"),
            Self::RunningJobs => count(amount, "running job"),
            Self::SubmittedJobs => count(amount, "submitted job"),
        }
    }
}

impl Display for Need {
    fn fmt(&self, formatter: &mut Formatter<'_>) -> Result {
        let gpus = if self.gpus == 0 { String::new() } else { format!(" and {}", count(self.gpus, "GPU")) };
        let cpus = count(self.cpus, "CPU");
        match (self.nodes, self.exclusive) {
            (Some(nodes), true) if self.cpus == u64::from(nodes) && self.gpus == 0 => {
                formatter.write_str(&count(nodes, "whole node"))
            }
            (Some(nodes), true) => write!(formatter, "{} with {cpus}{gpus}", count(nodes, "whole node")),
            (None, true) => write!(formatter, "whole nodes with {cpus}{gpus}"),
            (Some(nodes), false) => write!(formatter, "{cpus}{gpus} on {}", count(nodes, "node")),
            (None, false) => write!(formatter, "{cpus}{gpus}"),
        }?;
        match self.memory {
            Memory::PerNode(bytes) => write!(formatter, " ({} a node)", size(bytes)),
            Memory::PerCpu(bytes) => write!(formatter, " ({} a CPU)", size(bytes)),
            Memory::PerGpu(bytes) => write!(formatter, " ({} a GPU)", size(bytes)),
            Memory::WholeNode if self.exclusive => Ok(()),
            Memory::WholeNode => formatter.write_str(" (all of a node's memory)"),
        }
    }
}

impl Display for Release {
    fn fmt(&self, formatter: &mut Formatter<'_>) -> Result {
        match self.at {
            Some(at) => write!(formatter, "job {} frees the last of that at {at}", self.job),
            None => write!(formatter, "job {} frees the last of that when it ends", self.job),
        }
    }
}

impl Display for Awaited {
    fn fmt(&self, formatter: &mut Formatter<'_>) -> Result {
        match self {
            Self::Start(job) => write!(formatter, "job {job} to start"),
            Self::End(job) => write!(formatter, "job {job} to end"),
            Self::Success(job) => write!(formatter, "job {job} to succeed"),
            Self::Failure(job) => write!(formatter, "job {job} to fail"),
            Self::Delay(job, until) => write!(formatter, "its delay after job {job}, which ends at {until}"),
            Self::Namesake(job) => write!(formatter, "job {job}, which has the same name, to end"),
            Self::Submission(name) => write!(formatter, "a job named {name} to be submitted in its namespace"),
        }
    }
}

impl Display for Kind {
    fn fmt(&self, formatter: &mut Formatter<'_>) -> Result {
        formatter.write_str(match self {
            Self::Partition => "partition",
            Self::Qos => "QOS",
            Self::Account => "account",
            Self::Reservation => "reservation",
        })
    }
}

pub(crate) fn count(number: impl Into<u64>, noun: &str) -> String {
    let number = number.into();
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// The first few, and how many are left out.
pub(crate) fn some_of(names: &[impl Display]) -> String {
    const SHOWN: usize = 4;
    let shown = itertools::join(names.iter().take(SHOWN), ", ");
    if names.len() > SHOWN { format!("{shown} and {} more", names.len() - SHOWN) } else { shown }
}

/// In the largest unit that is exact, so that an amount and its limit never look equal.
fn size(bytes: u64) -> String {
    let exact = [(30, "GiB"), (20, "MiB"), (10, "KiB")].into_iter().find(|(shift, _)| bytes.trailing_zeros() >= *shift);
    exact.map_or_else(|| count(bytes, "byte"), |(shift, unit)| format!("{} {unit}", bytes >> shift))
}
