//! A leader dies when pods have gone ahead of their jobs' statuses.

use hpcq_e2e::{Controller, Job, Tenant, finally, kubectl, try_kubectl, try_run, until};
use serde_json::json;

const REFUSAL: &str = "no status for now";

fn refuse_statuses(user: &Tenant) {
    let name = &user.name;
    let object = |kind: &str, spec| json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": kind, "metadata": {"name": name}, "spec": spec});
    let writes = json!({
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": name}},
        "resourceRules":
            [{"apiGroups": ["hpcq.io"], "apiVersions": ["*"], "operations": ["UPDATE"], "resources": ["hpcjobs/status"]}],
    });
    let policy = json!({"matchConstraints": writes, "validations": [{"expression": "false", "message": REFUSAL}]});
    let binding = json!({"policyName": name, "validationActions": ["Deny"]});
    for object in [object("ValidatingAdmissionPolicy", policy), object("ValidatingAdmissionPolicyBinding", binding)] {
        try_run("kubectl", &["apply", "--filename=-"], &object.to_string()).unwrap();
    }
    user.submit("probe", "{hold: true, script: 'true'}");
    let patch = r#"--patch={"status": {"message": "probe"}}"#;
    let trial =
        ["patch", "hpcjob/probe", "-n", name, "--subresource=status", "--type=merge", "--dry-run=server", patch];
    until("the policy", || try_kubectl(&trial).err().unwrap_or_default(), |error| error.contains(REFUSAL));
}

fn awaits_phase(job: &Job, phase: &str) {
    let phases = || job.pods().iter().map(|pod| pod["status"]["phase"].clone()).collect::<Vec<_>>();
    until(&format!("the pod of {}", job.name), phases, |phases| *phases == [phase]);
}

#[test]
fn a_new_leader_adopts_pods_that_went_ahead_of_their_status_and_no_job_runs_twice() {
    let user = Tenant::alone("ahead");
    let controller = Controller::borrowed_by(&user);
    // Only a job that starts in its first plan goes ahead, and a user's first job may wait for their home to be bound.
    let first = user.submit("first", "{nodes: 2, script: 'sleep 1'}");
    first.reaches("Completed");
    let before = user.settled_core_seconds();
    let mut jobs = Vec::new();
    let start_and_die = || {
        refuse_statuses(&user);
        jobs.push(user.submit("gang", "{nodes: 2, script: 'true'}"));
        jobs.extend(["runs", "ends", "cancelled"].map(|name| user.submit(name, Job::GATED)));
        jobs[1..].iter().for_each(|job| awaits_phase(job, "Running"));
        controller.scale(0);
    };
    finally(start_and_die, || {
        kubectl(&["delete", "validatingadmissionpolicy,validatingadmissionpolicybinding", &user.name])
    });
    let [gang, runs, ends, cancelled] = &jobs[..] else { unreachable!() };
    assert!(jobs.iter().all(|job| job.status().is_null()));
    assert!(gang.pods().is_empty(), "several pods must wait for their status");
    // The job's end may cut this command short.
    let _ = user.try_kubectl(&["exec", super::name(&ends.pods()[0]), "--", "touch", "/tmp/open"]);
    awaits_phase(ends, "Succeeded");
    cancelled.edit("cancel: true");

    controller.scale(1);

    runs.reaches("Running");
    runs.open_gate();
    let mut core_seconds = before;
    for (job, state) in [(runs, "Completed"), (ends, "Completed"), (cancelled, "Cancelled")] {
        let status = job.reaches(state);
        let [pod] = &job.pods()[..] else { panic!("{} should have one pod", job.name) };
        assert_eq!(pod["metadata"]["labels"]["hpcq.io/job-id"], status["jobId"].to_string());
        assert_eq!(status["attempt"], 1);
        core_seconds += job.spans()[0].1 - job.spans()[0].0;
    }
    assert_eq!(gang.reaches("Completed")["attempt"], 1);
    let [first, second] = gang.spans()[..] else { panic!("gang should have two pods") };
    assert_eq!(user.settled_core_seconds(), core_seconds + 2 * (first.1.max(second.1) - first.0.max(second.0)));
}
