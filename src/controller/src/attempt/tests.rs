//! The rules for charges and verdicts, on what the kubelet might report.

use hpcq_api::status::JobState;
use hpcq_protocol::launch::{Ending, Report};
use hpcq_types::{Charge, Phase, Rate, TaskId, Terms};

use super::*;
use crate::observe::Trouble;

const START_DEADLINE: Seconds = Seconds(600);

/// Two cores' worth, with a limit of 100 s and a grace of 30 s.
fn attempt(pods: Vec<Slot>) -> Attempt {
    let terms = Terms { time_limit: Seconds(100), rate: Rate(2000), requeue: true, ..Terms::default() };
    let record = AttemptRecord { terms, kill_grace: Seconds(30), pods: pods.len() as u32, ..AttemptRecord::default() };
    Attempt {
        record,
        time_limit: Seconds(100),
        pods: (0..).zip(pods.into_iter().map(Box::new)).collect(),
        ..Attempt::default()
    }
}

fn waiting() -> Slot {
    Slot { presence: Presence::Seen, has_finalizer: true, ..Slot::default() }
}

fn running(since: i64) -> Slot {
    Slot { progress: PodProgress { started: Some(Instant(since)), ..PodProgress::default() }, ..waiting() }
}

fn ran(from: i64, to: i64, ending: Ending, exit_code: i32) -> Slot {
    let mut slot = Slot { finished: true, ..running(from) };
    (slot.progress.ended, slot.progress.exit_code) = (Some(Instant(to)), Some(exit_code));
    slot.progress.report = Some(Report { ending, exit_code, first_failure: None, used: None });
    slot
}

fn observe(attempt: &mut Attempt, now: i64, lost_at: Option<i64>) {
    attempt.note_progress(Instant(now), |_| lost_at.map(Instant));
    attempt.stop = attempt.stop.take().or(diagnose::needed_stop(attempt, Instant(now), START_DEADLINE));
    attempt.ended = attempt.end();
}

fn verdict(mut attempt: Attempt, now: i64) -> Verdict {
    observe(&mut attempt, now, None);
    assert!(attempt.ended.is_some());
    verdict::of(&attempt)
}

fn preempted(decided: i64, due: i64) -> Option<Stop> {
    let cause = Cause::Preempted { by: TaskId::default(), requeue: true };
    Some(Stop { cause, message: String::new(), decided: Instant(decided), due: Instant(due) })
}

#[test]
fn the_charge_runs_from_the_last_start_to_the_last_end_however_late_it_is_seen() {
    let found = verdict(attempt(vec![ran(10, 55, Ending::Exited, 0), ran(14, 54, Ending::Exited, 0)]), 9000);

    assert_eq!((found.state, found.charge), (JobState::Completed, Rate(2000).over(Seconds(41))));
}

#[test]
fn a_job_that_went_on_after_a_memory_kill_ends_by_what_stopped_it() {
    for (ending, state) in [(Ending::OutOfMemory, JobState::OutOfMemory), (Ending::TimeLimit, JobState::Timeout)] {
        let mut marked = ran(10, 50, ending, 253);
        marked.progress.out_of_memory = true;

        assert_eq!(verdict(attempt(vec![marked]), 60).state, state);
    }
}

#[test]
fn no_charge_exceeds_the_limit_plus_grace() {
    let found = verdict(attempt(vec![ran(10, 5000, Ending::TimeLimit, 137)]), 5000);

    assert_eq!((found.state, found.charge), (JobState::Timeout, Rate(2000).over(Seconds(130))));
}

#[test]
fn a_pod_that_the_kubelet_turns_away_rolls_the_attempt_back_uncharged() {
    let mut refused = Slot { finished: true, ..waiting() };
    refused.progress.refusal = Some(Trouble { reason: "OutOfcpu".into(), message: "no room".into() });

    let found = verdict(attempt(vec![ran(10, 20, Ending::Terminated, 143), refused]), 21);

    assert_eq!((found.next, found.charge), (Next::Retry, Charge(0)));
    assert!(found.message.contains("OutOfcpu"));
}

