//! Jobs of several nodes: the barrier, the names and strangers at the head's port.

use std::fs;
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::os::unix::fs::MetadataExt;

use hpcq_protocol::launch::*;
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::pod::*;

const HOSTS: &str = "/.hpcq/shared/hosts";

pub fn call(head: &Pod) -> TcpStream {
    eventually(|| "the head's port".into(), || TcpStream::connect(head.head).ok())
}

pub fn frame(message: &Value) -> Vec<u8> {
    let json = message.to_string();
    [&(json.len() as u32).to_be_bytes(), json.as_bytes()].concat()
}

fn hear(stream: &mut TcpStream) -> Value {
    let mut length = [0; 4];
    stream.read_exact(&mut length).unwrap();
    serde_json::from_reader(stream.take(u32::from_be_bytes(length).into())).unwrap()
}

fn join(token: &str, rank: u32) -> Vec<u8> {
    frame(&json!({"token": token, "rank": rank, "address": "127.0.0.9"}))
}

/// Stands in for a launcher, so that a test can hold the job at the barrier.
fn join_as(head: &Pod, rank: u32) -> TcpStream {
    let mut stream = call(head);
    stream.write_all(&join("secret", rank)).unwrap();
    assert_eq!(hear(&mut stream)["type"], "welcome");
    stream
}

#[test]
fn every_name_resolves_on_every_node_before_its_tasks_start() {
    let launch = Launch { command: shell("cat ../.hpcq/shared/hosts"), ..launch(3) };
    let mut pods: [Pod; 3] = pods(&launch, "");
    pods[2].command.env(POD_ADDRESS_VARIABLE, "::1");
    pods[0].write(HOSTS, "");
    let inode = fs::metadata(pods[0].path(HOSTS)).unwrap().ino();
    pods.iter_mut().rev().for_each(Pod::start);
    pods.iter().for_each(|pod| pod.control(Control::default()));

    assert_eq!(finish(&mut pods), Report::default());
    for pod in &pods {
        assert!(
            pod.log().ends_with(&format!("{}\tn1\n{}\tn2\n::1\tn3\n", pod.head.ip(), address_of(1))),
            "{}",
            pod.log()
        );
    }
    assert_eq!(fs::metadata(pods[0].path(HOSTS)).unwrap().ino(), inode);
}

#[test]
fn a_job_of_one_node_opens_no_port_and_resolves_its_own_name() {
    let [mut pod] = pods(&launch(1), "cat ../.hpcq/shared/hosts");
    let _taken = TcpListener::bind(pod.head).unwrap();
    pod.start();
    assert_eq!(pod.finish(), Report::default());
    assert!(pod.log().ends_with(&format!("{}\tn1\n", pod.head.ip())));
}

#[test]
fn workers_stay_until_the_script_ends_and_leave_its_report() {
    let mut pods: [Pod; 2] = start(&launch(2), "echo oops; exit 3");
    let report = finish(&mut pods);
    assert_eq!((report.exit_code, report.first_failure.unwrap().last_lines.as_str()), (3, "oops"));
    assert_eq!(pods[1].log(), "");
}

#[test]
fn a_failed_task_leaves_the_others_running_and_the_highest_code_wins() {
    let command = shell(&format!("[ $SLURM_PROCID = 1 ] && echo $$ > pid && echo bad && exit 2; {IDLE}; exit 5"));
    let mut pods: [Pod; 2] = start(&Launch { command, tasks_per_node: "1,2".into(), ..launch(2) }, "");
    pods[1].await_log("bad");
    let process = format!("/proc/{}", pods[1].read("/home/pid").trim());
    eventually(|| "the task's end".into(), || fs::metadata(&process).err());
    pods[1].release();
    pods[0].await_log("up");
    pods[0].release();

    let report = finish(&mut pods);
    assert_eq!((report.ending, report.exit_code), (Ending::Exited, 5));
}

#[test]
fn the_report_names_the_failed_task_and_its_node() {
    let command = shell("echo rank $SLURM_PROCID; [ $SLURM_PROCID != 2 ]");
    let mut pods: [Pod; 2] = start(&Launch { command, tasks_per_node: "1,2".into(), ..launch(2) }, "");
    let failure = Failure { task: Some(2), node: "n2".into(), exit_code: 1, last_lines: "rank 2".into() };
    assert_eq!(finish(&mut pods).first_failure, Some(failure));
}

