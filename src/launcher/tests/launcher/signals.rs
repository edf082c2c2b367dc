//! Signals that leave the job running.

use hpcq_launcher::protocol::*;
use rustix::process::Signal;

use crate::pod::*;

const PREEMPTED: Control = Control { head_address: None, time_limit_seconds: None, preemption_warning: true };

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
