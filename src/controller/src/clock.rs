//! Between the planner's whole seconds and Kubernetes' times.

use hpcq_sched::Instant;
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

pub fn now() -> Instant {
    Instant(Timestamp::now().as_second())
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
    Timestamp::now().duration_until(timestamp(instant)).try_into().unwrap_or_default()
}
