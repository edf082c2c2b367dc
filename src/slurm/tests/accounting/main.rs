//! sacct, sstat and the import of a Slurm cluster's past jobs.

mod cluster;
mod import;
mod merged;
mod recorded;
