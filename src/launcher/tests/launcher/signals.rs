//! Signals that leave the job running.

use hpcq_protocol::launch::*;
use rustix::process::Signal;

use crate::pod::*;

const PREEMPTED: Control = Control {
    no_kill: false,
    given_up: false,
    left_after: None,
    head_address: None,
    time_limit_seconds: None,
    preemption_warning: true,
    requeued: false,
    suspensions: None,
    signals: Vec::new(),
};

fn warned_launch(nodes: u32, batch_shell: bool) -> Launch {
    let warning = Warning { signal: Signal::USR1.as_raw(), seconds_before: 1000, batch_shell };
    Launch { warning: Some(warning), ..launch(nodes) }
}

/// Brings the limit near enough for the warning, but not for the end.
fn near_the_limit() -> Control {
    Control { time_limit_seconds: Some(1000), ..Control::default() }
}

#[test]
fn other_signals_are_passed_on() {
    let [mut pod] = start(&launch(1), &format!("for s in USR1 USR2 HUP INT; do trap \"echo $s\" $s; done; {IDLE}"));
    pod.await_log("up");
    for (signal, name) in [(Signal::USR1, "USR1"), (Signal::USR2, "USR2"), (Signal::HUP, "HUP"), (Signal::INT, "INT")] {
        pod.signal(signal);
        pod.await_log(name);
    }
    pod.release();
    assert_eq!(pod.finish().ending, Ending::Exited);
}

#[test]
fn the_warning_reaches_tasks_on_every_node_once() {
    let command = shell(&format!("trap 'echo warned' USR1; {IDLE}; sleep 1"));
    let mut pods: [Pod; 2] = start(&Launch { command, ..warned_launch(2, false) }, "");
    for pod in &pods {
        pod.await_log("up");
        pod.control(near_the_limit());
        pod.await_log("warned");
        pod.release();
    }
    assert_eq!(finish(&mut pods), Report::default());
    assert!(pods.iter().all(|pod| pod.log() == "up\nwarned\n"));
}

#[test]
fn the_warning_goes_to_the_shell_or_to_its_children_but_not_both() {
    let script = format!("trap 'echo shell' USR1; (trap 'echo child' USR1; {IDLE}) & wait; wait");
    for (batch_shell, expected) in [(true, "up\nshell\n"), (false, "up\nchild\n")] {
        let [mut pod] = start(&warned_launch(1, batch_shell), &script);
        pod.await_log("up");
        pod.control(near_the_limit());
        pod.await_log(expected);
        pod.release();
        pod.finish();
        assert_eq!(pod.log(), expected);
    }
}

#[test]
fn preemption_sends_the_jobs_own_warning() {
    let [mut pod] = start(&warned_launch(1, true), &format!("trap 'echo warned; exit 0' USR1; {IDLE}"));
    pod.await_log("up");
    pod.control(PREEMPTED);
    assert_eq!(pod.finish(), Report::default());
    assert!(pod.log().contains("job 7 is being preempted") && pod.log().contains("warned"));
}

#[test]
fn preemption_without_a_warning_sends_term_to_a_commands_tasks() {
    let [mut pod] = start(&Launch { command: shell(IDLE), ..launch(1) }, "");
    pod.await_log("up");
    pod.control(PREEMPTED);
    let report = pod.finish();
    assert_eq!((report.ending, report.exit_code), (Ending::Exited, 143));
}

#[test]
fn preemption_without_a_warning_leaves_a_script_alone_until_it_is_stopped() {
    let [mut pod] = start(&launch(1), &format!("trap 'echo alive' USR2; {IDLE}"));
    pod.await_log("up");
    pod.control(PREEMPTED);
    pod.await_log("being preempted");
    pod.signal(Signal::USR2);
    pod.await_log("alive");

    pod.signal(Signal::TERM);
    assert_eq!(pod.finish().ending, Ending::Terminated);
    assert!(pod.log().contains(" DUE TO PREEMPTION ***"));
}

fn sent(signals: &[(&str, Signal, Recipients)]) -> Control {
    let signal = |(name, signal, recipients): &(&str, Signal, _)| SentSignal {
        name: (*name).into(),
        number: signal.as_raw(),
        recipients: *recipients,
    };
    Control { signals: signals.iter().map(signal).collect(), ..Control::default() }
}

#[test]
fn the_owners_signals_reach_steps_or_the_shell_or_all_and_each_only_once() {
    let listen = format!("for s in USR1 USR2 HUP; do trap \"echo $0 $s\" $s; done; echo $0 listens; {IDLE}");
    // The idle loops' own sleeps get the last signal too, of which a shell would tell.
    let script = "exec 2>/dev/null; for s in USR1 USR2 HUP; do trap \"echo shell $s\" $s; done
        sh -c \"$LISTEN\" child & srun sh -c \"$LISTEN\" task & until wait; do :; done";
    let mut pods: [Pod; 2] = start(&Launch { variables: [("LISTEN".into(), listen)].into(), ..launch(2) }, script);
    let count = |text: &str| pods[0].log().matches(text).count();
    let signals = [
        ("a", Signal::USR1, Recipients::Tasks),
        ("b", Signal::USR2, Recipients::Script),
        ("c", Signal::HUP, Recipients::All),
    ];
    eventually(|| pods[0].log(), || (count("listens") == 3).then_some(()));
    for (so_far, (name, times)) in (1..).zip([("USR1", 2), ("USR2", 1), ("HUP", 4)]) {
        pods.iter().for_each(|pod| pod.control(sent(&signals[..so_far])));
        eventually(|| pods[0].log(), || (count(name) >= times).then_some(()));
    }
    pods.iter().for_each(Pod::release);
    finish(&mut pods);

    let log = pods[0].log();
    let mut heard: Vec<_> = log.lines().filter(|line| line.contains("USR") || line.contains("HUP")).collect();
    heard.sort_unstable();
    assert_eq!(heard, ["child HUP", "shell HUP", "shell USR2", "task HUP", "task HUP", "task USR1", "task USR1"]);
}

#[test]
fn a_commands_tasks_get_the_owners_signal_again_under_a_new_name() {
    let command = shell(&format!("n=0; trap 'n=$((n + 1)); echo got $n' USR1; {IDLE}"));
    let [mut pod] = start(&Launch { command, ..launch(1) }, "");
    pod.await_log("up");
    for (name, answer) in [("a", "got 1"), ("b", "got 2")] {
        pod.control(sent(&[(name, Signal::USR1, Recipients::Tasks)]));
        pod.await_log(answer);
    }
    pod.release();
    assert_eq!((pod.finish().ending, pod.log().as_str()), (Ending::Exited, "up\ngot 1\ngot 2\n"));
}
