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
use hpcq_types::Instant;
use prometheus::{
    Histogram, HistogramOpts, IntCounter, IntCounterVec, IntGauge, IntGaugeVec, Opts, Registry, TextEncoder,
    exponential_buckets,
};
pub use waits::Waits;

use self::registry::{ENDINGS, add, counter, registry};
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
        // `increase` misses the first step of a series that did not begin at zero.
        let from_zero = |name, help, label, values: &[&str]| {
            let counter = counter(&registry, name, help, &[label])?;
            values.iter().for_each(|value| counter.with_label_values(&[value]).reset());
            prometheus::Result::Ok(counter)
        };
        let duration = |name, help, first, factor, count| {
            let options = HistogramOpts::new(name, help).buckets(exponential_buckets(first, factor, count)?);
            add(&registry, Histogram::with_opts(options))
        };
        let build = IntGaugeVec::new(Opts::new("build_info", "Always 1; the label gives the version."), &["version"]);
        add(&registry, build)?.with_label_values(&[env!("CARGO_PKG_VERSION")]).set(1);
        let endings = ENDINGS.map(|state| state.to_string());
        let endings = endings.each_ref().map(String::as_str);
        let requests = [OPERATIONS, &["watch"]].concat();
        let mails = counter(&registry, "mails_total", "Mails, by what became of them.", &["outcome"])?;
        let violations = IntCounter::new("plan_violations_total", "Faults that the checker found in plans.");
        Ok(Self {
            census: Arc::default(),
            leader: gauge("leader", "1 on the replica that schedules.")?,
            leader_since: gauge("leader_start_timestamp_seconds", "When this replica began to lead; 0 on a standby.")?,
            attempts: Arc::new(AttemptMetrics::new(&registry)?),
            jobs_ended: from_zero("jobs_ended_total", "HpcJobs that ended for good, and how.", "state", &endings)?,
            cycle_duration: duration(
                "cycle_duration_seconds",
                "Time for one turn of the scheduler.",
                0.000_25,
                4.0,
                9,
            )?,
            plan_duration: duration("plan_duration_seconds", "Time to make and check one plan.", 0.000_25, 4.0, 9)?,
            plan_violations: add(&registry, violations)?,
            api_writes: from_zero(
                "api_writes_total",
                "Writes sent, apart from events and the lease.",
                "operation",
                OPERATIONS,
            )?,
            api_write_duration: duration("api_write_duration_seconds", "Time until a write's answer.", 0.004, 2.0, 14)?,
            api_errors: from_zero("api_errors_total", "Failed writes and watches.", "operation", &requests)?,
            mail: MailMetrics {
                sent: mails.with_label_values(&["sent"]),
                refused: mails.with_label_values(&["refused"]),
                dropped: mails.with_label_values(&["dropped"]),
                limited: mails.with_label_values(&["limited"]),
                errors: add(&registry, IntCounter::new("mail_errors_total", "Deliveries that failed for now."))?,
                backlog: gauge("mail_backlog", "Mails that wait for the mail server.")?,
            },
            registry,
        })
    }

    pub fn step_up(&self, now: Instant) {
        self.leader.set(1);
        self.leader_since.set(now.0);
    }

    /// A standby must not go on reporting the cluster as it last saw it.
    pub fn step_down(&self) {
        self.leader.set(0);
        self.leader_since.set(0);
        *self.census.lock().unwrap_or_else(PoisonError::into_inner) = None;
        self.attempts.keep_partitions(|_| false);
    }

    pub fn show(&self, census: Census) {
        self.attempts.keep_partitions(|name| census.partitions.contains_key(name));
        census.partitions.keys().for_each(|name| self.attempts.open_partition(name));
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
