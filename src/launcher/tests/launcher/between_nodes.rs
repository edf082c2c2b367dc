//! `ssh` and `sbcast` between a job's nodes. These share one file system here, unlike real pods.

use hpcq_protocol::launch::*;

use crate::pod::*;
use crate::steps::{four_tasks, log_of};

#[test]
fn ssh_runs_a_command_on_each_node_with_its_streams_and_code() {
    let script = r#"for node in $(scontrol show hostnames) localhost; do
            ssh -o StrictHostKeyChecking=no -n user-a@$node echo '$SLURMD_NODENAME' "'a  b'" '$([ $PWD = $HOME ] && echo home)'; done
        seq 200000 >sent; ssh n2 cat <sent | cmp - sent; ssh n2 'echo aside >&2; exit 7' 2>errors; echo $? $(cat errors)
        ssh -tt n2 '[ -t 0 ] && [ -t 1 ] && printf terminal' </dev/null; echo
        ssh root@n2 true; echo $?"#;
    let expected = "n1 a  b home\nn2 a  b home\nn1 a  b home\n7 aside\nterminal\n\
        ssh: root@n2: Permission denied: the job runs as user-a\n255\n";
    assert_eq!(log_of(&four_tasks(), script).replace("^D", "").replace('\u{8}', ""), expected);
}

#[test]
fn what_ssh_leaves_running_stays_until_the_job_ends() {
    let script = format!(
        "ssh n2 \"nohup sleep 300 >/dev/null 2>&1 & echo \\$! >$PWD/pid\"; ssh -f n2 \"touch $PWD/later\"
        until [ -e later ]; do sleep 0.05; done; {IDLE}"
    );
    let mut pods: [Pod; 2] = start(&four_tasks(), &script);
    pods[0].await_log("up");
    let daemon = std::path::Path::new("/proc").join(pods[0].read("/home/pid").trim());
    assert!(daemon.exists());
    pods[0].release();
    assert_eq!(finish(&mut pods), Report::default());
    assert!(!daemon.exists());
}

#[test]
fn another_host_is_left_to_the_images_own_ssh() {
    let script = "mkdir bin; ln -s /bin/echo bin/ssh; ours=${PATH%%:*}
        PATH=$ours:$PWD/bin; ssh -i key elsewhere ls; ssh -p 2222 n2; PATH=$ours; ssh elsewhere; echo $?";
    let expected = "-i key elsewhere ls\n-p 2222 n2\n\
        ssh: the job's image has no ssh; without one, it reaches only the job's own nodes, n[1-2]\n255\n";
    assert_eq!(log_of(&four_tasks(), script), expected);
}

#[test]
fn sbcast_copies_a_file_whole_and_replaces_one_only_by_force() {
    let script = "seq 300000 >data; chmod 750 data; touch -d 2020-02-02 data
        sbcast -p -w n2 data copy; cmp data copy; stat -c '%a %.10y' copy
        echo new >data; sbcast -w n2 data copy; echo $?; sbcast -f data copy; cat copy
        sbcast data /absent/copy; echo $?; sbcast absent copy 2>/dev/null; echo $?; ls -A";
    let expected = "750 2020-02-02\nsbcast: error: REQUEST_FILE_BCAST(n2): File exists\n17\nnew\n\
        sbcast: error: REQUEST_FILE_BCAST(n1): No such file or directory\n2\n255\ncopy\ndata\n";
    assert_eq!(log_of(&four_tasks(), script), expected);
}

#[test]
fn bcast_runs_a_copy_on_each_node_with_its_libraries() {
    let script = r#"cp /bin/sh own; srun -n2 --bcast own -c 'echo ${0##*/}' | sort
        srun -n1 --bcast=sent --send-libs --bcast-exclude=NONE ./own -c 'ls $LD_LIBRARY_PATH | grep -c "^libc\."'"#;
    assert_eq!(log_of(&four_tasks(), script), "slurm_bcast_7.0_n1\nslurm_bcast_7.0_n2\n1\n");
}
