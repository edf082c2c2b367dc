//! A census as gauges. They are made anew for each scrape, so none outlives its object.

use std::collections::BTreeMap;

use hpcq_types::{Charge, Name};
use prometheus::{Gauge, GaugeVec, Opts, Registry};

use super::census::{AccountFigures, Census, PartitionFigures};
use super::registry::{add, registry};

/// A name, its help, and how to read it. An object without the figure has no series.
type Row<Figures> = (&'static str, &'static str, fn(&Figures) -> Option<f64>);

fn count(amount: impl Into<u64>) -> Option<f64> {
    Some(amount.into() as f64)
}

pub fn core_seconds(charge: Charge) -> f64 {
    charge.0 as f64 / 1000.0
}

const PARTITION: &[Row<PartitionFigures>] =
    &[
        ("partition_nodes", "Nodes that it selects.", |it| count(it.size.nodes)),
        ("partition_ready_nodes", "Nodes that take its jobs now.", |it| count(it.size.ready_nodes)),
        ("partition_capacity_cores", "Cores for jobs on its nodes.", |it| count(it.size.cores)),
        ("partition_capacity_gpus", "GPUs for jobs on its nodes.", |it| count(it.size.gpus)),
        ("partition_capacity_memory_bytes", "Memory for jobs on its nodes.", |it| count(it.memory_bytes)),
        ("partition_allocated_cores", "Cores that its own jobs hold.", |it| count(it.work.held.cores)),
        ("partition_allocated_gpus", "GPUs that its own jobs hold.", |it| count(it.work.held.gpus)),
        ("partition_allocated_memory_bytes", "Memory that its own jobs hold.", |it| count(it.work.held.memory_bytes)),
        ("partition_occupied_cores", "Cores that any job holds on its nodes.", |it| count(it.occupied.cores)),
        ("partition_occupied_gpus", "GPUs that any job holds on its nodes.", |it| count(it.occupied.gpus)),
        ("partition_occupied_memory_bytes", "Memory that any job holds on its nodes.", |it| {
            count(it.occupied.memory_bytes)
        }),
        ("partition_active_attempts", "Attempts that are starting, running or stopping.", |it| count(it.work.attempts)),
        ("partition_waiting_jobs", "HpcJobs with a task that waits.", |it| count(it.work.waiting_jobs)),
        ("partition_waiting_tasks", "Waiting jobs, with each task of an array.", |it| count(it.work.waiting_tasks)),
        ("partition_longest_wait_seconds", "The longest wait of a job that lacks only room.", |it| {
            count(it.longest_wait.0)
        }),
        ("misplaced_jobs", "Running HpcJobs that are not aligned on some node.", |it| {
            count(it.misplaced_jobs.len() as u64)
        }),
    ];

const ACCOUNT: &[Row<AccountFigures>] = &[
    ("account_budget_core_seconds", "Its whole budget.", |it| it.balance.total.map(core_seconds)),
    ("account_consumed_core_seconds", "Charged for ended attempts.", |it| Some(core_seconds(it.balance.consumed))),
    ("account_committed_core_seconds", "What other attempts may cost.", |it| Some(core_seconds(it.balance.committed))),
    ("account_remaining_core_seconds", "Neither consumed nor committed.", |it| it.balance.remaining.map(core_seconds)),
    ("account_month_quota_core_seconds", "A linearized budget's quota.", |it| it.balance.month_quota.map(core_seconds)),
    ("account_month_consumed_core_seconds", "Charged this month.", |it| Some(core_seconds(it.balance.month_consumed))),
    ("account_end_timestamp_seconds", "When its budget's last day is over.", |it| it.end.map(|end| end.0 as f64)),
    ("account_allocated_cores", "Cores that its jobs hold.", |it| count(it.work.held.cores)),
    ("account_allocated_gpus", "GPUs that its jobs hold.", |it| count(it.work.held.gpus)),
    ("account_active_attempts", "Attempts that are starting, running or stopping.", |it| count(it.work.attempts)),
    ("account_waiting_jobs", "HpcJobs with a task that waits.", |it| count(it.work.waiting_jobs)),
];

pub fn of(census: &Census) -> prometheus::Result<Registry> {
    let gauges = Gauges(registry()?);
    gauges.one("last_cycle_timestamp_seconds", "When the scheduler took these figures.", census.taken.0 as f64)?;
    gauges.one("stuck_attempts", "Attempts that hold resources past their end.", census.stuck_attempts as f64)?;
    gauges.one("uncharged_attempts", "Ended attempts that no ledger has yet.", census.uncharged_attempts as f64)?;
    gauges.counts("jobs", "HpcJobs, by state.", "state", &census.jobs)?;
    gauges.counts("waiting_jobs", "HpcJobs with a task that waits, by reason.", "reason", &census.reasons)?;
    gauges.counts("nodes", "Nodes that are in some partition, by state.", "state", &census.nodes)?;
    gauges.each("node_drained", "1 for each drained node.", "node", census.drained.iter().map(|node| (node, 1.0)))?;
    gauges.table(PARTITION, "partition", &census.partitions)?;
    gauges.table(ACCOUNT, "account", &census.accounts)?;
    Ok(gauges.0)
}

struct Gauges(Registry);

impl Gauges {
    fn one(&self, name: &str, help: &str, value: f64) -> prometheus::Result<()> {
        add(&self.0, Gauge::new(name, help)).map(|gauge| gauge.set(value))
    }

    fn each(
        &self,
        name: &str,
        help: &str,
        label: &str,
        values: impl Iterator<Item = (impl ToString, f64)>,
    ) -> prometheus::Result<()> {
        let gauge = add(&self.0, GaugeVec::new(Opts::new(name, help), &[label]))?;
        values.for_each(|(key, value)| gauge.with_label_values(&[key.to_string()]).set(value));
        Ok(())
    }

    fn counts<Key: std::fmt::Display>(
        &self,
        name: &str,
        help: &str,
        label: &str,
        counts: &BTreeMap<Key, u64>,
    ) -> prometheus::Result<()> {
        self.each(name, help, label, counts.iter().map(|(key, count)| (key, *count as f64)))
    }

    fn table<Figures>(
        &self,
        rows: &[Row<Figures>],
        label: &str,
        all: &BTreeMap<Name, Figures>,
    ) -> prometheus::Result<()> {
        rows.iter().try_for_each(|(name, help, read)| {
            self.each(name, help, label, all.iter().filter_map(|(key, figures)| Some((key, read(figures)?))))
        })
    }
}
