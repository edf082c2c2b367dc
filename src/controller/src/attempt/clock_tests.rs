//! Limits and charges where a node's clock is off, or the node falls silent.

use hpcq_api::heartbeat::Heartbeat;
use hpcq_types::{Rate, Seconds, Terms};

use super::*;
use crate::pod::AttemptRecord;

const CREATED: i64 = 10_000;

fn clock(heartbeats: &[(i64, i64)]) -> NodeClock {
    let mut all =
        heartbeats.iter().map(|&(at, clock_offset)| Heartbeat { at: Instant(at), clock_offset, duration_seconds: 40 });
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
    attempt.note_progress(Instant(now), |_| lost_at.map(Instant));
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
        assert_eq!(diagnose::needed_stop(&attempt, Instant(CREATED + 100), Seconds(600)), None);
        assert!(diagnose::needed_stop(&attempt, Instant(CREATED + 110), Seconds(600)).is_some());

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
    assert_eq!(observe(&mut lost, CREATED + 350, Some(&clock(&[(CREATED + 10, 0)])), Some(CREATED + 348)), Some(10));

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
