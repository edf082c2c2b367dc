//! Slurm's text formats, parsed and printed with no I/O.

pub mod array;
pub mod binding;
pub mod constraint;
pub mod counts;
pub mod dependency;
pub mod distribution;
pub mod hostlist;
pub mod import;
pub mod interactive;
pub mod memory;
pub mod options;
mod pasted;
pub mod query;
pub mod sbatch;
pub mod script;
pub mod signal;
mod text;
pub mod time;

/// Indexes of array tasks.
pub type IndexSet = range_set_blaze::RangeSetBlaze<u32>;
