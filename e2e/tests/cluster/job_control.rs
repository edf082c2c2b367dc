//! What an administrator does to a user's job, and what its owner can and cannot undo.

use hpcq_e2e::{Job, Tenant, hpcq, kubectl, try_run, until};
use serde_json::json;

/// Waits, in the queue and free to start, for a node that does not exist.
const WAITING: &str = "{script: 'true', constraint: absent}";

#[track_caller]
fn scontrol(line: &str) {
    hpcq(&Vec::from_iter(["scontrol"].into_iter().chain(line.split(' '))));
}

/// The owner's own command, which must be refused.
#[track_caller]
fn refused_scontrol(user: &Tenant, line: &str) {
    let refusal = user.hpcq(&Vec::from_iter(["scontrol"].into_iter().chain(line.split(' ')))).unwrap_err();
    assert!(refusal.contains("Access/permission denied") && refusal.contains("administrator"), "{line}: {refusal}");
}

#[track_caller]
fn refused_edit(job: &Job, spec: serde_json::Value) {
    let patch = json!({"spec": spec}).to_string();
    let refusal = job.tenant.try_kubectl(&["patch", "hpcjob", &job.name, "--type=merge", "-p", &patch]).unwrap_err();
    assert!(refusal.contains("hpcq-job-admin"), "{patch}: {refusal}");
}

#[track_caller]
fn squeue_shows(user: &Tenant, format: &str, expected: &str) {
    until("squeue", || user.hpcq(&["squeue", "--me", "-ho", format]).unwrap(), |listing| listing == expected);
}

#[test]
fn only_an_administrator_undoes_an_administrators_hold_priority_or_nice() {
    let user = Tenant::new("held");
    let (first, second) = (user.submit("first", WAITING), user.submit("second", WAITING));
    let (first_id, id) = (first.id(), second.id());

    scontrol(&format!("hold {id}"));
    second.waits_for("JobHeldAdmin");
    refused_scontrol(&user, &format!("release {id}"));
    refused_scontrol(&user, &format!("update JobId={first_id} Priority=99999"));
    refused_scontrol(&user, &format!("update JobId={first_id} Nice=-1"));
    for spec in [json!({"hold": false}), json!({"admin": null}), json!({"admin": {"hold": false}})] {
        refused_edit(&second, spec);
    }
    refused_edit(&first, json!({"admin": {"priority": 99999}}));
    let pushy = json!({"apiVersion": "hpcq.io/v1alpha1", "kind": "HpcJob", "metadata": {"name": "pushy"},
        "spec": {"script": "true", "admin": {"nice": -5}}});
    let created = try_run("kubectl", &["--as", &user.name, "-n", &user.name, "create", "-f=-"], &pushy.to_string());
    assert!(created.unwrap_err().contains("only an administrator"));
    second.edit("comment: the rest stays its owner's");

    scontrol(&format!("uhold {id}"));
    second.waits_for("JobHeldUser");
    user.hpcq(&["scontrol", "release", &id.to_string()]).unwrap();
    scontrol(&format!("update JobId={first_id} Nice=5000"));
    refused_scontrol(&user, &format!("update JobId={first_id} Nice=0"));
    refused_edit(&first, json!({"nice": 0}));
    squeue_shows(&user, "%j %y", "second 0\nfirst 5000\n");

    user.hpcq(&["scontrol", "top", &first_id.to_string()]).unwrap();
    squeue_shows(&user, "%j", "first\nsecond\n");
    scontrol(&format!("update JobId={id} Priority=1000000"));
    until("squeue", || hpcq(&["squeue", "-hj", &id.to_string(), "-o", "%Q"]), |priority| priority == "1000000\n");
    squeue_shows(&user, "%j", "second\nfirst\n");

    let plain = ["patch", "hpcjob", "second", "-n", &user.name, "--type=merge", r#"-p={"spec": {"hold": true}}"#];
    let warning = try_run("kubectl", &[&plain[..], &["--warnings-as-errors"]].concat(), "").unwrap_err();
    assert!(warning.contains("set spec.admin.hold"), "{warning}");
    assert_eq!(kubectl(&["get", "hpcjob", "second", "-n", &user.name, "-o=jsonpath={.spec.hold}"]), "true");
}
