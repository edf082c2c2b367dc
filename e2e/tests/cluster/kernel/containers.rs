//! Pyxis's options, in jobs of the local cluster, which allows user namespaces. `e2e/containers` runs Apptainer.

use hpcq_e2e::Tenant;

/// Leaves a directory `data` and an image `tree` in the home, which all nodes share.
const PREPARE: &str =
    "mkdir -p data tree/etc; cp -a /bin tree/ 2>&-; echo inner >tree/etc/name; echo shared >data/file";

#[test]
fn a_step_runs_in_another_image_on_both_nodes_as_the_user_and_within_its_job() {
    let user = Tenant::new("images");
    let script = format!(
        r#"#!/bin/sh -e
{PREPARE}
inside='echo $(cat /etc/name file) $(id -un) $(hostname) $(cmp /proc/self/cgroup /proc/1/cgroup; touch new 2>&1)'
srun --container-image=./tree --container-mounts=$HOME/data:/in:ro --container-workdir=/in sh -c "$inside" | sort
srun -N1 --container-image=localhost/busybox:1 --container-remap-root --container-name=kept sh -c 'id -u >/bin/note'
srun -N1 --container-remap-root --container-name=kept cat /bin/note
test ! -e /bin/note"#
    );

    let job = user.submit("steps", &serde_json::json!({"nodes": 2, "script": script}).to_string());

    job.reaches("Completed");
    let line = |node| format!("inner shared {} {node} touch: new: Read-only file system\n", user.name);
    assert_eq!(job.log(), line("node-2") + &line("node-3") + "0\n");
}

#[test]
fn a_new_job_takes_mounts_a_directory_and_an_image_file_but_no_path_that_it_lacks() {
    let user = Tenant::new("pyxis");
    let home = format!("/home/{}", user.name);
    user.submit("prepare", &serde_json::json!({"script": PREPARE}).to_string()).reaches("Completed");
    let size = ["--partition=wide", "--mem=64", "--time=5"];
    let run = |command: &str, options: &[&str]| user.hpcq(&[&[command], &size[..], options].concat());
    let (image, mount) = (format!("--container-image={home}/tree"), format!("--container-mounts={home}/data:/in"));

    let script = "--wrap=grep -q ' / .* ro,' /proc/mounts && touch /tmp/a && srun cat file >copy";
    run("sbatch", &["--wait", &mount, "--container-workdir=/in", "--container-readonly", script]).unwrap();
    let printed = run("srun", &["--quiet", &image, &mount, "--container-workdir=/in", "cat", "/etc/name", "copy"]);

    assert_eq!(printed.unwrap().trim(), "inner\nshared");
    let refusal = run("sbatch", &["--container-mounts=/var/lib:/in", "--wrap=true"]).unwrap_err();
    assert!(refusal.contains(&format!("/var/lib is on none of the job's mounts, which are {home}")), "{refusal}");
}
