//! Time limits, cancellation and lost nodes.

use std::io;
use std::time::{Duration, Instant};

use hpcq_protocol::launch::*;
use rustix::process::Signal;

use crate::pod::*;

/// Tasks that are up, and that exit with 0 on TERM.
fn polite_tasks<const N: usize>() -> [Pod; N] {
    let command = shell(&format!("trap 'echo got TERM; exit 0' TERM; {IDLE}"));
    let pods = start(&Launch { command, ..launch(N as u32) }, "");
    pods.iter().for_each(|pod| pod.await_log("up"));
    pods
}

fn limit(seconds: u64) -> Control {
    Control { time_limit_seconds: Some(seconds), ..Control::default() }
}

#[test]
fn the_time_limit_stops_every_node_with_slurms_line() {
    let launch = Launch { command: vec!["sleep".into(), "300".into()], time_limit_seconds: 1, ..launch(2) };
    let began = Instant::now();
    let mut pods: [Pod; 2] = start(&launch, "");

    let report = finish(&mut pods);
    assert!(began.elapsed() >= Duration::from_secs(1));
    assert_eq!((report.ending, report.exit_code), (Ending::TimeLimit, 143));
    for (pod, node) in pods.iter().zip(["n1", "n2"]) {
        let log = pod.log();
        assert!(log.contains(&format!("*** JOB 7 ON {node} CANCELLED AT 2")), "{log}");
        assert!(log.ends_with(" DUE TO TIME LIMIT ***\n") && log.lines().count() == 1, "{log}");
    }
}

#[test]
fn a_job_that_times_out_never_exits_with_zero() {
    let mut pods: [Pod; 1] = polite_tasks();
    pods[0].control(limit(1));
    assert_eq!(
        finish(&mut pods),
        Report { ending: Ending::TimeLimit, exit_code: 143, first_failure: None, used: None }
    );
}

#[test]
fn an_extended_job_outlives_its_first_limit() {
    let [mut pod] = pods(&Launch { time_limit_seconds: 1, ..launch(1) }, "sleep 2");
    pod.control(limit(u64::MAX));
    pod.start();
    assert_eq!(pod.finish(), Report::default());
}

#[test]
fn a_worker_enforces_the_limit_though_its_head_is_frozen() {
    let mut pods: [Pod; 2] = polite_tasks();
    pods[0].signal(Signal::STOP);
    pods[1].control(limit(1));
    pods[1].await_log("got TERM");
    pods[0].signal(Signal::CONT);
    assert_eq!(finish(&mut pods).ending, Ending::TimeLimit);
}

#[test]
fn the_limit_holds_while_nobody_reads_the_log() {
    let [mut pod] = pods(&Launch { command: vec!["yes".into()], time_limit_seconds: 1, ..launch(1) }, "");
    let (reader, writer) = io::pipe().unwrap();
    pod.command.stdout(writer);
    pod.start();
    pod.await_log("DUE TO TIME LIMIT");
    drop(reader);
    assert_eq!(pod.finish().ending, Ending::TimeLimit);
}

#[test]
fn what_ignores_term_is_killed_after_the_grace() {
    let [mut pod] = start(&Launch { kill_grace_seconds: 1, ..launch(1) }, &format!("trap '' TERM; {IDLE}"));
    pod.await_log("up");
    let began = Instant::now();
    pod.signal(Signal::TERM);

    let report = pod.finish();
    assert!(began.elapsed() >= Duration::from_secs(1));
    assert_eq!((report.ending, report.exit_code), (Ending::Terminated, 137));
}

#[test]
fn a_child_has_the_grace_to_save_its_work_though_the_shell_is_gone() {
    let [mut pod] = start(&launch(1), &format!("(trap 'sleep 1; echo saved; exit' TERM; {IDLE}) & wait"));
    pod.await_log("up");
    pod.signal(Signal::TERM);
    assert_eq!(pod.finish().exit_code, 143);
    assert!(pod.log().ends_with("saved\n"), "{}", pod.log());
}

#[test]
fn a_suspended_task_is_woken_to_get_term() {
    let [mut pod] = start(&launch(1), "echo $$; kill -STOP $$");
    pod.await_log("\n");
    let stat = format!("/proc/{}/stat", pod.log().trim());
    eventually(|| "a suspension".into(), || std::fs::read_to_string(&stat).unwrap().contains(") T ").then_some(()));
    pod.signal(Signal::TERM);
    assert_eq!(pod.finish().ending, Ending::Terminated);
}

#[test]
fn term_to_any_launcher_stops_all_nodes() {
    for target in [0, 2] {
        let mut pods: [Pod; 3] = polite_tasks();
        pods[target].signal(Signal::TERM);
        assert_eq!(
            finish(&mut pods),
            Report { ending: Ending::Terminated, exit_code: 0, first_failure: None, used: None }
        );
        assert!(pods.iter().all(|pod| pod.log().contains("got TERM") && !pod.log().contains("DUE TO")));
    }
}

#[test]
fn a_requeue_stops_the_job_and_is_named_in_slurms_line() {
    for gets_term_too in [false, true] {
        let mut pods: [Pod; 1] = polite_tasks();
        pods[0].control(Control { requeued: true, ..Control::default() });
        if gets_term_too {
            pods[0].signal(Signal::TERM);
        }
        finish(&mut pods);
        assert!(pods[0].log().contains(" DUE TO JOB REQUEUE ***\n"), "{}", pods[0].log());
    }
}

#[test]
fn a_lost_launcher_ends_the_job_on_the_other_nodes_and_is_named() {
    for (lost, name) in [(0, "n1"), (1, "n2")] {
        let mut pods = Vec::from(polite_tasks::<3>());
        drop(pods.remove(lost));

        let report = finish(&mut pods);
        assert_eq!((report.ending, report.exit_code), (Ending::PeerLost, 1));
        assert_eq!(report.first_failure.unwrap().node, name);
        assert!(pods.iter().all(|pod| pod.log().contains("got TERM")));
    }
}