#[test]
fn a_pod_that_ends_before_its_peers_start_is_reported_is_no_failure() {
    let mut attempt = attempt(vec![ran(10, 11, Ending::Exited, 0), waiting()]);

    observe(&mut attempt, 12, None);

    assert_eq!((attempt.stop, attempt.ended), (None, None));
}

#[test]
fn a_lost_node_ends_the_charge_when_it_is_declared_lost_but_frees_nothing() {
    let mut attempt = attempt(vec![running(10)]);

    observe(&mut attempt, 90, Some(60));

    let found = verdict::of(&attempt);
    assert_eq!(
        (found.state, found.next, found.charge),
        (JobState::NodeFail, Next::Restart, Rate(2000).over(Seconds(50)))
    );
    assert_eq!((attempt.for_planner(true).shares.len(), attempt.for_planner(true).phase), (1, Phase::Ended));
}

#[test]
fn a_pod_that_is_being_deleted_holds_its_resources_until_it_has_finished() {
    let mut attempt = attempt(vec![running(10)]);
    attempt.pods.get_mut(&0).unwrap().progress.disrupted = true;

    observe(&mut attempt, 20, None);
    observe(&mut attempt, 140, None);

    assert_eq!((attempt.ended, attempt.for_planner(false).shares.len()), (None, 1));
}

#[test]
fn a_job_that_exits_cleanly_when_warned_of_preemption_is_requeued() {
    let warned = Attempt { stop: preempted(20, 80), ..attempt(vec![ran(10, 25, Ending::Exited, 0)]) };

    assert_eq!(verdict(warned, 26).next, Next::Restart);
}

#[test]
fn a_job_that_had_finished_before_it_was_preempted_is_not_run_again() {
    for stop in [preempted(20, 20), preempted(21, 80)] {
        let found = verdict(Attempt { stop, ..attempt(vec![ran(10, 20, Ending::Exited, 0)]) }, 22);

        assert_eq!((found.state, found.next), (JobState::Completed, Next::Nothing));
    }
}

#[test]
fn a_requeued_attempt_is_charged_and_comes_back_even_if_it_exits_cleanly() {
    let stop = Some(Stop::at_once(Cause::Requeued, String::new(), Instant(20)));

    let found = verdict(Attempt { stop, ..attempt(vec![ran(10, 21, Ending::Exited, 0)]) }, 22);

    assert_eq!((found.next, found.charge), (Next::Restart, Rate(2000).over(Seconds(11))));
}

#[test]
fn a_victim_that_requeues_itself_goes_early_and_its_preemptor_keeps_the_room() {
    let mut victim = Attempt { stop: preempted(20, 80), ..attempt(vec![running(10)]) };

    for now in [30, 31] {
        victim.stop_as_asked(Stop::at_once(Cause::Requeued, String::new(), Instant(now)));
    }

    assert_eq!(victim.stop, preempted(20, 30));
}

#[test]
fn an_ended_attempt_stays_committed_until_the_ledger_has_it() {
    let mut attempt = attempt(vec![ran(10, 20, Ending::Exited, 0)]);
    assert_eq!(attempt.for_planner(false).committed, Rate(2000).over(Seconds(100)));

    observe(&mut attempt, 21, None);

    assert_eq!(attempt.for_planner(false).committed, Rate(2000).over(Seconds(10)));
    assert_eq!(attempt.for_planner(true).committed, Charge(0));
}

#[test]
fn a_pod_is_released_only_once_its_job_and_its_ledger_have_both_recorded_the_end() {
    let mut attempt = attempt(vec![ran(10, 20, Ending::Exited, 0)]);
    observe(&mut attempt, 21, None);
    let mut outbox = crate::outbox::Outbox::default();

    attempt.post_writes(&mut outbox, Instant(21), true, false, &Default::default());
    attempt.post_writes(&mut outbox, Instant(21), false, true, &Default::default());
    assert!(outbox.take().is_none());

    attempt.post_writes(&mut outbox, Instant(21), true, true, &Default::default());
    assert!(matches!(outbox.take().unwrap().effect, crate::outbox::Effect::Released));
}

