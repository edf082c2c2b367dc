//! The details that reasons carry.

use hpcq_types::{Instant, JobId, Memory, Name};

/// A kind of object that a job may name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Partition,
    Qos,
    Account,
    Reservation,
}

/// The first term of a dependency that holds a task back.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Unmet {
    pub awaited: Awaited,
    /// Other terms, any one of which would do as well.
    pub alternatives: u32,
    /// The first of an array's tasks that can never run, where its tasks are judged one by one.
    pub stuck: Option<u32>,
}

/// The reservations on the nodes that a job is booked on.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reserved {
    /// The first to begin.
    pub reservation: Name,
    pub start: Instant,
    pub end: Instant,
    pub begun: bool,
    /// The last to end and when it does, if that is another.
    pub last: Option<(Name, Instant)>,
    /// One of them that the job may name.
    pub open: Option<Name>,
}

/// What a dependency term is about.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Awaited {
    Start(JobId),
    End(JobId),
    Success(JobId),
    /// The success of the task that has the same index.
    Counterpart(JobId),
    Failure(JobId),
    /// The end of the delay after a job started.
    Delay(JobId, Instant),
    /// An earlier job of the same name.
    SameName(JobId),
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
    /// Set if it needs that much only because it gets whole nodes.
    pub exclusive: Option<Exclusive>,
}

/// Who asks that a job get whole nodes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exclusive {
    Job,
    Partition,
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
    /// Of a heterogeneous job; otherwise 1.
    pub parts: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outage {
    Down,
    Drained,
    Cordoned,
    Tainted,
}

/// The job whose end makes room.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Release {
    pub job: JobId,
    /// It is the waiting array itself.
    pub own: bool,
    /// `None` while the time still moves with the clock, as when that job is starting or overdue.
    pub at: Option<Instant>,
}
