//! The first process of every job pod. This library is what a user's commands share with it.

pub mod channel;
pub mod inheritance;
pub mod link;
pub mod signals;
pub mod terminal;
