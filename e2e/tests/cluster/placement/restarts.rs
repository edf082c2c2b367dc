//! A kubelet that restarts.

use hpcq_e2e::{Tenant, kubectl, run, try_kubectl, until};
use serde_json::{Value, json};

use super::node::{ExtraNode, await_report, declare_partition, observed, submit};

fn restart_kubelet(node: &ExtraNode) {
    node.undergo("stop-kubelet");
    node.undergo("resume-kubelet");
}

fn warnings(node: &str) -> String {
    try_kubectl(&["get", "nodereport", node, "-o=jsonpath={.spec.warnings}"]).unwrap_or_default()
}

#[test]
fn jobs_on_most_of_a_node_outlive_its_kubelet_and_the_setting_that_would_kill_them_is_named() {
    let user = Tenant::new("restart");
    let node = ExtraNode::add(&user, "node-13", "--shape 1x5x4");
    await_report(node.name, "best-effort", 0);
    declare_partition(&user, node.name);
    let job = submit(&user, "most", "cpusPerTask: 12");
    assert_eq!(observed(&job)["cpus"], "4-15");
    assert_eq!(warnings(node.name), "[]");

    restart_kubelet(&node);

    // A kubelet admits pods in order of age, so it has judged the first by the time that this one runs.
    assert_eq!(observed(&submit(&user, "rest", "cpusPerTask: 2"))["cpus"], "16-19");
    let status = job.status();
    assert_eq!((&status["state"], &status["attempt"]), (&json!("Running"), &json!(1)));
    assert_eq!(job.pods()[0]["status"]["phase"], "Running");

    kubectl(&["delete", "hpcjobs", "--all", "-n", &user.name]);
    kubectl(&["delete", "pods", "--all", "-n", &user.name]);
    node.set_kubelet("--cpu-options full-pcpus-only");
    until("the agent's warning", || warnings(node.name), |text| text.contains("may kill running jobs"));
}

/// `make large-array`
#[test]
#[ignore = "takes half an hour"]
fn a_node_runs_a_large_array_of_a_large_script_and_is_healthy_after_its_kubelet_restarts() {
    let tasks: usize = std::env::var("TASKS").map_or(2000, |count| count.parse().unwrap());
    let user = Tenant::new("large-array");
    let node = ExtraNode::add(&user, "node-14", "--shape 1x9x1");
    await_report(node.name, "best-effort", 0);
    declare_partition(&user, node.name);
    // Neither compresses much. Each task checks that it has both whole.
    let noise = |bytes: usize| run("sh", &["-c", &format!("base64 /dev/urandom | head -c {bytes}")], "");
    let check = r#"[ $((${#A} + ${#B})) = 200000 ] && [ $(wc -c <"$0") -gt 1000000 ]; exit"#;
    let script = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&script, format!("#!/bin/sh\n{check}\n{}", noise(1_000_000))).unwrap();
    let (a, b, array) =
        (format!("A={}", noise(100_000)), format!("B={}", noise(100_000)), format!("--array=1-{tasks}"));
    let arguments = ["sbatch", "-p", &user.name, "--mem=128M", &array, script.path().to_str().unwrap()];
    user.hpcq_with(&[&a, &b], &arguments).unwrap();

    let status = || hpcq_e2e::get(&["hpcjobs", "-n", &user.name])["items"][0]["status"].take();
    let completed = |status: &Value| super::node::ids(&status["array"]["states"]["Completed"]).iter().count();
    for done in (50..tasks).step_by(50).chain([tasks]) {
        let reached = until(&format!("{done} tasks"), status, |status| completed(status) >= done);
        println!("{} {}", jiff::Timestamp::now(), reached["array"]["summary"]);
    }
    assert_eq!(until("the array to end", status, |status| status["endTime"].is_string())["state"], "Completed");

    restart_kubelet(&node);

    let after = user.submit("after", &format!("{{partition: {}, command: ['true']}}", user.name));
    assert_eq!(after.reaches("Completed")["attempt"], 1);
    let ready = kubectl(&["get", "node", node.name, r#"-o=jsonpath={.status.conditions[?(@.type=="Ready")].status}"#]);
    assert_eq!((ready.as_str(), warnings(node.name).as_str()), ("True", "[]"));
    assert!(user.kubectl(&["get", "pods", "-o=name"]).lines().count() <= 501);
}
