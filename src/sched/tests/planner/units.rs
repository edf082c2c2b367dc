//! Units of allocation, node shapes and distribution.

use hpcq_sched::kubelet::TopologyPolicy;

use crate::*;

/// Two sockets of four cores with four threads, and 64 GiB.
fn smt() -> NodeBuilder {
    node().topology(2, 4, 4)
}

fn by(unit: AllocationUnit, kind: NodeBuilder) -> Site {
    let mut site = Site::with(1, kind);
    site.partition("main").unit = unit;
    site
}

/// The CPUs that a job gets, and its rate in thousandths of a core.
#[track_caller]
fn given(site: &Site, asked: JobBuilder) -> (String, u64) {
    let (id, plan) = site.trial(asked);
    (plan.ids(id)[0].clone(), plan.start(id).terms.rate.0)
}

fn is(cpus: &str, rate: u64) -> (String, u64) {
    (cpus.to_owned(), rate)
}

#[test]
fn by_thread_jobs_share_a_core_and_each_pays_for_its_part() {
    let mut site = by(AllocationUnit::Thread, smt().agent_pins());
    assert_eq!(given(&site, job()), is("0", 250));
    site.run(job());

    assert_eq!(given(&site, job().tasks(3)), is("1-3", 750));
    assert_eq!(given(&site, job().cpus(6)), is("1-2,4-7", 1500));
}

#[test]
fn by_thread_a_node_takes_as_many_jobs_as_it_has_threads() {
    let mut site = by(AllocationUnit::Thread, smt().agent_pins());
    let id = site.submit(job().array("1-40"));

    assert_eq!(site.plan().started_tasks(id).len(), 32);
}

#[test]
fn a_job_by_core_keeps_off_a_core_of_which_another_has_a_thread() {
    let mut site = by(AllocationUnit::Thread, smt().agent_pins());
    site.partition("cores");
    site.run(job());

    assert_eq!(given(&site, job().partition("cores")), is("4-7", 1000));
    assert_eq!(site.fate(job().partition("cores").tasks(8)), "waits: Resources");
}

#[test]
fn a_static_kubelet_gives_threads_unless_it_is_set_to_whole_cores() {
    let whole = smt().kubelet_pins(TopologyPolicy::None);
    let split = whole.clone().reported(|report| report.kubelet.whole_cores_only = false);

    assert_eq!(given(&by(AllocationUnit::Thread, split), job().tasks(2)), is("4-5", 500));
    assert_eq!(given(&by(AllocationUnit::Thread, whole), job().tasks(2)), is("4-7", 1000));
}

#[test]
fn by_core_each_task_has_whole_cores() {
    assert_eq!(given(&by(AllocationUnit::Core, smt().agent_pins()), job().tasks(3)), is("0-11", 3000));
}

#[test]
fn by_socket_a_job_holds_and_pays_for_whole_sockets() {
    let mut site = by(AllocationUnit::Socket, smt().agent_pins());
    assert_eq!(given(&site, job().tasks(5)), is("0-31", 8000));
    site.run(job());

    assert_eq!(given(&site, job()), is("16-31", 4000));
    site.run(job());
    assert_eq!(site.fate(job()), "waits: Resources");
}

#[test]
fn by_socket_a_static_kubelet_is_asked_for_what_a_socket_has_beside_the_reserved_core() {
    let mut site = by(AllocationUnit::Socket, smt().kubelet_pins(TopologyPolicy::None));
    assert_eq!(given(&site, job().tasks(4)), is("16-31", 4000));
    site.run(job().tasks(4));

    assert_eq!(given(&site, job()), is("4-15", 3000));
}

#[test]
fn by_socket_a_job_gets_the_socket_of_its_gpu() {
    let mut site = by(AllocationUnit::Socket, ac922());
    site.node("n1").foreign_gpus = [0, 1].into();

    assert_eq!(given(&site, job().gpus(1)), is("64-127", 16_000));
}

