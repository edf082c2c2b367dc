//! The sentence of each reason: what the job waits for, until when, and what to do.

use std::fmt::{Display, Formatter, Result};

use hpcq_types::Memory;

use super::words::{count, size};
use super::{Awaited, Breach, Exclusive, Fault, Kind, Measure, Need, Reason, Release, Reserved, Scope, Unmet};

/// Only a trial shows what would help.
const SOONER: &str = "hpcq why checks whether a change would start it now";

impl Display for Reason {
    fn fmt(&self, formatter: &mut Formatter<'_>) -> Result {
        let sentence = match self {
            Self::Held => "held; release it with scontrol release, or set spec.hold to false".to_owned(),
            Self::BeginTime { at } => format!("waits for its begin time, {at}; no action is needed"),
            Self::Retry { at } => format!("its last start failed; it is tried again at {at}"),
            Self::Cleaning => "waits for the pods of its last attempt to exit; no action is needed".to_owned(),
            Self::BehindStarving { job } => {
                format!("shares a limit with job {job}, which has waited very long and goes first; no action is needed")
            }
            Self::ArrayThrottle { limit } => {
                format!("the array may run {} at once; the next starts when fewer are running", count(*limit, "task"))
            }
            Self::Dependency(unmet) => unmet.for_now(),
            Self::DependencyNeverSatisfied(unmet) => unmet.for_ever(),
            Self::DependencyUnknown { term } => {
                format!(
                    "{term} names a job that never existed, was deleted or has expired, so its result is unknown; check the id"
                )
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
            Self::NoAccountAllowed { barriers, user, .. } => format!(
                "none of the accounts of namespace {user} may use {}; use another, or ask an administrator for access",
                itertools::join(barriers.iter().map(|(kind, name)| format!("{kind} {name}")), " with ")
            ),
            Self::Maintenance { reservation } => format!(
                "reservation {reservation} is for maintenance, and nobody can run in it; submit it without the reservation"
            ),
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
            Self::BudgetShort { account, cost, committed, .. } => format!(
                "could cost {:.2} core-hours, more than account {account} has left; lower its time limit or size, or {}",
                cost.core_hours(),
                match committed {
                    true => "wait for running jobs to return unused time",
                    false => "ask an administrator for more hours",
                }
            ),
            Self::ReservationAhead { reservation, start } => {
                format!("waits for reservation {reservation} to begin at {start}; no action is needed")
            }
            Self::ReservationTooShort { reservation, end } => format!(
                "cannot finish inside reservation {reservation}, which ends at {end}; lower its time limit, \
                 or submit it without the reservation"
            ),
            Self::NodesReserved(reserved) => reserved.to_string(),
            Self::Unfit { partition, need, misfit } => format!("needs {need}, but {}", misfit.sentence(partition)),
            Self::Resources { need, release: Some(release) } => format!("needs {need}; {release}; {SOONER}"),
            Self::Resources { need, release: None } => format!("needs {need}; waits for running jobs to end; {SOONER}"),
            Self::Priority { need, release: Some(release) } => {
                format!("needs {need}; other jobs go first, and {release}; {SOONER}")
            }
            Self::Priority { need, release: None } => format!("needs {need}; other jobs go first; {SOONER}"),
            Self::Locality { need, network, until } => format!(
                "needs {need}; it waits for {}, until {until} at the latest; no action is needed",
                if *network {
                    "nodes that are close together"
                } else {
                    "CPUs, memory and GPUs that are close together"
                }
            ),
            Self::Preempting { need, victim } => {
                format!("needs {need}; job {victim} is being preempted for it, and it starts when the room is free")
            }
        };
        formatter.write_str(&sentence)
    }
}

impl Unmet {
    fn waits(&self) -> String {
        let Self { awaited, alternatives, .. } = self;
        match alternatives {
            0 => format!("waits for {awaited}"),
            _ => format!("waits for {awaited}, or for {} in its dependency", count(*alternatives, "other alternative")),
        }
    }

    fn for_now(&self) -> String {
        let stuck =
            self.stuck.map(|task| format!("; its task {task} is the first whose dependency can no longer be met"));
        self.waits() + &stuck.unwrap_or_default()
    }

