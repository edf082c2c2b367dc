//! The node agent. Its tests use bare pods, so that they choose what a node is asked for.

use hpcq_e2e::{Part, SYSTEM, Tenant, cluster, eventually, get, hpcq, kubectl, try_kubectl, try_run, until};
use serde_json::{Value, json};

/// The whole object, once its spec is as wanted.
#[track_caller]
fn report(node: &str, what: &str, wanted: impl Fn(&Value) -> bool) -> Value {
    eventually(&format!("{node} to report {what}"), || {
        let report: Value = serde_json::from_str(&try_kubectl(&["get", "nodereport", node, "-o=json"])?).unwrap();
        if wanted(&report["spec"]) { Ok(report) } else { Err(report["spec"].to_string()) }
    })
}

fn healthy_gpus(node: &str, count: u32) -> Value {
    report(node, &format!("{count} healthy GPUs"), |spec| spec["counts"]["healthyGpus"] == count)["spec"].clone()
}

/// Null if the report does not list the pod.
fn holding(spec: &Value, user: &Tenant, pod: &str) -> Value {
    let mut pods = spec["pods"].as_array().unwrap().iter();
    pods.find(|each| each["namespace"] == *user.name && each["name"] == pod).cloned().unwrap_or_default()
}

#[track_caller]
fn await_holding(node: &str, user: &Tenant, pod: &str, field: &str) -> Value {
    let listed = report(node, &format!("the {field} of {pod}"), |spec| !holding(spec, user, pod)[field].is_null());
    holding(&listed["spec"], user, pod)
}

fn start_pod(user: &Tenant, name: &str, node: &str, mut limits: Value, confine: Option<&str>) {
    limits["memory"] = "32Mi".into();
    let annotations = confine.map(|confine| json!({"hpcq.io/confine": confine}));
    let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, "annotations": annotations}, "spec": {
        "nodeName": node, "restartPolicy": "Never", "terminationGracePeriodSeconds": 1,
        "securityContext": {"runAsNonRoot": true, "runAsUser": 1000, "seccompProfile": {"type": "RuntimeDefault"}},
        "containers": [{
            "name": "job", "image": "localhost/busybox:1", "command": ["sh", "-c", "trap exit TERM; sleep 600 & wait"],
            "resources": {"limits": limits},
            "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}},
        }],
    }});
    try_run("kubectl", &["create", "-n", &user.name, "--filename=-"], &pod.to_string()).unwrap();
}

/// Waits until the script can be run in the pod, and succeeds.
#[track_caller]
fn inside(user: &Tenant, pod: &str, script: &str) -> String {
    eventually(&format!("{pod} to run {script}"), || user.try_kubectl(&["exec", pod, "--", "sh", "-c", script]))
}

fn agent_pod(node: &str) -> String {
    let on_node = format!("--field-selector=spec.nodeName={node}");
    let pods = get(&["pods", "-n", SYSTEM, "--selector=app.kubernetes.io/component=agent", &on_node]);
    pods["items"][0]["metadata"]["name"].as_str().unwrap().into()
}

/// Runs a command of the local cluster when the test ends, however it does.
struct Afterwards(&'static [&'static str]);

impl Drop for Afterwards {
    fn drop(&mut self) {
        let outcome = try_run(&hpcq_e2e::repository("tools/cluster").to_string_lossy(), self.0, "");
        assert!(outcome.is_ok() || std::thread::panicking(), "{outcome:?}");
    }
}

