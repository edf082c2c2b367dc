//! What a user's commands do. It talks to the API server and the queue API, and holds no controller and no planner.
//!
//! Start at [`command`], which lists the subcommands. `batch` turns a command line and a script into a stored job,
//! `interactive` is `srun` and `salloc`, and `queue` shows and changes jobs. Slurm's text is read and written by
//! `hpcq_slurm`; this crate adds the I/O.

mod batch;
pub mod cluster;
pub mod command;
mod completions;
pub mod console;
pub mod extend;
mod help;
mod inside;
mod interactive;
pub mod queue;
pub mod runtime;
pub mod signature;
mod topology;
mod why;
