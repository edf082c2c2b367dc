//! What the container's cgroup counts, on version 2 or 1. A container sees its own cgroup as the root.

use std::fs;

use super::counters::field;
use crate::paths::Paths;

pub struct Memory {
    /// Anonymous and shared memory, which the kernel cannot drop as it does cached files.
    pub needed_bytes: u64,
    /// That, and the files that processes have mapped. Pages that several of them share count once.
    pub resident_bytes: u64,
}

fn read(paths: &Paths, name: &str) -> Option<String> {
    fs::read_to_string(paths.path("/sys/fs/cgroup").join(name)).ok()
}

/// A file of version 2. The node's own root has these too, but no limit on memory.
fn read_unified(paths: &Paths, name: &str) -> Option<String> {
    paths.path("/sys/fs/cgroup/memory.max").exists().then(|| read(paths, name))?
}

pub fn memory(paths: &Paths) -> Option<Memory> {
    let (text, names) = match read_unified(paths, "memory.stat") {
        Some(text) => (text, ["anon", "shmem", "file_mapped"]),
        None => (read(paths, "memory/memory.stat")?, ["total_rss", "total_shmem", "total_mapped_file"]),
    };
    let [anonymous, shared, mapped] = names.map(|name| field(&text, name));
    let needed_bytes = anonymous?.saturating_add(shared.unwrap_or(0));
    Some(Memory { needed_bytes, resident_bytes: needed_bytes.saturating_add(mapped.unwrap_or(0)) })
}

pub fn cpu_microseconds(paths: &Paths) -> Option<u64> {
    match read_unified(paths, "cpu.stat") {
        Some(text) => field(&text, "usage_usec"),
        None => Some(read(paths, "cpuacct/cpuacct.usage")?.trim().parse::<u64>().ok()? / 1000),
    }
}
