//! Slurm's text, in and out: options, batch scripts, the listings of squeue and its kin, and `slurm.conf`.
//!
//! Nothing here does I/O, reads a clock or knows Kubernetes' types. Callers pass in the variables, the time and a way
//! to read files, so the launcher can use this crate, and its tests need no cluster.
//!
//! To follow a job from the command line, read in this order:
//!
//! 1. [`options`]: the one table of options of sbatch, srun and salloc, and how words are read by it.
//! 2. [`variables`] and `script`: the other places that options come from.
//! 3. [`request`] and [`export`]: from options to a typed spec, and to the variables that the job gets.
//! 4. The commands: [`sbatch`] and [`scrontab`], [`interactive`] for salloc and srun outside a job, and [`in_job`] for srun inside one.
//!
//! The rest stands alone: [`query`] has the commands that show and change the queue, [`import`] turns a Slurm cluster's
//! configuration into manifests, [`edit`] has the commands that change those, and [`file_pattern`] fills in names such as
//! `%x-%j.out`. `keys` is the table of Slurm's keys that `import` and `edit` share.

pub mod edit;
pub mod export;
pub mod file_pattern;
pub mod import;
pub mod in_job;
pub mod interactive;
mod keys;
pub mod options;
mod pasted;
pub mod query;
pub mod request;
pub mod sbatch;
mod script;
pub mod scrontab;
mod submit_line;
pub mod variables;

pub use self::submit_line::submit_line;

/// What `--version` prints. Tools read the second or the last word to learn which options they may use.
pub const VERSION: &str = "slurm 26.05.5\n";
