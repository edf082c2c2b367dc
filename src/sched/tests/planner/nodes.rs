//! What makes a node, or part of it, unusable.

use crate::*;

#[test]
fn a_job_that_needs_a_node_that_is_down_blocks_nobody_and_is_planned_when_it_returns() {
    let mut site = Site::with_nodes(4);
    site.node("n3").state = NodeState::Down;
    let all = site.submit(job().nodes(4));
    let small = site.submit(job().hours(5));

    let plan = site.step();
    assert_eq!(plan.waits_for(all), Some("ReqNodeNotAvail"));
    assert!(plan.message(all).contains("node n3 is down"));
    assert!(plan.starts(small) && plan.bookings.is_empty());

    site.node("n3").state = NodeState::Ready;
    assert_eq!(site.plan().reserved_start(all), Some(hours(5)));
}

#[test]
fn a_cordoned_node_takes_no_job() {
    let mut site = Site::with_nodes(1);
    site.node("n1").state = NodeState::Cordoned;

    let (id, plan) = site.trial(job());

    assert!(plan.message(id).contains("node n1 is cordoned"));
}

#[test]
fn a_tainted_node_serves_only_partitions_that_tolerate_it() {
    let mut site = Site::with_nodes(1);
    site.node("n1").taints.push(Taint { key: "owner".into(), value: "chem".into(), effect: "NoSchedule".into() });
    let toleration = |value: &str| Toleration { key: Some("owner".into()), value: Some(value.into()), effect: None };
    site.partition("main").tolerations.push(toleration("bio"));
    site.partition("chem").tolerations.push(toleration("chem"));

    assert_eq!(site.fate(job()), "waits: ReqNodeNotAvail");
    assert_eq!(site.fate(job().partition("chem")), "starts");
}

#[test]
fn a_fraction_of_a_cpu_that_other_pods_take_costs_a_whole_core() {
    let mut site = Site::with(1, node().topology(1, 4, 4));
    site.node("n1").foreign.millicpus = 100;

    assert_eq!(site.fate(job().tasks(3)), "starts");
    let (four, plan) = site.trial(job().tasks(4));
    assert!(plan.message(four).contains("other schedulers' pods") && plan.bookings.is_empty());
}

#[test]
fn other_pods_take_memory_gpus_and_pod_slots() {
    let mut site = Site::with(1, node().cores(8).gpus(2));
    site.node("n1").foreign =
        Capacity { millicpus: 0, memory_bytes: 60 * GIB, tmp_bytes: 0, pods: 109, devices: [(GPU.into(), 1)].into() };

    assert_eq!(site.fate(job().memory(5 * GIB)), "waits: ReqNodeNotAvail");
    assert_eq!(site.fate(job().gpus(2)), "waits: ReqNodeNotAvail");
    site.run(job().gpus(1));
    assert_eq!(site.fate(job()), "waits: Resources");
}

#[test]
fn free_gpus_stop_at_zero_when_a_node_loses_some_that_are_in_use() {
    let mut site = Site::with(1, node().cores(4).gpus(8));
    site.run(job().gpus(8).minutes(10));
    site.node("n1").allocatable.devices.insert(GPU.into(), 6);

    let (one, plan) = site.trial(job().gpus(1));
    assert_eq!(plan.reserved_start(one), Some(minutes(10)));
    assert_eq!(site.fate(job().gpus(7)), "waits: PartitionConfig");
    assert_eq!(site.fate(job()), "starts");
}

#[test]
fn each_gpu_resource_of_a_node_is_counted_apart() {
    let mut site = Site::with(1, node().cores(4).gpus(1).devices("amd.com/gpu", 1, "mi50"));
    site.partition("amd").gpu_resource = "amd.com/gpu".into();
    site.run(job().gpus(1));

    assert_eq!(site.fate(job().gpus(1)), "waits: Resources");
    assert_eq!(site.fate(job().gpus(1).partition("amd")), "starts");
}

#[test]
fn a_request_that_no_node_can_hold_waits_and_says_which_part_is_wrong() {
    let mut site = Site::with(3, node().cores(16).gpus(4));
    site.partition("empty").selector = pool("none");

    assert_eq!(site.fate(job().nodes(4)), "waits: PartitionNodeLimit");
    for too_large in [job().tasks(49), job().cpus(17), job().memory(65 * GIB), job().gpus(5), job().partition("empty")]
    {
        assert_eq!(site.fate(too_large), "waits: PartitionConfig");
    }
    for unmatched in [job().constraint("ib"), job().gpus_of(1, "k20m"), job().nodes(1).tasks(3).tasks_per_node(1)] {
        assert_eq!(site.fate(unmatched), "waits: BadConstraints");
    }
    assert_eq!(site.fate(job().on(&["n9"])), "waits: ReqNodeNotAvail");
}

#[test]
fn the_shares_of_an_attempt_that_has_ended_are_never_planned_on() {
    let mut site = Site::with_nodes(1);
    let lost = site.run(job());
    site.attempt(lost).phase = Phase::Ended;

    let (next, plan) = site.trial(job());

    assert!(plan.message(next).contains("pods of job 1 have not exited") && plan.bookings.is_empty());
}

#[test]
fn absurd_numbers_wait_without_harming_other_jobs() {
    let mut site = Site::with(2, node().topology(2, 2, 4).gpus(2));
    site.account("general").budget = budget(1000);
    let most = u32::MAX;
    for gpus in [GpuCount::Total(most), GpuCount::PerTask(most), GpuCount::PerSocket(most)] {
        site.submit(job().tasks(most).cpus(most).gpus_as(gpus).memory_as(Memory::PerGpu(u64::MAX)));
    }
    site.submit(job().nodes(most).tasks_per_node(most).cpus(most).memory_as(Memory::PerCpu(u64::MAX)));
    site.submit(job().time(Seconds(u64::MAX)).begin(Instant(i64::MAX)));
    let zeroes = site.submit(job().node_range(1, most).tasks_per_node(0).cpus(0).gpus(0).memory(0));

    let plan = site.plan();

    assert_eq!(plan.started_jobs(), [zeroes]);
    assert!(plan.waiting.iter().all(|waiting| !waiting.reason.to_string().is_empty()));
}

#[test]
fn a_partitions_size_counts_all_its_nodes_and_says_how_many_are_ready() {
    let mut site = Site::with_nodes(1);
    site.add_nodes("g", 3, node().topology(2, 16, 4).gpus(4).label("pool", "gpu"));
    site.node("g1").state = NodeState::Down;
    site.node("g2").foreign.millicpus = 8000;
    site.partition("gpu").selector = pool("gpu");

    let size = partition_size(&site.snapshot, &site.snapshot.partitions["gpu"]);

    assert_eq!(size, PartitionSize { nodes: 3, ready_nodes: 2, cores: 96, gpus: 12 });
}
