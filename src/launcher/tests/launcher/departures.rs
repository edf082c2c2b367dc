//! A job that goes on without a node: one that its owner gives up, or one that fails under `noKill`.

use hpcq_protocol::launch::*;
use rustix::process::Signal;

use crate::pod::*;

/// It runs a step on all three nodes until one goes, and then others on the rest.
const SCRIPT: &str = r#"
srun -N3 -n3 sh -c 'echo on $SLURM_PROCID; exec sleep 600' || echo step failed
until ! srun -N3 -n3 true 2>/dev/null; do :; done
srun -N2 -n2 sh -c 'echo $SLURMD_NODENAME' | sort | xargs echo left:
srun -w n2 -N1 -n1 true
exit 0
"#;

fn running(control: &Control) -> [Pod; 3] {
    let mut pods: [Pod; 3] = pods(&Launch { kill_grace_seconds: 1, ..launch(3) }, SCRIPT);
    for pod in &mut pods {
        pod.control(control.clone());
        pod.start();
    }
    (0..3).for_each(|rank| pods[0].await_log(&format!("on {rank}")));
    pods
}

#[track_caller]
fn goes_on([head, _, last]: [Pod; 3]) {
    let mut rest = [head, last];
    let report = finish(&mut rest);
    let log = rest[0].log();
    assert_eq!((report.ending, report.exit_code), (Ending::Exited, 0), "{log}");
    assert!(["step failed", "left: n1 n3\n", "no longer"].iter().all(|text| log.contains(text)), "{log}");
}

#[test]
fn a_node_that_is_given_up_ends_its_steps_and_leaves_the_job_running() {
    let mut pods = running(&Control::default());

    pods[1].control(Control { given_up: true, ..Control::default() });

    assert_eq!(pods[1].finish().ending, Ending::Terminated);
    goes_on(pods);
}

#[test]
fn with_no_kill_a_job_outlives_a_pod_that_is_deleted() {
    let mut pods = running(&Control { no_kill: true, ..Control::default() });

    pods[1].signal(Signal::TERM);

    assert_eq!(pods[1].finish().ending, Ending::Terminated);
    goes_on(pods);
}

#[test]
fn a_step_with_no_kill_runs_on_without_the_tasks_of_a_node_that_leaves() {
    let tasks = "echo on $SLURM_PROCID; until [ -e ../open ]; do sleep 0.05; done; echo end $SLURM_PROCID";
    let mut pods: [Pod; 3] = start(&launch(3), &format!("srun --no-kill -N3 -n3 sh -c '{tasks}'; exit 0"));
    (0..3).for_each(|rank| pods[0].await_log(&format!("on {rank}")));

    pods[1].control(Control { given_up: true, ..Control::default() });

    pods[1].finish();
    pods[0].await_log("lost the connection to n2");
    [0, 2].into_iter().for_each(|rank| pods[rank].write("/open", ""));
    assert_eq!(pods[0].finish().exit_code, 0);
    pods[2].finish();
    assert!(["end 0", "end 2"].iter().all(|text| pods[0].log().contains(text)), "{}", pods[0].log());
}

#[test]
fn with_no_kill_a_job_outlives_a_launcher_that_dies_without_a_word() {
    let script = "echo began; until [ -e go ]; do sleep 0.05; done; srun -N1 -n1 -x n1 true || echo none left; srun -N1 -n1 true";
    let mut pods: [Pod; 2] = pods(&launch(2), script);
    for pod in &mut pods {
        pod.control(Control { no_kill: true, ..Control::default() });
        pod.start();
    }
    pods[0].await_log("began");

    pods[1].signal(Signal::KILL);
    pods[0].await_log("lost the connection to node n2");
    pods[0].release();

    assert_eq!(pods[0].finish(), Report::default());
    assert!(pods[0].log().contains("none left"), "{}", pods[0].log());
}
