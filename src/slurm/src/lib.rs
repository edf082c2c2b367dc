//! Slurm's text formats, parsed and printed with no I/O.

pub mod constraint;
pub mod dependency;
pub mod time;

/// Indexes of array tasks.
pub type IndexSet = range_set_blaze::RangeSetBlaze<u32>;
