use std::fs;
use std::os::unix::fs::symlink;

use serde::Deserialize;
use serde_json::{Value, json};

use crate::{HPCQ, REFERENCE, command, hpcq, run};

#[test]
fn a_link_runs_the_command_of_its_name() {
    let scratch = tempfile::tempdir().unwrap();
    let through = |name: &str, arguments: &[&str]| {
        let link = scratch.path().join(name);
        symlink(HPCQ, &link).unwrap();
        run(&mut command(link, scratch.path(), arguments), b"").output
    };
    assert!(through("sbatch", &["--help"]).contains("-N, --nodes <LEAST[-MOST]>"));
    assert!(through("convert", &["--wrap", "true"]).contains("jobName: wrap"));
    assert!(through("kubectl-hpcq", &["--help"]).contains("Usage: kubectl hpcq <COMMAND>"));
    assert!(hpcq(scratch.path(), &["sbatch", "-V"]).output.starts_with("slurm 26.05"));
    assert!(hpcq(scratch.path(), &["sbatch", "--usage"]).output.starts_with("Usage: sbatch [--"));
}

#[test]
fn convert_prints_only_what_was_asked_for_and_quotes_what_kubectl_would_misread() {
    let scratch = tempfile::tempdir().unwrap();
    let script = "#!/bin/sh\n#SBATCH -J 'md run' -t 12:00:00 --comment=no\n\tsrun ./md  \n";
    let ran = run(&mut command(HPCQ, scratch.path(), &["convert"]), script.as_bytes());
    let mut job: Value = serde_yaml::from_str(&ran.output).unwrap();
    let submitter = job["spec"].as_object_mut().unwrap().remove("submitter").unwrap();
    let spec = json!({"jobName": "md run", "time": "12:00:00", "comment": "no", "script": script});
    assert_eq!(
        job,
        json!({"apiVersion": "hpcq.io/v1alpha1", "kind": "HpcJob", "metadata": {"name": "md-run"}, "spec": spec})
    );
    assert_eq!(submitter["directory"], json!(scratch.path().canonicalize().unwrap()));
    assert!(ran.output.contains("time: \"12:00:00\"") && ran.output.contains("comment: \"no\""), "{}", ran.output);
}

#[test]
fn a_value_that_the_cluster_would_refuse_is_traced_to_its_line() {
    let scratch = tempfile::tempdir().unwrap();
    let ran = run(&mut command(HPCQ, scratch.path(), &["convert"]), b"#!/bin/sh\n\n#SBATCH -t 400-0\n");
    assert!(
        ran.errors.starts_with("sbatch: error: Invalid --time specification\nsbatch: standard input: line 3: "),
        "{ran:?}"
    );
}

#[test]
fn a_script_too_large_to_read_is_told_the_limit_on_scripts() {
    let scratch = tempfile::tempdir().unwrap();
    fs::File::create(scratch.path().join("job.sh")).unwrap().set_len(60 << 20).unwrap();
    let ran = hpcq(scratch.path(), &["convert", "job.sh"]);
    assert!(ran.code == 1 && ran.errors.contains("a script may have 4 MiB"), "{ran:?}");
}

#[test]
fn a_later_component_may_ask_for_all_of_a_nodes_memory() {
    let scratch = tempfile::tempdir().unwrap();
    let ran = hpcq(scratch.path(), &["convert", "-n1", ":", "--mem=0", "--wrap=true"]);
    assert!(ran.code == 0 && ran.output.contains("- memory: all"), "{ran:?}");
}

#[test]
fn sbatch_with_no_cluster_says_so() {
    let scratch = tempfile::tempdir().unwrap();
    let ran = run(command(HPCQ, scratch.path(), &["sbatch", "--wrap=true"]).env("KUBECONFIG", "absent"), b"");
    assert!(ran.code == 1 && ran.errors.contains("set KUBECONFIG"), "{ran:?}");
}

#[test]
fn completions_know_sbatchs_options() {
    let scratch = tempfile::tempdir().unwrap();
    for arguments in
        [&["completions", "bash"][..], &["completions", "zsh", "sbatch"], &["completions", "fish", "sbatch"]]
    {
        assert!(hpcq(scratch.path(), arguments).output.contains("gpus-per-task"), "{arguments:?}");
    }
}

#[test]
fn import_prints_manifests_and_notes_and_overwrites_nothing() {
    let scratch = tempfile::tempdir().unwrap();
    let ran = hpcq(scratch.path(), &["import", REFERENCE]);
    let objects = serde_yaml::Deserializer::from_str(&ran.output).map(|document| Value::deserialize(document).unwrap());
    let names: Vec<_> = objects.map(|object| object["metadata"]["name"].as_str().unwrap().to_owned()).collect();
    assert_eq!(names.join(" "), "default-partition normal gpu debug dbg long normal special bio chem physics");
    assert!(ran.output.contains(
        "#   kubectl label --overwrite node t01 feature.hpcq.io/intel=true hpcq.io/gpu-type=1080ti hpcq.io/weight=2\n"
    ));
    assert!(ran.errors.contains("bf_interval=2 in SchedulerParameters is not carried over"), "{}", ran.errors);

    fs::write(scratch.path().join("helm.values"), "mine").unwrap();
    assert!(hpcq(scratch.path(), &["import", REFERENCE, "--out=."]).errors.contains("has a helm.values already"));
    assert_eq!(fs::read_dir(scratch.path()).unwrap().count(), 1);
}
