//! A step's own limits, and the commands that see it and act on it.

use hpcq_protocol::launch::*;

use crate::pod::*;
use crate::steps::{four_tasks, log_of};

/// Starts a step in the background, as step 0, and waits for its tasks.
fn after_a_step(options: &str, task: &str, script: &str) -> String {
    let launcher = env!("CARGO_BIN_EXE_hpcq-launcher");
    format!(
        "launcher() {{ {launcher} \"$@\"; }}
         srun {options} sh -c '{task}; touch up-$SLURM_PROCID; until [ -e go ]; do sleep 0.05; done; exit $SLURM_PROCID' >out 2>err &
         step=$!; until [ -e up-0 ] && [ -e up-1 ]; do sleep 0.05; done
         {script}"
    )
}

#[test]
fn a_step_is_held_to_its_memory_and_the_job_goes_on() {
    let grow = "dd if=/dev/zero of=/dev/null bs=200M count=10000";
    let script = format!(
        "srun -n2 --mem=50 sh -c '[ $SLURM_PROCID = 0 ] || exec {grow}'; echo code $?
         srun -n2 --mem-per-cpu=50 -c1 --oom-kill-step sh -c '[ $SLURM_PROCID = 0 ] || {grow}; sleep 300' 2>/dev/null; echo code $?
         srun -n1 --mem=300 {grow} count=2 status=none; echo code $?; ! srun -n1 --mem=2G true"
    );
    let log = log_of(&four_tasks(), &script);
    assert_eq!(log.lines().filter_map(|line| line.strip_prefix("code ")).collect::<Vec<_>>(), ["1", "1", "0"], "{log}");
    for words in ["Detected 1 oom_kill event in StepId=7.0.", "n2: task 1: Out Of Memory", "Memory required by task"] {
        assert!(log.contains(words), "{log}");
    }
}

#[test]
fn a_step_ends_at_its_time_limit_though_its_srun_is_stopped() {
    let script = "srun -n1 -t0:01 sh -c 'trap \"touch ended; exit\" TERM; touch up; sleep 300 & wait' &
        until [ -e up ]; do sleep 0.05; done; kill -STOP $!
        until [ -e ended ]; do sleep 0.05; done; kill -CONT $!; wait $!; echo code $?";
    let log = log_of(&four_tasks(), script);
    assert!(
        log.contains("*** STEP 7.0 ON n1 CANCELLED AT")
            && log.contains("DUE TO TIME LIMIT ***\n")
            && log.ends_with("code 143\n"),
        "{log}"
    );
}

#[test]
fn one_step_is_listed_signalled_and_cancelled_and_the_others_go_on() {
    let script = "srun -n1 sh -c 'until [ -e go ]; do sleep 0.05; done; echo spared' & other=$!
        launcher list-pids 0 | grep -c ' 0 0 0$'; launcher list-pids batch | grep -c \"^$$ batch 0 0\"
        launcher signal-step 0 10; until [ -e got-0 ] && [ -e got-1 ]; do sleep 0.05; done
        launcher signal-step 0; wait $step; echo code $?; grep -c 'STEP 7.0 ON n. CANCELLED' err
        launcher signal-step 0; echo gone $?; touch go; wait $other; launcher notify 'a word'";
    let log = log_of(&four_tasks(), &after_a_step("-n2", "trap \"touch got-$SLURM_PROCID\" USR1", script));
    let mut lines = Vec::from_iter(log.lines());
    lines.retain(|line| *line != "hpcq: error: a word");
    assert_eq!(lines, ["1", "1", "code 137", "1", "gone 3", "spared"]);
    assert!(log.contains("a word"));
}

#[test]
fn sattach_shows_earlier_and_later_output_and_gives_the_steps_code() {
    let script = "sattach --layout 7.0; sattach 7.1 2>&1 | head -1; mkfifo seen
        sattach -l --output-filter=1 7.0 >seen 2>&1 & { read first; echo $first; touch go; cat; } <seen; wait $!; echo code $?; wait";
    let log = log_of(&four_tasks(), &after_a_step("-n2", "echo early; trap \"echo late\" EXIT", script));
    let expected = "Job step layout:\n\t2 tasks, 2 nodes (n[1-2])\n\n\tNode 0 (n1), 1 task(s): 0 \n\tNode 1 (n2), 1 task(s): 1 \n\
        sattach: error: Could not get job step info: Invalid job id specified\n\
        1: early\n1: late\nsattach: error: task 1 exited with exit code 1\ncode 1\n";
    assert_eq!(log, expected);
}

#[test]
fn sattach_types_to_a_task_whose_input_is_open() {
    let script = "mkfifo keys; srun -n2 sh -c 'touch up-$SLURM_PROCID; read line; echo $SLURM_PROCID:$line' <keys >out &
        exec 3>keys; until [ -e up-0 ] && [ -e up-1 ]; do sleep 0.05; done
        echo typed | sattach --input-filter=1 7.0 >/dev/null 3>&- & until [ -s out ]; do sleep 0.05; done; exec 3>&-; wait; cat out";
    assert_eq!(log_of(&four_tasks(), script), "1:typed\n0:\n");
}

