//! Heterogeneous jobs.

use crate::*;

/// 128 tasks of 4 cores and 4 GiB, beside 1 CPU with 16 GiB.
fn coupled() -> JobBuilder {
    job().tasks(128).cpus(4).memory_as(Memory::PerCpu(GIB)).beside(job().memory(16 * GIB))
}

fn site(nodes: u32) -> Site {
    Site::with(nodes, node().cores(64))
}

#[test]
fn all_parts_start_together_on_their_own_nodes_and_are_billed_as_one() {
    let (id, plan) = site(9).trial(coupled());

    let Start { shares, terms, .. } = plan.start(id);
    let sizes: Vec<_> = shares.iter().map(|it| (it.component, it.tasks, it.cores, it.memory_bytes / GIB)).collect();
    assert_eq!(sizes, [&[(0, 16, 64, 64); 8][..], &[(1, 1, 1, 16)]].concat());
    assert_eq!(terms.rate, Rate((512 + 16) * 1000));
}

#[test]
fn no_part_starts_until_all_can_and_backfill_delays_none() {
    let mut site = site(9);
    site.run(job().exclusive().minutes(30));
    let id = site.submit(coupled());
    let [long, short] = [40, 30].map(|limit| site.submit(job().exclusive().minutes(limit)));

    let plan = site.step();

    assert_eq!(
        (plan.reserved_start(id), plan.started_jobs()),
        (Some(minutes(30)), vec![short]),
        "job {long} must wait"
    );
    assert!(plan.message(id).starts_with("needs 513 CPUs (in 2 parts); job 1 frees the last of that"));
    site.advance_to_next_end();
    assert!(site.plan().starts(id));
}

#[test]
fn limits_count_all_parts_together() {
    let mut site = site(9);
    site.qos("small").job_limits.maximum.cores = Some(512);
    site.qos("narrow").per_user.amounts.nodes = Some(8);

    assert_eq!(site.fate(coupled().qos("small")), "refused: QOSMaxCpuPerJobLimit");
    assert_eq!(site.fate(coupled().qos("narrow")), "refused: QOSMaxNodePerUserLimit");
}

#[test]
fn a_part_leaves_another_the_only_node_that_suits_it_and_the_first_part_has_the_head() {
    let mut site = Site::with(1, node().cores(8).feature("fast"));
    site.add_nodes("a", 1, ac922().feature("fast"));
    site.add_nodes("z", 1, node().cores(64));

    let (id, plan) = site.trial(job().beside(job().constraint("fast")).beside(job().gpus(2)));

    assert_eq!(plan.nodes(id), ["z1", "n1", "a1"]);
    assert_eq!(plan.start(id).shares[2].layout.as_ref().unwrap().gpus.kernel_list(), "0-1");
}

#[test]
fn the_part_that_can_never_run_is_named() {
    let (id, plan) = site(2).trial(job().beside(job().gpus(1)));
    assert!(plan.message(id).contains("for its part 1, no node that it may use in partition main has a GPU"));

    let (id, plan) = site(8).trial(coupled());
    assert_eq!(plan.waits_for(id), Some("PartitionConfig"));
    assert!(plan.message(id).contains("for each part to have its own"));
}

#[test]
fn all_parts_are_on_one_architecture() {
    let mut site = Site::with(1, node().label(ARCHITECTURE_LABEL, "amd64"));
    site.add_nodes("p", 1, node().cores(2).label(ARCHITECTURE_LABEL, "ppc64le"));
    site.add_nodes("q", 1, node().cores(2).gpus(1).label(ARCHITECTURE_LABEL, "ppc64le"));

    let (id, plan) = site.trial(job().beside(job().gpus(1)));

    assert_eq!(plan.nodes(id), ["p1", "q1"]);
}

#[test]
fn a_heterogeneous_job_preempts_only_for_the_part_that_has_no_room() {
    let mut site = Site::with(2, node().cores(4));
    site.add_nodes("g", 1, node().cores(4).gpus(1));
    site.partition("main").preemption.mode = PreemptMode::Requeue;
    site.partition("urgent").priority_tier = 2;
    let [_, holder] = [job().cpus(4), job().gpus(1)].map(|it| site.run(it));
    let id = site.submit(job().partition("urgent").cpus(4).beside(job().gpus(1)));

    assert_eq!(site.step().victims(), [holder]);
    site.advance_to_next_end();
    assert_eq!(site.plan().nodes(id), ["n2", "g1"]);
}
