//! A census as gauges. They are made anew for each scrape, so none outlives its object.

use std::collections::BTreeMap;

use hpcq_protocol::records::License;
use hpcq_types::Charge;
use prometheus::{Gauge, GaugeVec, Opts, Registry, Result};

use super::census::{AccountFigures, Census, PartitionFigures};
use super::registry::{add, registry};

/// A name after `partition_` or `account_`, its help, and how to read it. An object without the figure has no series.
type Row<Figures> = (&'static str, &'static str, fn(&Figures) -> Option<f64>);

fn count(amount: impl Into<u64>) -> Option<f64> {
    Some(amount.into() as f64)
}

pub fn core_seconds(charge: Charge) -> f64 {
    charge.0 as f64 / 1000.0
}

const PARTITION: &[Row<PartitionFigures>] = &[
    ("nodes", "Nodes that it selects.", |it| count(it.size.nodes)),
    ("ready_nodes", "Nodes that take its jobs now.", |it| count(it.size.ready_nodes)),
    ("capacity_cores", "Cores for jobs on its nodes.", |it| count(it.size.cores)),
    ("capacity_gpus", "GPUs for jobs on its nodes.", |it| count(it.size.gpus)),
    ("capacity_memory_bytes", "Memory for jobs on its nodes.", |it| count(it.memory_bytes)),
    ("allocated_cores", "Cores that its own jobs hold.", |it| count(it.work.held.cores)),
    ("allocated_gpus", "GPUs that its own jobs hold.", |it| count(it.work.held.gpus)),
    ("allocated_memory_bytes", "Memory that its own jobs hold.", |it| count(it.work.held.memory_bytes)),
    ("occupied_cores", "Cores that any job holds on its nodes.", |it| count(it.occupied.cores)),
    ("occupied_gpus", "GPUs that any job holds on its nodes.", |it| count(it.occupied.gpus)),
    ("occupied_memory_bytes", "Memory that any job holds on its nodes.", |it| count(it.occupied.memory_bytes)),
    ("active_attempts", "Attempts that are starting, running or stopping.", |it| count(it.work.attempts)),
    ("waiting_jobs", "HpcJobs with a task that waits.", |it| count(it.work.waiting_jobs)),
    ("waiting_tasks", "Waiting jobs, with each task of an array.", |it| count(it.work.waiting_tasks)),
    ("longest_wait_seconds", "The longest wait of a job that lacks only room.", |it| count(it.longest_wait.0)),
];

const ACCOUNT: &[Row<AccountFigures>] = &[
    ("budget_core_seconds", "Its whole budget.", |it| it.balance.total.map(core_seconds)),
    ("consumed_core_seconds", "Charged for ended attempts.", |it| Some(core_seconds(it.balance.consumed))),
    ("committed_core_seconds", "What other attempts may cost.", |it| Some(core_seconds(it.balance.committed))),
    ("remaining_core_seconds", "Neither consumed nor committed.", |it| it.balance.remaining.map(core_seconds)),
    ("month_quota_core_seconds", "A linearized budget's quota.", |it| it.balance.month_quota.map(core_seconds)),
    ("month_consumed_core_seconds", "Charged this month.", |it| Some(core_seconds(it.balance.month_consumed))),
    ("budget_gpu_seconds", "Its whole budget of GPU time.", |it| it.balance.gpu_total.map(core_seconds)),
    ("consumed_gpu_seconds", "GPU time of ended attempts.", |it| Some(core_seconds(it.balance.gpu_consumed))),
    ("end_timestamp_seconds", "When its budget's last day is over.", |it| it.end.map(|end| end.0 as f64)),
    ("allocated_cores", "Cores that its jobs hold.", |it| count(it.work.held.cores)),
    ("allocated_gpus", "GPUs that its jobs hold.", |it| count(it.work.held.gpus)),
    ("active_attempts", "Attempts that are starting, running or stopping.", |it| count(it.work.attempts)),
    ("waiting_jobs", "HpcJobs with a task that waits.", |it| count(it.work.waiting_jobs)),
];

pub fn of(census: &Census) -> Result<Registry> {
    let to = registry()?;
    let single = |name, help, value| add(&to, Gauge::new(name, help)).map(|gauge| gauge.set(value));
    single("last_cycle_timestamp_seconds", "When the scheduler took these figures.", census.taken.0 as f64)?;
    single("stuck_attempts", "Attempts that hold resources past their end.", census.stuck_attempts as f64)?;
    single("uncharged_attempts", "Ended attempts that no ledger has yet.", census.uncharged_attempts as f64)?;

    let by = |label: &str, name: &str, help: &str, values: Vec<(String, f64)>| {
        let gauge = add(&to, GaugeVec::new(Opts::new(name, help), &[label]));
        gauge.map(|gauge| values.into_iter().for_each(|(key, value)| gauge.with_label_values(&[key]).set(value)))
    };
    by("state", "jobs", "HpcJobs, by state.", series(&census.jobs, |it| count(*it)))?;
    let waiting = series(&census.reasons, |it| count(*it));
    by("reason", "waiting_jobs", "HpcJobs with a task that waits, by reason.", waiting)?;
    by("state", "nodes", "Nodes that are in some partition, by state.", series(&census.nodes, |it| count(*it)))?;
    let drained = census.drained.iter().map(|node| (node.to_string(), 1.0));
    by("node", "node_drained", "1 for each drained node.", drained.collect())?;
    let misplaced = series(&census.partitions, |it| count(it.misplaced_jobs.len() as u64));
    by("partition", "misplaced_jobs", "Running HpcJobs that are not aligned on some node.", misplaced)?;
    let licenses =
        |read: fn(&License) -> u64| census.licenses.iter().map(|it| (it.name.clone(), read(it) as f64)).collect();
    by("license", "license_capacity", "How many of each licence the settings declare.", licenses(|it| it.total))?;
    by("license", "license_allocated", "How many of each licence jobs hold.", licenses(|it| it.used))?;
    for (name, help, read) in PARTITION {
        by("partition", &format!("partition_{name}"), help, series(&census.partitions, *read))?;
    }
    for (name, help, read) in ACCOUNT {
        by("account", &format!("account_{name}"), help, series(&census.accounts, *read))?;
    }
    Ok(to)
}

fn series<Figures>(all: &BTreeMap<impl ToString, Figures>, read: fn(&Figures) -> Option<f64>) -> Vec<(String, f64)> {
    all.iter().filter_map(|(key, figures)| Some((key.to_string(), read(figures)?))).collect()
}
