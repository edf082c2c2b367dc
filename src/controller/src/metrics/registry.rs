//! What every group of metrics needs to register its series.

use hpcq_api::status::JobState;
use prometheus::core::Collector;
use prometheus::{IntCounterVec, Opts, Registry};

/// The states in which a job can end.
pub const ENDINGS: [JobState; 8] = {
    use JobState::{Cancelled, Completed, Failed, NodeFail, OutOfMemory, Preempted, Rejected, Timeout};
    [Completed, Failed, Cancelled, Timeout, Preempted, NodeFail, OutOfMemory, Rejected]
};

pub fn registry() -> prometheus::Result<Registry> {
    Registry::new_custom(Some("hpcq".into()), None)
}

pub fn add<T: Collector + Clone + 'static>(to: &Registry, metric: prometheus::Result<T>) -> prometheus::Result<T> {
    let metric = metric?;
    to.register(Box::new(metric.clone()))?;
    Ok(metric)
}

pub fn counter(to: &Registry, name: &str, help: &str, labels: &[&str]) -> prometheus::Result<IntCounterVec> {
    add(to, IntCounterVec::new(Opts::new(name, help), labels))
}
