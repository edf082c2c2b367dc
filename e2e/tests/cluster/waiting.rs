//! Jobs that wait, or are refused, and say why.

use hpcq_e2e::{Job, Part, Tenant, seconds, until};
use serde_json::Value;

#[test]
fn a_job_behind_a_full_node_says_which_job_it_waits_for_and_until_when() {
    let user = Tenant::with(Part::ShapedNodes, "why");
    let first = user.submit("first", &format!("nodeList: node-3\ncpusPerTask: 8\n{}", Job::GATED));
    let started = seconds(&first.reaches("Running")["startTime"]);
    let second = user.submit("second", "{nodeList: node-3, env: {SECRET: private-text}, script: 'true private-text'}");

    let message = second.waits_for("Resources");

    assert!(message.contains(&format!("job {}", first.id())), "{message}");
    assert_eq!(seconds(&second.status()["estimatedStart"]), started + 600 + 30);
    let why = user.hpcq(&["why", "second"]).unwrap();
    let (cause, _advice_to_ask) = message.split_once("; hpcq why ").unwrap();
    assert!(why.contains(&format!("{cause}\n")) && why.contains("Starts") && why.contains("fair share"), "{why}");
    let ask = |path| user.hpcq(&["api", path]).unwrap();
    let queue = ask("jobs");
    let listed = serde_json::from_str::<Value>(&queue).unwrap()["jobs"].as_array().unwrap().clone();
    let own: Vec<_> = listed.iter().filter(|job| job["user"] == user.name.as_str()).map(|job| &job["name"]).collect();
    assert_eq!(own, ["second", "first"]);
    assert!(!queue.contains("private-text"));
    assert!(ask("accounts").contains(&user.name) && ask("shares").contains(&user.name));
    assert!(user.hpcq(&["why", "999999999"]).unwrap_err().contains("there is no job 999999999"));

    first.open_gate();
    second.reaches("Completed");
}

#[test]
fn manifests_can_be_applied_in_any_order() {
    let user = Tenant::new("order");
    let name = &user.name;
    let job = user.submit("early", &format!("{{partition: {name}, qos: {name}, script: 'true'}}"));
    let names = |kind: &str| {
        job.shows(kind, |status| status["message"].as_str().is_some_and(|text| text.to_lowercase().contains(kind)))
    };

    assert_eq!(names("partition")["state"], "Pending");
    let partition =
        "{nodeSelector: {matchLabels: {lab.hpcq.io/pool: shaped}}, defaults: {image: 'localhost/busybox:1'}}";
    user.declare("Partition", name, partition);
    assert_eq!(names("qos")["state"], "Pending");
    user.declare("QOS", name, "{}");

    job.reaches("Completed");
    until(
        "the partition's size",
        || hpcq_e2e::get(&["partition", name])["status"].clone(),
        |status| status["nodes"] == 2,
    );
}

#[test]
fn policy_rejects_a_job_on_arrival_and_only_then() {
    let user = Tenant::new("reject");
    let name = &user.name;
    user.declare("QOS", name, "{maxTime: '30:00', perJob: {nodes: 1}}");
    let accepted = user.submit("accepted", &format!("{{qos: {name}, time: '20:00', hold: true, script: 'true'}}"));
    accepted.waits_for("JobHeldUser");

    let too_long = user.submit("too-long", &format!("{{qos: {name}, time: '31:00', script: 'true'}}"));
    let not_theirs = user.submit("not-theirs", "{account: default, script: 'true'}");

    user.kubectl(&["wait", "hpcjob/too-long", "--for=condition=Failed", "--timeout=180s"]);
    let status = too_long.reaches("Rejected");
    assert_eq!(status["reason"], "QOSMaxWallDurationPerJobLimit");
    assert!(status["message"].as_str().unwrap().contains("30:00"), "{status}");
    not_theirs.reaches("Rejected");
    assert!(too_long.pods().is_empty());

    user.declare("QOS", name, "{maxTime: '10:00'}");
    let probe = user.submit("probe", &format!("{{qos: {name}, time: '20:00', hold: true, script: 'true'}}"));
    probe.id();
    let released = jiff::Timestamp::now().as_second();
    accepted.edit("hold: false");
    accepted.waits_for("QOSMaxWallDurationPerJobLimit");
    accepted.edit("time: '5:00'");
    assert!(hpcq_e2e::seconds(&accepted.reaches("Completed")["eligibleTime"]) >= released);
}

#[test]
fn a_job_waits_until_its_whole_time_limit_is_affordable() {
    let user = Tenant::new("budget");
    let first = user.submit("first", &format!("time: 60h\n{}", Job::GATED));
    first.reaches("Running");
    let second = user.submit("second", "{time: 60h, script: 'true'}");

    second.waits_for("AssocGrpBillingMinutes");
    first.open_gate();

    second.reaches("Completed");
}

#[test]
fn cordons_and_other_schedulers_pods_are_respected() {
    let user = Tenant::with(Part::ShapedNodes, "foreign");
    let pod = &format!("{}-plain", user.name);
    let overrides = serde_json::json!({"spec": {"nodeName": "node-3", "terminationGracePeriodSeconds": 0, "containers": [
        {"name": "plain", "image": "localhost/busybox:1", "command": ["sleep", "600"], "resources": {"requests": {"cpu": "7500m"}}},
    ]}});
    hpcq_e2e::kubectl(&[
        "run",
        "-n",
        "default",
        pod,
        "--image=localhost/busybox:1",
        &format!("--overrides={overrides}"),
    ]);

    hpcq_e2e::without_node_2(|| {
        let job = user.submit("patient", "script: 'true'");
        // A user's first job may wait for their home before it looks for a node.
        let lacks_room = |status: &Value| status["reason"].is_string() && status["reason"] != "ClaimNotBound";
        let waiting = job.shows("a reason", lacks_room);
        hpcq_e2e::kubectl(&["delete", "-n", "default", "pod", pod]);
        let finished = job.reaches("Completed");

        assert_eq!(waiting["state"], "Pending");
        assert_eq!((&finished["nodeList"], &finished["attempt"]), (&"node-3".into(), &1.into()));
    });
}

#[test]
fn a_mistake_in_policy_shows_as_a_warning_until_it_is_corrected() {
    let user = Tenant::new("warning");
    let declare = |nodes| {
        user.declare(
            "Reservation",
            &user.name,
            &format!("{{start: '2100-01-01T00:00:00Z', duration: 1h, nodeList: '{nodes}'}}"),
        )
    };
    // A new user is refused until the controller has given them the right to read policy.
    let listing = || user.try_kubectl(&["get", "reservation", &user.name]).unwrap_or_else(|refusal| refusal);

    declare("node-[3-2]");
    until("the fault", listing, |listed| listed.contains("ignored until this is corrected: spec.nodeList"));
    declare("node[2-3]");
    until("the typing error", listing, |listed| listed.contains("node2"));
    declare("node-[2-3]");
    until("no warning", || hpcq_e2e::get(&["reservation", &user.name])["status"]["warnings"].is_null(), |none| *none);
}
