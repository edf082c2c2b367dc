//! The first process of every job pod. The controller uses only [`protocol`].

pub mod protocol;
