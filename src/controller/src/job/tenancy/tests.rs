//! Mounts, and where they let a job run.
