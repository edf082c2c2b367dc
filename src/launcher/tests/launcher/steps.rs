//! Where `srun` puts a step's tasks, and how a step ends.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::path::Path;

use hpcq_protocol::launch::*;
use rustix::process::Signal;
use serde_json::json;

use crate::environment::{assert_has, saved};
use crate::gang::frame;
use crate::pod::*;

const WHERE: &str = "sh -c 'echo $SLURM_PROCID$SLURMD_NODENAME' | sort | xargs";

/// Two tasks on each of two nodes.
pub fn four_tasks() -> Launch {
    Launch { tasks_per_node: "2(x2)".into(), ..launch(2) }
}

/// The log of a script that succeeds.
#[track_caller]
pub fn log_of(launch: &Launch, script: &str) -> String {
    let mut pods: [Pod; 2] = start(launch, script);
    assert_eq!(finish(&mut pods).exit_code, 0, "{}", pods[0].log());
    pods[0].log()
}

#[test]
fn options_choose_each_tasks_node() {
    let cases = [
        ("", "0n1 1n1 2n2 3n2"),
        ("-m cyclic", "0n1 1n2 2n1 3n2"),
        ("-n2", "0n1 1n2"),
        ("-N 1", "0n1 1n1"),
        ("--nodel=n2 -N1 --ntasks 3", "0n2 1n2 2n2"),
        ("-x n1 -n1", "0n2"),
        ("-Qr1 -N1 --ntasks-per-node=1 --", "0n2"),
        ("-m arbitrary -w n2,n1,n2", "0n2 1n1 2n2"),
    ];
    let script = cases.map(|(options, _)| format!("srun {options} {WHERE}\n")).concat();
    assert_eq!(log_of(&four_tasks(), &script).lines().collect::<Vec<_>>(), cases.map(|(_, expected)| expected));
}

#[test]
fn a_mistake_is_explained_and_starts_nothing() {
    let cases = [
        ("-n9", "More processors"),
        ("-N3", "Only allocated 2 nodes asked for 3"),
        ("-n0", "Invalid numeric value \"0\" for --ntasks"),
        ("-w n9", "n9 is not among the job's nodes, n[1-2]"),
        ("--cpu-bind=corse", "is not a way to bind"),
        ("--nt=1", "is ambiguous"),
        ("--bogus", "unrecognized option '--bogus'"),
        ("-x n1", "give the step its own --nodes"),
        ("--het-group=1", "parts 0 to 0"),
        ("--gpus-per-task=1", "too few GPUs"),
        ("-o missing/%t", "on n1, cannot open the output file"),
    ];
    let log = log_of(
        &four_tasks(),
        &cases.map(|(options, _)| format!("! srun {options} echo ran || exit 9; echo ==\n")).concat(),
    );
    assert_eq!(log.split_terminator("==\n").count(), cases.len(), "{log}");
    for (said, (options, cause)) in log.split("==\n").zip(cases) {
        assert!(said.lines().all(|line| line.starts_with("srun: ")) && said.contains(cause), "{options}: {said}");
    }
}

#[test]
fn a_task_gets_sruns_variables_directory_and_limits_with_its_own_nodes() {
    let script = "srun true; mkdir sub; cd sub; umask 027; ulimit -Sn 333; export MINE=1
        srun -n3 -c2 sh -c 'export LIMIT=$(ulimit -Sn); env > $HOME/variables-$SLURM_PROCID'
        srun -n1 --export=ADDED=2 sh -c 'env > $HOME/variables-9'";
    let mut pods: [Pod; 2] = start(&four_tasks(), script);
    assert_eq!(finish(&mut pods), Report::default());
    let variables = saved(&pods[0], 2);
    assert_has(
        &variables,
        "MINE=1 LIMIT=333 SLURM_UMASK=0027 SLURM_STEP_ID=1 SLURM_NTASKS=3 SLURM_NODEID=1 SLURM_LOCALID=0 SLURM_GTIDS=2
         SLURMD_NODENAME=n2 SLURM_STEP_TASKS_PER_NODE=2,1 SLURM_CPUS_PER_TASK=2 PMI_RANK=2 PMI_SIZE=3 SLURM_JOB_ID=7",
    );
    assert_eq!(variables[POD_ADDRESS_VARIABLE], address_of(1).to_string());
    assert!(variables["PWD"].ends_with("/home/sub"));
    assert_has(&saved(&pods[0], 9), "MINE ADDED=2 SLURM_JOB_ID=7 USER=user-a");
}

