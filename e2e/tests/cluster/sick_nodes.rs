//! Nodes that cannot start jobs, and what a partition adds to its pods.

use hpcq_e2e::{Controller, Tenant, cluster, get, kubectl, try_kubectl, try_run, until};
use serde_json::json;

struct Resumed;

impl Drop for Resumed {
    fn drop(&mut self) {
        let _ = try_kubectl(&["annotate", "nodes", "node-2", "node-3", "hpcq.io/drain-"]);
        let _ = try_kubectl(&["label", "nodes", "node-2", "node-3", "hpcq.io/cpu-bind-"]);
    }
}

#[test]
fn a_node_that_cannot_start_jobs_is_drained_and_fails_no_task_of_an_array() {
    // It loads an image into every node, so none may be removed meanwhile.
    let user = Tenant::alone("sick");
    let _resumed = Resumed;
    // On node-3 the partition's image has a file where a directory is to be mounted.
    let (image, broken) = (format!("localhost/{}:1", user.name), std::env::temp_dir().join(&user.name));
    std::fs::create_dir_all(&broken).unwrap();
    std::fs::write(broken.join("home"), "").unwrap();
    cluster(&["load", "localhost/broken:1", &broken.to_string_lossy()]);
    std::fs::remove_dir_all(&broken).unwrap();
    cluster(&["tag", "node-2", "localhost/busybox:1", &image]);
    cluster(&["tag", "node-3", "localhost/broken:1", &image]);
    let nodes = json!({"matchLabels": {"lab.hpcq.io/pool": "shaped"}});
    user.declare("Partition", &user.name, &json!({"nodeSelector": nodes, "defaults": {"image": image}}).to_string());
    let submit = |name: &str, spec| user.submit(name, &format!("{{partition: {}, script: 'true', {spec}}}", user.name));
    submit("proof", "nodeList: node-2").reaches("Completed");

    let array = submit("array", "array: 1-6, cpusPerTask: 2");
    let pinned = submit("pinned", "nodeList: node-3");

    let annotation = || get(&["node", "node-3"])["metadata"]["annotations"]["hpcq.io/drain"].as_str().map(String::from);
    // A failure counts against a node once the same start has succeeded elsewhere.
    let mut proofs = 0..;
    let after_a_proof = || {
        submit(&format!("proof-{}", proofs.next().unwrap()), "nodeList: node-2").reaches("Completed");
        annotation()
    };
    let reason = until("node-3 to be drained", after_a_proof, Option::is_some).unwrap();
    assert!(reason.contains("starts failed") && reason.contains("could not start"), "{reason}");
    array.reaches("Completed");
    pinned.shows("the drain's reason", |status| {
        status["message"].as_str().is_some_and(|text| text.contains("starts failed"))
    });
    assert!(Controller::metric("hpcq_plan_violations_total") == 0.0);

    cluster(&["tag", "node-3", "localhost/busybox:1", &image]);
    kubectl(&["annotate", "node", "node-3", "hpcq.io/drain-"]);
    pinned.reaches("Completed");
}

#[test]
fn a_partition_gives_its_pods_a_network_and_a_default_binding_that_nodes_override() {
    let user = Tenant::new("fabric");
    let _resumed = Resumed;
    let class = json!({"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "metadata": {"name": "fabric"}, "handler": "runc"});
    try_run("kubectl", &["apply", "--filename=-"], &class.to_string()).unwrap();
    let device = json!({"status": {"capacity": {"lab.hpcq.io/hca": "8"}}}).to_string();
    for node in ["node-2", "node-3"] {
        kubectl(&["patch", "node", node, "--subresource=status", "--patch", &device]);
    }
    kubectl(&["label", "--overwrite", "node", "node-2", "hpcq.io/cpu-bind=threads"]);
    let pods = json!({"resources": {"lab.hpcq.io/hca": 1}, "annotations": {"example.org/networks": "ib"}, "runtimeClassName": "fabric"});
    let partition = json!({"pods": pods, "cpuBind": "sockets", "defaults": {"image": "localhost/busybox:1"}});
    user.declare("Partition", &user.name, &partition.to_string());
    let submit = |name, spec| user.submit(name, &format!("{{partition: {}, script: 'true', {spec}}}", user.name));

    for (job, binding) in [(submit("agreed", "nodeList: node-2"), "threads"), (submit("split", "nodes: 2"), "sockets")]
    {
        job.reaches("Completed");

        let pod = &job.pods()[0];
        let annotations = &pod["metadata"]["annotations"];
        assert_eq!(
            (&annotations["example.org/networks"], &pod["spec"]["runtimeClassName"]),
            (&json!("ib"), &json!("fabric"))
        );
        assert_eq!(pod["spec"]["containers"][0]["resources"]["limits"]["lab.hpcq.io/hca"], "1");
        let variables = pod["spec"]["initContainers"][0]["env"].as_array().unwrap();
        let variable = |name: &str| variables.iter().find(|it| it["name"] == name)?["value"].as_str().map(String::from);
        let launch = hpcq_protocol::packing::from_variables("HPCQ_LAUNCH", variable).unwrap();
        let launch: serde_json::Value = serde_json::from_slice(&launch).unwrap();
        assert_eq!(launch["binding"]["defaultCpuBind"], binding);
    }
}

#[test]
fn a_node_whose_clock_is_off_is_reported() {
    let user = Tenant::new("clock");
    let ahead = jiff::Timestamp::now() + jiff::SignedDuration::from_mins(5);
    let spec = json!({"leaseDurationSeconds": 40, "renewTime": format!("{ahead:.6}")});
    let metadata = json!({"name": user.name, "namespace": "kube-node-lease"});
    let lease = json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": metadata, "spec": spec});

    try_run("kubectl", &["create", "--filename=-"], &lease.to_string()).unwrap();

    let findings = try_run("sh", &["-c", "hpcq doctor || true"], "").unwrap();
    let events = || kubectl(&["get", "events", "-A", &format!("--field-selector=involvedObject.name={}", user.name)]);
    until("an event", events, |events| events.contains("ClockSkew") && events.contains("s ahead of the API server's"));
    kubectl(&["delete", "lease", "-n", "kube-node-lease", &user.name]);
    assert!(findings.contains(&format!("clocks: {}: its clock is", user.name)), "{findings}");
}
