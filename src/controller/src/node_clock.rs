//! What a node's heartbeats tell: how far off its clock is, and when it last gave a sign of life.

use hpcq_api::heartbeat::{CLOCK_TOLERANCE_SECONDS, Heartbeat};
use hpcq_types::{Instant, Seconds};

/// A change of offset this large means that the clock was set, since no request takes so long.
const STEP_SECONDS: i64 = 60;
/// A node that comes back reports its lost containers within this time of its first heartbeat.
const TIME_TO_REPORT: Seconds = Seconds(60);

#[derive(Clone, Debug)]
pub struct NodeClock {
    last: Heartbeat,
    /// The latest few offsets of its clock. A slow request makes one too low, so the highest counts.
    offsets: [i64; 3],
    /// The heartbeats before and after the latest gap.
    silence: Option<(Instant, Instant)>,
}

impl NodeClock {
    pub fn new(heartbeat: Heartbeat) -> Self {
        Self { last: heartbeat, offsets: [heartbeat.clock_offset; 3], silence: None }
    }

    pub fn hear(&mut self, heartbeat: Heartbeat) {
        if self.has_missed_one_by(heartbeat.at) {
            self.silence = Some((self.last.at, heartbeat.at));
        }
        let ([_, second, third], new) = (self.offsets, heartbeat.clock_offset);
        self.offsets = if (new - third).abs() > STEP_SECONDS { [new; 3] } else { [second, third, new] };
        self.last = heartbeat;
    }

    /// How many seconds it is ahead of the API server's. Zero if that is within what can be measured.
    pub fn offset(&self) -> i64 {
        self.offsets.into_iter().max().filter(|offset| offset.abs() > CLOCK_TOLERANCE_SECONDS).unwrap_or(0)
    }

    /// The last sign of life before a container was found dead, or given up, at `end`. `None` if the node was alive.
    pub fn fell_silent(&self, end: Instant) -> Option<Instant> {
        let earlier = self.silence.filter(|&(from, to)| from < end && end <= to + TIME_TO_REPORT);
        self.has_missed_one_by(end).then_some(self.last.at).or(earlier.map(|(from, _)| from))
    }

    pub fn is_long_silent(&self, now: Instant) -> bool {
        self.last.at + Seconds(3600) < now
    }

    fn has_missed_one_by(&self, time: Instant) -> bool {
        time.0 - self.last.at.0 > self.last.duration_seconds / 2
    }
}
