//! Puts the model in the terms of Slurm's commands, for the queue API and for the history.

pub mod billing;
pub mod entry;
mod job;
pub mod licenses;
pub mod names;
pub mod node;
pub mod parts;
pub mod placement;
pub mod site;
pub mod sizes;
mod waiting_tasks;

pub use job::{JobCopy, job};
