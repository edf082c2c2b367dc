//! Limits the processes of each job's pod, so that one which forks without end leaves the node enough of them.
//!
//! Neither a pod's spec nor the runtime's interface has such a limit, so it is written to the pod's cgroup. That is
//! there from the sandbox's start, before the job's container.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::Context;
use hpcq_api::nodes::PROCESSES;
use walkdir::WalkDir;

use super::cri::Sandbox;

const LIMIT_FILE: &str = "pids.max";
/// How often a limit is checked again, since systemd puts back its own value when it reloads.
const RECHECK: Duration = Duration::from_secs(10);
/// Whatever its CPUs, a job gets at most one in so many of the processes that all pods may have.
const NODE_PARTS: u64 = 4;
/// The highest limit that the kernel takes.
const MOST_PROCESSES: u64 = 1 << 22;

/// Limits the processes of jobs' pods, and remembers each by its uid.
#[derive(Default)]
pub struct ProcessLimits(HashMap<String, Record>);

struct Record {
    cgroup: Option<PathBuf>,
    next_look: Instant,
    /// Failures since the last success. One alone may come from a pod that has just ended.
    errors: u32,
    error: String,
}

impl ProcessLimits {
    pub fn sweep(&mut self, cgroups: &Path, jobs: &[Sandbox]) {
        let now = Instant::now();
        self.0.retain(|uid, _| jobs.iter().any(|job| job.pod.uid == *uid));
        for (uid, wanted) in jobs.iter().filter_map(|job| Some((&job.pod.uid, job.annotations.get(PROCESSES)?))) {
            let fresh = || Record { cgroup: None, next_look: now, errors: 0, error: String::new() };
            let record = self.0.entry(uid.clone()).or_insert_with(fresh);
            if record.next_look > now {
                continue;
            }
            record.next_look = now + RECHECK;
            record.cgroup = record.cgroup.take().or_else(|| find(cgroups, uid));
            match record.cgroup.as_deref().context("a pod has no cgroup").and_then(|cgroup| limit(cgroup, wanted)) {
                Ok(()) => record.errors = 0,
                Err(error) => (record.errors, record.error) = (record.errors.saturating_add(1), format!("{error:#}")),
            }
        }
    }

    pub fn warning(&self) -> Option<String> {
        let error = self.0.values().filter(|record| record.errors > 1).map(|record| &record.error).min()?;
        Some(format!("cannot limit jobs' processes, so set the kubelet's podPidsLimit: {error}"))
    }
}

/// The cgroupfs driver names it `podUID`, and systemd's `kubepods-QOS-podUID.slice`, with underscores in the uid.
fn find(cgroups: &Path, uid: &str) -> Option<PathBuf> {
    // On cgroup v1 each controller has a tree of its own.
    let root = Some(cgroups.join("pids")).filter(|tree| tree.is_dir()).unwrap_or(cgroups.into());
    let (plain, slice) = (format!("pod{uid}"), format!("-pod{}.slice", uid.replace('-', "_")));
    let directories = WalkDir::new(root).into_iter().filter_entry(|entry| entry.file_type().is_dir());
    let is_pods = |name: &str| name == plain || name.ends_with(&slice);
    directories.flatten().find(|entry| entry.file_name().to_str().is_some_and(is_pods)).map(|entry| entry.into_path())
}

/// A lower limit, such as the kubelet's `podPidsLimit`, stays.
fn limit(cgroup: &Path, wanted: &str) -> anyhow::Result<()> {
    let read = |directory: &Path| fs::read_to_string(directory.join(LIMIT_FILE)).ok()?.trim().parse::<u64>().ok();
    let wanted: u64 = wanted.parse().with_context(|| format!("the annotation {PROCESSES} is wrong"))?;
    let of_node = cgroup.ancestors().skip(1).filter_map(read).min().unwrap_or(MOST_PROCESSES);
    let limit = wanted.min(of_node / NODE_PARTS);
    if read(cgroup).is_none_or(|present| present > limit) {
        fs::write(cgroup.join(LIMIT_FILE), limit.to_string()).context(LIMIT_FILE)?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::runtime::cri::PodName;
    use crate::testing::Machine;

    #[test]
    fn a_pod_is_found_under_either_driver_and_gets_the_lowest_limit() {
        let machine = Machine::empty();
        machine.write("kubepods.slice/pids.max", "40000\n");
        let pods = [
            ("a-1", "kubepods.slice/kubepods-burstable.slice/kubepods-burstable-poda_1.slice", "max", "4096", "4096"),
            ("b-2", "kubepods.slice/kubepods-podb_2.slice", "max", "524288", "10000"),
            ("c-3", "kubepods/burstable/podc-3", "1024", "4096", "1024"),
        ];
        let jobs = pods.map(|(uid, cgroup, before, wanted, _)| {
            machine.write(&format!("{cgroup}/pids.max"), before);
            let pod = PodName { uid: uid.into(), ..PodName::default() };
            Sandbox { pod, annotations: [(PROCESSES.into(), wanted.into())].into(), ..Sandbox::default() }
        });

        ProcessLimits::default().sweep(&machine.host().root, &jobs);

        let limits = pods.map(|(_, cgroup, ..)| machine.host().text(format!("{cgroup}/pids.max")).unwrap());
        assert_eq!(limits, pods.map(|(.., expected)| expected));
    }
}
