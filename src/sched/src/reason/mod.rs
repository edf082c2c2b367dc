//! Why a job waits or is refused. Each reason displays as a sentence: what the job waits for, until when, and what to
//! do. `code` has Slurm's names for them.
//!
//! A reason is written to status whenever it changes, so it holds nothing that moves with the clock or the queue.

mod budget;
mod code;
mod kinds;
mod limit;
mod misfit;
mod misfit_sentence;
mod words;

use std::sync::Arc;

pub use budget::*;
use derive_more::Display;
pub use hpcq_types::policy_limits::{Measure, Scope};
use hpcq_types::text::optional;
use hpcq_types::{Instant, JobId, Name};
use itertools::Itertools;
pub use kinds::*;
pub use limit::*;
pub use misfit::*;
pub(crate) use words::{count, some_of};

const NO_ACTION: &str = "no action is needed";
const ASK_FOR_ACCESS: &str = "use another, or ask an administrator for access";
/// The planner does not know what would help. `explain` finds that by trying.
const TRY_WHY: &str = "hpcq why checks whether a change would start it now";

/// Names are the ones that users type: the Slurm name, where an object has one.
#[derive(Clone, Debug, Display, PartialEq)]
pub enum Reason {
    #[display("held; release it with scontrol release, or set spec.hold to false")]
    Held,
    #[display("held by an administrator; ask one to release it")]
    HeldByAdministrator,
    #[display("waits for its begin time, {at}; {NO_ACTION}")]
    BeginTime { at: Instant },
    #[display("its last start failed; it is tried again at {at}")]
    Retry { at: Instant },
    #[display("waits for the pods of its last attempt to exit; {NO_ACTION}")]
    Cleaning,
    #[display("shares a limit with job {job}, which has waited very long and goes first; {NO_ACTION}")]
    BehindStarving { job: JobId },
    #[display("the array may run {} at once; the next starts when fewer are running", count(*limit, "task"))]
    ArrayThrottle { limit: u32 },

    #[display("{_0}{}", optional("; its task ", _0.stuck, " is the first whose dependency can no longer be met"))]
    Dependency(Unmet),
    #[display("{}", _0.never_met())]
    DependencyNeverSatisfied(Unmet),
    #[display(
        "{term} names a job that never existed, was deleted or has expired, so its result is unknown; check the id"
    )]
    DependencyUnknown { term: Name },
    #[display("depends on itself, through job {through}; submit it without that dependency")]
    DependencyCycle { through: JobId },

    #[display("{kind} {name} does not exist; check the name, or ask an administrator to create it")]
    Missing { kind: Kind, name: Name },
    #[display("there is no default partition; name one, or ask an administrator to mark one as the default")]
    NoDefaultPartition,
    #[display("no account lists namespace {user}; ask an administrator to add it to one")]
    NoAccount { user: Name },
    #[display("namespace {user} may charge several accounts and none is the default; name one in spec.account")]
    AmbiguousAccount { user: Name },
    #[display("it names no image and partition {partition} has no default; set spec.image")]
    NoImage { partition: Name },

    #[display("{kind} {name} is not open to namespace {user}; {ASK_FOR_ACCESS}")]
    UserNotAllowed { kind: Kind, name: Name, user: Name },
    #[display("{kind} {name} is open only to some Unix groups, and namespace {user} is in none; {ASK_FOR_ACCESS}")]
    GroupNotAllowed { kind: Kind, name: Name, user: Name },
    #[display("namespace {user} may not charge account {account} in partition {partition}; {ASK_FOR_ACCESS}")]
    PartitionNotAllowed { partition: Name, account: Name, user: Name },
    #[display("{kind} {name} is not open to account {account}; {ASK_FOR_ACCESS}")]
    AccountNotAllowed { kind: Kind, name: Name, account: Name },
    /// Each of the user's accounts is shut out by one of the `barriers`; the default or first, by one of this kind.
    #[display(
        "none of the accounts of namespace {user} may use {}; {ASK_FOR_ACCESS}",
        barriers.iter().map(|(kind, name)| format!("{kind} {name}")).join(" with ")
    )]
    NoAccountAllowed { kind: Kind, barriers: Arc<[(Kind, Name)]>, user: Name },
    #[display(
        "reservation {reservation} is for maintenance, and nobody can run in it; submit it without the reservation"
    )]
    Maintenance { reservation: Name },
    #[display("partition {partition} {}", match qos {
        Some(qos) => format!("does not allow QOS {qos}; use another QOS or partition"),
        None => "takes only jobs with a QOS that it lists; name one in spec.qos".into(),
    })]
    QosNotAllowed { partition: Name, qos: Option<Name> },
    #[display("partition {partition} is down; wait for an administrator to bring it up, or use another")]
    PartitionDown { partition: Name },
    #[display("partition {partition} is draining and takes no new jobs; use another")]
    PartitionDraining { partition: Name },
    #[display("{_0}")]
    Limit(ExceededLimit),

    #[display("the cluster has no licence {name}; scontrol show licenses lists those that it has")]
    UnknownLicense { name: Name },
    #[display("needs {asked} of licence {name}, but the cluster has {total}; ask for fewer")]
    TooFewLicenses { name: Name, asked: u32, total: u32 },
    #[display(
        "needs {asked} of licence {name}, which other jobs hold or are booked to take; \
         it can start when enough are free for its whole time limit"
    )]
    Licenses { name: Name, asked: u32 },

    #[display("the budget of account {account} opens at {start}; wait, or use another account")]
    AccountNotStarted { account: Name, start: Instant },
    #[display("account {account} expired at {end}; use another, or ask an administrator to extend it")]
    AccountExpired { account: Name, end: Instant },
    #[display("{}; use another, or {}", _0.is_spent(), _0.remedy())]
    BudgetSpent(Arc<Payer>),
    #[display("{} until it is renewed at {at}; wait, use another account, or {}", payer.is_spent(), payer.remedy())]
    BudgetAwaitsRenewal { payer: Arc<Payer>, at: Instant },
    #[display("{_0}")]
    BudgetShort(Arc<Shortage>),

    #[display("waits for reservation {reservation} to begin at {start}; {NO_ACTION}")]
    ReservationAhead { reservation: Name, start: Instant },
    #[display(
        "cannot finish inside reservation {reservation}, which ends at {end}; lower its time limit, \
         or submit it without the reservation"
    )]
    ReservationTooShort { reservation: Name, end: Instant },
    #[display(
        "cannot run to its limit between the occurrences of reservation {reservation}, which repeats; lower its \
         time limit, or use other nodes"
    )]
    NeverFree { reservation: Name },
    /// It would run into a reservation that is not its own.
    NodesReserved(Arc<Reserved>),

    #[display("needs {need}, but {}", misfit.sentence(partition))]
    Unfit { partition: Name, need: Need, misfit: Misfit },
    /// It is next in its partition.
    #[display(
        "needs {need}; {}; {TRY_WHY}",
        release.map_or("waits for running jobs to end".into(), |release| release.to_string())
    )]
    Resources { need: Need, release: Option<Release> },
    #[display("needs {need}; other jobs go first{}; {TRY_WHY}", optional(", and ", *release, ""))]
    Priority { need: Need, release: Option<Release> },
    /// It could start sooner with its parts further apart.
    #[display(
        "needs {need}; it waits for {} that are close together, until {until} at the latest; {NO_ACTION}",
        if *network { "nodes" } else { "CPUs, memory and GPUs" }
    )]
    Locality { need: Need, network: bool, until: Instant },
    #[display("needs {need}; job {victim} is being preempted for it, and it starts when the room is free")]
    Preempting { need: Need, victim: JobId },
}
