//! Prometheus metrics. No label takes a value that a user chooses.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};

use hpcq_api::status::JobState;
use prometheus::core::Collector;
use prometheus::{
    Histogram, HistogramOpts, IntCounter, IntCounterVec, IntGauge, IntGaugeVec, Opts, Registry, TextEncoder,
    exponential_buckets,
};

#[derive(Clone)]
pub struct Metrics {
    registry: Registry,
    /// Keeps a scrape from seeing the job gauges half filled.
    scraping: Arc<Mutex<()>>,
    pub leader: IntGauge,
    jobs: IntGaugeVec,
    waiting: IntGaugeVec,
    pub attempts_started: IntCounterVec,
    pub attempts_ended: IntCounterVec,
    pub plan_duration: Histogram,
    pub plan_violations: IntCounter,
    pub api_writes: IntCounterVec,
    pub api_errors: IntCounterVec,
}

impl Metrics {
    pub fn new() -> prometheus::Result<Self> {
        let registry = Registry::new_custom(Some("hpcq".into()), None)?;
        fn add<T: Collector + Clone + 'static>(to: &Registry, metric: prometheus::Result<T>) -> prometheus::Result<T> {
            let metric = metric?;
            to.register(Box::new(metric.clone()))?;
            Ok(metric)
        }
        let gauge = |name, help, labels: &[&str]| add(&registry, IntGaugeVec::new(Opts::new(name, help), labels));
        let counter = |name, help, labels: &[&str]| add(&registry, IntCounterVec::new(Opts::new(name, help), labels));
        let duration = HistogramOpts::new("plan_duration_seconds", "Time to make and check one plan.")
            .buckets(exponential_buckets(0.000_25, 4.0, 9)?);
        let violations = IntCounter::new("plan_violations_total", "Faults that the checker found in plans.");
        Ok(Self {
            leader: add(&registry, IntGauge::new("leader", "1 on the replica that schedules."))?,
            jobs: gauge("jobs", "HpcJobs, by state.", &["state"])?,
            waiting: gauge("waiting_jobs", "HpcJobs with a task that waits, by reason.", &["reason"])?,
            attempts_started: counter("attempts_started_total", "Attempts given nodes.", &["partition"])?,
            attempts_ended: counter("attempts_ended_total", "Attempts that ended, and how.", &["partition", "state"])?,
            plan_duration: add(&registry, Histogram::with_opts(duration))?,
            plan_violations: add(&registry, violations)?,
            api_writes: counter("api_writes_total", "Writes sent, apart from events and the lease.", &["operation"])?,
            api_errors: counter("api_errors_total", "Failed writes and watches.", &["operation"])?,
            registry,
            scraping: Arc::default(),
        })
    }

    /// A standby must not go on reporting the queue as it last saw it.
    pub fn step_down(&self) {
        self.leader.set(0);
        self.show_jobs(&BTreeMap::new(), &BTreeMap::new());
    }

    pub fn show_jobs(&self, states: &BTreeMap<JobState, i64>, reasons: &BTreeMap<&str, i64>) {
        let _guard = self.scraping.lock().unwrap_or_else(PoisonError::into_inner);
        self.jobs.reset();
        self.waiting.reset();
        states.iter().for_each(|(state, count)| self.jobs.with_label_values(&[state.to_string()]).set(*count));
        reasons.iter().for_each(|(reason, count)| self.waiting.with_label_values(&[reason]).set(*count));
    }

    pub fn render(&self) -> prometheus::Result<String> {
        let _guard = self.scraping.lock().unwrap_or_else(PoisonError::into_inner);
        TextEncoder::new().encode_to_string(&self.registry.gather())
    }
}