#[test]
fn an_exit_code_decides_when_the_launcher_left_no_report() {
    for (exit_code, state) in [(0, JobState::Completed), (3, JobState::Failed)] {
        let mut silent = ran(10, 20, Ending::Exited, exit_code);
        silent.progress.report = None;

        let found = verdict(attempt(vec![silent]), 21);

        assert_eq!((found.state, found.exit_code), (state, Some(exit_code)));
    }
}

#[test]
fn a_pod_that_is_deleted_by_force_is_given_up_even_if_its_kubelet_says_nothing() {
    let mut forced = running(10);
    (forced.progress.disrupted, forced.progress.forced_out) = (true, Some(Instant(40)));

    let found = verdict(attempt(vec![forced]), 50);

    assert_eq!((found.next, found.charge), (Next::Restart, Rate(2000).over(Seconds(30))));
}

#[test]
fn a_pod_that_is_finished_before_its_container_frees_its_room_and_is_charged_by_the_kubelets_last_word() {
    for (last_word, seconds, exit_code) in [(true, 8, Some(143)), (false, 10, None)] {
        let mut attempt = attempt(vec![Slot { finished: true, ..running(10) }]);
        attempt.stop = Some(Stop::at_once(Cause::Cancelled, String::new(), Instant(17)));
        observe(&mut attempt, 20, None);
        assert_eq!((attempt.ended, attempt.for_planner(false).shares.len()), (None, 0));

        if last_word {
            attempt.pods.get_mut(&0).unwrap().progress = ran(10, 18, Ending::Terminated, 143).progress;
        }

        let found = verdict(attempt, if last_word { 21 } else { 30 });
        assert_eq!((found.charge, found.exit_code), (Rate(2000).over(Seconds(seconds)), exit_code));
    }
}

fn trouble(reason: &str, message: &str) -> Option<Trouble> {
    Some(Trouble { reason: reason.into(), message: message.into() })
}

/// As a node that has restarted reports it: finished, with no word of how.
fn vanished(since: i64) -> Slot {
    Slot { finished: true, ..running(since) }
}

#[test]
fn a_job_whose_tasks_fail_is_requeued_once_its_silent_node_is_lost_or_has_restarted() {
    for (ending, is_lost) in [(Ending::PeerLost, true), (Ending::Exited, true), (Ending::Exited, false)] {
        let mut attempt = attempt(vec![ran(10, 20, ending, 1), running(10)]);
        observe(&mut attempt, 20, None);
        observe(&mut attempt, 40, None);
        assert_eq!(attempt.stop.as_ref().unwrap().cause, Cause::PeerEnded);

        if !is_lost {
            let mut halted = vanished(10);
            halted.progress.refusal = trouble("DeadlineExceeded", "");
            attempt.pods.insert(1, halted.into());
        }
        observe(&mut attempt, 50, is_lost.then_some(50));

        let found = verdict(attempt, 60);
        assert_eq!((found.state, found.next), (JobState::NodeFail, Next::Restart));
        assert_eq!(found.charge, Rate(2000).over(Seconds(40)));
    }
}

#[test]
fn an_attempt_that_waits_for_a_silent_node_names_it_and_can_be_cancelled() {
    let mut silent = running(10);
    silent.share.node = "node-7".into();
    let mut attempt = attempt(vec![ran(10, 20, Ending::Exited, 1), silent]);
    observe(&mut attempt, 20, None);
    observe(&mut attempt, 70, Some(360));
    let silence = "node-7 does not answer; the attempt ends when it is back, or at 1970-01-01T00:06:00Z";
    assert_eq!(diagnose::task_state(&attempt, Instant(70)), (JobState::Completing, Some(("NodeDown", silence.into()))));

    attempt.stop_as_asked(Stop::at_once(Cause::Cancelled, "cancelled".into(), Instant(80)));

    assert_eq!(diagnose::task_state(&attempt, Instant(80)).1, Some(("Cancelled", format!("cancelled; {silence}"))));
}