#[test]
fn by_board_a_job_has_all_cores_and_by_node_the_gpus_and_memory_too() {
    let held = |unit| {
        let (id, plan) = by(unit, ac922()).trial(job().gpus(1));
        (plan.share(id).cores, plan.share(id).gpus, plan.share(id).memory_bytes, plan.start(id).terms.exclusive)
    };

    assert_eq!(held(AllocationUnit::Board), (32, 1, GIB, false));
    assert_eq!(held(AllocationUnit::Node), (32, 4, 256 * GIB, true));
}

#[test]
fn by_memory_alone_jobs_share_all_cpus_and_pay_for_their_memory() {
    for kind in [node().cores(8), smt().agent_pins(), smt().kubelet_pins(TopologyPolicy::SingleNumaNode)] {
        let mut site = by(AllocationUnit::Memory, kind);
        let id = site.submit(job().cpus(6).memory(16 * GIB).array("1-9"));

        let plan = site.plan();

        assert_eq!(plan.started_tasks(id).len(), 4);
        assert_eq!((plan.share(id).cpu_request(), plan.start(id).terms.rate), (0, Rate(2000)));
        assert_eq!(site.fate(job().cpus(33)), "waits: PartitionConfig");
    }
}

#[test]
fn jobs_that_share_all_cpus_never_run_beside_jobs_that_have_their_own() {
    for [first, second] in [["main", "cores"], ["cores", "main"]] {
        let mut site = by(AllocationUnit::Memory, smt().agent_pins());
        site.partition("cores");
        site.run(job().partition(first));

        assert_eq!(site.fate(job().partition(second)), "waits: Resources");
    }
}

#[test]
fn without_memory_only_cores_are_handed_out_except_where_the_kubelet_needs_a_limit() {
    let started = |kind| {
        let mut site = Site::with(1, kind);
        site.partition("main").shares_memory = true;
        assert_eq!(site.fate(job().memory(65 * GIB)), "waits: PartitionConfig");
        let id = site.submit(job().memory(40 * GIB).array("1-9"));
        let plan = site.plan();
        (plan.started_tasks(id).len(), plan.share(id).memory_bytes, plan.start(id).terms.rate.0)
    };

    assert_eq!(started(smt().agent_pins()), (8, 0, 1000));
    assert_eq!(started(smt().kubelet_pins(TopologyPolicy::None)), (1, 40 * GIB, 5000));
}

#[test]
fn a_shape_picks_nodes_with_at_least_so_many_sockets_cores_and_threads() {
    let mut site = Site::with(1, node().topology(1, 2, 1));
    site.add_nodes("sockets", 1, node().topology(4, 2, 1));
    site.add_nodes("cores", 1, node().topology(1, 12, 1));
    site.add_nodes("threads", 1, node().topology(1, 3, 2));
    let node_for = |change: fn(&mut NodeShape)| {
        let (id, plan) = site.trial(job().shape(change));
        plan.nodes(id)[0].to_owned()
    };

    assert_eq!(node_for(|shape| shape.sockets_per_node = Some(3)), "sockets1");
    assert_eq!(node_for(|shape| shape.cores_per_socket = Some(8)), "cores1");
    assert_eq!(node_for(|shape| shape.threads_per_core = Some(2)), "threads1");
    let (id, plan) = site.trial(job().shape(|shape| shape.threads_per_core = Some(4)));
    assert!(plan.message(id).contains("no node of partition main is known to have 4 threads in a core"));
}

#[test]
fn a_job_that_uses_fewer_threads_of_a_core_needs_more_cores_and_no_more_memory() {
    let site = Site::with(1, smt().agent_pins());
    let held = |change: fn(&mut NodeShape)| {
        let (id, plan) = site.trial(job().cpus(4).memory_as(Memory::PerCpu(GIB)).shape(change));
        (plan.share(id).cores, plan.share(id).threads_per_core, plan.share(id).memory_bytes / GIB)
    };

    assert_eq!(held(|_| {}), (1, None, 4));
    assert_eq!(held(|shape| shape.threads_per_core = Some(2)), (2, Some(2), 4));
    assert_eq!(held(|shape| shape.hint = Some(Hint::NoMultithread)), (4, Some(1), 4));
    assert_eq!(held(|shape| shape.hint = Some(Hint::ComputeBound)), (4, Some(1), 4));
}

