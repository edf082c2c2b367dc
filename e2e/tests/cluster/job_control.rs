//! What an administrator does to a user's job, and what its owner can and cannot undo.

use hpcq_e2e::{Controller, Job, Tenant, get, hpcq, kubectl, seconds, try_run, until};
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

/// Prints a line five times a second, until the test lets it end.
const TICKING: &str = "script: 'trap \"echo got TERM\" TERM; until [ -e /tmp/open ]; do echo tick; sleep 0.2; done'";

/// Checks that a completed job paid for the time between its start and its end, less its suspensions, and returns their
/// length.
#[track_caller]
fn paid_only_for_running(job: &Job) -> i64 {
    let status = job.reaches("Completed");
    let (starts, ends): (Vec<_>, Vec<_>) = job.spans().into_iter().unzip();
    let suspended = status["suspendedSeconds"].as_i64().unwrap_or(0);
    let ran = ends.iter().max().unwrap() - starts.iter().max().unwrap() - suspended;
    let rate = (status["billing"].as_f64().unwrap() * 1000.0).round() as i64;
    assert_eq!((status["chargedMilliCoreSeconds"].as_i64().unwrap_or(0), &status["attempt"]), (rate * ran, &json!(1)));
    suspended
}

#[test]
fn a_suspended_job_does_nothing_and_pays_nothing_outlives_its_limit_and_can_be_cancelled_evicted_or_deleted() {
    let user = Tenant::new("suspend");
    let job = user.submit("long", &format!("{{nodes: 2, time: '0:30', {TICKING}}}"));
    let (id, started) = (job.id().to_string(), seconds(&job.reaches("Running")["startTime"]));
    scontrol(&format!("suspend {id}"));
    let (frozen_at, log) = (jiff::Timestamp::now().as_second(), job.log());

    assert_eq!(job.status()["reason"], "SuspendedByAdmin");
    squeue_shows(&user, "%t %T", "S SUSPENDED\n");
    assert!(hpcq(&["scontrol", "show", "job", &id]).contains("JobState=SUSPENDED"));
    assert_eq!(hpcq(&["sacct", "-XnPj", &id, "-o", "State"]), "SUSPENDED\n");
    let time_used = || user.hpcq(&["squeue", "-hj", &id, "-o", "%M"]).unwrap();
    let used_at_first = time_used();
    refused_scontrol(&user, &format!("resume {id}"));
    refused_edit(&job, json!({"admin": {"suspend": null}}));

    let [cancelled, evicted] = [("cancelled", "node-2"), ("evicted", "node-3")]
        .map(|(name, node)| user.submit(name, &format!("{{nodeList: {node}, {TICKING}}}")));
    for other in [&cancelled, &evicted] {
        other.prints("tick");
        refused_scontrol(&user, &format!("suspend {}", other.id()));
        scontrol(&format!("suspend {}", other.id()));
    }
    cancelled.edit("cancel: true");
    kubectl(&["delete", "pods", "-n", &user.name, "--selector=hpcq.io/job=evicted", "--wait=false"]);
    assert_eq!(cancelled.reaches("Cancelled")["exitCode"], 137);
    assert!(!cancelled.log().contains("TERM"));
    evicted.shows("a second attempt that runs", |status| status["attempt"] == 2 && status["state"] == "Running");
    scontrol(&format!("suspend {}", evicted.id()));
    user.kubectl(&["delete", "hpcjob", "evicted"]);
    until("the deleted job's pod to go", || evicted.pods(), Vec::is_empty);

    let overdue = until("its limit to pass", || jiff::Timestamp::now().as_second(), |now| *now > started + 36);
    assert!(!job.log().lines().skip(log.lines().count() + 2).any(|line| line == "tick"));
    assert_eq!(time_used(), used_at_first);
    scontrol(&format!("resume {id}"));
    job.reaches("Running");
    assert!(hpcq_e2e::try_run("hpcq", &["scontrol", "resume", &id], "").unwrap_err().contains("Job is not suspended"));
    user.kubectl(&[
        "exec",
        job.pods()[0]["metadata"]["name"].as_str().unwrap(),
        "--",
        "sh",
        "-c",
        "(sleep 1; touch /tmp/open) >/dev/null 2>&1 &",
    ]);

    let suspended = paid_only_for_running(&job);
    assert!(suspended >= overdue - frozen_at - 1, "{suspended}");
    let recorded = || hpcq(&["sacct", "-XnPj", &id, "-o", "State,Suspended"]);
    until("sacct", recorded, |line| *line == format!("COMPLETED|00:{:02}:{:02}\n", suspended / 60, suspended % 60));
    let orders = || get(&["nodes"]).to_string().contains(job.pods()[0]["metadata"]["uid"].as_str().unwrap());
    assert!(!orders());
}

#[test]
fn a_victim_is_suspended_for_a_job_that_takes_its_very_cores_and_resumes_under_the_next_leader() {
    let user = Tenant::alone("gang");
    let controller = Controller::borrowed_by(&user);
    let node = "nodeSelector: {matchLabels: {kubernetes.io/hostname: node-4}}, tolerations: [{operator: Exists}], \
        defaults: {image: 'localhost/busybox:1'}";
    user.declare("Partition", "patient", &format!("{{{node}, priorityTier: 1, preemptMode: Suspend}}"));
    user.declare("Partition", "hurried", &format!("{{{node}, priorityTier: 2}}"));
    let victim = user.submit("victim", &format!("{{partition: patient, cpusPerTask: 128, {TICKING}}}"));
    victim.prints("tick");

    let preemptor = user.submit("preemptor", &format!("{{partition: hurried, cpusPerTask: 128, {}}}", Job::GATED));

    let cpus = |status: serde_json::Value| status["placement"][0]["cpus"].clone();
    assert_eq!([cpus(preemptor.reaches("Running")), cpus(victim.reaches("Suspended"))], ["0-127", "0-127"]);
    assert!(victim.status()["message"].as_str().unwrap().contains(&format!("for job {}", preemptor.id())));
    let ticks = victim.log().lines().count();
    controller.scale(0);
    controller.scale(1);
    Controller::leader();
    assert_eq!(victim.log().lines().count(), ticks);
    preemptor.open_gate();
    preemptor.reaches("Completed");
    victim.open_gate();

    let (started, ended) = preemptor.spans()[0];
    assert!(paid_only_for_running(&victim) >= ended - started);
}