#[test]
fn a_pod_that_a_crash_strands_is_tried_again_long_before_the_start_deadline_and_blames_no_node() {
    let progress = PodProgress { unprepared: true, stranded: true, ..PodProgress::default() };
    let mut attempt = attempt(vec![Slot { progress, ..waiting() }]);

    observe(&mut attempt, 5, None);
    assert_eq!(attempt.stop, None);
    observe(&mut attempt, 30, None);

    assert_eq!(attempt.stop.as_ref().unwrap().cause, Cause::RolledBack);
    assert!(suspect::of(&attempt).is_none());
}

#[test]
fn a_job_that_came_to_an_end_of_its_own_keeps_it_though_one_of_its_nodes_restarts() {
    let ends = [(Ending::Exited, 0, JobState::Completed), (Ending::TimeLimit, 143, JobState::Timeout)];
    for (ending, exit_code, state) in ends.into_iter().chain([(Ending::OutOfMemory, 137, JobState::OutOfMemory)]) {
        let mut attempt = attempt(vec![ran(10, 20, ending, exit_code), vanished(10)]);
        observe(&mut attempt, 21, None);

        let found = verdict(attempt, 40);

        assert_eq!((found.state, found.next), (state, Next::Nothing));
    }
}

#[test]
fn a_running_pod_that_a_restarted_kubelet_turns_away_is_requeued_but_not_one_past_a_deadline() {
    for (reason, next) in [("UnexpectedAdmissionError", Next::Restart), ("DeadlineExceeded", Next::Nothing)] {
        let mut slot = ran(10, 20, Ending::Terminated, 143);
        slot.progress.refusal = trouble(reason, "");

        assert_eq!(verdict(attempt(vec![slot]), 21).next, next);
    }
}

#[test]
fn nodes_that_all_lose_each_other_requeue_the_job_but_one_launcher_that_dies_fails_it() {
    let mut killed = ran(10, 20, Ending::Exited, 137);
    killed.progress.report = None;
    for (other, next) in [(ran(10, 80, Ending::PeerLost, 1), Next::Restart), (killed, Next::Nothing)] {
        assert_eq!(verdict(attempt(vec![ran(10, 80, Ending::PeerLost, 1), other]), 81).next, next);
    }
}

#[test]
fn a_pod_that_waited_in_vain_for_the_agent_is_rolled_back_uncharged() {
    let mut attempt = attempt(vec![Slot { confined: true, ..ran(10, 40, Ending::Unconfined, 1) }]);
    observe(&mut attempt, 41, None);

    let found = verdict::of(&attempt);

    assert_eq!((found.next, found.charge, found.started), (Next::Retry, Charge(0), None));
    assert_eq!(suspect::of(&attempt).unwrap().fault, Fault::Node);
}

#[test]
fn a_job_that_only_claims_to_be_unconfined_fails_and_pays() {
    for (confined, observed, end) in [(false, false, 40), (true, true, 40), (true, false, 12), (true, false, 90)] {
        let found = verdict(attempt(vec![Slot { confined, observed, ..ran(10, end, Ending::Unconfined, 1) }]), 91);

        assert_eq!((found.state, found.charge), (JobState::Failed, Rate(2000).over(Instant(end) - Instant(10))));
    }
}

