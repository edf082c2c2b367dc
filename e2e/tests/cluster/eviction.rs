//! What Kubernetes itself may do to a running job.

use hpcq_e2e::{Job, Part, Tenant, kubectl, try_kubectl, try_run, until};
use serde_json::json;

fn evict(job: &Job) -> Result<String, String> {
    let (namespace, name) = (&job.tenant.name, job.pods().pop().unwrap()["metadata"]["name"].take());
    let eviction =
        json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name, "namespace": namespace}});
    let path = format!("/api/v1/namespaces/{namespace}/pods/{}/eviction", name.as_str().unwrap());
    try_run("kubectl", &["create", "--raw", &path, "--filename=-"], &eviction.to_string())
}

#[test]
fn a_drain_an_autoscaler_and_a_pod_of_high_priority_leave_a_job_alone_unless_it_is_preemptible() {
    let user = Tenant::with(Part::ShapedNodes, "protected");
    let shaped = json!({"matchLabels": {"lab.hpcq.io/pool": "shaped"}});
    let partition =
        json!({"nodeSelector": shaped, "preemptMode": "Requeue", "defaults": {"image": "localhost/busybox:1"}});
    user.declare("Partition", &user.name, &partition.to_string());
    let protected = user.submit("protected", &format!("nodeList: node-3\ncpusPerTask: 8\n{}", Job::GATED));
    let preemptible =
        user.submit("preemptible", &format!("partition: {}\nnodeList: node-2\n{}", user.name, Job::GATED));
    for job in [&protected, &preemptible] {
        job.reaches("Running");
    }
    let counted =
        || try_kubectl(&["get", "pdb", "hpcq-jobs", "-n", &user.name, "-o=jsonpath={.status.currentHealthy}"]);
    let _ = until("the disruption budget to count the job", counted, |count| count.as_deref() == Ok("1"));

    assert!(evict(&protected).unwrap_err().contains("disruption budget"));
    let annotations = &protected.pods()[0]["metadata"]["annotations"];
    assert_eq!(annotations["cluster-autoscaler.kubernetes.io/safe-to-evict"], "false");
    assert_eq!(annotations["karpenter.sh/do-not-disrupt"], "true");
    evict(&preemptible).unwrap();
    preemptible.shows("a second attempt", |status| status["restartCount"] == 1);

    let class = json!({"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": "urgent"}, "value": 1_000_000_000});
    let container = json!({"name": "main", "image": "localhost/busybox:1", "resources": {"requests": {"cpu": "4"}},
        "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}}});
    let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "urgent", "namespace": user.name}, "spec": {
        "priorityClassName": "urgent", "nodeSelector": {"kubernetes.io/hostname": "node-3"}, "containers": [container],
        "securityContext": {"runAsNonRoot": true, "runAsUser": 1000, "seccompProfile": {"type": "RuntimeDefault"}},
    }});
    try_run("kubectl", &["apply", "--filename=-"], &class.to_string()).unwrap();
    hpcq_e2e::eventually("the pod to be admitted", || try_run("kubectl", &["apply", "--filename=-"], &pod.to_string()));
    let verdict =
        || kubectl(&["get", "pod", "urgent", "-n", &user.name, "-o=jsonpath={.status.conditions[*].message}"]);
    until("kube-scheduler to give up", verdict, |message| message.contains("No preemption victims"));
    kubectl(&["delete", "pod/urgent", "priorityclass/urgent", "-n", &user.name]);

    protected.open_gate();
    assert_eq!(protected.reaches("Completed")["attempt"], 1);
}
