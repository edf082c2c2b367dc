//! What the kernel counts for a process.

use serde::{Deserialize, Serialize};

/// Of a process and the descendants that it has reaped, or of several such.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Counters {
    pub user_microseconds: u64,
    pub system_microseconds: u64,
    pub major_faults: u64,
    /// Through any call such as `read`, from a cache or a pipe too, as Slurm counts.
    pub read_bytes: u64,
    pub written_bytes: u64,
}

impl Counters {
    pub fn cpu_microseconds(&self) -> u64 {
        self.user_microseconds.saturating_add(self.system_microseconds)
    }

    pub fn and(self, other: Self) -> Self {
        self.join(other, u64::saturating_add)
    }

    /// Of two readings of the same processes, either of which may have missed some.
    pub fn or_more(self, other: Self) -> Self {
        self.join(other, u64::max)
    }

    fn join(self, other: Self, join: fn(u64, u64) -> u64) -> Self {
        Self {
            user_microseconds: join(self.user_microseconds, other.user_microseconds),
            system_microseconds: join(self.system_microseconds, other.system_microseconds),
            major_faults: join(self.major_faults, other.major_faults),
            read_bytes: join(self.read_bytes, other.read_bytes),
            written_bytes: join(self.written_bytes, other.written_bytes),
        }
    }
}

/// The number after a name, in a file of lines such as `anon 4096` or `VmHWM: 4 kB`.
pub fn field(text: &str, name: &str) -> Option<u64> {
    let mut values = text.lines().filter_map(|line| line.strip_prefix(name));
    values.find(|rest| rest.starts_with([' ', '\t']))?.split_whitespace().next()?.parse().ok()
}
