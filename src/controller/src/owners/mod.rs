//! The parts of the leader's model. Each owns one concern, keeps its state private, and posts its own writes.
//!
//! An owner may use only those before it: nodes, jobs, attempts, hooks, accounting, users, policies, the history, the
//! reporter. Work that
//! joins several of them is a step of the cycle, in `state`.
//!
//! No owner repeats a failed write as it was. It remembers what the API server has, and works out the difference again.

mod accounting;
mod attempts;
mod context;
mod history;
mod hooks;
mod jobs;
mod nodes;
mod planner;
mod policies;
mod reporter;
#[cfg(test)]
pub(crate) mod testing;
mod users;

pub use accounting::Ledgers;
pub use attempts::Attempts;
pub use context::Context;
pub use history::History;
pub use hooks::Hooks;
pub use jobs::{JobIds, Jobs, endings};
pub use nodes::Nodes;
pub use planner::{Planner, leave_out};
pub use policies::{Policies, account_status};
pub use reporter::Reporter;
pub use users::Users;
