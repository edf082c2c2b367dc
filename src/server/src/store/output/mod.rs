//! Each pod's log, in compressed chunks.
//!
//! An attempt has a cap on printed bytes. Its first half is the head, which stays. Past the cap the oldest other chunks
//! go, so the end stays too. Users, and all together, have quotas on stored bytes, past which whole outputs go.
//! An output's row outlives its chunks, so that a reader is told what is missing and why.

mod limits;
mod read;
pub(super) mod rows;
mod write;

pub(super) use self::limits::remove_before;
pub use self::limits::{enforce_quotas, size};
pub use self::read::{Progress, list, progress, read};
pub use self::write::{append, append_line, finish, give_up};
