//! Keeps the history of jobs, and their output.
