//! The pod's log on its way to the history server, which may be slow or away.

use std::fs;

use hpcq_protocol::history::{StepId, TOKEN_PATH};
use hpcq_protocol::launch::*;
use rustix::process::Signal;

use crate::pod::*;
use crate::receiver::{Answer, Receiver};

fn started(receiver: &Receiver, launch: Launch, script: &str) -> Pod {
    let [mut pod] = receiver.pods(launch, script);
    pod.start();
    pod
}

/// Accepts requests from now on, and ends [`IDLE`] once the launcher has noticed.
fn come_back(receiver: &Receiver, pod: &mut Pod) {
    receiver.record().answer = Answer::Accept;
    eventually(|| "output".into(), || receiver.record().chunks.first().map(drop));
    pod.release();
    pod.finish();
}

#[test]
fn a_short_job_needs_one_request_for_its_output_and_one_for_the_rest() {
    let receiver = Receiver::new(Answer::Accept);
    let [mut pod] = receiver.pods(launch(1), "echo hello");
    let proxy = Receiver::new(Answer::Accept);
    pod.command.env("ALL_PROXY", format!("http://{}", proxy.address)).env("HTTP_PROXY", &proxy.address);
    pod.start();
    pod.finish();

    assert_eq!(receiver.whole_output(), b"hello\n");
    let (step, record) = (receiver.ended_step(StepId::Batch), receiver.record());
    assert_eq!(record.chunks, [(0, false, b"hello\n".to_vec())]);
    // On a busy machine even this job may last long enough to be reported as running.
    assert!(record.reports.len() == 1 || step.end.unwrap().duration_since(step.start).as_millis() > 500);
    assert!(record.reports.last().unwrap().1.series.is_some());
}

#[test]
fn output_arrives_while_the_job_runs_and_ends_with_the_launchers_own_lines() {
    let receiver = Receiver::new(Answer::Accept);
    let mut pod = started(&receiver, launch(1), IDLE);
    eventually(|| "output".into(), || receiver.record().chunks.first().map(drop));

    pod.signal(Signal::TERM);
    pod.finish();

    assert!(pod.log().starts_with("up\nhpcq: *** JOB 7 ON n1 CANCELLED"), "{}", pod.log());
    assert_eq!(receiver.whole_output(), pod.log().as_bytes());
}

#[test]
fn an_error_before_the_start_arrives_too() {
    let receiver = Receiver::new(Answer::Accept);
    let mut pod = started(&receiver, Launch { working_directory: Some("/no/such".into()), ..launch(1) }, "true");
    pod.finish();

    assert!(pod.log().contains("cannot enter the working directory"));
    assert_eq!(receiver.whole_output(), pod.log().as_bytes());
}

#[test]
fn three_million_lines_arrive_whole_after_the_server_was_away_and_take_little_memory() {
    let receiver = Receiver::new(Answer::HangUp);
    let mut pod = started(&receiver, launch(1), &format!("seq 3000000; {IDLE}"));
    eventually(
        || "the last line".into(),
        || (fs::metadata(pod.path("/log")).unwrap().len() > 22_888_896).then_some(()),
    );
    receiver.await_requests(1);
    let status = fs::read_to_string(format!("/proc/{}/status", pod.pid().as_raw_nonzero())).unwrap();
    let kibibytes = status.lines().find_map(|line| line.strip_prefix("RssAnon:")?.split_whitespace().next());

    come_back(&receiver, &mut pod);

    assert!(receiver.whole_output() == pod.log().as_bytes());
    assert!(kibibytes.unwrap().parse::<u32>().unwrap() < 6 << 10, "{status}");
}

#[test]
fn past_the_cap_the_start_and_the_end_wait_for_the_server() {
    for answer in [Answer::Status(503), Answer::Status(429)] {
        let receiver = Receiver::new(answer);
        let mut pod =
            started(&receiver, Launch { kept_output_bytes: 2000, ..launch(1) }, &format!("seq 100000; {IDLE}"));
        pod.await_log("up");
        receiver.await_requests(2);

        come_back(&receiver, &mut pod);

        let (log, output) = (pod.log().into_bytes(), receiver.whole_output());
        assert_eq!((&output[..1000], &output[log.len() - 1000..]), (&log[..1000], &log[log.len() - 1000..]));
        assert!(output.iter().filter(|byte| **byte != 0).count() <= 3000);
    }
}

#[test]
fn a_job_ends_as_usual_whatever_the_server_does() {
    let receivers = [Answer::Never, Answer::HangUp, Answer::Status(500), Answer::Status(429)].map(Receiver::new);
    let mut pods = receivers.each_ref().map(|receiver| started(receiver, launch(1), "seq 5000; exit 3"));

    for pod in &mut pods {
        assert_eq!(pod.finish().exit_code, 3);
        assert!(pod.log().ends_with("\n5000\n"));
    }
}

