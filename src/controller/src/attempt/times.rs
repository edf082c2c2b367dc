//! Turns the times that kubelets report into the API server's, by which limits and charges are counted.

use hpcq_types::Instant;

use crate::observe::PodProgress;

/// Kubernetes cuts times to whole seconds.
const ROUNDING_SECONDS: i64 = 2;
/// A smaller change in a node's offset is taken for noise, which must not change how long a container ran.
const CLOCK_WAS_SET_SECONDS: i64 = 30;

/// The main container's times by its node's own clock.
#[derive(Debug, Default)]
pub struct ReportedTimes {
    pub created: Instant,
    pub started: Option<Instant>,
    pub ended: Option<Instant>,
    /// This leader saw the pod before its start, and so heard of that start at once.
    pub was_seen_waiting: bool,
    /// The node's offset when the start was seen, if its heartbeats gave one.
    pub offset_at_start: Option<i64>,
}

impl ReportedTimes {
    /// Each time is converted once, when it is first seen. `offset` tells how far the node's clock is ahead.
    pub fn convert(&mut self, progress: &mut PodProgress, now: Instant, offset: impl Fn() -> Option<i64>) {
        if let (Some(started), None) = (self.started, progress.started) {
            self.offset_at_start = offset();
            let converted = Instant(started.0 - self.offset_at_start.unwrap_or(0));
            // Whatever the heartbeats say, a container starts after its pod is made and before its start is seen.
            let is_possible = (self.created.0 - ROUNDING_SECONDS..=now.0 + ROUNDING_SECONDS).contains(&converted.0);
            let nearest = if self.was_seen_waiting { now } else { converted.max(self.created).min(now) };
            progress.started = Some(if is_possible { converted } else { nearest });
        }
        if let (Some(ended), None) = (self.ended, progress.ended) {
            let change = offset().zip(self.offset_at_start).map(|(now, then)| (now - then).abs());
            let was_set = change > Some(CLOCK_WAS_SET_SECONDS);
            let as_start = self.started.zip(progress.started).map(|(reported, converted)| reported.0 - converted.0);
            let converted = Instant(ended.0 - as_start.filter(|_| !was_set).or_else(offset).unwrap_or(0));
            progress.ended = Some(converted.max(progress.started.unwrap_or(converted)));
        }
    }
}