#[test]
fn a_node_reports_its_hardware_and_kubelet_and_can_write_no_other_report() {
    let _user = Tenant::new("report");
    let (vendor, power) = (healthy_gpus("node-2", 2), healthy_gpus("node-4", 4));

    assert_eq!(power["counts"], json!({"sockets": 2, "cores": 32, "cpus": 128, "gpus": 4, "healthyGpus": 4}));
    assert_eq!(power["numaNodes"][1]["cores"][0], json!({"socket": 8, "cpus": "64-67"}));
    assert_eq!(
        json!([power["cpulessNumaNodes"], power["pinning"], power["warnings"]]),
        json!(["252-255", "Agent", []])
    );
    assert_eq!(json!([power["gpus"][2]["numaNode"], power["gpus"][2]["exactResource"]]), json!([8, "hpcq.io/gpu-2"]));
    assert_eq!(power["links"][0], json!({"gpus": [0, 1], "link": "NV3", "nvlinks": 3}));
    let kubelet = &vendor["kubelet"];
    assert_eq!(
        json!([kubelet["cpuPolicy"], kubelet["topologyPolicy"], kubelet["reservedCpus"]]),
        json!(["static", "best-effort", "0"])
    );
    assert_eq!(
        json!([vendor["pinning"], vendor["gpus"][1]["deviceId"], vendor["warnings"]]),
        json!(["Kubelet", "gpu-1", []])
    );
    let owner = &get(&["nodereport", "node-2"])["metadata"]["ownerReferences"][0];
    assert_eq!(owner["uid"], get(&["node", "node-2"])["metadata"]["uid"]);

    let token = |binding: &[&str]| kubectl(&[&["create", "token", "hpcq-agent", "-n", SYSTEM], binding].concat());
    let (bound, unbound) =
        (token(&["--bound-object-kind=Pod", "--bound-object-name", &agent_pod("node-2")]), token(&[]));
    let write = |token: &str, verb: &str, node: &str| {
        let report =
            json!({"apiVersion": "hpcq.io/v1alpha1", "kind": "NodeReport", "metadata": {"name": node}, "spec": {}});
        try_run("kubectl", &[verb, "--dry-run=server", "--token", token.trim(), "--filename=-"], &report.to_string())
    };
    eventually("a write to its own report", || write(&bound, "replace", "node-2"));
    for (token, verb, node) in
        [(&bound, "replace", "node-4"), (&bound, "create", "node-99"), (&unbound, "replace", "node-1")]
    {
        // The node's own agent may write between kubectl's read and its write.
        let raced = |outcome: &Result<String, String>| outcome.as_ref().is_err_and(|error| error.contains("Conflict"));
        let refusal = until("an answer", || write(token, verb, node), |outcome| !raced(outcome)).unwrap_err();
        assert!(refusal.contains("only the report of its own node"), "{refusal}");
    }
}

#[test]
fn what_the_kubelet_gave_a_pod_is_read_back_and_a_deleted_report_returns() {
    let user = Tenant::with(Part::ShapedNodes, "readback");
    healthy_gpus("node-3", 2);

    start_pod(&user, "pinned", "node-3", json!({"cpu": 2, "nvidia.com/gpu": 1}), None);

    let held = await_holding("node-3", &user, "pinned", "cpus");
    let device = inside(&user, "pinned", "printf $STANDIN_GPUS");
    assert_eq!(json!([held["cpus"], held["devices"]]), json!(["1-2", {"nvidia.com/gpu": [device]}]));
    assert_eq!(held["gpus"], device.trim_start_matches("gpu-"));
    let drawing = hpcq(&["topology", "node-3"]);
    assert!(
        drawing.contains(&format!("held by {}/pinned", user.name)) && drawing.contains("Reserved CPUs: 0."),
        "{drawing}"
    );
    let json: Value = serde_json::from_str(&hpcq(&["topology", "node-3", "--json"])).unwrap();
    assert_eq!(
        json!([json["cores"], json["gpuLinks"][0]["nvlinks"], holding(&json, &user, "pinned")]),
        json!([9, 3, held])
    );
    assert!(try_run("hpcq", &["topology", "node-99"], "").unwrap_err().contains("node-99 has no NodeReport"));

    kubectl(&["delete", "nodereport", "node-3", "--wait=false"]);
    assert_eq!(await_holding("node-3", &user, "pinned", "cpus"), held);
    kubectl(&["delete", "pod", "pinned", "-n", &user.name, "--wait=false"]);
    report("node-3", "that the pod is gone", |spec| holding(spec, &user, "pinned").is_null());
}

