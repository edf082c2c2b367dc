//! The site's scripts that run before each task.

use hpcq_protocol::launch::*;

use crate::pod::*;

fn with_prologs(scripts: &[&str], time_limit_seconds: u64) -> Launch {
    let prolog = |script: &&str| TaskProlog { script: script.to_string(), time_limit_seconds };
    Launch { task_prologs: scripts.iter().map(prolog).collect(), ..launch(1) }
}

#[test]
fn its_lines_set_and_remove_variables_and_print_and_the_next_prolog_sees_that() {
    let first = "echo 'export A=b = $(c)'; echo unset USER; echo \"print  in $SLURM_SCRIPT_CONTEXT\"; echo noise; echo export =x";
    let second = "#!/bin/bash\n[[ -v USER ]] || echo \"export B=$A!\"";

    let (report, log) = run(&with_prologs(&[first, second], 60), "echo \"$B ${USER-none}\"");

    assert_eq!((report.exit_code, log.as_str()), (0, "in prolog_task\nb = $(c)! none\n"));
}

#[test]
fn it_runs_before_the_script_and_again_before_each_task_of_a_step() {
    let launch = with_prologs(&["echo export RUNS=$RUNS+; echo export PID=$SLURM_TASK_PID"], 60);

    let (_, log) = run(&launch, "echo $RUNS; srun -n1 sh -c '[ $PID = $$ ] && echo $RUNS'");

    assert_eq!(log, "+\n++\n");
}

#[test]
fn one_that_fails_or_hangs_fails_the_task_and_says_why() {
    let cases = [("exit 3", 60, "exited with code 3"), ("sleep 600", 1, "ran past its time limit of 1 s")];
    for (script, limit, cause) in cases {
        let (report, log) = run(&with_prologs(&[script], limit), "echo ran anyway");

        assert_eq!(report.exit_code, 1);
        assert!(log.contains(&format!("the site's task prolog {cause}")) && !log.contains("ran anyway"), "{log}");
    }
}

#[test]
fn a_daemon_that_it_starts_does_not_hold_up_the_task() {
    let (report, log) = run(&with_prologs(&["sleep 600 2>/dev/null & echo export DAEMON=$!"], 300), "kill $DAEMON");

    assert_eq!((report.exit_code, log.as_str()), (0, ""));
}
