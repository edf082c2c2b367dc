//! Steps inside a job.