#[test]
fn a_node_is_to_blame_only_for_what_the_job_had_no_part_in() {
    let fault = |refusal, obstacle, installer_blocked| {
        let progress = PodProgress { refusal, obstacle, installer_blocked, ..PodProgress::default() };
        let mut attempt = attempt(vec![Slot { finished: true, progress, ..waiting() }]);
        observe(&mut attempt, 5, None);
        suspect::of(&attempt).map(|suspect| suspect.fault)
    };

    assert_eq!(fault(None, trouble("StartError", ""), true), Some(Fault::Launcher));
    assert_eq!(fault(trouble("SysctlForbidden", ""), None, false), Some(Fault::Node));
    assert_eq!(fault(None, trouble("StartError", ""), false), Some(Fault::Sudden));
    assert_eq!(fault(None, trouble("OOMKilled", ""), true), Some(Fault::Sudden));
    assert_eq!(fault(None, trouble("InvalidImageName", ""), false), None);
    assert_eq!(fault(trouble("OutOfcpu", ""), None, false), None);
}

#[test]
fn a_job_that_fills_its_disk_fails_and_is_not_requeued() {
    let mut slot = ran(10, 20, Ending::Terminated, 137);
    slot.progress.report = None;
    slot.progress.refusal =
        trouble("Evicted", "Pod ephemeral local storage usage exceeds the total limit of containers 1Gi.");

    let found = verdict(attempt(vec![slot]), 21);

    assert_eq!((found.state, &*found.reason, found.next), (JobState::Failed, "DiskLimit", Next::Nothing));
}

#[test]
fn a_pod_whose_volumes_stay_unmounted_says_where_to_look() {
    let progress = PodProgress { unprepared: true, ..PodProgress::default() };
    let attempt = attempt(vec![Slot { name: "md-7-1-0".into(), progress, ..waiting() }]);

    assert_eq!(diagnose::task_state(&attempt, Instant(5)).1, None);
    assert!(diagnose::task_state(&attempt, Instant(30)).1.unwrap().1.contains("pod/md-7-1-0"));
    assert!(diagnose::needed_stop(&attempt, Instant(600), START_DEADLINE).unwrap().message.contains("volumes"));
}

/// Whether it is refunded at second 500, if its node's last heartbeat was at `silent_from`.
fn is_refunded(mut attempt: Attempt, silent_from: Option<i64>, lost_at: Option<i64>) -> bool {
    attempt.note_progress(Instant(500), |_| lost_at.map(Instant));
    attempt.note_silences(|_, _| silent_from.map(Instant));
    attempt.was_lost_with_node()
}

#[test]
fn only_a_node_that_fails_while_the_job_may_run_earns_a_refund() {
    let vanished = || {
        let mut slot = ran(10, 60, Ending::Exited, 0);
        (slot.progress.exit_code, slot.progress.report) = (None, None);
        slot
    };
    let stopped = |cause, at, slot| Attempt {
        stop: Some(Stop::at_once(cause, String::new(), Instant(at))),
        ..attempt(vec![slot])
    };
    let mut evicted = vanished();
    let message = "Pod ephemeral local storage usage exceeds the total limit of containers 1Gi.".into();
    evicted.progress.refusal = Some(Trouble { reason: "Evicted".into(), message });

    assert!(is_refunded(attempt(vec![running(10)]), Some(50), Some(350)));
    assert!(is_refunded(attempt(vec![vanished()]), Some(50), None));
    assert!(is_refunded(stopped(Cause::Cancelled, 70, running(10)), Some(50), Some(350)), "its owner saw it hang");

    assert!(!is_refunded(attempt(vec![running(10)]), Some(120), Some(420)), "its time was up");
    assert!(!is_refunded(stopped(Cause::Cancelled, 40, running(10)), Some(50), Some(350)));
    assert!(!is_refunded(attempt(vec![vanished()]), None, None), "its node was alive");
    assert!(!is_refunded(attempt(vec![evicted]), Some(50), None));
    assert!(!is_refunded(stopped(Cause::Cancelled, 55, vanished()), Some(50), None));
    let split = || ran(10, 60, Ending::PeerLost, 1);
    assert!(!is_refunded(attempt(vec![split(), split()]), Some(50), None), "a job can forge its reports");
}
