//! Nodes are drained, pods linger and objects are deleted, and the queue and the books come out right.

mod ahead;
mod chaos;
mod crash;

use std::time::{Duration, Instant};

use hpcq_e2e::{
    Controller, Job, Part, SYSTEM, Tenant, cluster, eventually, finally, get, kubectl, span, try_kubectl, until,
    without_node_2,
};
use serde_json::Value;

fn name(object: &Value) -> &str {
    object["metadata"]["name"].as_str().unwrap()
}

/// Core-seconds, while jobs still run or the Account is gone.
fn in_ledger(user: &Tenant) -> i64 {
    let object = get(&["configmap", "-n", SYSTEM, &format!("hpcq-ledger-{}", user.name)]);
    let ledger: Value = serde_json::from_str(object["data"]["data.json"].as_str().unwrap()).unwrap();
    ledger["usage"]["consumed"].as_i64().unwrap() / 1000
}

#[test]
fn draining_one_node_of_a_job_requeues_or_fails_all_of_it_within_the_kill_grace() {
    let user = Tenant::with(Part::ShapedNodes, "drained");
    let spec = "nodes: 2\nscript: 'echo started; [ -n \"$SLURM_RESTART_COUNT\" ] || sleep 600'";
    let (again, once) = (user.submit("again", spec), user.submit("once", &format!("requeue: false\n{spec}")));
    again.prints("started");
    once.prints("started");

    let drain = || {
        let drained = jiff::Timestamp::now().as_second();
        let ours = "--pod-selector=hpcq.io/job in (again,once)";
        // An eviction would wait for the jobs to end.
        kubectl(&["drain", "node-3", ours, "--disable-eviction", "--delete-emptydir-data", "--timeout=180s"]);
        assert!(once.reaches("NodeFail")["message"].as_str().unwrap().contains("node-3"));
        again.shows("a requeue", |status| status["state"] == "Pending" && status["restartCount"] == 1);
        for job in [&again, &once] {
            let [survivor] = &job.pods()[..] else { panic!("only the pod on node-2 should be left") };
            assert!(span(survivor).1 - drained <= 30, "{survivor:#}");
        }
    };
    finally(drain, || kubectl(&["uncordon", "node-3"]));

    let status = again.reaches("Completed");
    assert_eq!((&status["attempt"], &status["nodeList"]), (&2.into(), &"node-[2-3]".into()));
}

