//! What administrators' objects mean for a job: who may run what, within which limits, and in what order.
//!
//! The `router` resolves a request into one `route` for each partition, and checks `access`. The other modules each hold
//! one kind of rule. What a job costs is in [`crate::billing`].

mod access;
mod association;
mod balance;
mod brevity;
mod budget;
mod fair_tree;
pub mod gpu_types;
mod group_limits;
mod job_limits;
mod magnetic;
mod over_share;
mod prefer;
mod priority;
mod route;
mod router;
mod sizing;
mod spending;

pub use association::Association;
pub use balance::{Balance, Statement, balances, statements};
pub use budget::Budgets;
pub use fair_tree::{FairShare, fair_tree};
pub use group_limits::{Group, GroupKey, GroupUsage, Membership};
pub use job_limits::Limits;
pub use over_share::{Competitors, Fairness};
pub use priority::{JobFactors, Priorities, QueueKey};
pub use route::{Choice, Obstacle, Route};
pub use router::{Router, RoutesId};
pub use spending::{Standing, accounts_above};
