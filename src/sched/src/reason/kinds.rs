//! The details that reasons carry.

use crate::model::{Instant, JobId, Memory, Name};

/// A kind of object that a job may name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Partition,
    Qos,
    Account,
    Reservation,
}

/// What a dependency term is about.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Awaited {
    Start(JobId),
    End(JobId),
    Success(JobId),
    Failure(JobId),
    /// The end of the delay after a job started.
    Delay(JobId, Instant),
    /// An earlier job of the same name.
    Namesake(JobId),
    /// A job that has not been seen yet.
    Submission(Name),
}

/// A limit, and the request that it stops.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Breach {
    pub scope: Scope,
    /// The partition, QOS or account that sets it.
    pub owner: Name,
    pub measure: Measure,
    pub fault: Fault,
    pub limit: u64,
    /// What the job itself needs.
    pub asked: u64,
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

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Measure {
    Time,
    Nodes,
    Cores,
    Cpus,
    Gpus,
    Memory,
    Tasks,
    RunningJobs,
    SubmittedJobs,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    TooSmall,
    /// The job alone is past the limit.
    TooLarge,
    /// Other jobs use the allowance.
    InUse,
}

/// The least that a job can run on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Need {
    /// `None` where it takes as many as it must.
    pub nodes: Option<u32>,
    pub exclusive: bool,
    pub cpus: u64,
    pub gpus: u64,
    pub memory: Memory,
}

/// Why a job would not fit even after all other jobs had ended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Misfit {
    EmptyPartition,
    /// Its own counts of nodes, tasks and named nodes cannot all hold.
    Contradiction,
    /// A node that it names is absent, or is ruled out by the rest of its request.
    NamedNode(Name),
    /// No node has the features or the GPU type, once excluded nodes are left out.
    NoMatch,
    /// Only this many nodes match.
    TooFewNodes(u32),
    NodesTooSmall,
    /// It would fit with this node and others like it.
    Unavailable(Name, Outage),
    /// Pods that are not hpcq's take the room.
    ForeignPods,
    /// Pods of this job are long overdue.
    StuckJob(JobId),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outage {
    Down,
    Cordoned,
    Tainted,
}

/// The job whose end makes room.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Release {
    pub job: JobId,
    /// `None` while the time still moves with the clock, as when that job is starting or overdue.
    pub at: Option<Instant>,
}
