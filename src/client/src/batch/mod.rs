//! `sbatch` and `convert`, and the steps from a command line to a stored job that `srun` and `salloc` share with them.

pub mod admission;
pub mod convert;
pub mod named_cluster;
pub mod payload;
pub mod prepare;
pub mod sbatch;
