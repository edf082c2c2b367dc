//! Command-line options, read as Slurm reads them.
//!
//! - [`table`] has a [`Definition`] of every option of sbatch, srun and salloc, and [`commands`] takes each command's
//!   [`Syntax`] from it.
//! - `getopt` reads one word by a syntax, and [`scan`] a command line or a script's directives, into [`Setting`]s.
//!   `older` has the spellings of earlier releases.
//! - A setting's [`Value`] is read by a grammar in [`values`], `job`, `size`, `gres` or, where a step's differs, `step`.
//! - [`Settings`] lays settings over one another, and the later wins. [`defined_options`] prints them.

pub(crate) mod begin;
pub mod commands;
mod context;
mod defined;
pub(crate) mod definition;
pub(crate) mod getopt;
pub(crate) mod gres;
mod job;
mod older;
mod problem;
mod scan;
mod setting;
mod size;
mod step;
pub mod table;
mod value;
pub mod values;

pub use self::context::{Context, TOO_LARGE};
pub use self::defined::defined_options;
pub use self::definition::{Argument, Definition, Effect, InJob, Syntax};
pub use self::problem::{BadValue, Error, Origin, Warning};
pub use self::scan::{Scanned, Word, scan};
pub use self::setting::{Setting, Settings};
pub use self::step::MPI_TYPES;
pub use self::value::{Nodes, Value};
