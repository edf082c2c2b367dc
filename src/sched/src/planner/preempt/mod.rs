//! Preemption. `find` says which attempts a job may preempt, `search` chooses among them, and `spare` lets go of those
//! that turn out not to be needed.

mod eviction;
mod find;
mod search;
mod spare;

pub use eviction::{Evicted, Eviction};
pub use find::{find_eviction, outranks_any, preemptibility};
pub use spare::makes_earlier_victim_needless;
