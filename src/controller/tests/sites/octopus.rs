//! Octopus's overlapping partitions.

use std::collections::{BTreeMap, BTreeSet};

use hpcq_sched::testing::Site;
use hpcq_types::Name;

use crate::{assert_longest, job, load, start};

/// Cores, megabytes and the GPU.
type Hardware<'a> = (usize, u64, &'a str);

const PLAIN: Hardware = (16, 64_000, "");
const K20M: Hardware = (16, 64_000, "k20m");
const SMALL_V100: Hardware = (8, 32_000, "v100");
const LARGE_V100: Hardware = (8, 128_000, "v100");

fn site() -> Site {
    load("octopus")
}

/// The nodes that jobs in a partition get, when there are enough of them to fill it.
fn nodes(partition: &str, fields: &str) -> BTreeSet<Name> {
    let mut site = site();
    site.submit(job("user-a", &format!("partition: {partition}, exclusive: true, array: 1-100, {fields}")));
    site.plan().starts.iter().map(|start| start.shares[0].node.clone()).collect()
}

#[track_caller]
fn assert_partition(partition: &str, hours: u64, expected: &[(Hardware, u32)]) {
    let site = site();
    let mut found = BTreeMap::new();
    for node in nodes(partition, "").iter().map(|name| &site.snapshot.nodes[name]) {
        assert!(node.topology.gpus.len() <= 1);
        let gpu = node.topology.gpus.first().and_then(|gpu| gpu.model.as_deref()).unwrap_or_default();
        *found.entry((node.topology.cores.len(), node.allocatable.memory_bytes >> 20, gpu)).or_insert(0) += 1;
    }
    assert_eq!(found, expected.iter().copied().collect(), "{partition}");
    assert_longest(&site, "user-a", &format!("partition: {partition}"), hours, "PartitionTimeLimit");
}

#[test]
fn the_cpu_partitions_have_their_nodes_and_a_day() {
    assert_partition("normal", 24, &[(PLAIN, 12)]);
    assert_partition("medium", 24, &[((12, 20_000, ""), 4)]);
    assert_partition("large", 24, &[((64, 256_000, ""), 4)]);
    assert_partition("physics", 24, &[((64, 256_000, ""), 4)]);
    assert!(nodes("large", "").is_disjoint(&nodes("physics", "")));
}

#[test]
fn three_partitions_have_every_gpu_node_each_with_its_own_time() {
    for (partition, hours) in [("gpu", 6), ("interactive-gpu", 2), ("cudadev", 3)] {
        assert_partition(partition, hours, &[(K20M, 8), (SMALL_V100, 2), (LARGE_V100, 2)]);
    }
}

#[test]
fn each_ai_partition_has_two_of_the_v100_nodes_and_three_days() {
    for partition in ["msfea-ai", "cmps-ai"] {
        assert_partition(partition, 72, &[(SMALL_V100, 1), (LARGE_V100, 1)]);
    }
    assert!(nodes("msfea-ai", "").is_disjoint(&nodes("cmps-ai", "")));
}

#[test]
fn arza_has_the_infiniband_nodes_half_of_them_with_a_k20m() {
    assert_partition("arza", 24, &[(K20M, 8), (PLAIN, 8)]);
    assert_eq!(nodes("interactive", "constraint: ib"), nodes("arza", ""));
}

#[test]
fn the_interactive_partition_has_the_k20m_nodes_and_23_others() {
    assert_partition("interactive", 2, &[(K20M, 8), (PLAIN, 19), ((12, 20_000, ""), 4)]);
}

#[test]
fn a_job_may_ask_for_intel_or_amd() {
    let site = site();
    for (maker, partition) in [("intel", "normal"), ("amd", "large")] {
        let job = job("user-a", &format!("partition: 'normal,large', constraint: {maker}"));
        assert_eq!(&*start(&site, job).terms.partition, partition);
    }
}

#[test]
fn a_gpu_that_one_partition_has_given_out_is_taken_in_all() {
    let mut site = site();
    site.run(job("user-a", "partition: gpu, nodes: 4, gpus: {perNode: 1, type: v100}"));
    assert_eq!(site.fate(job("user-b", "partition: msfea-ai, gpus: {total: 1}")), "waits: Resources");
    assert_eq!(site.fate(job("user-b", "partition: msfea-ai")), "starts");
    assert!(start(&site, job("user-b", "partition: cudadev, gpus: {total: 1}")).shares[0].node.starts_with("arza"));
}

#[test]
fn a_large_memory_job_finds_the_nodes_that_have_it() {
    assert_eq!(nodes("gpu", "memory: 100000M"), ["cmps2", "msfea2"].map(Name::from).into());
    assert_eq!(site().fate(job("user-a", "partition: large, memory: 256000M")), "starts");
    assert_eq!(site().fate(job("user-a", "memory: 256000M")), "waits: PartitionConfig");
}
