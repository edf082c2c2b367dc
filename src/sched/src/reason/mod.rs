//! Why a job waits or is refused.
//!
//! A reason is written to status whenever it changes, so it holds nothing that moves with the clock or the queue.

mod code;
mod kinds;
mod misfit;
mod misfit_sentence;
mod sentence;
mod words;

use std::sync::Arc;

use hpcq_types::{Charge, Instant, JobId, Name, Rate};
pub use kinds::*;
pub use misfit::*;
pub(crate) use words::{count, some_of};

/// Names are the ones that users type: the Slurm name, where an object has one.
#[derive(Clone, Debug, PartialEq)]
pub enum Reason {
    Held,
    BeginTime {
        at: Instant,
    },
    /// The pause after a start that failed.
    Retry {
        at: Instant,
    },
    /// Its last attempt is still stopping.
    Cleaning,
    /// An allowance that it shares is kept for a job that has waited very long.
    BehindStarving {
        job: JobId,
    },
    ArrayThrottle {
        limit: u32,
    },

    Dependency(Unmet),
    DependencyNeverSatisfied(Unmet),
    DependencyUnknown {
        term: Name,
    },
    DependencyCycle {
        through: JobId,
    },

    Missing {
        kind: Kind,
        name: Name,
    },
    NoDefaultPartition,
    NoAccount {
        user: Name,
    },
    AmbiguousAccount {
        user: Name,
    },
    NoImage {
        partition: Name,
    },

    UserNotAllowed {
        kind: Kind,
        name: Name,
        user: Name,
    },
    AccountNotAllowed {
        kind: Kind,
        name: Name,
        account: Name,
    },
    /// Each of the user's accounts is shut out by one of the `barriers`; the default or first, by one of this kind.
    NoAccountAllowed {
        kind: Kind,
        barriers: Arc<[(Kind, Name)]>,
        user: Name,
    },
    /// The reservation that it names lists nobody.
    Maintenance {
        reservation: Name,
    },
    QosNotAllowed {
        partition: Name,
        qos: Option<Name>,
    },
    PartitionDown {
        partition: Name,
    },
    PartitionDraining {
        partition: Name,
    },
    Limit(Breach),

    AccountNotStarted {
        account: Name,
        start: Instant,
    },
    AccountExpired {
        account: Name,
        end: Instant,
    },
    BudgetSpent {
        account: Name,
    },
    BudgetShort {
        account: Name,
        rate: Rate,
        cost: Charge,
        /// There would be enough if no other job of the account were running.
        committed: bool,
    },

    /// The reservation that it names is yet to begin.
    ReservationAhead {
        reservation: Name,
        start: Instant,
    },
    /// It cannot finish inside the reservation that it names.
    ReservationTooShort {
        reservation: Name,
        end: Instant,
    },
    /// It would run into a reservation that is not its own.
    NodesReserved(Arc<Reserved>),

    Unfit {
        partition: Name,
        need: Need,
        misfit: Misfit,
    },
    /// It is next in its partition.
    Resources {
        need: Need,
        release: Option<Release>,
    },
    /// Other jobs go first.
    Priority {
        need: Need,
        release: Option<Release>,
    },
    /// It could start sooner with its parts further apart, and will not wait past `until`.
    Locality {
        need: Need,
        network: bool,
        until: Instant,
    },
    Preempting {
        need: Need,
        victim: JobId,
    },
}
