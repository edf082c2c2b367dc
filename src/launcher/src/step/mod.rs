//! The launchers' side of `srun`.
//!
//! `srun` asks the head's [`Allocator`] for CPUs and GPUs, and holds them as long as that connection. It then calls
//! each of the step's nodes, whose launcher hands the connection to a new process, the [`keeper`] of those tasks.
//! So a step's output never holds up the job's own messages, and a step ends when its `srun` does.

mod allocator;
mod input;
pub mod keeper;
pub mod ledger;
#[cfg(test)]
mod ledger_tests;
mod spread;
pub mod wire;

pub use allocator::Allocator;
