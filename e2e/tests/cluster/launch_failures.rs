//! Starts that fail through the job's own fault hold few nodes, and drain none.

use hpcq_e2e::{Controller, Tenant, cluster, get, hpcq, until};
use serde_json::{Value, json};

#[test]
fn an_array_with_a_mistyped_image_is_held_after_its_first_failure_and_a_missing_directory_drains_no_node() {
    let user = Tenant::alone("mistyped");
    let mut controller = Controller::borrowed_by(&user);
    controller.set(&["jobs.startDeadline=15s", "nodes.drainAfterFailures=2"]);
    let image = format!("localhost/{}:1", user.name);
    let summary = |status: &Value| status["array"]["summary"].as_str().unwrap_or_default().to_owned();

    let array = user.submit("array", &format!("{{array: 1-8, cpusPerTask: 4, image: '{image}', command: ['true']}}"));

    let held = array
        .shows("its hold", |status| status["reason"] == "LaunchFailedHeld" && summary(status) == "7 Pending, 1 Failed");
    let message = held["message"].as_str().unwrap();
    assert!(message.contains(&image) && message.contains(&format!("scontrol release {}", array.id())), "{message}");
    let why = |options: &[&str]| user.hpcq(&[&["why", &array.id().to_string()], options].concat()).unwrap();
    let (own, public) = (why(&[]), why(&["--json"]));
    assert!(own.contains(&format!("LaunchFailedHeld: {message}")), "{own}");
    assert!(public.contains("LaunchFailedHeld") && !public.contains(&image), "{public}");
    user.submit("other", "{nodes: 2, cpusPerTask: 8, command: ['true']}").reaches("Completed");
    for node in ["node-2", "node-3"] {
        cluster(&["tag", node, "localhost/busybox:1", &image]);
    }
    user.hpcq(&["scontrol", "release", &array.id().to_string()]).unwrap();
    until("the other tasks to run", || summary(&array.status()), |summary| summary == "7 Completed, 1 Failed");

    // The directory is on node-2 alone, so its jobs start there and fail on node-3.
    let directory = format!("/var/lib/{}", user.name);
    cluster(&["on", "node-2", "mkdir", &directory]);
    let mounts = json!([{"name": "project", "mountPath": "/project", "provision": {"hostPath": directory}}]);
    user.declare(
        "Account",
        &user.name,
        &json!({"namespaces": [user.name], "environment": {"mounts": mounts}}).to_string(),
    );
    hpcq(&["user", "add", &user.name, "--adopt", "--share-uid", "--uid=2031", "--subject", &user.name]);
    let works = |name| user.submit(name, "{nodeList: node-2, command: [ls, /project]}").reaches("Completed");
    until("the Account's mount", || user.balance()["remainingCoreHours"].take(), Value::is_null);
    works("before");
    let failing = ["one", "two", "three"].map(|name| user.submit(name, "{nodeList: node-3, command: ['true']}"));
    for job in &failing {
        let status = job.shows("a failed start", |status| {
            status["attempt"].as_u64() > Some(1) && status["reason"] == "LaunchFailed"
        });
        assert!(status["message"].as_str().unwrap().contains("cannot mount its volumes"), "{status}");
    }
    works("after");
    user.submit("last", "{nodeList: node-2, command: ['true']}").reaches("Completed");
    assert!(get(&["node", "node-3"])["metadata"]["annotations"]["hpcq.io/drain"].is_null());
}
