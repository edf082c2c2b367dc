//! `srun` and `salloc` from outside a job, and `hpcq shell`, with a user's own token.

mod lost;

use hpcq_protocol::interactive::Window;
use rustix::process::Signal;
use rustix::termios::{LocalModes, tcgetattr};

use super::session::User;

#[test]
fn srun_runs_over_two_nodes_and_leaves_no_job_waiting() {
    let user = User::new("srun");
    let task = "echo $MINE $(hostname) $(wc -l); echo aside >&2; exit $((SLURM_PROCID + 2))";
    let (code, output, errors) = user.run(&format!("seq 100000 | MINE=mine srun -N2 -l -J two sh -c '{task}'"));
    assert_eq!(code, 3, "{errors}");
    let mut lines: Vec<_> = output.lines().collect();
    lines.sort_unstable();
    assert_eq!(lines, ["0: mine node-2 100000", "1: mine node-3 100000"]);
    assert!(errors.contains("1: aside\n") && errors.contains("node-3: task 1: Exited with exit code 3"), "{errors}");

    let (code, _, errors) = user.run("srun --test-only -N2");
    assert!(code == 0 && errors.starts_with("srun: Job 0 to start at "), "{errors}");
    let (code, _, errors) = user.run("srun -p absent true");
    assert!(
        code == 1 && errors.starts_with("srun: error: Unable to allocate resources: Invalid partition"),
        "{errors}"
    );
    let (code, _, errors) = user.run("SLURM_EXIT_IMMEDIATE=75 hpcq srun -I -H -J busy true");
    assert!(code == 75 && errors.contains("Requested nodes are busy"), "{errors}");
    let mut waiting = user.start("salloc -H -J waiting");
    waiting.shows("queued and waiting for resources").types("\x03");
    assert_eq!(waiting.exit_code(), Some(1));
    waiting.shows("has been revoked.");
    for name in ["busy", "waiting"] {
        user.job(name).reaches("Cancelled");
    }
    assert_eq!(user.job("two").reaches("Failed")["exitCode"], 3);
}

#[test]
fn salloc_holds_a_job_for_the_steps_of_its_shell() {
    let user = User::new("salloc");
    let mut shell = user.start("salloc -N2 -J held env PS1=prompt: bash --norc");
    let id = user.job("held").id();
    shell.shows(&format!("salloc: Granted job allocation {id}")).shows("prompt:");
    shell.types("echo $SLURM_JOB_NODELIST: $(srun -Q hostname </dev/null | sort)\n").shows("node-[2-3]: node-2 node-3");
    // A step in the background must not be stopped for reading the terminal.
    shell.types("srun -Q -r1 -n1 sh -c 'echo behind $(hostname)' &\n").shows("behind node-3");
    shell.types("srun -Q -n1 sh -c 'trap \"exit 6\" INT; echo ready $((1 + 1)); sleep 300'; echo code $?\n");
    shell.shows("ready 2").types("\x03").shows("code 6");

    let elsewhere = user.run(&format!("srun -Q --jobid={id} -n1 -w node-3 sh -c 'echo $SLURM_JOB_ID'"));
    assert_eq!(elsewhere, (0, format!("{id}\n"), String::new()));
    // These files are on the user's machine alone.
    let sent = "cd $(mktemp -d); seq 50000 >data; printf '0 echo first\n1 wc -l /tmp/data\n' >roles; hpcq sbcast -j $id data /tmp/data
        srun --jobid=$id --multi-prog roles | sort
        step=$(srun --jobid=$id --async --parsable -n1 -o none true); hpcq swait $id; echo $?
        step=$(srun --jobid=$id --async --parsable -n1 -o none sh -c 'echo hello; sleep 300; echo not cancelled')
        hpcq sattach $step 2>/dev/null | { read line; echo $line; hpcq scancel $step; cat; }";
    assert_eq!(user.run(&format!("id={id}; {sent}")).1, "50000 /tmp/data\nfirst\n0\nhello\n");
    shell.types("exit 0\n").shows(&format!("salloc: Relinquishing job allocation {id}"));
    assert_eq!(shell.exit_code(), Some(0));
    user.job("held").reaches("Completed");
    let (code, _, errors) = user.run(&format!("srun --jobid={id} true"));
    assert!(code == 1 && errors.starts_with(&format!("srun: error: Slurm job {id} has expired")), "{errors}");
}

#[test]
fn a_terminal_resizes_and_a_killed_srun_ends_its_job_and_the_shells_in_it() {
    let user = User::new("terminal");
    let mut srun = user.start("srun -N2 --gres=gpu:1 -J pty --pty sh -c '[ $SLURM_PROCID != 0 ] || exec sh'");
    srun.types("stty size\n").shows("30 90");
    assert!(!tcgetattr(&srun.terminal).unwrap().local_modes.contains(LocalModes::ICANON));
    // From inside the job too, and on its other node.
    let watch =
        "trap \"echo \\$(hostname) \\$(stty size); exit\" WINCH; echo ready $((1 + 1)); while sleep 0.1; do :; done";
    srun.types(&format!("srun -r1 -n1 --pty sh -c '{watch}'\n")).shows("ready 2");
    hpcq_launcher::terminal::set_window(&srun.terminal, Window { rows: 41, columns: 101 });
    srun.shows("node-3 41 101");

    let job = user.job("pty");
    let mut shell = user.start(&format!("hpcq shell {}", job.id()));
    let limit = "$(cat /sys/fs/cgroup/memory.max /sys/fs/cgroup/memory/memory.limit_in_bytes 2>/dev/null)";
    // The size travels beside the input, and may come later.
    shell.types("until [ \"$(stty size)\" = '30 90' ]; do sleep 0.1; done; ");
    shell.types(&format!("echo has $SLURM_GPUS_ON_NODE $CUDA_VISIBLE_DEVICES {limit} $(stty size)\n"));
    shell.shows(&format!("has 1 0 {} 30 90", 128 << 20));

    srun.signal(Signal::KILL);
    assert_eq!(srun.exit_code(), None);
    let status = job.reaches("Failed");
    assert!(status["message"].as_str().unwrap().contains("srun or salloc is gone"), "{status}");
    assert_ne!(shell.exit_code(), Some(0));
    assert!(tcgetattr(&shell.terminal).unwrap().local_modes.contains(LocalModes::ICANON));
}
