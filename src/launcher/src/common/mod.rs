//! The library's modules. Every other folder belongs to the binary.

pub mod broadcast;
pub mod channel;
pub mod inheritance;
pub mod link;
pub mod signals;
pub mod srun_hooks;
pub mod terminal;
