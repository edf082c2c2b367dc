//! node-4, which is shaped like an AC922: the agent pins, and hpcq's own plugin gives the GPUs.

use hpcq_e2e::{Job, Part, Tenant};
use hpcq_kubelet::BitSet;
use serde_json::{Value, json};

use super::node::{await_report, declare_partition, ids, observed, share, submit};

/// The CPUs and the NUMA id of a GPU's socket.
fn socket_of(gpu: u32) -> (BitSet, &'static str) {
    if gpu < 2 { ((0..64).collect(), "0") } else { ((64..128).collect(), "8") }
}

/// Checks that a job has what was planned, on its GPUs' socket, and returns its CPUs and GPUs.
#[track_caller]
fn beside_its_gpus(job: &Job, cpu_count: u32) -> (BitSet, Vec<u32>) {
    let placement = observed(job);
    let (cpus, gpus) = (ids(&placement["cpus"]), ids(&placement["gpus"]).iter().collect::<Vec<_>>());
    for &gpu in &gpus {
        let (near, numa_node) = socket_of(gpu);
        assert_eq!((cpus.len(), cpus.overlap(&near)), (cpu_count, cpu_count), "{placement}");
        assert_eq!(placement["numaNodes"], numa_node);
    }
    assert_eq!((&placement["nodes"], &placement["aligned"]), (&json!("node-4"), &json!(true)));
    let pod = &job.pods()[0];
    let plan = &share(pod)["layout"];
    assert_eq!((&plan["cpus"], &plan["gpus"]), (&placement["cpus"], &placement["gpus"]));
    let files = job.tenant.kubectl(&["exec", pod["metadata"]["name"].as_str().unwrap(), "--", "ls", "/dev"]);
    let seen: Vec<u32> = files.lines().filter_map(|file| file.strip_prefix("nvidia")?.parse().ok()).collect();
    assert_eq!(seen, gpus, "the device files in its container");
    (cpus, gpus)
}

#[test]
fn jobs_get_cores_beside_their_gpus_a_linked_pair_or_the_whole_node() {
    let user = Tenant::with(Part::OtherNodes, "ac922");
    await_report("node-4", "none", 4);
    declare_partition(&user, "node-4");

    let singles = ["a", "b", "c", "d"].map(|name| submit(&user, name, "cpusPerTask: 32, gpus: {perNode: 1}"));
    let held = singles.each_ref().map(|job| beside_its_gpus(job, 32));
    assert_eq!(held.iter().flat_map(|(cpus, _)| cpus.iter()).collect::<BitSet>().len(), 128);
    let holder = |gpu| &singles[held.iter().position(|(_, gpus)| *gpus == [gpu]).expect("each has another GPU")];

    // Two GPUs come free that are not linked, and the job holds out for a pair.
    for gpu in [1, 2] {
        holder(gpu).edit("cancel: true");
    }
    holder(1).reaches("Cancelled");
    holder(2).reaches("Cancelled");
    let pair = submit(&user, "pair", "tasks: 2, cpusPerTask: 16, gpus: {perNode: 2}");
    pair.shows("a reason to wait", |status| status["state"] == "Pending" && status["reason"].is_string());
    holder(3).edit("cancel: true");
    assert_eq!(beside_its_gpus(&pair, 32).1, [2, 3]);

    let whole = submit(&user, "whole", "tasksPerNode: 32, gpus: {perNode: 4}");
    holder(0).edit("cancel: true");
    pair.edit("cancel: true");
    let expected: Value = json!({
        "nodes": "node-4", "cpus": "0-127", "numaNodes": "0,8", "gpus": "0-3", "aligned": true, "source": "Observed",
    });
    assert_eq!(observed(&whole), expected);
    assert_eq!(whole.status()["billing"], 32);
}
