//! Turns the times that kubelets report into the API server's, by which limits and charges are counted.

use hpcq_types::{Instant, Name};

use super::{Attempt, Slot};
use crate::node_clock::NodeClock;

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

impl Slot {
    /// Each time is converted once, when it is first seen.
    fn convert_times(&mut self, now: Instant, offset: Option<i64>) {
        let (reported, progress) = (&mut self.reported, &mut self.progress);
        if let (Some(started), None) = (reported.started, progress.started) {
            let converted = Instant(started.0 - offset.unwrap_or(0));
            // Whatever the heartbeats say, a container starts after its pod is made and before its start is seen.
            let is_possible = (reported.created.0 - ROUNDING_SECONDS..=now.0 + ROUNDING_SECONDS).contains(&converted.0);
            let nearest = if reported.was_seen_waiting { now } else { converted.max(reported.created).min(now) };
            (progress.started, reported.offset_at_start) =
                (Some(if is_possible { converted } else { nearest }), offset);
        }
        if let (Some(ended), None) = (reported.ended, progress.ended) {
            let was_set = offset
                .zip(reported.offset_at_start)
                .is_some_and(|(now, then)| (now - then).abs() > CLOCK_WAS_SET_SECONDS);
            let as_start = reported.started.zip(progress.started).map(|(reported, converted)| reported.0 - converted.0);
            let converted = Instant(ended.0 - as_start.filter(|_| !was_set).or(offset).unwrap_or(0));
            progress.ended = Some(converted.max(progress.started.unwrap_or(converted)));
        }
    }

    fn has_new_times(&self) -> bool {
        let (reported, converted) = (&self.reported, &self.progress);
        reported.started.is_some() && converted.started.is_none()
            || reported.ended.is_some() && converted.ended.is_none()
    }
}

impl Attempt {
    pub fn convert_times<'a>(&mut self, now: Instant, clock: impl Fn(&Name) -> Option<&'a NodeClock>) {
        for slot in self.pods.values_mut().filter(|slot| slot.has_new_times()) {
            slot.convert_times(now, clock(&slot.share.node).map(NodeClock::offset));
        }
    }

    /// Ends the charge at the last sign of life of a node that failed under it. `fell_silent` gives that time for a
    /// node whose container was found dead, or was given up, at some later time.
    pub fn note_silences(&mut self, fell_silent: impl Fn(&Name, Instant) -> Option<Instant>) {
        let silence = |slot: &Slot| {
            let refused = slot.progress.refusal.as_ref().is_some_and(|refusal| refusal.is_of_admission());
            let end = slot.progress.ended.or(slot.over_at).filter(|_| slot.over_at.is_some())?;
            (slot.node_lost || slot.progress.exit_code.is_none() || refused)
                .then(|| fell_silent(&slot.share.node, end))?
        };
        self.free_from = self.slots().filter_map(silence).chain(self.free_from).min();
    }
}

#[cfg(test)]
mod tests {
    use hpcq_api::heartbeat::Heartbeat;
    use hpcq_types::{Rate, Seconds, Terms};

    use super::*;
    use crate::attempt::Presence;
    use crate::pod::AttemptRecord;

    const CREATED: i64 = 10_000;

    fn clock(heartbeats: &[(i64, i64)]) -> NodeClock {
        let mut all = heartbeats.iter().map(|&(at, clock_offset)| Heartbeat {
            at: Instant(at),
            clock_offset,
            duration_seconds: 40,
        });
        let mut clock = NodeClock::new(all.next().unwrap());
        all.for_each(|heartbeat| clock.hear(heartbeat));
        clock
    }

    /// One core on each of the nodes n0, n1 and so on, with a limit of 100 s.
    fn attempt(nodes: u32) -> Attempt {
        let slot = |rank| {
            let mut slot = Slot { presence: Presence::Seen, ..Slot::default() };
            (slot.share.node, slot.reported.created, slot.reported.was_seen_waiting) =
                (format!("n{rank}").into(), Instant(CREATED), true);
            (rank, Box::new(slot))
        };
        let terms = Terms { time_limit: Seconds(100), rate: Rate(1000), ..Terms::default() };
        let record = AttemptRecord { terms, kill_grace: Seconds(30), pods: nodes, ..AttemptRecord::default() };
        Attempt {
            record,
            time_limit: Seconds(100),
            pods: (0..nodes).map(slot).collect(),
            decided: Instant(CREATED),
            ..Attempt::default()
        }
    }

