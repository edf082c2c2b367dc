//! Slurm's text formats, parsed and printed with no I/O.

pub mod array;
pub mod binding;
pub mod bytes;
pub mod constraint;
pub mod counts;
pub mod dependency;
pub mod distribution;
pub mod file_pattern;
pub mod hostlist;
pub mod import;
mod index_set;
pub mod interactive;
pub mod limits;
pub mod memory;
pub mod options;
mod pasted;
pub mod query;
pub mod sbatch;
pub mod script;
pub mod signal;
mod text;
pub mod time;
pub mod tres;
pub mod variables;

pub use index_set::IndexSet;
