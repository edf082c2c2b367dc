//! What a job takes over from its submitter. `e2e/differential` compares most of it with Slurm.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::PermissionsExt;

use hpcq_protocol::launch::*;
use rustix::process::{Resource, getrlimit};

use crate::environment::{SAVE, assert_has, saved};
use crate::pod::*;

/// From `NAME=value` words, in which `~` is the pod's root.
fn exported(pod: &Pod, words: &str) -> BTreeMap<String, String> {
    let words = words.replace("~/", &pod.path("/").display().to_string());
    let pairs = words.split_whitespace().filter_map(|word| word.split_once('='));
    pairs.map(|(name, value)| (name.into(), value.into())).collect()
}

#[test]
fn the_submitters_variables_arrive_without_breaking_the_image() {
    let [mut pod] = pods(&launch(1), SAVE);
    let variables = exported(
        &pod,
        "PATH=/apps/python/bin:/bin:/opt/laptop HOME=/Users/a TOOL_HOME=/no/such DATA=/no/such BOTH=submitter
         SPEC=submitter SLURM_NTASKS=9 SLURM_MPI_TYPE=none CUDA_VISIBLE_DEVICES=3 TMPDIR=/no/such SHELL=/no/such
         SCRATCH=/apps/not/yet NVIDIA_TF32_OVERRIDE=0 NVIDIA_MIG_CONFIG_DEVICES=all HOST=login SSH_USER=git",
    );
    pod.change(|launch| {
        let (directory, host) = (Some("/usr".into()), Some("login.example.org".into()));
        launch.submitter = Some(Submitter { directory, host, variables, ..Submitter::default() });
        launch.site_variables = exported(&pod, "BOTH=site SCRATCH=/scratch/user-a");
        (launch.variables, launch.mounts) = (exported(&pod, "SPEC=job"), vec!["/apps".into()]);
    });
    pod.command.env("TOOL_HOME", "/opt/tool");
    pod.start();
    pod.finish();
    let variables = saved(&pod, 0);
    assert_has(
        &variables,
        "TOOL_HOME=/opt/tool DATA=/no/such BOTH=submitter SPEC=job SCRATCH=/apps/not/yet SLURM_NTASKS PWD=/usr SHELL
         SLURM_MPI_TYPE=none CUDA_VISIBLE_DEVICES SLURM_SUBMIT_DIR=/usr SLURM_SUBMIT_HOST=login.example.org HOST
         NVIDIA_TF32_OVERRIDE=0 NVIDIA_MIG_CONFIG_DEVICES SSH_USER=git",
    );
    assert!(variables["PATH"].ends_with("/.hpcq/shared/bin:/apps/python/bin:/usr/bin:/bin:/opt/laptop"));
    assert_eq!(pod.path("/tmp").to_str().unwrap(), variables["TMPDIR"]);
}

#[test]
fn a_library_to_preload_that_the_pod_lacks_is_left_out_with_a_warning() {
    let [mut pod] = pods(&launch(1), "echo \"[$LD_PRELOAD]\"");
    let variables = exported(&pod, "LD_PRELOAD=/no/such/secret.so:libm.so.6");
    pod.change(|launch| launch.submitter = Some(Submitter { variables, ..Submitter::default() }));
    pod.start();
    pod.finish();
    assert!(pod.log().contains("lacks 1 of the libraries in LD_PRELOAD") && pod.log().ends_with("[libm.so.6]\n"));
    assert!(!pod.log().contains("secret"));
}

#[test]
fn an_exported_function_gets_past_the_shell_that_reads_the_profile() {
    let variables = [("BASH_FUNC_greet%%".into(), "() { echo hello $SITE; }".into())].into();
    let launch = Launch {
        command: ["env", "bash", "-c", "greet; env | grep -c HIDDEN"].map(String::from).into(),
        profile: "export SITE=site".into(),
        submitter: Some(Submitter { variables, ..Submitter::default() }),
        ..launch(1)
    };
    assert_eq!(run(&launch, "").1, "hello site\n0\n");
}

#[test]
fn the_umask_holds_for_the_output_file_and_limits_hold_up_to_the_hard_one() {
    let hard = getrlimit(Resource::Nofile).maximum.unwrap();
    for propagate in [false, true] {
        let limits = vec![("NOFILE".into(), None), ("STACK".into(), Some(4 << 20))];
        let submitter = Some(Submitter { umask: Some(0o077), limits, propagate, ..Submitter::default() });
        let streams = Streams { output: Some("out".into()), ..Streams::default() };
        let [mut pod] = start(&Launch { submitter, streams, ..launch(1) }, "echo $(umask) $(ulimit -n) $(ulimit -s)");
        pod.finish();

        assert!(pod.log().ends_with(&format!("0077 {hard} 4096\n")), "{}", pod.log());
        assert_eq!(pod.log().contains(&format!("held to the node's hard ones: NOFILE={hard}\n")), propagate);
        assert_eq!(fs::metadata(pod.path("/home/out")).unwrap().permissions().mode() & 0o777, 0o600);
    }
}

#[test]
fn a_job_with_no_count_of_tasks_has_a_slot_for_each_cpu_that_tasks_may_use() {
    let launch = Launch { cpus_per_node: "16,8".into(), usable_cpus_per_node: "8,4".into(), ..launch(2) };
    for (cpus_per_task, slots) in [(None, "8,4"), (Some(3), "2,1")] {
        let mut pods: [Pod; 2] =
            start(&Launch { asked: Asked { cpus_per_task, ..Asked::default() }, ..launch.clone() }, SAVE);
        finish(&mut pods);
        let expected =
            format!("SLURM_TASKS_PER_NODE={slots} SLURM_JOB_CPUS_PER_NODE=8,4 SLURM_CPUS_ON_NODE=8 SLURM_NTASKS");
        assert_has(&saved(&pods[0], 0), &expected);
    }
}