#[test]
fn srun_exits_with_the_highest_code_and_the_job_with_its_scripts() {
    let script = "srun sh -c 'exit $SLURM_PROCID'; echo code $?; srun -n1 no-such; echo code $?
        srun -K sh -c '[ $SLURM_PROCID = 3 ] && exit 5; sleep 300'; echo code $?
        srun -W1 sh -c '[ $SLURM_PROCID = 3 ] || sleep 300'; echo code $?";
    let log = log_of(&four_tasks(), script);
    assert_eq!(log.lines().filter_map(|line| line.strip_prefix("code ")).collect::<Vec<_>>(), ["3", "2", "5", "137"]);
    assert!(log.contains("srun: error: n2: task 3: Exited with exit code 3\n"), "{log}");
}

#[test]
fn concurrent_steps_run_on_free_nodes_with_gpus_of_their_own() {
    let meet = "touch $SLURMD_NODENAME-$CUDA_VISIBLE_DEVICES; until [ $(ls | wc -l) = 4 ]; do sleep 0.05; done";
    let script = format!("for step in 1 2 3 4; do srun -n1 --gpus=1 sh -c '{meet}' & done; wait; echo *");
    assert_eq!(log_of(&Launch { node: with_gpus(2), ..four_tasks() }, &script), "n1-0 n1-1 n2-0 n2-1\n");
}

#[test]
fn cpus_for_each_gpu_count_the_steps_gpus_or_else_the_jobs() {
    let script = "for size in '-n1 --gpus=1' '-n1 -N1' '-n2 -N1'; do
        srun $size --cpus-per-gpu=2 printenv SLURM_CPUS_PER_TASK | xargs; done";
    assert_eq!(log_of(&Launch { node: with_gpus(2), ..four_tasks() }, script), "2\n4\n2 2\n");
}

#[test]
fn a_step_of_another_job_is_left_to_the_command_that_can_reach_it() {
    let script = "mkdir bin; ln -s /bin/echo bin/hpcq; PATH=$PATH:$PWD/bin
        srun --jobid 8 -n1 a; SLURM_JOB_ID=9 srun b; SLURM_JOB_ID=9 srun --jobid=7 -n1 echo here";
    assert_eq!(log_of(&four_tasks(), script), "srun --jobid 8 -n1 a\nsrun b\nhere\n");
}

#[test]
fn a_step_waits_for_cpus_unless_it_overlaps() {
    let script = format!(
        "srun -n8 sh -c 'touch held; {IDLE}' >/dev/null & until [ -e held ]; do sleep 0.05; done
         srun -n1 --overlap echo shared; srun -n1 -QI true; srun -n1 echo at last; wait"
    );
    let mut pods: [Pod; 2] = start(&four_tasks(), &script);
    pods[0].await_log("waiting for the job's other steps");
    assert!(
        pods[0].log().starts_with("shared\nsrun: error: Unable to create step for job 7: Requested nodes are busy")
    );
    pods[0].release();
    assert_eq!(finish(&mut pods), Report::default());
    assert!(pods[0].log().ends_with("at last\n"));
}

#[test]
fn a_steps_tasks_are_bound() {
    let cpus = real_cpus();
    let show = "sh -c 'grep Cpus_allowed_list /proc/self/status | cut -f2'";
    let [mut pod] = pods(&launch(1), &format!("srun -n{} {show} | sort -n; srun -n1 -c1 {show}", cpus.len()));
    pod.confine(&cpus.join(","), "0");
    pod.start();
    pod.finish();
    assert_eq!(pod.log(), format!("{}\n{}\n", cpus.join("\n"), cpus[0]));
}

