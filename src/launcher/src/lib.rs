//! The first process of every job pod. This library is what the controller and the `hpcq` command share with it.

pub mod attendance;
pub mod inheritance;
pub mod link;
pub mod packing;
pub mod payload;
pub mod protocol;
pub mod signals;
pub mod terminal;