#[test]
fn a_lingering_pod_of_the_last_attempt_is_never_taken_for_the_new_one() {
    let user = Tenant::with(Part::ShapedNodes, "lingering");
    let mut job = None;
    without_node_2(|| drop(job.insert(user.submit("twice", Job::GATED)).reaches("Running")));
    let job = job.unwrap();
    let old = job.pods().remove(0);
    let on_old = |arguments: &[&str]| kubectl(&[arguments, &["pod", name(&old), "-n", &user.name]].concat());
    let finalizers =
        |list| on_old(&["patch", "--patch", &format!(r#"{{"metadata": {{{list}: ["lab.hpcq.io/keep"]}}}}"#)]);
    let old_phase = || on_old(&["get", "-o=jsonpath={.status.phase}"]);

    let rerun_beside_it = || {
        kubectl(&["cordon", "node-3"]);
        cluster(&["freeze-kubelet", "node-3"]);
        on_old(&["delete", "--force", "--wait=false"]);
        let status = job.shows("a second run", |status| status["attempt"] == 2 && status["state"] == "Running");
        assert_eq!((&status["nodeList"], &*old_phase()), (&"node-2".into(), "Running"));
        // A new leader finds both pods running, and then sees the old one fail.
        kubectl(&["delete", "pod", "-n", SYSTEM, &Controller::leader()]);
        Controller::leader();
    };
    let mend = || {
        kubectl(&["uncordon", "node-3"]);
        cluster(&["resume-kubelet", "node-3"]);
    };
    let outlive_it = || {
        finally(rerun_beside_it, mend);
        until("the old pod to end", old_phase, |phase| phase == "Failed");
        let before = in_ledger(&user);
        job.open_gate();
        let status = job.reaches("Completed");
        assert_eq!(
            (&status["attempt"], &status["restartCount"], &status["exitCode"]),
            (&2.into(), &1.into(), &0.into())
        );
        let new = until("its charge", || job.pods().remove(1), |pod| pod["metadata"]["finalizers"].is_null());
        let (started, ended) = span(&new);
        assert_eq!(in_ledger(&user) - before, ended - started);
    };
    finalizers(r#""finalizers""#);
    finally(outlive_it, || finalizers(r#""$deleteFromPrimitiveList/finalizers""#));
}

#[test]
fn deleting_jobs_in_each_state_their_policy_and_their_namespace_leaves_nothing_and_causes_few_writes() {
    let user = Tenant::alone("deleted");
    let own = &user.name;
    user.declare("Partition", own, &get(&["partition", "wide"])["spec"].to_string());
    user.declare("QOS", own, "{perUser: {runningJobs: 1}}");
    let under_own_policy = format!("partition: {own}\nqos: {own}\n{}", Job::GATED);
    let slow_to_exit = "script: 'trap \"\" TERM; echo started; until [ -e /tmp/open ]; do sleep 0.2; done'";
    let orphan = user.submit("orphan", &under_own_policy);
    let doomed = [
        ("Pending", "{hold: true, script: 'true'}"),
        ("Rejected", "{account: default, script: 'true'}"),
        ("Cancelled", "{cancel: true, script: 'true'}"),
        ("Starting", "{image: 'localhost/absent:1', script: 'true'}"),
        ("Completed", "script: 'true'"),
        ("Failed", "script: 'exit 1'"),
        ("Running", Job::GATED),
        ("Completing", slow_to_exit),
    ]
    .map(|(state, spec)| (state, user.submit(&state.to_lowercase(), spec)));
    let (stranded, last) = (user.submit("stranded", &under_own_policy), user.submit("last", Job::GATED));
    let completing = &doomed[7].1;
    completing.prints("started");
    for (state, job) in &doomed[..7] {
        job.reaches(state);
    }
    orphan.reaches("Running");
    last.reaches("Running");
    stranded.waits_for("QOSMaxJobsPerUserLimit");
    completing.edit("cancel: true");
    completing.reaches("Completing");
    let (slow_pod, writes) = (completing.pods().remove(0), || Controller::metric("hpcq_api_writes_total"));
    let before = writes();

    let names: Vec<_> = doomed.iter().map(|(_, job)| &*job.name).collect();
    user.kubectl(&[&["delete", "hpcjobs"], &names[..]].concat());
    let _ = user.try_kubectl(&["exec", name(&slow_pod), "--", "touch", "/tmp/open"]);
    let jobs_with_pods = || user.kubectl(&["get", "pods", r"-o=jsonpath={.items[*].metadata.labels.hpcq\.io/job}"]);
    until("their pods to go", jobs_with_pods, |jobs| jobs == "last orphan");

    kubectl(&["delete", "partition,qos,account", own]);
    stranded
        .shows("what it lacks", |status| status["state"] == "Pending" && status["reason"] != "QOSMaxJobsPerUserLimit");
    orphan.open_gate();
    orphan.reaches("Completed");
    assert!(stranded.pods().is_empty());

    until("its charge", || orphan.pods()[0]["metadata"]["finalizers"].clone(), Value::is_null);
    let so_far = in_ledger(&user);
    kubectl(&["delete", "namespace", own, "--timeout=180s"]);
    assert!(try_kubectl(&["get", "namespace", own]).is_err_and(|error| error.contains("NotFound")));

    let mut quiet_since = (writes(), Instant::now());
    eventually("the writes to stop", || {
        let now = writes();
        if now != quiet_since.0 {
            quiet_since = (now, Instant::now());
        }
        (quiet_since.1.elapsed() > Duration::from_secs(2)).then_some(()).ok_or(format!("{now} writes"))
    });
    assert!(quiet_since.0 - before <= 60.0, "11 jobs took {} writes to go", quiet_since.0 - before);
    user.declare("Account", own, "{}");
    assert!(user.settled_core_seconds() > so_far, "the job that went with its namespace is charged too");
}
