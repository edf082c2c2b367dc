//! What a user's commands share with the launcher. The launcher itself is this package's binary: start at `main.rs`.
//!
//! - [`link`] frames messages, and [`channel`] adds streams and heartbeats for `srun` and `salloc` outside a job.
//! - [`signals`], [`terminal`] and [`inheritance`] deal with the calling process's signals, terminal, umask and limits.
//! - [`broadcast`] opens the files of `sbcast`, and [`srun_hooks`] runs the programs around a step.
//!
//! They touch only the calling process, and the files and connections that they are given.

mod common;

pub use self::common::{broadcast, channel, inheritance, link, signals, srun_hooks, terminal};
