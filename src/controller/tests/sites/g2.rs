//! G2's three tiers. `user-a` is in group-a, `user-b` in group-b, and `user-c` and `user-d` in neither.

use hpcq_sched::partition_size;
use hpcq_sched::testing::{JobBuilder, Site, hours};
use hpcq_types::Seconds;

use crate::{assert_longest, job, load, start};

const LOW: &str = "partition: default_partition";
const MEDIUM: &str = "partition: gpu";
const HIGH: &str = "partition: group-a";

fn site() -> Site {
    load("g2")
}

/// A job of a member of group-a for some of the 8 GPUs on one of that group's nodes.
fn on_one_node(fields: &str, gpus: u32) -> JobBuilder {
    job("user-a", &format!("nodeList: group-a-gpu1, gpus: {{perNode: {gpus}}}, {fields}"))
}

/// Whether the second job preempts the first, when each needs the whole node.
fn preempts(running: &str, arriving: &str) -> bool {
    let mut site = site();
    let victim = site.run(on_one_node(running, 8));
    let (_, plan) = site.trial(on_one_node(arriving, 8));
    plan.victims() == [victim]
}

#[test]
fn a_job_gets_four_hours_one_cpu_and_one_gigabyte_in_the_low_tier() {
    let start = start(&site(), job("user-c", ""));
    assert_eq!((&*start.terms.partition, start.terms.time_limit), ("default-partition", hours(4)));
    assert_eq!((start.shares[0].cpus, start.shares[0].memory_bytes, start.shares[0].gpus), (1, 1 << 30, 0));
}

#[test]
fn every_partition_has_the_same_defaults() {
    let partitions = site().snapshot.partitions;
    assert!(partitions.values().all(|partition| partition.defaults == partitions["default-partition"].defaults));
}

#[test]
fn the_low_tier_has_every_node_the_medium_those_with_gpus_and_the_high_a_groups_own() {
    let snapshot = site().snapshot;
    let nodes = ["default-partition", "gpu", "group-a", "group-b"]
        .map(|name| partition_size(&snapshot, &snapshot.partitions[name]).nodes);
    assert_eq!((snapshot.nodes.len(), nodes), (5, [5, 4, 2, 3]));
    assert_eq!(site().fate(job("user-a", "partition: group-a, nodeList: group-b-gpu1")), "waits: ReqNodeNotAvail");
}

#[test]
fn a_job_may_ask_for_a_type_of_gpu_or_take_any() {
    let mut site = site();
    assert!(start(&site, job("user-c", "gpus: {perNode: 1, type: a6000}")).shares[0].node.starts_with("group-b"));
    let all = site.run(job("user-c", "nodes: 2, gpus: {perNode: 8, type: 1080ti}"));
    assert!(site.attempt(all).shares.iter().all(|share| share.node.starts_with("group-a")));
    assert_eq!(site.fate(job("user-d", "gpus: {perNode: 1, type: 1080ti}")), "waits: Resources");
    assert_eq!(site.fate(job("user-d", "gpus: {perNode: 2}")), "starts");
}

#[test]
fn the_gpu_partition_takes_only_jobs_that_ask_for_a_gpu() {
    let site = site();
    assert_eq!(site.fate(job("user-c", "partition: gpu, gpus: {total: 1}")), "starts");
    for fields in ["", "interactive: true"] {
        assert_eq!(site.fate(job("user-c", &format!("partition: gpu, {fields}"))), "refused: PartitionConfig");
    }
}

#[test]
fn a_groups_partitions_are_for_its_members_only() {
    let site = site();
    for (partition, member, other) in [("group-a", "user-a", "user-b"), ("group-b", "user-b", "user-c")] {
        for interactive in [false, true] {
            let fields = format!("partition: {partition}, interactive: {interactive}");
            assert_eq!(site.fate(job(member, &fields)), "starts");
            assert_eq!(site.fate(job(other, &fields)), "refused: AccountNotAllowed");
        }
    }
}

#[test]
fn a_tier_preempts_exactly_the_tiers_below_it_whether_or_not_the_jobs_are_interactive() {
    let jobs = [LOW, MEDIUM, HIGH].into_iter().enumerate();
    let jobs: Vec<_> = jobs
        .flat_map(|(tier, fields)| [(tier, fields.to_owned()), (tier, format!("{fields}, interactive: true"))])
        .collect();
    for (running_tier, running) in &jobs {
        for (arriving_tier, arriving) in &jobs {
            assert_eq!(preempts(running, arriving), arriving_tier > running_tier, "{arriving} against {running}");
        }
    }
}

#[test]
fn the_high_tier_preempts_low_and_medium_together_and_at_once() {
    let mut site = site();
    let victims = [LOW, MEDIUM].map(|tier| site.run(on_one_node(tier, 4)));
    let owner = site.submit(on_one_node(HIGH, 8));

    let plan = site.step();

    assert_eq!(plan.victims(), victims);
    assert!(plan.preemptions.iter().all(|preemption| preemption.grace == Seconds(0)));
    site.advance_to_next_end();
    assert!(site.plan().starts(owner));
}

#[test]
fn a_victim_is_requeued_only_if_it_asked() {
    for (fields, requeued) in [("requeue: true", true), ("", false)] {
        for tier in [LOW, MEDIUM] {
            let mut site = site();
            site.run(on_one_node(&format!("{tier}, {fields}"), 8));
            assert_eq!(site.trial(on_one_node(HIGH, 1)).1.preemptions[0].requeue, requeued);
        }
    }
}

#[test]
fn an_interactive_job_moves_to_the_twin_which_has_its_own_time_limit() {
    let site = site();
    let twins = [(LOW, "default-partition-interactive"), (MEDIUM, "gpu-interactive"), (HIGH, "group-a-interactive")];
    for (tier, twin) in twins {
        let fields = format!("{tier}, interactive: true");
        assert_eq!(&*start(&site, on_one_node(&fields, 1)).terms.partition, twin);
        assert_longest(&site, "user-a", &format!("{fields}, gpus: {{total: 1}}"), 48, "PartitionTimeLimit");
        assert_eq!(site.fate(on_one_node(&format!("{tier}, time: 49h"), 1)), "starts");
    }
}

#[test]
fn an_interactive_job_may_name_its_node() {
    let start = start(&site(), job("user-c", "interactive: true, nodeList: group-b-gpu2"));
    assert_eq!(&*start.shares[0].node, "group-b-gpu2");
}
