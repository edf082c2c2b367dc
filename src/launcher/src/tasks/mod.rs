//! A task's process and its streams.
//!
//! Each task starts as a copy of the launcher, which [`exec`] turns into the user's program. [`input`] hands it what
//! `srun` reads, and a [`relay`] copies what it prints to the [`output`] logs and to a [`tap`]. [`processes`] reaches
//! every process in the pod, orphans included. One that is [`served`] has its streams on a connection instead.

pub mod exec;
pub mod input;
pub mod output;
pub mod processes;
mod prolog;
pub mod relay;
pub mod served;
pub mod tap;
