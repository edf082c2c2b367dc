//! What has happened to attempts, by partition. A partition's series begin at zero, and go when it does.

use std::collections::BTreeSet;
use std::sync::{Mutex, PoisonError};

use hpcq_api::status::JobState;
use hpcq_types::{Charge, Name, Seconds};
use prometheus::{CounterVec, HistogramOpts, HistogramVec, IntCounterVec, Opts, Registry};
use strum::IntoEnumIterator;

use super::census::Alignment;
use super::registry::{add, counter};

const WAITS: [f64; 13] =
    [1.0, 10.0, 60.0, 300.0, 900.0, 1800.0, 3600.0, 7200.0, 14_400.0, 43_200.0, 86_400.0, 259_200.0, 604_800.0];
const LAUNCHES: [f64; 9] = [1.0, 2.0, 5.0, 10.0, 20.0, 60.0, 120.0, 300.0, 600.0];
const ROLLED_BACK: &str = "RolledBack";

pub struct AttemptMetrics {
    partitions: Mutex<BTreeSet<Name>>,
    started: IntCounterVec,
    ended: IntCounterVec,
    preemptions: IntCounterVec,
    preempted_work: CounterVec,
    with_gpus: IntCounterVec,
    mismatches: IntCounterVec,
    wait: HistogramVec,
    launch: HistogramVec,
}

#[derive(Default)]
pub struct Ending {
    /// `None` if it never ran, and is tried again.
    pub state: Option<JobState>,
    /// What it was charged, if it was preempted.
    pub preempted: Option<Charge>,
    /// If it ran with GPUs.
    pub alignment: Option<Alignment>,
}

impl AttemptMetrics {
    pub fn new(registry: &Registry) -> prometheus::Result<Self> {
        let count = |name, help, more: &[&str]| counter(registry, name, help, &[&["partition"], more].concat());
        let spans = |name, help, buckets: &[f64]| {
            add(registry, HistogramVec::new(HistogramOpts::new(name, help).buckets(buckets.into()), &["partition"]))
        };
        let work = Opts::new("preempted_core_seconds_total", "What attempts that were preempted had been charged.");
        Ok(Self {
            partitions: Mutex::default(),
            started: count("attempts_started_total", "Attempts given nodes.", &[])?,
            ended: count("attempts_ended_total", "Attempts that ended, and how.", &["state"])?,
            preemptions: count("preemptions_total", "Attempts that were preempted, by their own partition.", &[])?,
            preempted_work: add(registry, CounterVec::new(work, &["partition"]))?,
            with_gpus: count("gpu_attempts_total", "Attempts with GPUs that ran and ended.", &["alignment"])?,
            mismatches: count("placement_mismatches_total", "Pods that got other CPUs or GPUs than planned.", &[])?,
            wait: spans("wait_duration_seconds", "From when a task could start until it was given nodes.", &WAITS)?,
            launch: spans("launch_duration_seconds", "From being given nodes until the tasks started.", &LAUNCHES)?,
        })
    }

    /// Every series of a partition, apart from the histograms and the work that was preempted.
    fn each_counter(&self, partition: &str, mut visit: impl FnMut(&IntCounterVec, &[&str])) {
        for counter in [&self.started, &self.preemptions, &self.mismatches] {
            visit(counter, &[partition]);
        }
        for state in JobState::iter().filter(|state| state.is_finished() && *state != JobState::Rejected) {
            visit(&self.ended, &[partition, &state.to_string()]);
        }
        visit(&self.ended, &[partition, ROLLED_BACK]);
        for alignment in Alignment::iter() {
            visit(&self.with_gpus, &[partition, alignment.into()]);
        }
    }

    /// Starts its series at zero, and returns their label. An attempt may outlive its partition, whose series the next
    /// census then removes again.
    pub fn open<'a>(&self, partition: &'a Name) -> [&'a str; 1] {
        if self.partitions.lock().unwrap_or_else(PoisonError::into_inner).insert(partition.clone()) {
            self.each_counter(partition, |counter, labels| drop(counter.with_label_values(labels)));
            self.preempted_work.with_label_values(&[partition]);
            self.wait.with_label_values(&[partition]);
            self.launch.with_label_values(&[partition]);
        }
        [partition]
    }

    pub fn keep_partitions(&self, exists: impl Fn(&Name) -> bool) {
        let mut partitions = self.partitions.lock().unwrap_or_else(PoisonError::into_inner);
        // Removal fails only for a series that is gone already.
        for partition in partitions.extract_if(.., |name| !exists(name)) {
            self.each_counter(&partition, |counter, labels| drop(counter.remove_label_values(labels)));
            let _ = self.preempted_work.remove_label_values(&[&partition]);
            let _ = self.wait.remove_label_values(&[&partition]);
            let _ = self.launch.remove_label_values(&[&partition]);
        }
    }

    pub fn given_nodes(&self, partition: &Name, waited: Seconds) {
        let labels = self.open(partition);
        self.started.with_label_values(&labels).inc();
        self.wait.with_label_values(&labels).observe(waited.0 as f64);
    }

    pub fn running(&self, partition: &Name, launched_in: Seconds) {
        self.launch.with_label_values(&self.open(partition)).observe(launched_in.0 as f64);
    }

    pub fn mismatch(&self, partition: &Name) {
        self.mismatches.with_label_values(&self.open(partition)).inc();
    }

    pub fn ended(&self, partition: &Name, ending: Ending) {
        let [partition] = self.open(partition);
        let state = ending.state.map_or_else(|| ROLLED_BACK.into(), |state| state.to_string());
        self.ended.with_label_values(&[partition, &state]).inc();
        if let Some(charge) = ending.preempted {
            self.preemptions.with_label_values(&[partition]).inc();
            self.preempted_work.with_label_values(&[partition]).inc_by(super::gauges::core_seconds(charge));
        }
        if let Some(alignment) = ending.alignment {
            self.with_gpus.with_label_values(&[partition, alignment.into()]).inc();
        }
    }
}
