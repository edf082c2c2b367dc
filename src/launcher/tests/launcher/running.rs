//! Installing, starting programs and keeping their output.

use std::fs;
use std::path::Path;
use std::process::Command;

use hpcq_protocol::launch::*;

use crate::pod::*;

fn last_lines(report: &Report) -> &str {
    &report.first_failure.as_ref().unwrap().last_lines
}

#[test]
fn install_leaves_a_launcher_that_runs_and_the_files_for_etc() {
    let [mut pod] = pods(&launch(1), "");
    pod.install();
    assert!(pod.wait().success(), "{}", pod.log());

    let [hosts, passwd, group] = ETC_FILES.map(|name| pod.read(&format!("{SHARED_DIRECTORY}/{name}")));
    assert!(hosts.contains("127.0.0.1\tlocalhost\n"));
    assert!(passwd.starts_with(&format!("user-a:x:1234:100::{}:/bin/sh\nroot:x:0:0:", pod.path("/home").display())));
    assert!(passwd.contains("\nnobody:x:65534:"));
    assert_eq!(group, "user-a:x:100:\nroot:x:0:\nnobody:x:65534:\n");
    let version = Command::new(pod.path(INSTALLED_BINARY)).arg("--version").output().unwrap();
    assert!(version.stdout.starts_with(b"hpcq-launcher "));
}

#[test]
fn install_refuses_a_name_that_would_add_to_passwd() {
    let mut launch = launch(1);
    launch.user.name = "a:x:0:0".into();
    let [mut pod] = pods(&launch, "");
    pod.install();
    assert!(last_lines(&pod.finish()).contains("cannot be put in /etc/passwd"));
}

#[test]
fn a_launch_that_does_not_add_up_is_explained() {
    for (launch, cause) in [
        (Launch { node_list: "n[2-1]".into(), ..launch(1) }, "rising range"),
        (Launch { node_list: String::new(), ..launch(1) }, "has 0 nodes"),
        (Launch { tasks_per_node: "1,1".into(), ..launch(1) }, "one count for each node"),
        (Launch { tasks_per_node: "4294967295,1".into(), ..launch(2) }, "too many tasks"),
        (Launch { token: String::new(), ..launch(2) }, "needs a token"),
    ] {
        let (report, log) = run(&launch, "echo ran");
        assert_eq!(report.exit_code, 1);
        assert!(last_lines(&report).contains(cause) && log.contains(cause), "{log}");
    }
}

#[test]
fn a_script_runs_once_with_nothing_on_its_input() {
    let launch = Launch { tasks_per_node: "4".into(), ..launch(1) };
    assert_eq!(run(&launch, "cat; printf ran"), (Report::default(), "ran".into()));
}

#[test]
fn a_failed_script_reports_its_code_and_both_streams_in_order() {
    let (report, log) = run(&launch(1), "echo one; echo two >&2; echo three; exit 3");
    let failure = Failure { task: None, node: "n1".into(), exit_code: 3, last_lines: "one\ntwo\nthree".into() };
    assert_eq!(report, Report { ending: Ending::Exited, exit_code: 3, first_failure: Some(failure), used: None });
    assert_eq!(log, "one\ntwo\nthree\n");
}

#[test]
fn the_first_line_chooses_the_interpreter() {
    assert_eq!(run(&launch(1), "#!/usr/bin/env cat\nhello\n").1, "#!/usr/bin/env cat\nhello\n");
}

#[test]
fn a_script_saved_on_windows_runs_like_the_clean_one_with_a_warning() {
    let (report, log) = run(&launch(1), "\u{feff}#!/bin/sh -e\r\necho one \\\r\n two\r\nfalse\r\necho never\r\n");
    assert_eq!((report.exit_code, last_lines(&report)), (1, "one two"));
    assert!(log.contains("byte-order mark") && log.contains("CRLF"), "{log}");
}

#[test]
fn a_program_that_cannot_start_exits_as_in_a_shell_and_says_why() {
    for (command, script, exit_code, cause) in [
        ("no-such-program", "", 127, "\"no-such-program\": there is no such program on PATH"),
        ("/dev/null", "", 126, "\"/dev/null\": Permission denied"),
        ("a\0b", "", 126, "nul byte"),
        ("", "#!/no/bash\n", 127, "\"/no/bash\": there is no such file"),
    ] {
        let command = command.split_whitespace().map(String::from).collect();
        let (report, log) = run(&Launch { command, ..launch(1) }, script);
        assert_eq!(report.exit_code, exit_code);
        assert!(last_lines(&report).contains(cause) && log.contains(cause), "{log}");
    }
}

#[test]
fn death_by_a_signal_counts_as_128_plus_its_number() {
    assert_eq!(run(&launch(1), "kill -40 $$").0.exit_code, 168);
}

#[test]
fn a_script_that_kills_its_own_group_has_not_been_cancelled() {
    let (report, _) = run(&launch(1), "kill 0");
    assert_eq!((report.ending, report.exit_code), (Ending::Exited, 143));
}

#[test]
fn much_output_arrives_whole_and_in_order() {
    let (report, log) = run(&launch(1), "seq 500000; head -c 300000 /dev/zero; printf '\\377end'; exit 1");
    let numbers: String = (1..=500_000).map(|number| format!("{number}\n")).collect();
    assert!(log == numbers + &"\0".repeat(300_000) + "\u{fffd}end");
    assert!(last_lines(&report).ends_with("\0\u{fffd}end"));
    assert!(serde_json::to_string(&report).unwrap().len() < 4096);
}

#[test]
fn half_a_line_is_shown_while_the_task_runs() {
    let [mut pod] = start(&launch(1), &format!("printf working; ({IDLE}) >/dev/null"));
    pod.await_log("working");
    pod.release();
    assert_eq!(pod.finish(), Report::default());
}

#[test]
fn leftovers_do_not_hold_the_job_up_and_are_killed() {
    let (report, log) = run(&launch(1), "trap '' TERM; setsid sleep 300 & echo $!");
    assert_eq!(report, Report::default());
    assert!(!Path::new("/proc").join(log.trim()).exists());
}

#[test]
fn orphans_are_reaped_while_the_job_runs() {
    let script = "orphan=$(sleep 0.2 >/dev/null & echo $!); while [ -e /proc/$orphan ]; do sleep 0.05; done; echo gone";
    assert_eq!(run(&launch(1), script), (Report::default(), "gone\n".into()));
}

#[test]
fn the_working_directory_is_the_jobs_else_the_images_else_home() {
    for (asked, of_image, expected) in [(Some("sub"), false, "/home/sub"), (None, true, "/tmp"), (None, false, "/home")]
    {
        let [mut pod] = pods(&Launch { working_directory: asked.map(String::from), ..launch(1) }, "pwd -P");
        fs::create_dir(pod.path("/home/sub")).unwrap();
        if of_image {
            let directory = pod.path("/tmp");
            pod.command.current_dir(directory);
        }
        pod.start();
        pod.finish();
        assert_eq!(Path::new(pod.log().trim()), pod.path(expected).canonicalize().unwrap());
    }
}

#[test]
fn a_missing_working_directory_fails_the_job_and_is_named() {
    let (report, log) = run(&Launch { working_directory: Some("/no/such".into()), ..launch(1) }, "echo ran");
    assert_eq!((report.ending, report.exit_code), (Ending::Exited, 1));
    assert!(log.starts_with("hpcq: error: cannot enter the working directory /no/such: No such file"), "{log}");
    assert_eq!(last_lines(&report), log.trim());
}
