//! The job's output, error and input files.

use std::fs;

use hpcq_protocol::launch::*;
use rustix::process::Signal;

use crate::pod::*;

fn streams(output: &str) -> Streams {
    Streams { output: Some(output.into()), ..Streams::default() }
}

fn files(pod: &Pod) -> Vec<String> {
    let entries = fs::read_dir(pod.path("/home")).unwrap();
    let mut names: Vec<_> = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

#[test]
fn output_goes_to_slurms_usual_file_only_on_a_volume_and_always_to_the_log() {
    let array = Some(ArrayTask { job_id: 5, index: 2, ..ArrayTask::default() });
    for (on_volume, array, expected) in [(true, None, "slurm-7.out"), (true, array, "slurm-5_2.out"), (false, None, "")]
    {
        let [mut pod] = pods(&Launch { array, ..launch(1) }, "echo one; echo two >&2");
        pod.change(|launch| launch.volumes.extend(on_volume.then(|| launch.user.home.clone())));
        pod.start();
        pod.finish();
        assert_eq!((files(&pod).concat().as_str(), pod.log().as_str()), (expected, "one\ntwo\n"));
        assert!(!on_volume || pod.read(&format!("/home/{expected}")) == pod.log());
    }
}

#[test]
fn a_file_that_will_end_with_the_job_draws_a_warning() {
    for (on_volume, output, is_lost) in [(false, "out", true), (true, "out", false), (false, "/dev/null", false)] {
        let [mut pod] = pods(&Launch { streams: streams(output), ..launch(1) }, "true");
        pod.change(|launch| launch.volumes.extend(on_volume.then(|| launch.user.home.clone())));
        pod.start();
        pod.finish();
        assert_eq!(pod.log().contains("is on no volume"), is_lost, "{}", pod.log());
    }
}

#[test]
fn patterns_are_filled_in() {
    for (pattern, expected) in [
        ("%x-%u-%j-%J-%A-%a", "demo-user-a-7-7-7-4294967294"),
        ("%N.%n.%s.%t", "n1.0.batch.0"),
        ("%4j_%3x_%99j", "0007_demo_0000000007"),
        ("%%j%é%2", "%j%é%2"),
        ("a\\%j", "a%j"),
    ] {
        let [mut pod] = start(&Launch { streams: streams(pattern), ..launch(1) }, "true");
        pod.finish();
        assert_eq!(files(&pod), [expected]);
    }
}

#[test]
fn each_task_can_have_files_of_its_own() {
    let streams = Streams { error: Some("e%t".into()), input: Some("i%t".into()), ..streams("o%J") };
    let command = shell("cat >&2; echo out; exit 1");
    let [mut pod] = pods(&Launch { streams, command, tasks_per_node: "2".into(), ..launch(1) }, "");
    pod.write("/home/i0", "zero\n");
    pod.write("/home/i1", "one\n");
    pod.start();
    assert!(["zero", "one"].contains(&pod.finish().first_failure.unwrap().last_lines.as_str()));
    assert_eq!(["o7.0", "e0", "e1"].map(|file| pod.read(&format!("/home/{file}"))), ["out\nout\n", "zero\n", "one\n"]);
}

#[test]
fn a_file_is_emptied_unless_the_job_appends() {
    for (append, expected) in [(false, "new a\n"), (true, "old\nnew a\n")] {
        let launch = Launch { streams: Streams { append, ..streams("out") }, arguments: vec!["a".into()], ..launch(1) };
        let [mut pod] = pods(&launch, "echo new $1");
        pod.write("/home/out", "old\n");
        pod.start();
        pod.finish();
        assert_eq!(pod.read("/home/out"), expected);
    }
}

#[test]
fn the_file_says_why_a_job_was_stopped() {
    let [mut pod] = start(&Launch { streams: streams("out"), ..launch(1) }, IDLE);
    pod.await_log("up");
    pod.signal(Signal::TERM);
    pod.finish();
    assert!(pod.read("/home/out").contains("*** JOB 7 ON n1 CANCELLED AT"));
}

#[test]
fn a_file_that_cannot_be_opened_fails_the_job_and_a_full_one_does_not() {
    let (report, log) = run(&Launch { streams: streams("missing/out"), ..launch(1) }, "echo ran");
    assert!(report.exit_code == 1 && log.starts_with("hpcq: error: cannot open the output file "), "{log}");
    let (report, log) = run(&Launch { streams: streams("/dev/full"), ..launch(1) }, "echo ran");
    assert!(report.exit_code == 0 && log.contains("ran\n") && log.contains("No space left"), "{log}");
}

#[test]
fn nodes_that_share_an_output_file_write_it_under_a_lock() {
    let shared = tempfile::NamedTempFile::new().unwrap();
    shared.as_file().lock().unwrap();
    let streams = Streams { output: Some(shared.path().display().to_string()), ..Streams::default() };
    let mut pods: [Pod; 2] = start(&Launch { command: shell("echo line"), streams, ..launch(2) }, "");

    let waits = |pod: &Pod| {
        let (locks, pid) =
            (std::fs::read_to_string("/proc/locks").unwrap(), format!(" {} ", pod.pid().as_raw_nonzero()));
        locks.lines().any(|lock| lock.contains("->") && lock.contains(&pid))
    };
    eventually(|| "both launchers to wait for the lock".into(), || pods.iter().all(waits).then_some(()));
    shared.as_file().unlock().unwrap();

    finish(&mut pods);
    assert_eq!(std::fs::read_to_string(shared.path()).unwrap(), "line\nline\n");
}