#[test]
fn tasks_share_a_core_when_the_job_allows_it() {
    let site = Site::with(1, smt().agent_pins());

    assert_eq!(given(&site, job().tasks(5).shape(|shape| shape.tasks_per_core = Some(2))), is("0-11", 3000));
    assert_eq!(given(&site, job().tasks(5).shape(|shape| shape.hint = Some(Hint::Multithread))), is("0-7", 2000));
    assert_eq!(given(&site, job().tasks(32).shape(|shape| shape.tasks_per_core = Some(4))), is("0-31", 8000));
}

#[test]
fn tasks_for_a_socket_spread_a_job_which_still_counts_as_aligned() {
    let site = Site::with(1, smt().agent_pins());
    let two = |shape: &mut NodeShape| shape.tasks_per_socket = Some(2);

    let (id, plan) = site.trial(job().tasks(4).shape(two).aligned(Strictness::Required));

    assert_eq!(plan.ids(id), ["0-7,16-23", "0-1", ""]);
    assert_eq!(given(&site, job().tasks(2).shape(|shape| shape.hint = Some(Hint::MemoryBound))), is("0-3,16-19", 2000));
    let (id, plan) = site.trial(job().tasks(5).shape(two));
    assert!(plan.message(id).contains("it allows 2 tasks on a socket, and no node"), "{}", plan.message(id));
}

#[test]
fn a_job_is_told_when_a_static_kubelet_would_not_spread_it_over_sockets() {
    let site = Site::with(1, smt().kubelet_pins(TopologyPolicy::None));

    let (id, plan) = site.trial(job().nodes(1).tasks(2).shape(|shape| shape.tasks_per_socket = Some(1)));

    assert_eq!(plan.waits_for(id), Some("BadConstraints"));
    assert!(plan.message(id).contains("its CPUs would not lie on the sockets as it or its partition asks"));
}

#[test]
fn the_distribution_deals_tasks_to_nodes_in_blocks_in_turn_or_in_planes() {
    let site = Site::with(3, node().cores(8));
    let dealt = |spread| {
        let (id, plan) = site.trial(job().nodes(3).tasks(11).asking(|request| request.spread = Some(spread)));
        plan.start(id).shares.iter().map(|share| share.tasks).collect::<Vec<_>>()
    };

    assert_eq!(dealt(Spread::Block), [8, 2, 1]);
    assert_eq!(dealt(Spread::Cyclic), [4, 4, 3]);
    assert_eq!(dealt(Spread::Plane(3)), [5, 3, 3]);
}

#[test]
fn gpus_are_counted_in_all_or_for_each_node_socket_or_task_and_none_come_unasked() {
    let site = Site::with(1, ac922());
    let gpus = |asked: JobBuilder| {
        let (id, plan) = site.trial(asked.tasks(2));
        plan.share(id).extended_resources(&GPU.into()).len()
    };

    assert_eq!(gpus(job()), 0);
    assert_eq!(gpus(job().gpus_as(GpuCount::Total(3))), 3);
    assert_eq!(gpus(job().gpus_as(GpuCount::PerNode(1))), 1);
    assert_eq!(gpus(job().gpus_as(GpuCount::PerTask(2))), 4);
    let (id, plan) = site.trial(job().tasks(2).gpus_as(GpuCount::PerSocket(1)));
    assert_eq!(plan.ids(id), ["0-3,64-67", "0-1", "0,2"]);
    assert_eq!(is_aligned(&site.snapshot.nodes["n1"], plan.share(id)), Some(true));
}

#[test]
fn by_socket_tasks_that_each_need_a_socket_wait_for_enough_free_ones() {
    let mut site = by(AllocationUnit::Socket, node().topology(4, 2, 1));
    site.run(job());
    let spread = |tasks| job().tasks(tasks).shape(|shape| shape.tasks_per_socket = Some(1));

    assert_eq!([3, 4].map(|tasks| site.fate(spread(tasks))), ["starts", "waits: Resources"]);
}
