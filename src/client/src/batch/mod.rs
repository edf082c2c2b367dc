//! `sbatch`, `scrontab` and `convert`, and the steps from a command line to a stored job that `srun` and `salloc` share with them.

pub mod admission;
pub mod convert;
mod crontab;
pub mod named_cluster;
pub mod payload;
pub mod prepare;
mod rights;
pub mod sbatch;
pub mod scrontab;
