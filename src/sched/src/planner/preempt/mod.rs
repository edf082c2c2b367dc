//! Preemption. `find` says which attempts a job may preempt, `search` chooses among them, and `eviction` lets go of
//! those that turn out not to be needed.

mod eviction;
mod find;
mod search;

pub use eviction::Eviction;
pub use find::{find_eviction, outranks_any};
