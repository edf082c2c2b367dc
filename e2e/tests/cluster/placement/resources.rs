//! Jobs with unlike parts, and resources other than cores, memory and GPUs.

use hpcq_e2e::{Job, Tenant, kubectl, try_kubectl};
use serde_json::json;

use super::node::share;

#[test]
fn the_parts_of_a_heterogeneous_job_start_together_each_with_its_own_resources() {
    let user = Tenant::new("parts");
    let report =
        "[sh, -c, 'echo task $SLURM_PROCID on $SLURMD_NODENAME has $SLURM_CPUS_ON_NODE CPUs and GPUs [$STANDIN_GPUS]']";
    let part = "{tasks: 2, memory: 96Mi, gpus: {perNode: 1}, constraint: ib}";

    let job = user.submit("coupled", &format!("components: [{part}]\ncommand: {report}"));

    job.reaches("Completed");
    let (pods, log) = (job.pods(), job.log());
    let asked = |rank: usize, resource| pods[rank]["spec"]["containers"][0]["resources"]["limits"][resource].clone();
    // Only node-2 has the feature that the second part needs, so the first must leave it free.
    assert_eq!([&pods[0]["spec"]["nodeName"], &pods[1]["spec"]["nodeName"]], ["node-3", "node-2"]);
    assert_eq!(["cpu", "nvidia.com/gpu"].map(|resource| asked(0, resource)), [json!("1"), json!(null)]);
    assert_eq!(["cpu", "nvidia.com/gpu"].map(|resource| asked(1, resource)), [json!("2"), json!("1")]);
    assert_eq!([&share(&pods[0])["memoryBytes"], &share(&pods[1])["memoryBytes"]], [64 << 20, 96 << 20]);
    assert!(log.contains("task 0 on node-3 has 1 CPUs and GPUs []"), "{log}");
    for task in [1, 2] {
        assert!(log.contains(&format!("task {task} on node-2 has 2 CPUs and GPUs [gpu-")), "{log}");
    }
}

/// Gives node-3 a count in a label and an extended resource, until it is dropped.
struct Equipment;

impl Equipment {
    fn fit() -> Self {
        kubectl(&["label", "node", "node-3", "--overwrite", "gres.hpcq.io/bandwidth.lustre=6G"]);
        Self::set_cards(r#""1""#).unwrap();
        Self
    }

    fn set_cards(count: &str) -> Result<String, String> {
        let amount = format!(r#"{{"lab.hpcq.io/card": {count}}}"#);
        let patch = format!(r#"--patch={{"status": {{"capacity": {amount}, "allocatable": {amount}}}}}"#);
        try_kubectl(&["patch", "node", "node-3", "--subresource=status", "--type=merge", &patch])
    }
}

impl Drop for Equipment {
    fn drop(&mut self) {
        let _ = try_kubectl(&["label", "node", "node-3", "gres.hpcq.io/bandwidth.lustre-"]);
        let _ = Self::set_cards("null");
    }
}

#[test]
fn generic_resources_lead_jobs_to_their_node_and_are_not_given_twice() {
    let user = Tenant::new("gres");
    let _equipment = Equipment::fit();
    let partition = "nodeSelector: {matchLabels: {lab.hpcq.io/pool: shaped}}\ndefaults: {image: 'localhost/busybox:1'}\n\
        genericResources: [{name: mic, resource: lab.hpcq.io/card}, {name: bandwidth}]";
    user.declare("Partition", &user.name, partition);
    let submit = |name, gres, work| user.submit(name, &format!("partition: {}\ngres: '{gres}'\n{work}", user.name));

    let first = submit("first", "mic:1,bandwidth:lustre:4G", Job::GATED);
    assert_eq!(first.reaches("Running")["nodeList"], "node-3");
    assert_eq!(first.pods()[0]["spec"]["containers"][0]["resources"]["limits"]["lab.hpcq.io/card"], "1");
    let later = [submit("card", "mic:1", "script: 'true'"), submit("count", "bandwidth:lustre:3G", "script: 'true'")];
    for job in &later {
        job.shows("a reason to wait", |status| status["state"] == "Pending" && status["reason"].is_string());
        assert!(job.pods().is_empty());
    }
    first.open_gate();

    for job in &later {
        assert_eq!(job.reaches("Completed")["nodeList"], "node-3");
    }
}
