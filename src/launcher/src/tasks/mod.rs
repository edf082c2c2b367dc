//! A task's process and its streams.
//!
//! Each task starts as a copy of the launcher, which [`exec`] turns into the user's program. [`input`] hands it what
//! `srun` reads, and a [`relay`] copies what it prints to the [`output`] logs. [`processes`] reaches every process in
//! the pod, orphans included.

pub mod exec;
pub mod input;
pub mod output;
pub mod processes;
mod prolog;
pub mod relay;
