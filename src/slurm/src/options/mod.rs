//! Command-line options, read as Slurm reads them.
//!
//! - [`table`] has a [`Definition`] of every option of sbatch, srun and salloc, and [`values`] their values' grammar.
//! - [`commands`] takes each command's [`Syntax`] from that table.
//! - `getopt` reads one word by a syntax, and [`scan`] a command line or a script's directives, into [`Setting`]s.
//! - [`Settings`] lays those over one another, and the later wins. `sbatch` decides their order, in `submission`.

pub(crate) mod begin;
pub mod commands;
mod context;
pub(crate) mod definition;
pub(crate) mod getopt;
pub(crate) mod gres;
mod problem;
mod scan;
mod setting;
mod syntax;
pub mod table;
pub mod tres;
pub mod values;

pub use self::context::Context;
pub use self::definition::{Argument, Definition, Effect, InJob};
pub use self::getopt::Occurrence;
pub use self::problem::{BadValue, Error, Origin, Warning};
pub use self::scan::{Scanned, Word, scan};
pub use self::setting::{Setting, Settings};
pub use self::syntax::Syntax;
