//! Pods and nodes that misbehave.

use hpcq_e2e::{Controller, Job, Part, Tenant, cluster, kubectl, until};

#[test]
fn an_image_that_one_pod_cannot_pull_frees_all_pods_at_the_start_deadline() {
    let user = Tenant::alone("image");
    let mut controller = Controller::borrowed_by(&user);
    controller.set(&["jobs.startDeadline=25s"]);
    let image = format!("localhost/{}:1", user.name);
    cluster(&["tag", "node-2", "localhost/busybox:1", &image]);

    let job = user.submit("half", &format!("{{nodes: 2, image: '{image}', command: [echo, the task ran]}}"));

    let status = job.reaches("Failed");
    let message = status["message"].as_str().unwrap();
    assert!(message.contains("node-3") && message.contains("Pull") && message.contains(&image), "{message}");
    assert!(status["chargedCoreHours"].is_null() && status["startTime"].is_null(), "{status}");
    let phases = || job.pods().iter().map(|pod| pod["status"]["phase"].clone()).collect::<Vec<_>>();
    until("only the stopped head to be left", phases, |phases| *phases == ["Failed"]);
    assert!(!job.log().contains("the task ran"));
    user.submit("next", "{nodes: 2, cpusPerTask: 8, script: 'true'}").reaches("Completed");
}

#[test]
fn nothing_starts_on_the_cores_of_a_pod_that_is_slow_to_exit() {
    let user = Tenant::with(Part::ShapedNodes, "linger");
    let slow = "script: 'trap \"\" TERM; echo started; until [ -e /tmp/open ]; do sleep 0.2; done'";
    let first = user.submit("slow", &format!("nodeList: node-3\ncpusPerTask: 8\n{slow}"));
    first.prints("started");
    let second = user.submit("next", "{nodeList: node-3, script: 'true'}");
    second.waits_for("Resources");

    first.edit("cancel: true");

    first.reaches("Completing");
    let status = second.reaches("Completed");
    let (started, ended) = first.spans()[0];
    assert!(ended - started >= 30, "it should have used its whole grace time");
    assert!(hpcq_e2e::seconds(&second.pods()[0]["metadata"]["creationTimestamp"]) >= ended);
    assert_eq!(status["attempt"], 1);
}

#[test]
fn of_two_jobs_that_each_need_every_node_one_gets_all_and_the_other_none() {
    let user = Tenant::with(Part::ShapedNodes, "gang");
    let spec = format!("nodes: 2\ncpusPerTask: 5\n{}", Job::GATED);
    let (first, second) = (user.submit("first", &spec), user.submit("second", &spec));

    first.reaches("Running");
    second.waits_for("Resources");

    assert_eq!((first.pods().len(), second.pods().len()), (2, 0));
    first.open_gate();
    second.reaches("Running");
}

#[test]
fn a_job_that_loses_a_pod_is_requeued_whole_unless_it_said_not_to_be() {
    let user = Tenant::new("evicted");
    let script = "script: 'echo \"run ${SLURM_RESTART_COUNT:-0}\"; [ -n \"$SLURM_RESTART_COUNT\" ] || sleep 600'";
    let again = user.submit("again", &format!("nodes: 2\n{script}"));
    let once = user.submit("once", &format!("requeue: false\n{script}"));
    again.prints("run 0");
    once.prints("run 0");

    for pod in [&again.pods()[1], &once.pods()[0]] {
        kubectl(&["delete", "pod", "-n", &user.name, "--wait=false", pod["metadata"]["name"].as_str().unwrap()]);
    }

    let status = again.reaches("Completed");
    assert_eq!((&status["attempt"], &status["restartCount"]), (&2.into(), &1.into()));
    again.prints("run 1");
    assert!(once.reaches("NodeFail")["message"].as_str().unwrap().contains("deleted or evicted"));
}

#[test]
fn a_job_on_a_lost_node_is_requeued_elsewhere() {
    let user = Tenant::alone("lost");
    let mut controller = Controller::borrowed_by(&user);
    controller.set(&["jobs.nodeLostAfter=2s"]);
    let blocker = user.submit("blocker", &format!("nodeList: node-2\ncpusPerTask: 8\n{}", Job::GATED));
    blocker.reaches("Running");
    let job = user.submit("unlucky", "script: '[ -n \"$SLURM_RESTART_COUNT\" ] || sleep 600'");
    assert_eq!(job.reaches("Running")["nodeList"], "node-3");
    blocker.open_gate();

    let started = hpcq_e2e::seconds(&job.status()["startTime"]);
    let last_heartbeat =
        || hpcq_e2e::seconds(&hpcq_e2e::get(&["lease", "node-3", "-n", "kube-node-lease"])["spec"]["renewTime"]);
    until("a heartbeat during the job", last_heartbeat, |at| *at > started + 1);
    cluster(&["stop-kubelet", "node-3"]);
    let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| job.reaches("Completed")));
    cluster(&["resume-kubelet", "node-3"]);

    let status = outcome.unwrap();
    assert_eq!((&status["nodeList"], &status["attempt"]), (&"node-2".into(), &2.into()));
    until("the lost pod to go", || job.pods().len(), |count| *count == 1);
    let (start, end) = job.spans()[0];
    assert_eq!(status["chargedMilliCoreSeconds"].as_i64().unwrap_or(0) / 1000, end - start, "the lost attempt is free");
    let of_blocker = blocker.status()["chargedMilliCoreSeconds"].as_i64().unwrap_or(0) / 1000;
    assert_eq!(user.settled_core_seconds(), of_blocker + end - start);
    until(
        "node-3 to be back",
        || hpcq_e2e::get(&["node", "node-3"])["status"]["allocatable"].clone(),
        |has| has["nvidia.com/gpu"] == "2",
    );
}

#[test]
fn a_job_whose_pod_is_refused_waits_uncharged_and_says_why() {
    let user = Tenant::new("quota");
    kubectl(&["create", "quota", "none", "-n", &user.name, "--hard=pods=0"]);
    kubectl(&["wait", "quota/none", "-n", &user.name, "--for=jsonpath={.status.used.pods}=0", "--timeout=180s"]);
    let job = user.submit("patient", "script: 'true'");

    assert!(job.waits_for("LaunchFailed").contains("quota"));
    assert!(job.status()["chargedCoreHours"].is_null());
    kubectl(&["delete", "quota", "none", "-n", &user.name]);

    assert!(job.reaches("Completed")["restartCount"].is_null());
}
