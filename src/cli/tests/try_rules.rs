//! `hpcq try-rules`, on the examples that the docs show.

use std::process::Command;

#[test]
fn the_example_rules_route_one_job_and_refuse_another() {
    let examples = concat!(env!("CARGO_MANIFEST_DIR"), "/../../manifests");
    let mut command = Command::new(env!("CARGO_BIN_EXE_hpcq"));
    command.current_dir(examples).args([
        "try-rules",
        "rules/examples.yaml",
        "jobs/hello.yaml",
        "rules/trial-jobs.yaml",
    ]);

    let output = command.output().unwrap();

    assert_eq!(String::from_utf8_lossy(&output.stderr), "");
    assert_eq!(
        String::from_utf8_lossy(&output.stdout),
        "hello: accepted\n\
         train: accepted with partition: \"gpu\"\n\
         greedy: refused: 64 CPUs need at least 4 GPUs here (rule 20-gpu-shape)\n"
    );
}

#[test]
fn a_rule_that_cannot_be_applied_to_a_job_fails_the_trial() {
    let rule = tempfile::NamedTempFile::new().unwrap();
    let spec = "{refuse: [{if: spec.qos == 'high', message: too high}]}";
    let manifest =
        format!("{{apiVersion: hpcq.io/v1alpha1, kind: SubmissionRule, metadata: {{name: one}}, spec: {spec}}}");
    std::fs::write(&rule, manifest).unwrap();
    let job = concat!(env!("CARGO_MANIFEST_DIR"), "/../../manifests/jobs/hello.yaml");

    let output = Command::new(env!("CARGO_BIN_EXE_hpcq")).arg("try-rules").arg(rule.path()).arg(job).output().unwrap();

    assert!(String::from_utf8_lossy(&output.stdout).contains("reads qos, which this job does not have"), "{output:?}");
    assert!(!output.status.success());
}
