//! The scheduling core: a [`Snapshot`] goes in and a [`Plan`] comes out, with no clock and no I/O.

pub mod model;
pub mod reason;

pub use model::*;
pub use reason::Reason;
