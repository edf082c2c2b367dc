//! Records in the schema of Slurm's data parser. Every key that Slurm prints is there. What hpcq lacks is empty or unset.

pub mod cluster;
pub mod config;
pub mod job;
pub mod policy;
pub mod step;
pub mod values;
