//! Prometheus metrics. No label takes a value that a user chooses.

mod attempts;
mod census;
mod gauges;
mod registry;
#[cfg(test)]
mod tests;
mod waits;

use std::sync::{Arc, Mutex, PoisonError};

pub use attempts::{AttemptMetrics, Ending};
pub use census::{Alignment, Census};
use hpcq_api::status::JobState;
use hpcq_types::Instant;
use prometheus::{
    Histogram, HistogramOpts, IntCounter, IntCounterVec, IntGauge, IntGaugeVec, Opts, Registry, TextEncoder,
    exponential_buckets,
};
use strum::IntoEnumIterator;
pub use waits::Waits;

use self::registry::{add, counter, registry};
use crate::writes::OPERATIONS;

#[derive(Clone)]
pub struct Metrics {
    registry: Registry,
    /// The leader's latest. It becomes series only when scraped, on the scraper's time.
    census: Arc<Mutex<Option<Arc<Census>>>>,
    leader: IntGauge,
    leader_since: IntGauge,
    pub attempts: Arc<AttemptMetrics>,
    pub jobs_ended: IntCounterVec,
    pub cycle_duration: Histogram,
    pub plan_duration: Histogram,
    pub plan_violations: IntCounter,
    pub api_writes: IntCounterVec,
    pub api_write_duration: Histogram,
    pub api_errors: IntCounterVec,
    pub mail: MailMetrics,
    pub history: HistoryMetrics,
}

#[derive(Clone)]
pub struct HistoryMetrics {
    pub backlog_bytes: IntGauge,
    pub backlog_oldest: IntGauge,
    pub dropped: IntCounter,
}

#[derive(Clone)]
pub struct MailMetrics {
    pub sent: IntCounter,
    pub refused: IntCounter,
    pub dropped: IntCounter,
    pub limited: IntCounter,
    pub errors: IntCounter,
    pub backlog: IntGauge,
}

impl Metrics {
    pub fn new() -> prometheus::Result<Self> {
        let registry = registry()?;
        let gauge = |name, help| add(&registry, IntGauge::new(name, help));
        let count = |name, help| add(&registry, IntCounter::new(name, help));
        let duration = |name, help, buckets: &[f64]| {
            add(&registry, Histogram::with_opts(HistogramOpts::new(name, help).buckets(buckets.into())))
        };
        let (of_cycles, of_writes) = (exponential_buckets(0.000_25, 4.0, 9)?, exponential_buckets(0.004, 2.0, 14)?);
        let build = IntGaugeVec::new(Opts::new("build_info", "Always 1; the label gives the version."), &["version"]);
        add(&registry, build)?.with_label_values(&[env!("CARGO_PKG_VERSION")]).set(1);
        let by = |label, name, help| counter(&registry, name, help, &[label]);
        let mails = by("outcome", "mails_total", "Mails, by what became of them.")?;
        let metrics = Self {
            census: Arc::default(),
            leader: gauge("leader", "1 on the replica that schedules.")?,
            leader_since: gauge("leader_start_timestamp_seconds", "When this replica began to lead; 0 on a standby.")?,
            attempts: Arc::new(AttemptMetrics::new(&registry)?),
            jobs_ended: by("state", "jobs_ended_total", "HpcJobs that ended for good, and how.")?,
            cycle_duration: duration("cycle_duration_seconds", "Time for one turn of the scheduler.", &of_cycles)?,
            plan_duration: duration("plan_duration_seconds", "Time to make and check one plan.", &of_cycles)?,
            plan_violations: count("plan_violations_total", "Faults that the checker found in plans.")?,
            api_writes: by("operation", "api_writes_total", "Writes sent, apart from events and the lease.")?,
            api_write_duration: duration("api_write_duration_seconds", "Time until a write's answer.", &of_writes)?,
            api_errors: by("operation", "api_errors_total", "Failed writes and watches.")?,
            mail: MailMetrics {
                sent: mails.with_label_values(&["sent"]),
                refused: mails.with_label_values(&["refused"]),
                dropped: mails.with_label_values(&["dropped"]),
                limited: mails.with_label_values(&["limited"]),
                errors: count("mail_errors_total", "Deliveries that failed for now.")?,
                backlog: gauge("mail_backlog", "Mails that wait for the mail server.")?,
            },
            history: HistoryMetrics {
                backlog_bytes: gauge("history_backlog_bytes", "What waits in etcd for the history server.")?,
                backlog_oldest: gauge("history_backlog_oldest_seconds", "How long the oldest of that has waited.")?,
                dropped: count("history_dropped_total", "Entries, scripts and events for which there was no room.")?,
            },
            registry,
        };
        // `increase` misses the first step of a series that did not begin at zero.
        let from_zero = |counter: &IntCounterVec, value: &str| counter.with_label_values(&[value]).reset();
        JobState::iter().filter(|it| it.is_finished()).for_each(|it| from_zero(&metrics.jobs_ended, &it.to_string()));
        OPERATIONS.iter().for_each(|operation| from_zero(&metrics.api_writes, operation));
        OPERATIONS.iter().chain(&["watch"]).for_each(|operation| from_zero(&metrics.api_errors, operation));
        Ok(metrics)
    }

    pub fn step_up(&self, now: Instant) {
        self.leader.set(1);
        self.leader_since.set(now.0);
    }

    /// A standby must not go on reporting the cluster as it last saw it.
    pub fn step_down(&self) {
        self.leader.set(0);
        self.leader_since.set(0);
        self.history.backlog_bytes.set(0);
        self.history.backlog_oldest.set(0);
        *self.census.lock().unwrap_or_else(PoisonError::into_inner) = None;
        self.attempts.keep_partitions(|_| false);
    }

    pub fn show(&self, census: Census) {
        self.attempts.keep_partitions(|name| census.partitions.contains_key(name));
        for name in census.partitions.keys() {
            self.attempts.open(name);
        }
        *self.census.lock().unwrap_or_else(PoisonError::into_inner) = Some(Arc::new(census));
    }

    pub fn render(&self, with_accounts: bool) -> prometheus::Result<String> {
        let census = self.census.lock().unwrap_or_else(PoisonError::into_inner).clone();
        let mut families = self.registry.gather();
        if let Some(census) = census {
            families.extend(gauges::of(&census)?.gather());
        }
        families.retain(|family| with_accounts || !family.name().starts_with("hpcq_account_"));
        TextEncoder::new().encode_to_string(&families)
    }
}
