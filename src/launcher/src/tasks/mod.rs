//! Starts processes, signals and reaps them, and copies their output.
//!
//! [`Tasks`] starts each as a copy of the launcher, which [`exec`] turns into the user's program. A [`relay`] copies
//! what it prints to the [`output`] logs. [`processes`] reaches every process in the pod, orphans included.

pub mod exec;
pub mod output;
pub mod processes;
pub mod relay;
mod running;

pub use self::running::{FILES_PER_TASK, TaskCommand, Tasks};
