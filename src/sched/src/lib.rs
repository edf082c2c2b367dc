//! The scheduling core: a [`Snapshot`] goes in and a [`Plan`] comes out, with no clock and no I/O.

pub mod check;
mod cluster;
mod dependency;
mod explain;
mod lint;
pub mod model;
mod planner;
mod policy;
pub mod reason;
mod seat;
mod shape;
#[cfg(feature = "testing")]
pub mod testing;

pub use check::{Violation, check};
pub use cluster::{Hardware, PartitionSize, partition_size};
pub use explain::{Explanation, explain};
pub use hpcq_kubelet as kubelet;
pub use lint::{Concern, lint};
pub use model::*;
pub use planner::{plan, plan_with_ranks};
pub use policy::{Balance, Catalog, FairShare, balances, fair_tree};
pub use reason::Reason;
pub use seat::{Machine, is_aligned};