    /// Times are by each node's own clock.
    fn report(attempt: &mut Attempt, rank: u32, started: i64, ended: Option<i64>) {
        let slot = attempt.pods.get_mut(&rank).unwrap();
        (slot.reported.started, slot.reported.ended) = (Some(Instant(started)), ended.map(Instant));
        (slot.finished, slot.progress.exit_code) = (ended.is_some(), ended.map(|_| 0));
    }

    /// The clock is that of the last node. Returns the seconds charged, once it has ended.
    fn observe(attempt: &mut Attempt, now: i64, clock: Option<&NodeClock>, lost_at: Option<i64>) -> Option<u64> {
        let last = format!("n{}", attempt.pods.len() - 1);
        let clock = |node: &Name| clock.filter(|_| **node == last);
        attempt.convert_times(Instant(now), clock);
        attempt.take_stock(Instant(now), |_| lost_at.map(Instant));
        attempt.note_silences(|node, end| clock(node)?.fell_silent(end));
        attempt.ended = attempt.end();
        attempt.billed().map(|(_, span)| span.0)
    }

    #[test]
    fn a_clock_that_is_minutes_off_neither_stops_a_job_early_nor_changes_its_charge() {
        for (offset, has_heartbeats) in [(-300, true), (300, true), (-300, false), (300, false)] {
            let (mut attempt, clock) = (attempt(2), clock(&[(CREATED, offset)]));
            let clock = Some(&clock).filter(|_| has_heartbeats);
            report(&mut attempt, 0, CREATED + 4, None);
            report(&mut attempt, 1, CREATED + 5 + offset, None);
            observe(&mut attempt, CREATED + 5, clock, None);
            assert_eq!(attempt.started, Some(Instant(CREATED + 5)), "{offset} s off");
            assert_eq!(attempt.diagnose(Instant(CREATED + 100), Seconds(600)), None);
            assert!(attempt.diagnose(Instant(CREATED + 110), Seconds(600)).is_some());

            report(&mut attempt, 0, CREATED + 4, Some(CREATED + 65));
            report(&mut attempt, 1, CREATED + 5 + offset, Some(CREATED + 65 + offset));

            assert_eq!(observe(&mut attempt, CREATED + 66, clock, None), Some(60), "{offset} s off");
        }
    }

    #[test]
    fn a_new_leader_finds_the_same_charge_and_a_clock_that_is_set_right_changes_none() {
        let (mut found, mut followed) = (attempt(1), attempt(1));
        found.pods.get_mut(&0).unwrap().reported.was_seen_waiting = false;
        report(&mut found, 0, CREATED + 305, Some(CREATED + 365));
        assert_eq!(observe(&mut found, CREATED + 900, Some(&clock(&[(CREATED + 900, 300)])), None), Some(60));
        assert_eq!(found.started, Some(Instant(CREATED + 5)));

        report(&mut followed, 0, CREATED + 305, None);
        observe(&mut followed, CREATED + 5, Some(&clock(&[(CREATED, 300)])), None);
        report(&mut followed, 0, CREATED + 305, Some(CREATED + 65));
        let set_right = clock(&[(CREATED + 50, 300), (CREATED + 60, 0)]);
        assert_eq!(observe(&mut followed, CREATED + 65, Some(&set_right), None), Some(60));
    }

    #[test]
    fn time_after_a_nodes_last_heartbeat_is_free_whether_it_is_lost_or_comes_back() {
        let (mut lost, mut restarted) = (attempt(1), attempt(1));
        report(&mut lost, 0, CREATED, None);
        assert_eq!(
            observe(&mut lost, CREATED + 350, Some(&clock(&[(CREATED + 10, 0)])), Some(CREATED + 348)),
            Some(10)
        );

        report(&mut restarted, 0, CREATED, Some(CREATED + 90));
        restarted.pods.get_mut(&0).unwrap().progress.exit_code = None;
        let back = clock(&[(CREATED + 10, 0), (CREATED + 92, 0)]);
        assert_eq!(observe(&mut restarted, CREATED + 95, Some(&back), None), Some(10));
    }

    #[test]
    fn a_job_that_outlives_its_kubelets_silence_is_charged_in_full() {
        let mut attempt = attempt(1);
        report(&mut attempt, 0, CREATED, Some(CREATED + 90));

        let back = clock(&[(CREATED + 10, 0), (CREATED + 92, 0)]);

        assert_eq!(observe(&mut attempt, CREATED + 95, Some(&back), None), Some(90));
    }
}
