//! The variables that scripts and tasks find.

use std::collections::BTreeMap;
use std::fs;

use hpcq_protocol::launch::*;

use crate::pod::*;

pub const SAVE: &str = "export SHELL_PID=$$; env > $HOME/variables-$SLURM_PROCID";

pub fn saved(pod: &Pod, rank: u32) -> BTreeMap<String, String> {
    let text = pod.read(&format!("/home/variables-{rank}"));
    text.lines().filter_map(|line| line.split_once('=')).map(|(name, value)| (name.into(), value.into())).collect()
}

/// `expected` holds `NAME=value`, or a bare name for one that must be unset.
#[track_caller]
pub fn assert_has(variables: &BTreeMap<String, String>, expected: &str) {
    for item in expected.split_whitespace() {
        let (name, value) = item.split_once('=').map_or((item, None), |(name, value)| (name, Some(value)));
        assert_eq!(variables.get(name).map(String::as_str), value, "{name}");
    }
}

#[test]
fn a_script_that_asked_for_nothing_gets_only_the_unconditional_variables() {
    let [mut pod] = start(&launch(1), SAVE);
    pod.finish();
    let variables = saved(&pod, 0);
    assert_has(
        &variables,
        "ENVIRONMENT=BATCH HOSTNAME=n1 SLURMD_NODENAME=n1 SLURM_CLUSTER_NAME=lab SLURM_CPUS_ON_NODE=4 SLURM_GTIDS=0
         SLURM_JOBID=7 SLURM_JOB_ID=7 SLURM_JOB_ACCOUNT=chem SLURM_JOB_GID=100 SLURM_JOB_UID=1234 SLURM_JOB_NAME=demo
         SLURM_JOB_PARTITION=batch SLURM_JOB_USER=user-a SLURM_LOCALID=0 SLURM_MEM_PER_NODE=1024 SLURM_NNODES=1
         SLURM_NODEID=0 SLURM_PROCID=0 USER=user-a LOGNAME=user-a
         SLURM_NTASKS SLURM_NPROCS SLURM_NTASKS_PER_NODE SLURM_CPUS_PER_TASK SLURM_MEM_PER_CPU SLURM_RESTART_COUNT
         SLURM_JOB_QOS SLURM_STEP_ID SLURM_ARRAY_TASK_ID CUDA_VISIBLE_DEVICES SLURM_GPUS_ON_NODE",
    );
    assert_eq!(variables["SLURM_TASK_PID"], variables["SHELL_PID"]);
    assert_eq!(variables["SLURM_SUBMIT_DIR"], variables["HOME"]);
    assert_eq!(pod.path("/tmp").to_str().unwrap(), variables["TMPDIR"]);
}

#[test]
fn a_script_gets_a_variable_for_each_thing_that_it_asked_for() {
    let launch = Launch {
        asked: Asked {
            tasks_per_node: Some(2),
            cpus_per_task: Some(8),
            mebibytes_per_cpu: Some(512),
            ..Asked::default()
        },
        array: Some(ArrayTask { job_id: 5, index: 6, count: 3, min: 2, max: 10, step: 4 }),
        tasks_per_node: "2(x2)".into(),
        qos: Some("debug".into()),
        reservation: Some("course".into()),
        restart_count: 1,
        node: with_gpus(2),
        ..launch(2)
    };
    let mut pods: [Pod; 2] = start(&launch, SAVE);
    finish(&mut pods);
    assert_has(
        &saved(&pods[0], 0),
        "SLURM_NTASKS=4 SLURM_NPROCS=4 SLURM_NTASKS_PER_NODE=2 SLURM_CPUS_PER_TASK=8 SLURM_MEM_PER_CPU=512
         SLURM_MEM_PER_NODE SLURM_JOB_NODELIST=n[1-2] SLURM_NODELIST=n[1-2] SLURM_JOB_NUM_NODES=2
         SLURM_TASKS_PER_NODE=2(x2) SLURM_JOB_CPUS_PER_NODE=4(x2) SLURM_JOB_QOS=debug SLURM_JOB_RESERVATION=course
         SLURM_RESTART_COUNT=1 CUDA_VISIBLE_DEVICES=0,1 SLURM_GPUS_ON_NODE=2 SLURM_JOB_GPUS=0,1 SLURM_ARRAY_JOB_ID=5
         SLURM_ARRAY_TASK_ID=6 SLURM_ARRAY_TASK_COUNT=3 SLURM_ARRAY_TASK_MIN=2 SLURM_ARRAY_TASK_MAX=10
         SLURM_ARRAY_TASK_STEP=4",
    );
}

