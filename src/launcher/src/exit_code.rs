//! The exit codes that the launcher gives. As in a shell, a signal counts as 128 plus its number.

use rustix::process::Signal;

/// The launcher, not the user's program, is what failed.
pub const LAUNCHER_FAILED: i32 = 1;
pub const CANNOT_RUN: i32 = 126;
pub const NOT_FOUND: i32 = 127;
pub const HUNG_UP: i32 = 128 + Signal::HUP.as_raw();
pub const KILLED: i32 = 128 + Signal::KILL.as_raw();
pub const TERMINATED: i32 = 128 + Signal::TERM.as_raw();
/// Slurm's own, which its accounting shows as `0:125`.
pub const OUT_OF_MEMORY: i32 = 128 + 125;
