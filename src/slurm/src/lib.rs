//! Slurm's text formats, parsed and printed with no I/O.

pub mod file_pattern;
pub mod import;
pub mod interactive;
pub mod options;
mod pasted;
pub mod query;
pub mod sbatch;
pub mod script;
pub mod tres;
pub mod variables;
