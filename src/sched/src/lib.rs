//! The scheduler's decisions: a [`Snapshot`] goes in and a [`Plan`] comes out.
//!
//! It reads no clock, does no I/O and knows nothing of the Kubernetes API, so one snapshot always gives one plan.
//!
//! Read [`model`] for the input and the output, and then `planner`, whose first page is the whole cycle. The modules
//! are layers, and each uses only those below it in this table.
//!
//! | Module | Its job |
//! |---|---|
//! | `explain`, `lint` | Advice for a job that waits; likely mistakes in policy |
//! | [`mod@check`] | Judges a plan, with no logic in common with the planner |
//! | `planner` | Admission, queue order, starts, backfill, bookings and preemption |
//! | `policy`, `dependency` | Access, limits, budgets, priority and fair share; dependencies between jobs |
//! | `reserve` | Chooses the nodes of a reservation that gives only a count |
//! | `shape` | A job's size, and its choice of nodes |
//! | `billing` | What a job costs |
//! | `cluster` | What is free on each node, and when |
//! | `assign` | Which CPUs, memory and GPUs a job gets inside a node |
//! | `catalog` | Finds partitions, QOSes, accounts and reservations by name |
//! | [`model`], [`reason`] | The snapshot and the plan; why a job waits, as a code and a sentence |
//!
//! The tests here are single scenarios, written with `testing`. `hpcq-sim` has those that replay random workloads.

mod assign;
mod billing;
mod catalog;
pub mod check;
mod cluster;
mod dependency;
mod explain;
mod lint;
pub mod model;
mod number;
mod planner;
mod policy;
pub mod reason;
mod reserve;
mod shape;
#[cfg(feature = "testing")]
pub mod testing;

pub use assign::{Machine, is_aligned};
pub use catalog::{Catalog, find};
pub use check::{Violation, check};
pub use cluster::{Hardware, PartitionSize, covers, partition_size};
pub use explain::{Explanation, explain};
pub use hpcq_kubelet as kubelet;
pub use lint::{Concern, lint};
pub use model::*;
pub use planner::{plan, plan_first_fit};
pub use policy::{
    Association, Balance, FairShare, Standing, Statement, accounts_above, balances, fair_tree, statements,
};
pub use reason::Reason;
pub use reserve::choose_reserved_nodes;
