//! Replays a workload through the production planner.
//!
//! The simulator plays the controller and the cluster: it keeps a snapshot up to date, applies each plan, and jumps to
//! the next event. True run times stay here, so the planner knows only what it would know in production.

mod attempts;
mod dependents;
mod events;
mod hooks;
mod never_starts;
mod record;
mod state;
mod summary;

pub use events::{Cycle, simulate, simulate_with};
pub use record::{Ending, Fate, Record, Replay, Run};
pub use state::Submission;
pub(crate) use state::one_task;
pub use summary::{Summary, Waits};
