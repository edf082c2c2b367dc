//! Notices when the kernel kills one of the container's processes for lack of memory.
//!
//! On cgroup v1 the rest live on, and the job would hang or seem to succeed.

use std::fs;
use std::path::PathBuf;

use crate::places::Places;

/// On cgroup v2 and v1. A container sees its own cgroup as the root.
const COUNTER_FILES: [&str; 2] = ["/sys/fs/cgroup/memory.events", "/sys/fs/cgroup/memory/memory.oom_control"];

pub struct KillWatch {
    file: Option<PathBuf>,
    seen: u64,
}

impl KillWatch {
    pub fn new(places: &Places) -> Self {
        let file = COUNTER_FILES.iter().map(|file| places.path(file)).find(|file| file.exists());
        let mut watch = Self { file, seen: 0 };
        watch.has_risen();
        watch
    }

    /// Since the last call.
    pub fn has_risen(&mut self) -> bool {
        let before = self.seen;
        self.seen = self.read().unwrap_or(before);
        self.seen > before
    }

    fn read(&self) -> Option<u64> {
        let text = fs::read_to_string(self.file.as_ref()?).ok()?;
        text.lines().find_map(|line| line.strip_prefix("oom_kill "))?.parse().ok()
    }
}