#[test]
fn the_device_plugin_gives_exact_gpus_withholds_a_sick_one_and_outlives_the_kubelet() {
    let user = Tenant::with(Part::OtherNodes, "plugin");
    let _mend = Afterwards(&[
        "on",
        "node-4",
        "sh",
        "-c",
        "rm -rf /run/nvidia; [ -e /dev/nvidia1 ] || mv /dev/sick /dev/nvidia1",
    ]);
    let library = "mkdir -p /run/nvidia/driver/usr/lib64; echo driver >/run/nvidia/driver/usr/lib64/libcuda.so.1";
    let offers = |counts: [&str; 4]| {
        let allocatable = || {
            let node = get(&["node", "node-4"]);
            (0..4).map(|gpu| node["status"]["allocatable"][format!("hpcq.io/gpu-{gpu}")].clone()).collect::<Value>()
        };
        until("the kubelet to offer the healthy GPUs", allocatable, |offered| *offered == json!(counts));
    };
    offers(["1", "1", "1", "1"]);

    // In this order only the new kubelet can tell of the sick one, once the plugin has found it.
    cluster(&["stop-kubelet", "node-4"]);
    cluster(&["on", "node-4", "sh", "-c", &format!("{library}; mv /dev/nvidia1 /dev/sick")]);
    cluster(&["resume-kubelet", "node-4"]);

    assert_eq!(healthy_gpus("node-4", 3)["gpus"][1]["problem"], "/dev/nvidia1 is missing");
    offers(["1", "0", "1", "1"]);

    start_pod(&user, "pair", "node-4", json!({"hpcq.io/gpu-2": 1, "hpcq.io/gpu-3": 1}), None);

    assert_eq!(await_holding("node-4", &user, "pair", "gpus")["gpus"], "2-3");
    let seen =
        inside(&user, "pair", "echo /dev/nvidia* $HPCQ_GPU_2 $HPCQ_GPU_3; cat /usr/lib64/libcuda.so.1 /dev/nvidia2");
    assert_eq!(seen, "/dev/nvidia2 /dev/nvidia3 /dev/nvidiactl 0003:04:00.0 0004:04:00.0\ndriver\n");
    cluster(&["on", "node-4", "mv", "/dev/sick", "/dev/nvidia1"]);
    healthy_gpus("node-4", 4);
    offers(["1", "1", "1", "1"]);
}

#[test]
fn the_agent_confines_pods_and_runs_the_health_check_and_its_restart_changes_nothing() {
    let user = Tenant::with(Part::OtherNodes, "confine");
    let _remove = Afterwards(&["remove-node", "node-9"]);
    cluster(&["add-node", "node-9", "--shape", "none", "--cpu-policy", "none"]);
    let spec = report("node-9", "that the agent pins", |spec| spec["pinning"] == "Agent")["spec"].clone();
    let numa_node = &spec["numaNodes"][0];
    let cpu = numa_node["cores"][0]["cpus"].as_str().unwrap().rsplit([',', '-']).next().unwrap();
    let confine = json!({"cpus": cpu, "mems": numa_node["id"].to_string()}).to_string();
    let limits = "grep _allowed_list /proc/1/status | cut -f2; cd /sys/fs/cgroup; cat memory.max || cat memory/memory.limit_in_bytes";
    let expected = format!("{cpu}\n{}\n{}\n", numa_node["id"], 32 << 20);

    start_pod(&user, "first", "node-9", json!({}), Some(&confine));
    start_pod(&user, "wrong", "node-9", json!({}), Some(r#"{"cpus":"60000"}"#));
    cluster(&["on", "node-9", "sh", "-c", "printf 'checking\\n/scratch is gone\\n' >/run/hpcq/unhealthy"]);

    assert_eq!(await_holding("node-9", &user, "first", "cpus")["cpus"], cpu);
    assert_eq!(inside(&user, "first", limits), expected);
    let warning = format!("cannot confine the pod {}/wrong", user.name);
    let spec = report("node-9", &warning, |spec| spec["warnings"].to_string().contains(&warning))["spec"].clone();
    assert!(holding(&spec, &user, "wrong").is_null(), "{spec}");
    kubectl(&["delete", "pod", "wrong", "-n", &user.name, "--wait=false"]);
    let settled =
        |spec: &Value| spec["unhealthy"] == "/scratch is gone" && !spec["warnings"].to_string().contains(&warning);
    let before = report("node-9", "the health check's last line", settled)["metadata"]["generation"].as_u64().unwrap();

    kubectl(&["delete", "pod", "-n", SYSTEM, &agent_pod("node-9")]);
    start_pod(&user, "second", "node-9", json!({}), Some(&confine));

    await_holding("node-9", &user, "second", "cpus");
    assert_eq!(inside(&user, "second", limits), expected);
    let after = report("node-9", "both pods", |spec| holding(spec, &user, "first")["cpus"] == cpu);
    assert_eq!(after["metadata"]["generation"], before + 1, "only the second pod was news: {after}");
    cluster(&["on", "node-9", "rm", "/run/hpcq/unhealthy"]);
    report("node-9", "that it is healthy", |spec| spec["unhealthy"].is_null());
}
