//! A process's memory: how much it has, where, and what happens when the container's runs out.
//!
//! The kernel then kills one process. As in Slurm the others go on, so the launcher must not be the victim, and must remember the kill.

use std::path::PathBuf;
use std::{fs, io};

use rustix::process::Pid;

use crate::paths::Paths;

/// On cgroup v2 and v1. A container sees its own cgroup as the root.
const COUNTER_FILES: [&str; 2] = ["/sys/fs/cgroup/memory.events", "/sys/fs/cgroup/memory/memory.oom_control"];
const GROUP_FILE: &str = "/sys/fs/cgroup/memory.oom.group";
const SCORE_FILE: &str = "/proc/self/oom_score_adj";
const HIGHEST_SCORE: i32 = 1000;
/// How much larger each task is made to look to the kernel, which kills the largest. The launcher is smaller than this.
const LEAD_MEBIBYTES: u64 = 64;

/// The `oom_score_adj` that makes each of the job's processes a likelier victim than this one.
///
/// A point counts as a thousandth of the memory limit. The lead is no larger than needed, since the same score decides
/// among all of a node's pods when the node itself runs out.
pub fn score_for_tasks(memory_mebibytes: u64) -> Option<i32> {
    let own: i32 = fs::read_to_string(SCORE_FILE).ok()?.trim().parse().ok()?;
    let lead = (LEAD_MEBIBYTES * 1000).checked_div(memory_mebibytes)?.clamp(1, 1000) as i32;
    Some(HIGHEST_SCORE.min(own + lead))
}

/// Whether the kernel would kill all of the container's processes together, as the kubelet has it do on cgroup v2.
pub fn kills_all_together(paths: &Paths) -> bool {
    fs::read_to_string(paths.path(GROUP_FILE)).is_ok_and(|flag| flag.trim() == "1")
}

/// Sets this process's `oom_score_adj`, which any process may raise. A sandbox may lack the file.
pub fn set_score(score: i32) {
    let _ = fs::write(SCORE_FILE, score.to_string());
}

/// Follows the kernel's count of the container's processes that it killed.
pub struct OomKills {
    file: Option<PathBuf>,
    seen: u64,
}

impl OomKills {
    pub fn new(paths: &Paths) -> Self {
        let file = COUNTER_FILES.iter().map(|file| paths.path(file)).find(|file| file.exists());
        let mut watch = Self { file, seen: 0 };
        watch.new_kills();
        watch
    }

    /// Since the last call.
    pub fn new_kills(&mut self) -> u64 {
        let before = self.seen;
        let text = self.file.as_ref().and_then(|file| fs::read_to_string(file).ok()).unwrap_or_default();
        self.seen = text.lines().find_map(|line| line.strip_prefix("oom_kill ")?.parse().ok()).unwrap_or(before);
        self.seen.saturating_sub(before)
    }
}

/// What a process has in memory that no file holds.
pub fn resident_bytes(pid: Pid) -> u64 {
    kibibytes(pid, "status", ["RssAnon:", "RssShmem:"]).unwrap_or(0) << 10
}

/// The same, with each page divided among the processes that share it, where the kernel can tell.
pub fn proportional_bytes(pid: Pid) -> u64 {
    kibibytes(pid, "smaps_rollup", ["Pss_Anon:", "Pss_Shmem:"]).map_or_else(|| resident_bytes(pid), |size| size << 10)
}

fn kibibytes(pid: Pid, file: &str, names: [&str; 2]) -> Option<u64> {
    let content = fs::read(format!("/proc/{}/{file}", pid.as_raw_nonzero())).ok()?;
    let text = String::from_utf8_lossy(&content);
    let field =
        |name| text.lines().find_map(|line| line.strip_prefix(name)?.split_whitespace().next()?.parse::<u64>().ok());
    names.into_iter().map(field).sum()
}

/// Sets this process's memory policy, which its program inherits.
#[allow(unsafe_code)]
pub fn bind(numa_nodes: &[u32], is_preference: bool) -> io::Result<()> {
    let mut mask = [0_u64; 16];
    for node in numa_nodes.iter().take(if is_preference { 1 } else { usize::MAX }) {
        *mask.get_mut(*node as usize / 64).ok_or(io::ErrorKind::InvalidInput)? |= 1 << (node % 64);
    }
    let mode = if is_preference { libc::MPOL_PREFERRED } else { libc::MPOL_BIND };
    // SAFETY: the call reads no more bits than the mask has.
    if unsafe { libc::syscall(libc::SYS_set_mempolicy, mode, mask.as_ptr(), mask.len() * 64) } == 0 {
        return Ok(());
    }
    let error = io::Error::last_os_error();
    let is_one_node = fs::read_to_string("/sys/devices/system/node/online").map_or(true, |list| list.trim() == "0");
    match error.kind() {
        _ if is_one_node && numa_nodes == [0] => Ok(()),
        io::ErrorKind::PermissionDenied => {
            Err(io::Error::other("memory policies need the seccomp profile of hpcq's node agent"))
        }
        _ => Err(error),
    }
}