#[test]
fn tasks_are_ranked_in_blocks_and_get_the_steps_variables() {
    let launch =
        Launch { command: shell(SAVE), tasks_per_node: "3,2".into(), cpus_per_node: "6,4".into(), ..launch(2) };
    let mut pods: [Pod; 2] = start(&launch, "");
    finish(&mut pods);
    assert_has(&saved(&pods[0], 2), "SLURM_LOCALID=2 SLURM_GTIDS=0,1,2 SLURM_CPUS_ON_NODE=6");
    assert_has(
        &saved(&pods[1], 4),
        "SLURM_PROCID=4 SLURM_LOCALID=1 SLURM_NODEID=1 SLURMD_NODENAME=n2 SLURM_GTIDS=3,4 SLURM_NTASKS=5
         SLURM_CPUS_ON_NODE=4 SLURM_STEP_ID=0 SLURM_STEP_NODELIST=n[1-2] SLURM_STEP_NUM_NODES=2 SLURM_STEP_NUM_TASKS=5
         SLURM_STEP_TASKS_PER_NODE=3,2 SLURM_DISTRIBUTION=block ENVIRONMENT",
    );
    assert_eq!(fs::read_dir(pods[1].path("/home")).unwrap().count(), 2);
}

#[test]
fn the_users_variables_win_over_the_images_and_slurms_win_over_both() {
    let variables = [("BOTH", "user"), ("SLURM_JOB_ID", "1"), ("TMPDIR", "/scratch"), ("TEXT", "$(id);$$")];
    let variables = variables.map(|(name, value)| (name.into(), value.into())).into();
    let [mut pod] = pods(&Launch { variables, ..launch(1) }, SAVE);
    pod.command.envs([("IMAGE", "kept"), ("BOTH", "image"), ("USER", "root")]);
    pod.start();
    pod.finish();
    assert_has(&saved(&pod, 0), "IMAGE=kept BOTH=user SLURM_JOB_ID=7 TMPDIR=/scratch TEXT=$(id);$$ USER=user-a");
}

#[test]
fn each_task_gets_its_slice_of_the_gpus_that_the_plugin_named() {
    for (of_plugin, gpus_per_task, expected) in
        [("", Some(2), "2,3"), ("a,b,c,d", Some(2), "c,d"), ("a,b,c,d", None, "a,b,c,d")]
    {
        let asked = Asked { gpus_per_task, ..Asked::default() };
        let launch =
            Launch { command: shell(SAVE), tasks_per_node: "2".into(), node: with_gpus(4), asked, ..launch(1) };
        let [mut pod] = pods(&launch, "");
        pod.command.envs([("CUDA_VISIBLE_DEVICES", of_plugin), ("NVIDIA_VISIBLE_DEVICES", "kept")]);
        pod.start();
        pod.finish();
        assert_has(&saved(&pod, 1), &format!("CUDA_VISIBLE_DEVICES={expected} NVIDIA_VISIBLE_DEVICES=kept"));
    }
}

#[test]
fn an_image_without_tmp_still_gets_a_writable_tmpdir() {
    let [mut pod] = pods(&launch(1), "touch \"${TMPDIR:?}/file\"");
    fs::remove_dir(pod.path("/tmp")).unwrap();
    pod.start();
    assert_eq!(pod.finish(), Report::default());
    assert!(pod.path(SHARED_DIRECTORY).join("tmp/file").exists());
}

#[test]
fn a_heterogeneous_job_has_variables_for_each_part() {
    let part = |nodes, memory_mebibytes, cpus_per_task| Component {
        nodes,
        memory_mebibytes,
        asked: Asked { tasks: true, cpus_per_task, ..Asked::default() },
    };
    let components = vec![part(1, 16, None), part(2, 4, Some(2))];
    let launch = Launch { components, tasks_per_node: "1,2(x2)".into(), ..launch(3) };
    let mut pods: [Pod; 3] = start(&launch, SAVE);
    finish(&mut pods);
    assert_has(
        &saved(&pods[0], 0),
        "SLURM_HET_SIZE=2 SLURM_JOB_NODELIST=n1 SLURM_NTASKS=1 SLURM_CPUS_PER_TASK SLURM_MEM_PER_NODE_HET_GROUP_0=16
         SLURM_JOB_NODELIST_HET_GROUP_1=n[2-3] SLURM_NTASKS_HET_GROUP_1=4 SLURM_CPUS_PER_TASK_HET_GROUP_1=2",
    );

    let binding = Binding { distribution: Some("cyclic".into()), ..Binding::default() };
    let mut pods: [Pod; 3] = start(&Launch { command: shell(SAVE), binding, ..launch }, "");
    finish(&mut pods);
    assert_has(&saved(&pods[2], 4), "SLURM_GTIDS=2,4 SLURM_NTASKS=5 SLURM_CPUS_PER_TASK=2 SLURM_DISTRIBUTION=cyclic");
}

#[test]
fn a_job_that_asks_gets_a_login_shells_variables_under_its_own() {
    let asked = |name: &str| (name.to_owned(), "1".to_owned());
    let launch = Launch { variables: ["SLURM_GET_USER_ENV", "OWN"].map(asked).into(), ..launch(1) };
    let [mut pod] = pods(&launch, "echo $OWN $LOGGED_IN");
    pod.write("/home/.profile", "echo hello; export OWN=2 LOGGED_IN=yes\n");

    pod.start();
    pod.finish();

    assert_eq!(pod.log(), "1 yes\n");
}
