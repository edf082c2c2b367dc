//! Makes metrics, and registers them under the prefix `hpcq_`.

use prometheus::core::Collector;
use prometheus::{IntCounterVec, Opts, Registry, Result};

pub fn registry() -> Result<Registry> {
    Registry::new_custom(Some("hpcq".into()), None)
}

pub fn add<Metric: Collector + Clone + 'static>(to: &Registry, metric: Result<Metric>) -> Result<Metric> {
    let metric = metric?;
    to.register(Box::new(metric.clone()))?;
    Ok(metric)
}

pub fn counter(to: &Registry, name: &str, help: &str, labels: &[&str]) -> Result<IntCounterVec> {
    add(to, IntCounterVec::new(Opts::new(name, help), labels))
}
