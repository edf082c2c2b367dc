//! A step's input, output and terminal.

use std::fs::File;
use std::io::{Read, Write};
use std::process::Command;

use rustix::process::{Pid, Signal, kill_process};
use rustix::pty::{self, OpenptFlags};
use rustix::termios::{self, LocalModes, Winsize};

use crate::pod::*;
use crate::steps::{four_tasks, log_of};

#[test]
fn labels_go_before_whole_lines_and_errors_stay_apart() {
    let script = "srun -ln2 sh -c 'printf a; sleep 0.3; printf \"b\\nc\"; echo e >&2' 2>errors | sort; sort errors";
    assert_eq!(log_of(&four_tasks(), script), "0: ab\n0: c\n1: ab\n1: c\n0: e\n1: e\n");
}

#[test]
fn input_goes_to_all_tasks_to_one_or_to_none() {
    let script =
        "echo x > file; for input in all 1 none file; do echo y | srun -ln2 -i $input cat | sort | xargs; done";
    assert_eq!(log_of(&four_tasks(), script), "0: y 1: y\n1: y\n\n0: x 1: x\n");
}

#[test]
fn much_data_passes_both_ways_unchanged_though_another_task_reads_none() {
    let script = "head -c 3000000 /dev/urandom > data
        srun -n2 sh -c 'if [ $SLURM_PROCID = 1 ]; then cat; touch done; else until [ -e done ]; do sleep 0.05; done; fi' < data | cmp - data";
    assert_eq!(log_of(&four_tasks(), script), "");
}

#[test]
fn all_output_arrives_though_endless_input_is_still_coming() {
    assert_eq!(log_of(&four_tasks(), "yes | srun -n1 -wn2 seq 300000 | (sleep 1; wc -l)"), "300000\n");
}

#[test]
fn a_step_ends_when_nobody_reads_its_output() {
    assert_eq!(log_of(&four_tasks(), "srun -n1 yes | head -1; srun -n8 -Q true"), "y\n");
}

#[test]
fn files_are_shared_or_one_for_each_task() {
    let script = "srun -n2 -o all-%J sh -c 'echo o; echo o >&2'; srun -n2 -u -J job -o %x-%t-%N -e e%s sh -c 'echo o; echo e >&2'
        srun -n1 --open-mode=append -o e1 echo more; grep '' *";
    let expected = "all-7.0:o\n".repeat(4) + "e1:e\ne1:e\ne1:more\njob-0-n1:o\njob-1-n2:o\n";
    assert_eq!(log_of(&four_tasks(), script), expected);
}

#[test]
fn pty_gives_a_terminal_that_resizes_and_takes_control_keys() {
    let [mut pod] = start(&launch(1), IDLE);
    pod.await_log("up");
    let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
    let mut terminal = File::from(pty::openpt(flags).unwrap());
    pty::unlockpt(&terminal).unwrap();
    let inside = pty::ioctl_tiocgptpeer(&terminal, flags).unwrap();
    let resize = |ws_row| termios::tcsetwinsize(&inside, Winsize { ws_row, ws_col: 90, ws_xpixel: 0, ws_ypixel: 0 });
    resize(30).unwrap();
    let task = "trap 'stty size' WINCH; trap 'exit 6' INT; stty size; while :; do sleep 0.05; done";
    let mut command = Command::new(pod.path("/.hpcq/shared/bin/srun"));
    command.args(["--pty", "sh", "-c", task]).env("HPCQ_LAUNCHER_ROOT", pod.path("/"));
    let mut srun = command
        .stdin(inside.try_clone().unwrap())
        .stdout(inside.try_clone().unwrap())
        .stderr(inside.try_clone().unwrap())
        .spawn()
        .unwrap();
    rustix::io::ioctl_fionbio(&terminal, true).unwrap();
    let mut seen = Vec::new();
    let mut expect = |text: &str| {
        let look = || {
            let _ = terminal.read_to_end(&mut seen);
            String::from_utf8_lossy(&seen).contains(text).then_some(())
        };
        eventually(|| text.into(), look);
    };

    expect("30 90\r\n");
    resize(40).unwrap();
    kill_process(Pid::from_child(&srun), Signal::WINCH).unwrap();
    expect("40 90\r\n");
    terminal.write_all(b"\x03").unwrap();
    assert_eq!(srun.wait().unwrap().code(), Some(6));
    assert!(termios::tcgetattr(&inside).unwrap().local_modes.contains(LocalModes::ICANON));
    pod.release();
    pod.finish();
}