    fn for_ever(&self) -> String {
        let never =
            if self.alternatives == 0 { "which can no longer happen" } else { "none of which can still happen" };
        match self.stuck {
            None => format!("{}, {never}; cancel it and submit it again", self.waits()),
            Some(task) => {
                format!("its task {task} {}, {never}; cancel the stuck tasks and submit them again", self.waits())
            }
        }
    }
}

impl Display for Reserved {
    fn fmt(&self, formatter: &mut Formatter<'_>) -> Result {
        let Self { reservation, start, end, .. } = self;
        write!(formatter, "reservation {reservation} holds its nodes from {start} to {end}")?;
        if let Some((last, end)) = &self.last {
            write!(formatter, ", and reservation {last} holds some until {end}")?;
        }
        if !self.begun {
            write!(formatter, "; it cannot run to its limit before {reservation} begins, so try a shorter time limit")?;
        }
        match &self.open {
            Some(open) => {
                write!(formatter, "; it may use {open}: to run on those nodes alone, name it in spec.reservation")
            }
            None if self.begun => formatter.write_str("; wait, or use other nodes"),
            None => Ok(()),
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
        let (limit, asked) = match (measure.amount(self.limit), measure.amount(self.asked)) {
            // Rounding must not make an amount and its limit look equal.
            (limit, asked) if limit == asked && self.limit != self.asked && *measure == Measure::Memory => {
                (format!("{} bytes of memory", self.limit), format!("{} bytes of memory", self.asked))
            }
            amounts => amounts,
        };
        let (cause, remedy) = match self.exclusive {
            None => ("", format!("ask for less, or use another {kind}")),
            Some(Exclusive::Job) => (
                " (exclusive use takes all of a node's)",
                format!("submit it without exclusive, or use another {kind}"),
            ),
            Some(Exclusive::Partition) => (
                " (its partition is exclusive, and exclusive use takes all of a node's)",
                "use a partition that shares nodes".to_owned(),
            ),
        };
        let allows = format!("{kind} {owner} allows {limit} {whom}");
        match (self.fault, measure) {
            (Fault::TooSmall, _) => write!(
                formatter,
                "needs {asked}, but {kind} {owner} requires at least {limit} {whom}; ask for more, or use another {kind}"
            ),
            (Fault::TooLarge, Measure::RunningJobs) => {
                write!(formatter, "{allows}; use another {kind}, or wait for an administrator to raise that")
            }
            (Fault::TooLarge, _) => write!(formatter, "needs {asked}{cause}, but {allows}; {remedy}"),
            (Fault::InUse, Measure::SubmittedJobs) => {
                write!(formatter, "{allows}; submit it again when some have ended")
            }
            (Fault::InUse, Measure::RunningJobs) => {
                write!(formatter, "{allows}; it can start when fewer than that are running")
            }
            (Fault::InUse, _) => {
                write!(formatter, "needs {asked}{cause}, and {allows}; it can start when jobs that use them end")
            }
        }
    }
}

impl Measure {
    fn amount(self, amount: u64) -> String {
        match self {
            Self::Time => format!("a time limit of {}", hpcq_types::time::format(amount)),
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
            _ if self.parts > 1 => write!(formatter, " (in {} parts)", self.parts),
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
        match self.own {
            true => write!(formatter, "another task of this array (job {})", self.job),
            false => write!(formatter, "job {}", self.job),
        }?;
        match self.at {
            Some(at) => write!(formatter, " frees the last of that at {at}"),
            None => formatter.write_str(" frees the last of that when it ends"),
        }
    }
}

impl Display for Awaited {
    fn fmt(&self, formatter: &mut Formatter<'_>) -> Result {
        match self {
            Self::Start(job) => write!(formatter, "job {job} to start"),
            Self::End(job) => write!(formatter, "job {job} to end"),
            Self::Success(job) => write!(formatter, "job {job} to succeed"),
            Self::Counterpart(job) => write!(formatter, "the corresponding task of job {job} to succeed"),
            Self::Failure(job) => write!(formatter, "job {job} to fail"),
            Self::Delay(job, until) => write!(formatter, "its delay after job {job}, which ends at {until}"),
            Self::SameName(job) => write!(formatter, "job {job}, which has the same name, to end"),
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
