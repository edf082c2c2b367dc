//! Slurm's keys, and the fields of hpcq's objects that they stand for. `hpcq import`, `sacctmgr` and `scontrol` all
//! set fields through here, so a key means the same in a file and on a command line.
//!
//! Start at `table`, which lists the keys. `form`, `tres`, `partition` and `reservation` read their values, and
//! `association` puts a user's terms in an Account. What a key cannot become goes into `notes`.

pub(crate) mod association;
pub(crate) mod form;
pub(crate) mod names;
pub(crate) mod notes;
pub(crate) mod objects;
pub(crate) mod partition;
pub(crate) mod record;
pub(crate) mod reservation;
pub(crate) mod spec;
pub(crate) mod table;
mod tres;
