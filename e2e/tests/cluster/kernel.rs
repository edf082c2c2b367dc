//! What the agent has the kernel allow and refuse a job.

mod containers;

use hpcq_e2e::{Tenant, cluster, repository, run, until};
use serde_json::json;

#[test]
fn a_job_may_set_memory_policies_and_one_that_forks_without_end_leaves_its_node_alone() {
    // It loads an image into every node, so none may be removed meanwhile.
    let user = Tenant::alone("kernel");
    let folder = tempfile::tempdir().unwrap();
    let (source, image) = (repository("e2e/tests/cluster/kernel.c"), folder.path().to_str().unwrap());
    run("cc", &["-static", "-pthread", "-o", &format!("{image}/probe"), source.to_str().unwrap()], "");
    cluster(&["load", "localhost/kernel:1", image]);
    let submit = |name: &str| {
        user.submit(
            name,
            &format!("{{image: 'localhost/kernel:1', nodeList: node-3, memory: 256Mi, command: [/probe, {name}]}}"),
        )
    };

    let log = submit("threads").prints(" threads");

    // A quarter of the node's 8,192, some of which are the launcher's.
    let threads: u32 = log.split(' ').next().unwrap().parse().unwrap();
    assert!((2000..2048).contains(&threads), "{log}");
    let calls = submit("calls");
    calls.reaches("Completed");
    let allowed =
        ["get_mempolicy", "set_mempolicy", "mbind", "process_vm_readv"].map(|call| format!("{call} allowed\n"));
    let refused = "keyctl refused\nnetwork namespace refused\ncgroup namespace refused\n";
    let log = |fuse, namespaces| format!("{}{refused}fuse {fuse}\nunshare {namespaces}\n", allowed.concat());
    assert_eq!(calls.log(), log("opened", "allowed"));

    // This cluster allows user namespaces. A site that does not gives its jobs this profile, and no device.
    let profile = json!({"type": "Localhost", "localhostProfile": "hpcq/job.json"});
    let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "default"}, "spec": {
        "nodeName": "node-3", "restartPolicy": "Never",
        "securityContext": {"runAsNonRoot": true, "runAsUser": 1000, "seccompProfile": profile},
        "containers": [{
            "name": "job", "image": "localhost/kernel:1", "command": ["/probe"],
            "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}},
        }],
    }});
    run("kubectl", &["create", "-n", &user.name, "--filename=-"], &pod.to_string());
    let printed =
        until("the probe", || user.try_kubectl(&["logs", "default"]).unwrap_or_default(), |it| it.contains("unshare"));
    assert_eq!(printed, log("absent", "refused"));
}
