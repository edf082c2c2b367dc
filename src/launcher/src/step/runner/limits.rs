//! A step's own limits on time and memory, which each node's runner keeps by itself.
//!
//! A container cannot make cgroups, so memory is watched: the less is left, the more often.

use std::time::Duration;

use rustix::process::{Pid, getpid};
use tokio::time::{Instant, sleep_until};

use crate::paths::Paths;
use crate::pod::memory;
use crate::tasks::processes;

const SLOWEST: Duration = Duration::from_millis(250);
const FASTEST: Duration = Duration::from_millis(10);
/// About as fast as one process can touch new memory.
const BYTES_PER_MILLISECOND: u64 = 4 << 20;
/// A check that is this late was probably frozen.
const FROZEN_AFTER: Duration = Duration::from_secs(1);

pub enum Breach {
    Time,
    /// The grace after the time limit is over too.
    Grace,
    /// With the largest process.
    Memory(Pid),
}

pub struct Limits {
    paths: Paths,
    /// The times of running at which something is due, the last first.
    due: Vec<(Duration, Breach)>,
    bytes: Option<u64>,
    /// A victim takes a moment to give its memory back.
    last_victim: Option<Pid>,
    started: Instant,
    frozen_for: Duration,
    next_check: Instant,
}

impl Limits {
    pub fn new(paths: &Paths, seconds: Option<u64>, grace_seconds: u64, mebibytes: Option<u64>) -> Self {
        let due = seconds
            .into_iter()
            .flat_map(|seconds| [(seconds.saturating_add(grace_seconds), Breach::Grace), (seconds, Breach::Time)]);
        let due = due.map(|(seconds, breach)| (Duration::from_secs(seconds), breach)).collect();
        let (bytes, now) = (mebibytes.map(|mebibytes| mebibytes.saturating_mul(1 << 20)), Instant::now());
        Self {
            paths: paths.clone(),
            due,
            bytes,
            last_victim: None,
            started: now,
            frozen_for: Duration::ZERO,
            next_check: now + FASTEST,
        }
    }

    /// Safe to cancel.
    pub async fn next_breach(&mut self) -> Breach {
        while !self.due.is_empty() || self.bytes.is_some() {
            sleep_until(self.next_check).await;
            let late = self.next_check.elapsed();
            self.next_check = Instant::now() + SLOWEST;
            if late >= FROZEN_AFTER && self.paths.read_control().is_some_and(|control| control.suspensions.is_some()) {
                self.frozen_for += late;
            }
            let ran = self.started.elapsed().saturating_sub(self.frozen_for);
            if let Some((_, breach)) = self.due.pop_if(|(after, _)| ran >= *after) {
                return breach;
            }
            if let Some(victim) = self.check_memory() {
                return Breach::Memory(victim);
            }
        }
        std::future::pending().await
    }

    fn check_memory(&mut self) -> Option<Pid> {
        let (limit, pids) = (self.bytes?, processes::descendants(&[getpid()], |_| true));
        let sizes = |size: fn(Pid) -> u64| {
            Vec::from_iter(pids.iter().filter(|pid| Some(**pid) != self.last_victim).map(|pid| (size(*pid), *pid)))
        };
        let sum = |sizes: &[(u64, Pid)]| sizes.iter().map(|(bytes, _)| bytes).sum::<u64>();
        let mut found = sizes(memory::resident_bytes);
        // That counts pages once for each process that shares them. To divide them up takes longer.
        if sum(&found) > limit {
            found = sizes(memory::proportional_bytes);
        }
        let soonest = limit.saturating_sub(sum(&found)) / BYTES_PER_MILLISECOND / pids.len().max(1) as u64;
        let fastest = FASTEST.max(Duration::from_micros(1000 * pids.len() as u64)).min(SLOWEST);
        self.next_check = Instant::now() + Duration::from_millis(soonest).clamp(fastest, SLOWEST);
        let (_, victim) = found.iter().max_by_key(|(bytes, _)| *bytes).filter(|_| sum(&found) > limit)?;
        self.last_victim = Some(*victim);
        self.last_victim
    }
}
