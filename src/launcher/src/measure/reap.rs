//! Collects the children that have ended, with what the kernel counted for each.

use std::os::unix::process::ExitStatusExt;
use std::process::{self, ExitStatus};

use rustix::process::{WaitId, WaitIdOptions, waitid};
use serde::{Deserialize, Serialize};

use super::counters::Counters;
use super::procfs;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Exit {
    pub pid: u32,
    /// A signal counts as 128 plus its number.
    pub code: i32,
    pub is_by_signal: bool,
    pub counters: Counters,
    /// The largest among it and the descendants that it reaped.
    pub peak_resident_bytes: u64,
}

/// Returns whether any process is left.
pub fn all(mut ended: impl FnMut(Exit)) -> bool {
    loop {
        match waitid(WaitId::All, WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT) {
            Ok(Some(_)) if let Some(exit) = one() => ended(exit),
            Ok(_) => return true,
            Err(_) => return false,
        }
    }
}

/// Only root may read an ended process's transfers. But the kernel adds them to its parent's when it is reaped.
fn one() -> Option<Exit> {
    let (before, cost) = procfs::transfers(process::id());
    let (pid, status, usage) = wait()?;
    let (after, _) = procfs::transfers(process::id());
    let whole = |number: i64| u64::try_from(number).unwrap_or(0);
    let microseconds = |time: libc::timeval| whole(time.tv_sec) * 1_000_000 + whole(time.tv_usec);
    Some(Exit {
        pid,
        code: status.code().unwrap_or(128 + status.signal().unwrap_or(0)),
        is_by_signal: status.signal().is_some(),
        counters: Counters {
            user_microseconds: microseconds(usage.ru_utime),
            system_microseconds: microseconds(usage.ru_stime),
            major_faults: whole(usage.ru_majflt),
            read_bytes: after.read_bytes.saturating_sub(before.read_bytes + cost),
            written_bytes: after.written_bytes.saturating_sub(before.written_bytes),
        },
        peak_resident_bytes: whole(usage.ru_maxrss) * 1024,
    })
}

/// `wait4`, which neither the standard library nor rustix offers.
#[allow(unsafe_code)]
fn wait() -> Option<(u32, ExitStatus, libc::rusage)> {
    let mut status = 0;
    // SAFETY: `rusage` holds only integers, so zeros are valid, and the call writes only to these two variables.
    let (pid, usage) = unsafe {
        let mut usage = std::mem::zeroed();
        (libc::wait4(-1, &raw mut status, libc::WNOHANG, &raw mut usage), usage)
    };
    Some((u32::try_from(pid).ok().filter(|pid| *pid > 0)?, ExitStatus::from_raw(status), usage))
}
