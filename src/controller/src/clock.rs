//! Between the planner's whole seconds and Kubernetes' times.

use std::sync::atomic::{AtomicI64, Ordering};

use hpcq_types::Instant;
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

/// How many seconds this machine's clock is ahead of the API server's.
static OFFSET: AtomicI64 = AtomicI64::new(0);

/// By the API server's clock, which dates jobs and pods.
pub fn now() -> Instant {
    Instant(Timestamp::now().as_second() - OFFSET.load(Ordering::Relaxed))
}

/// Takes in a write of ours that the API server dated `received`, and that was sent and answered at these times.
pub fn compare(received: Instant, sent: Instant, answered: Instant) {
    let error = received.0.clamp(sent.0.min(answered.0), answered.0) - received.0;
    if error.abs() > 1 {
        let offset = OFFSET.fetch_add(error, Ordering::Relaxed) + error;
        tracing::warn!("this machine's clock is {}, which counts", hpcq_api::heartbeat::describe_offset(offset));
    }
}

pub fn instant(time: &Time) -> Instant {
    Instant(time.0.as_second())
}

pub fn timestamp(instant: Instant) -> Timestamp {
    Timestamp::from_second(instant.0).unwrap_or(Timestamp::MAX)
}

pub fn time(instant: Instant) -> Time {
    Time(timestamp(instant))
}

pub fn until(instant: Instant) -> std::time::Duration {
    Timestamp::now()
        .duration_until(timestamp(Instant(instant.0 + OFFSET.load(Ordering::Relaxed))))
        .try_into()
        .unwrap_or_default()
}