#[test]
fn het_group_chooses_parts_of_the_job() {
    let part = Component { nodes: 1, ..Component::default() };
    let launch = Launch { components: vec![part; 2], tasks_per_node: "1,2".into(), ..launch(2) };
    let script = format!(
        "srun {WHERE}; srun --het-group=1 {WHERE}; srun --het-group=0,1 {WHERE}; srun -l echo a : -n1 echo b | sort"
    );
    assert_eq!(log_of(&launch, &script), "0n1\n0n2 1n2\n0n1 1n2 2n2\n0: a\n1: b\n");
}

#[test]
fn signals_to_srun_reach_its_tasks_and_its_death_is_theirs() {
    let task = format!("echo $$ > pid; trap \"echo got USR1; touch got\" USR1; {IDLE}");
    let script = format!(
        "srun -wn2 -n1 -o out sh -c '{task}' & until grep -qs up out; do sleep 0.05; done
         kill -USR1 $!; until [ -e got ]; do sleep 0.05; done; kill -KILL $!; echo killed; {IDLE}"
    );
    let mut pods: [Pod; 2] = start(&four_tasks(), &script);
    pods[0].await_log("killed");
    let task = Path::new("/proc").join(pods[0].read("/home/pid").trim());
    eventually(|| "the task's end".into(), || (!task.exists()).then_some(()));
    pods[0].release();
    assert_eq!(finish(&mut pods), Report::default());
}

#[test]
fn a_steps_tasks_get_the_jobs_warning_once_and_have_their_last_word_when_it_is_stopped() {
    let warning = Some(Warning { signal: Signal::USR1.as_raw(), seconds_before: 1000, batch_shell: false });
    let task = format!("trap \"echo warned\" USR1; trap \"trap : TERM; echo saved; exit\" TERM; {IDLE}");
    let mut pods: [Pod; 2] = start(&Launch { warning, ..four_tasks() }, &format!("srun -wn2 -n1 sh -c '{task}'"));
    pods[0].await_log("up");
    pods.iter().for_each(|pod| pod.control(Control { time_limit_seconds: Some(1000), ..Control::default() }));
    pods[0].await_log("warned");
    pods[0].signal(Signal::TERM);
    assert_eq!(finish(&mut pods).ending, Ending::Terminated);
    assert!(pods[0].log().matches("warned").count() == 1 && pods[0].log().contains("saved"), "{}", pods[0].log());
}

#[test]
fn a_caller_without_the_token_gets_no_step_on_any_node() {
    let mut pods: [Pod; 2] = start(&four_tasks(), IDLE);
    pods[0].await_log("up");
    for (rank, purpose) in [(0, "manage"), (0, "step"), (1, "step"), (1, "run")] {
        let mut stream = TcpStream::connect((address_of(rank), pods[0].head.port())).unwrap();
        stream.write_all(&frame(&json!({"token": "wrong", "purpose": purpose}))).unwrap();
        assert_eq!(stream.read(&mut [0]).unwrap_or(0), 0);
    }
    pods[0].release();
    assert_eq!(finish(&mut pods), Report::default());
}

#[test]
fn scontrol_handles_host_lists_and_hands_the_rest_to_hpcq() {
    let script = "scontrol show hostnames; scontrol show hostname 'a[09-10]'; scontrol show hostlistsorted b10,b9,a
        printf '#!/bin/sh\\necho hpcq $*' > hpcq; chmod +x hpcq; PATH=${PATH%%:*}:$PWD scontrol requeue 7";
    assert_eq!(log_of(&four_tasks(), script), "n1\nn2\na09\na10\na,b[9-10]\nhpcq scontrol requeue 7\n");
}

#[test]
fn a_shell_opened_in_a_running_job_has_its_variables_and_profile() {
    let [mut pod] = start(&Launch { profile: "export SITE=yes".into(), ..launch(1) }, IDLE);
    pod.await_log("up");
    let mut shell = std::process::Command::new(pod.command.get_program());
    shell.args(["shell", "srun", "printenv", "SITE", "SLURM_JOB_ID"]).env("HPCQ_LAUNCHER_ROOT", pod.path("/"));
    assert_eq!(shell.current_dir("/").output().unwrap().stdout, b"yes\n7\n");
    pod.release();
    pod.finish();
}