#[test]
fn no_task_starts_if_one_node_cannot() {
    let launch = Launch { command: shell("echo ran"), working_directory: Some("data".into()), ..launch(2) };
    let mut pods: [Pod; 2] = pods(&launch, "");
    fs::create_dir(pods[0].path("/home/data")).unwrap();
    pods[1].control(Control::default());
    pods.iter_mut().for_each(Pod::start);

    let report = finish(&mut pods);
    assert_eq!((report.exit_code, report.first_failure.unwrap().node.as_str()), (1, "n2"));
    assert_eq!(pods[0].log(), "");
}

#[test]
fn strangers_are_turned_away_and_the_job_runs() {
    let mut pods: [Pod; 2] = pods(&launch(2), "echo ran");
    pods[0].start();
    let _silent: Vec<_> = (0..300).map(|_| call(&pods[0])).collect();
    let nonsense = [b"GET / HTTP/1.1\r\n\r\n".to_vec(), frame(&json!([1])), join(&"long".repeat(2000), 1)];
    for hello in [join("wrong", 1), join("", 1), join("secret", 0), join("secret", 2)].iter().chain(&nonsense) {
        let mut stream = call(&pods[0]);
        let _ = stream.write_all(hello);
        assert_eq!(stream.read(&mut [0]).unwrap_or(0), 0);
    }
    pods[1].control(Control::default());
    pods[1].start();

    assert_eq!(finish(&mut pods), Report::default());
    assert_eq!(pods[0].log(), "ran\n");
}

#[test]
fn a_worker_that_is_turned_away_calls_again() {
    let [_, mut worker] = pods(&launch(2), "");
    let listener = TcpListener::bind(worker.head).unwrap();
    listener.set_nonblocking(true).unwrap();
    worker.control(Control::default());
    worker.start();
    for _ in 0..2 {
        let (mut stream, _) = eventually(|| "a call".into(), || listener.accept().ok());
        assert_eq!(hear(&mut stream), json!({"token": "secret", "rank": 1, "address": address_of(1)}));
    }
}

#[test]
fn term_at_the_barrier_ends_the_job_on_every_node_that_has_joined() {
    for target in [0, 1] {
        let mut pods: [Pod; 2] = start(&launch(3), "echo ran");
        let mut third = join_as(&pods[0], 2);
        assert_eq!(hear(&mut third)["type"], "prepare");

        pods[target].signal(Signal::TERM);
        assert_eq!(hear(&mut third), json!({"type": "stop", "ending": "Terminated"}));
        third.write_all(&frame(&json!({"type": "stopped"}))).unwrap();
        assert_eq!(hear(&mut third)["type"], "finish");
        drop(third);

        assert_eq!(
            finish(&mut pods),
            Report { ending: Ending::Terminated, exit_code: 143, first_failure: None, used: None }
        );
        assert!(!pods[0].log().contains("ran"));
    }
}

#[test]
fn term_ends_a_head_that_nobody_has_joined() {
    let [mut head] = start(&launch(2), "");
    call(&head);
    head.signal(Signal::TERM);
    assert_eq!(head.finish(), Report { ending: Ending::Terminated, exit_code: 143, first_failure: None, used: None });
}

#[test]
fn term_ends_a_worker_that_has_not_found_its_head() {
    let [_, mut worker] = pods(&launch(2), "");
    worker.start();
    let handles_term = || {
        let status = fs::read_to_string(format!("/proc/{}/status", worker.pid().as_raw_nonzero())).ok()?;
        let mask = status.lines().find_map(|line| line.strip_prefix("SigCgt:"))?;
        (u64::from_str_radix(mask.trim(), 16).ok()? & 1 << (Signal::TERM.as_raw() - 1) != 0).then_some(())
    };
    eventually(|| "a handler for TERM".into(), handles_term);
    worker.signal(Signal::TERM);
    assert_eq!(worker.finish(), Report { ending: Ending::Terminated, exit_code: 143, first_failure: None, used: None });
}

#[test]
fn a_node_lost_at_the_barrier_ends_the_job() {
    let [mut head] = start(&launch(3), "");
    drop(join_as(&head, 1));
    let report = head.finish();
    assert_eq!((report.ending, report.exit_code), (Ending::PeerLost, 1));
}