#[test]
fn steps_of_async_return_at_once_wait_their_turn_and_are_awaited_by_swait() {
    let launcher = env!("CARGO_BIN_EXE_hpcq-launcher");
    let script = format!(
        "srun --async -n8 sh -c 'until [ -e go ]; do sleep 0.05; done'
         for word in kept dropped; do echo $(srun -Q --async -n1 true)$(srun --async --parsable -n1 echo $word 2>&1); done
         {launcher} signal-step 4; swait -Q --timeout=1; echo early $?; touch go; swait; echo $? $(cat slurm-7.*.out)
         srun --async -n99 true 2>/dev/null; echo refused $?"
    );
    assert_eq!(log_of(&four_tasks(), &script), "Submitted step 7.0\n7.2\n7.4\nearly 1\n0 kept\nrefused 1\n");
}

#[test]
fn each_rank_runs_its_own_program_between_its_prolog_and_its_epilog() {
    let script = r#"printf '0 echo lead\n* sh -c '"'echo \$0 \$SET \$1'"' %%t\n' >roles
        printf '#!/bin/sh\necho export SET=$SLURM_PROCID' >before; printf '#!/bin/sh\necho $SLURM_SCRIPT_CONTEXT $SLURM_PROCID $1 >>trace' >note
        chmod +x before note
        srun -n3 --task-prolog=before --task-epilog=./note --prolog=./note --epilog=./note --multi-prog roles x | sort
        head -1 trace; sort trace | head -4; srun -n1 --prolog=false echo ran; srun -n1 --task-prolog=false echo ran; true"#;
    let expected = "1 1 x\n2 2 x\nlead x\nprolog_srun 0 roles\nepilog_srun 0 roles\nepilog_task 0\nepilog_task 1\nepilog_task 2\n\
        srun: error: srun prolog failed rc = 1. Aborting step.\nhpcq: error: --task-prolog failed: it exited with code 1\n\
        srun: error: n1: task 0: Exited with exit code 1\n";
    assert_eq!(log_of(&four_tasks(), script), expected);
}

#[test]
fn a_step_can_wait_for_its_orphans_ignore_a_signal_and_keep_the_jobs_counts() {
    let script = "srun -n1 --wait-for-children sh -c '(sleep 0.7; touch orphan) >/dev/null 2>&1 &'; ls orphan
        srun -n1 --ignore-signals=TERM sh -c 'trap \"echo passed; exit\" USR1; touch up; while :; do sleep 0.05; done' &
        until [ -e up ]; do sleep 0.05; done; kill -TERM $!; kill -USR1 $!; wait $!
        srun -E -n1 printenv SLURM_NNODES SLURM_STEP_NUM_NODES
        srun -n2 -N1 sh -c 'kill -SEGV $$' 2>&1 | grep -c 'Segmentation fault' >/dev/null && echo named
        srun -n1 --mem-bind=local sh -c 'echo $SLURM_MEM_BIND'";
    assert_eq!(log_of(&four_tasks(), script), "orphan\npassed\n2\n1\nnamed\nquiet,local\n");
}

#[test]
fn hundreds_of_steps_that_wait_all_run() {
    let launch = Launch { cpus_per_node: "2(x2)".into(), ..four_tasks() };
    assert_eq!(log_of(&launch, "for n in $(seq 300); do srun -Q -n1 echo $n & done | sort -u | wc -l"), "300\n");
}

#[test]
#[ignore = "a benchmark; make steps runs it"]
fn ten_times_the_waiting_steps() {
    // The first step holds every CPU until all the others wait.
    let seconds = [1000, 10_000].map(|count| {
        let script = format!(
            "srun -n8 sh -c 'touch up; until [ -e go ]; do sleep 0.1; done' & until [ -e up ]; do sleep 0.05; done
             for n in $(seq {count}); do srun -n1 echo $n >>ran 2>>waiting & done
             until [ $(wc -l <waiting) = {count} ]; do sleep 0.1; done; touch go; wait; sort -u ran | wc -l"
        );
        let began = std::time::Instant::now();
        let mut pods: [Pod; 2] = start(&four_tasks(), &script);
        while pods[0].log().is_empty() {
            std::thread::sleep(std::time::Duration::from_millis(20));
        }
        let seconds = began.elapsed().as_secs_f64();
        assert_eq!((finish(&mut pods).exit_code, pods[0].log()), (0, format!("{count}\n")));
        println!("{count} steps that wait: {seconds:.1} s");
        seconds
    });
    println!("ten times the steps take {:.1} times as long", seconds[1] / seconds[0]);
}
