//! The values that every part of hpcq speaks of. It uses no other crate of ours, no Kubernetes, no clock and no I/O.
//!
//! Start with `units` (ids, times and charges), then `job` (what a user asks for), `policy` (partitions, QOSes and
//! accounts), [`policy_limits`] and `attempt` (what a job was given). Each other public module reads and prints one of
//! Slurm's small languages.

pub mod array;
mod attempt;
pub mod binding;
mod budget;
pub mod bytes;
mod calendar;
pub mod constraint;
pub mod counts;
mod days;
pub mod dependency;
pub mod distribution;
pub mod hostlist;
mod index_set;
mod job;
mod labels;
mod layout;
pub mod licenses;
pub mod limits;
pub mod memory;
mod node_rules;
mod policy;
pub mod policy_limits;
mod reservation;
mod resources;
mod settings;
pub mod signal;
pub mod text;
pub mod time;
mod units;
mod usage;
mod usage_upkeep;

pub use attempt::*;
pub use budget::*;
pub use days::*;
pub use hostlist::HostList;
pub use index_set::IndexSet;
pub use job::*;
pub use labels::*;
pub use layout::*;
pub use licenses::Licenses;
pub use node_rules::*;
pub use policy::*;
pub use policy_limits::{Amounts, GroupLimits, JobLimits};
pub use reservation::*;
pub use resources::*;
pub use settings::*;
pub use units::*;
pub use usage::*;
