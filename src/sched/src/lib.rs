//! The scheduling core: a [`Snapshot`] goes in and a [`Plan`] comes out, with no clock and no I/O.

pub mod check;
pub mod model;
pub mod reason;

pub use check::{Violation, check};
pub use model::*;
pub use reason::Reason;
