//! The details that reasons carry. Each displays as its part of a sentence.

use std::fmt::{self, Formatter};

use derive_more::Display;
use hpcq_types::text::optional;
use hpcq_types::{Instant, JobId, Memory, Name};

use super::words::{count, size};

/// A kind of object that a job may name.
#[derive(Clone, Copy, Debug, Display, PartialEq, Eq, PartialOrd, Ord)]
#[display(rename_all = "lowercase")]
pub enum Kind {
    Partition,
    #[display("QOS")]
    Qos,
    Account,
    Reservation,
}

/// The first term of a dependency that holds a task back.
#[derive(Clone, Debug, Display, PartialEq, Eq)]
#[display("waits for {awaited}{}", match alternatives {
    0 => String::new(),
    _ => format!(", or for {} in its dependency", count(*alternatives, "other alternative")),
})]
pub struct Unmet {
    pub awaited: Awaited,
    /// Other terms, any one of which would do as well.
    pub alternatives: u32,
    /// The first of an array's tasks that can never run, where its tasks are judged one by one.
    pub stuck: Option<u32>,
}

impl Unmet {
    pub(super) fn never_met(&self) -> String {
        let never = if self.alternatives > 0 { "none of which can still" } else { "which can no longer" };
        match self.stuck {
            None => format!("{self}, {never} happen; cancel it and submit it again"),
            Some(task) => {
                format!("its task {task} {self}, {never} happen; cancel the stuck tasks and submit them again")
            }
        }
    }
}

/// What a dependency term is about.
#[derive(Clone, Debug, Display, PartialEq, Eq)]
pub enum Awaited {
    #[display("job {_0} to start")]
    Start(JobId),
    #[display("job {_0} to end")]
    End(JobId),
    #[display("job {_0} to succeed")]
    Success(JobId),
    #[display("the corresponding task of job {_0} to succeed")]
    Counterpart(JobId),
    #[display("job {_0} to fail")]
    Failure(JobId),
    #[display("its delay after job {_0}, which ends at {_1}")]
    Delay(JobId, Instant),
    #[display("job {_0}, which has the same name, to end")]
    SameName(JobId),
    #[display("a job named {_0} to be submitted in its namespace")]
    Submission(Name),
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

impl fmt::Display for Reserved {
    fn fmt(&self, formatter: &mut Formatter<'_>) -> fmt::Result {
        let Self { reservation, start, end, .. } = self;
        write!(formatter, "reservation {reservation} holds its nodes from {start} to {end}")?;
        if let Some((last, end)) = &self.last {
            write!(formatter, ", and reservation {last} holds some until {end}")?;
        }
        if !self.begun {
            write!(formatter, "; it cannot run to its limit before {reservation} begins, so try a shorter time limit")?;
        } else if self.open.is_none() {
            write!(formatter, "; wait, or use other nodes")?;
        }
        let advice = ": to run on those nodes alone, name it in spec.reservation";
        formatter.write_str(&optional("; it may use ", self.open.as_ref(), advice))
    }
}

/// The least that a job can run on.
#[derive(Clone, Copy, Debug, Display, PartialEq, Eq)]
#[display("{}{}", self.processors(), optional(" (", self.memory_or_parts(), ")"))]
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

impl Need {
    fn processors(&self) -> String {
        let gpus = (self.gpus > 0).then(|| count(self.gpus, "GPU"));
        let both = count(self.cpus, "CPU") + &optional(" and ", gpus, "");
        match (self.nodes, self.exclusive) {
            (Some(nodes), true) if self.cpus == u64::from(nodes) && self.gpus == 0 => count(nodes, "whole node"),
            (Some(nodes), true) => format!("{} with {both}", count(nodes, "whole node")),
            (None, true) => format!("whole nodes with {both}"),
            (Some(nodes), false) => format!("{both} on {}", count(nodes, "node")),
            (None, false) => both,
        }
    }

    fn memory_or_parts(&self) -> Option<String> {
        match self.memory {
            _ if self.parts > 1 => Some(format!("in {} parts", self.parts)),
            Memory::PerNode(bytes) => Some(size(bytes) + " a node"),
            Memory::PerCpu(bytes) => Some(size(bytes) + " a CPU"),
            Memory::PerGpu(bytes) => Some(size(bytes) + " a GPU"),
            Memory::WholeNode => (!self.exclusive).then(|| "all of a node's memory".into()),
        }
    }
}

/// The job whose end makes room.
#[derive(Clone, Copy, Debug, Display, PartialEq, Eq)]
#[display(
    "{}{} frees the last of that {}",
    if *own { format!("another task of this array (job {job})") } else { format!("job {job}") },
    if *has_epilog { ", with its epilog," } else { "" },
    at.map_or("when it ends".into(), |at| format!("at {at}"))
)]
pub struct Release {
    pub job: JobId,
    /// It is the waiting array itself.
    pub own: bool,
    /// It keeps its room until its epilog is over, though the queue shows it as ended.
    pub has_epilog: bool,
    /// `None` while that job is starting or overdue, since the time would change in every cycle.
    pub at: Option<Instant>,
}
