//! The library's modules. Every other folder belongs to the binary.

pub mod channel;
pub mod inheritance;
pub mod link;
pub mod signals;
pub mod terminal;