#[test]
fn steps_that_the_server_did_not_take_are_left_in_the_report_and_those_that_do_not_fit_are_counted() {
    let receiver = Receiver::new(Answer::HangUp);
    let unsent = |steps: usize| {
        let mut pod = started(&receiver, launch(1), &format!("for n in $(seq {steps}); do srun true; done; exit 3"));
        assert_eq!(pod.finish().exit_code, 3);
        let text = pod.read(REPORT_PATH);
        assert!(text.len() <= 3072);
        let steps = serde_json::from_str::<ReportWithSteps>(&text).unwrap().steps().unwrap();
        (Vec::from_iter(steps.iter().map(|step| (step.id, step.exit_code.unwrap()))), pod.log())
    };

    let all = vec![(StepId::Batch, 3), (StepId::Number(0), 0), (StepId::Number(1), 0)];
    assert_eq!(unsent(2), (all.clone(), String::new()));
    let (kept, log) = unsent(140);
    assert!(kept.starts_with(&all) && log.ends_with(&format!("so it lacks {} steps\n", 141 - kept.len())), "{log}");
}

#[test]
fn term_cuts_short_the_wait_for_the_server_and_keeps_the_jobs_exit_code() {
    let receiver = Receiver::new(Answer::HangUp);
    let mut pod = started(&receiver, launch(1), "seq 500000; exit 3");
    // Tries come this often only once the job has ended. Left alone, there would be some 500.
    receiver.await_requests(25);

    pod.signal(Signal::TERM);
    let before = receiver.record().tokens.len();

    assert_eq!(pod.finish().exit_code, 3);
    assert!(receiver.record().tokens.len() < before + 200);
}

#[test]
fn a_long_log_with_no_file_waits_for_a_server_that_is_away_when_the_job_ends() {
    let receiver = Receiver::new(Answer::HangUp);
    let mut pod = started(&receiver, launch(1), "seq 500000");
    // More tries than fit in the time for which a short log waits.
    receiver.await_requests(40);

    receiver.record().answer = Answer::Accept;
    pod.finish();

    assert!(pod.log().ends_with("\n500000\n") && receiver.whole_output() == pod.log().as_bytes());
}

#[test]
fn a_refused_request_is_not_repeated_and_the_next_has_the_new_token() {
    let receiver = Receiver::new(Answer::Status(401));
    let mut pod = started(&receiver, launch(1), &format!("{IDLE}; echo down"));
    pod.await_log("up");
    // Output and reports take turns, so by then that line has been refused.
    let before = receiver.record().tokens.len();
    receiver.await_requests(before + 2);

    pod.write(TOKEN_PATH, "fresh");
    receiver.record().answer = Answer::Accept;
    pod.release();
    pod.finish();

    assert_eq!(receiver.whole_output(), b"\0\0\0down\n");
    assert_eq!(receiver.record().tokens.last().unwrap(), "fresh");
}

#[test]
fn the_server_is_told_when_all_output_has_a_file_that_outlives_the_pod() {
    for (output, error, is_volume, expected) in [
        (None, None, true, true),
        (Some("/dev/null"), None, false, true),
        (Some("out"), None, false, false),
        (None, Some("/dev/zero"), true, false),
    ] {
        let receiver = Receiver::new(Answer::Accept);
        let streams = Streams { output: output.map(Into::into), error: error.map(Into::into), ..Streams::default() };
        let [mut pod] = receiver.pods(Launch { streams, ..launch(1) }, "echo hello");
        pod.change(|launch| launch.volumes.extend(is_volume.then(|| launch.user.home.clone())));
        pod.start();
        pod.finish();

        assert_eq!(receiver.whole_output(), pod.log().as_bytes());
        assert_eq!(receiver.record().chunks[0].1, expected, "{output:?} {error:?}");
    }
}

#[test]
fn a_node_without_the_script_does_not_deny_that_its_output_has_a_file() {
    let receiver = Receiver::new(Answer::Accept);
    let streams = Streams { output: Some("/dev/null".into()), ..Streams::default() };
    let mut pods: [Pod; 2] = receiver.pods(Launch { streams, ..launch(2) }, IDLE);
    pods.iter_mut().for_each(Pod::start);
    pods[0].await_log("up");
    pods[0].signal(Signal::TERM);
    finish(&mut pods);

    let is_workers = |(_, _, bytes): &&(usize, bool, Vec<u8>)| bytes.starts_with(b"hpcq: *** JOB 7 ON n2 CANCELLED");
    assert!(eventually(|| "its line".into(), || Some(receiver.record().chunks.iter().find(is_workers)?.1)));
}
