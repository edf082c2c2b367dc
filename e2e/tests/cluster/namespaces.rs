//! What a namespace's own rules, and a RuntimeClass, do to a job's pods.

use hpcq_e2e::{Job, Part, Tenant, kubectl, try_run, until};
use serde_json::{Value, json};

fn apply(object: Value) {
    try_run("kubectl", &["apply", "--filename=-"], &object.to_string()).unwrap();
}

/// Each kind has its own watch, so a job could overtake the object that it is to meet.
fn after_the_controller_has_seen(user: &Tenant, spec: &str, shows: impl Fn(&Value) -> bool) -> Value {
    let mut tries = 0..;
    let pod = || {
        let job = user.submit(&format!("try-{}", tries.next().unwrap()), spec);
        let ended = until("the job to end", || job.status(), |status| status["endTime"].is_string());
        if ended["state"] == "Completed" { job.pods().remove(0) } else { ended }
    };
    until("a pod as the namespace's rules need it", pod, shows)
}

#[test]
fn a_pod_has_the_pull_secrets_of_its_job_and_of_its_service_account() {
    let user = Tenant::new("pulls");
    kubectl(&[
        "patch",
        "serviceaccount",
        "default",
        "-n",
        &user.name,
        "--patch",
        r#"{"imagePullSecrets": [{"name": "for-hpcq"}]}"#,
    ]);

    let both = json!([{"name": "own"}, {"name": "for-hpcq"}]);
    after_the_controller_has_seen(&user, "{imagePullSecrets: [own], command: ['true']}", |pod| {
        pod["spec"]["imagePullSecrets"] == both
    });
}

#[test]
fn where_the_agent_pins_a_default_cpu_limit_fails_no_job_and_a_quota_on_gpus_binds() {
    let user = Tenant::with(Part::OtherNodes, "ranges");
    let partition = json!({
        "nodeSelector": {"matchLabels": {"kubernetes.io/hostname": "node-4"}},
        "tolerations": [{"key": "lab.hpcq.io/extra", "operator": "Exists"}],
        "defaults": {"image": "localhost/busybox:1"},
    });
    user.declare("Partition", &user.name, &partition.to_string());
    apply(json!({"apiVersion": "v1", "kind": "LimitRange", "metadata": {"name": "usual", "namespace": user.name},
        "spec": {"limits": [{"type": "Container", "default": {"cpu": "500m"}}]}}));
    let spec = |fields: &str| format!("partition: {}\n{fields}", user.name);

    let limit = |pod: &Value| pod["spec"]["containers"][0]["resources"]["limits"]["cpu"] == "8";
    after_the_controller_has_seen(&user, &spec("cpusPerTask: 8\ncommand: ['true']"), limit);

    kubectl(&["create", "quota", "gpus", "-n", &user.name, "--hard=requests.nvidia.com/gpu=2"]);
    kubectl(&["wait", "quota/gpus", "-n", &user.name, "--for=jsonpath={.status.used}", "--timeout=180s"]);
    let first = user.submit("first", &spec(&format!("gpus: {{perNode: 2}}\n{}", Job::GATED)));
    first.reaches("Running");
    let second = user.submit("second", &spec("gpus: {perNode: 1}\ncommand: ['true']"));
    assert!(second.waits_for("LaunchFailed").contains("exceeded quota: gpus"));
    first.open_gate();
    second.reaches("Completed");
}

#[test]
fn a_runtime_classs_overhead_is_planned_so_that_the_kubelet_refuses_no_pod() {
    let user = Tenant::with(Part::ShapedNodes, "overhead");
    apply(
        json!({"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "metadata": {"name": "sandboxed"}, "handler": "runc",
        "overhead": {"podFixed": {"cpu": "600m", "memory": "100Mi"}},
        "scheduling": {"nodeSelector": {"kubernetes.io/hostname": "node-3"}}}),
    );
    let partition = json!({"pods": {"runtimeClassName": "sandboxed"}, "defaults": {"image": "localhost/busybox:1"}});
    user.declare("Partition", &user.name, &partition.to_string());
    let size = || kubectl(&["get", "partition", &user.name, "-o=jsonpath={.status.nodes} {.status.cores}"]);
    until("the partition to have the class's node, less one overhead", size, |size| size == "1 7");
    let submit = |name, fields: &str| user.submit(name, &format!("partition: {}\n{fields}\n{}", user.name, Job::GATED));

    let first = submit("first", "cpusPerTask: 4");
    first.reaches("Running");

    let second = submit("second", "cpusPerTask: 3");

    second.waits_for("Resources");
    first.open_gate();
    second.open_gate();
    let whole = submit("whole", "exclusive: true\nmemory: all");
    whole.open_gate();
    for job in [&first, &second, &whole] {
        assert_eq!(job.reaches("Completed")["attempt"], 1);
    }
}
