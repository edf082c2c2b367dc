//! Placement inside a node where the plan picks the CPUs and the GPUs.

use std::sync::Arc;

use crate::*;

/// 4 cores and a GPU.
fn small() -> JobBuilder {
    job().cpus(16).gpus(1)
}

fn report<'s>(site: &'s mut Site, node: &str) -> &'s mut AgentReport {
    Arc::make_mut(site.node(node).report.as_mut().unwrap())
}

/// An AC922 whose GPUs 0 and 2 are busy for so long, so that the free ones are on different sockets.
fn split_for(span: Seconds) -> Site {
    let mut site = Site::with(1, ac922());
    let jobs = [(); 4].map(|()| site.run(small().time(span)));
    site.finish(jobs[1]);
    site.finish(jobs[3]);
    site
}

#[test]
fn four_jobs_of_one_gpu_each_get_cores_and_memory_beside_it() {
    let mut site = Site::with(1, ac922());
    let jobs = [(); 4].map(|()| site.submit(small()));

    let plan = site.plan();

    assert_eq!(
        jobs.map(|id| plan.ids(id)),
        [["0-15", "0", "0"], ["16-31", "0", "1"], ["64-79", "1", "2"], ["80-95", "1", "3"]]
    );
    assert_eq!(plan.share(jobs[2]).extended_resources(&GPU.into()), [("hpcq.io/gpu-2".into(), 1)].into());
    assert!(jobs.iter().all(|id| is_aligned(&site.snapshot.nodes["n1"], plan.share(*id)) == Some(true)));
}

#[test]
fn a_job_of_two_gpus_gets_a_linked_pair() {
    let mut site = Site::with(1, ac922());
    site.run(small());

    let (id, plan) = site.trial(job().cpus(8).gpus(2));

    assert_eq!(plan.ids(id), ["64-71", "1", "2-3"]);
}

#[test]
fn single_gpus_are_packed_so_that_later_jobs_find_linked_pairs() {
    let mut site = Site::with(1, node().topology(2, 16, 1).agent_pins().exact_gpus(&["A40"; 8]).linked_in(2));
    (0..4).for_each(|_| _ = site.run(job().gpus(1)));
    let pairs = [(); 2].map(|()| site.submit(job().gpus(2)));

    let plan = site.plan();

    assert_eq!(pairs.map(|id| plan.ids(id)[2].clone()), ["4-5", "6-7"]);
}

#[test]
fn a_single_gpu_comes_from_the_node_where_a_pair_is_broken_already() {
    let mut site = Site::with(2, ac922());
    site.run(job().gpus(2).on(&["n1"]));
    site.run(small().on(&["n2"]));

    let (id, plan) = site.trial(small());

    assert_eq!((plan.nodes(id), &*plan.ids(id)[2]), (vec!["n2"], "1"));
}

#[test]
fn the_cores_of_a_job_with_all_gpus_are_split_between_their_sockets() {
    let (id, plan) = Site::with(1, ac922()).trial(job().tasks_per_node(4).cpus(8).gpus(4));

    assert_eq!(plan.ids(id), ["0-15,64-79", "0-1", "0-3"]);
}

#[test]
fn a_whole_node_job_gets_every_core_and_requests_what_the_kubelet_can_admit() {
    let mut site = Site::with(1, ac922());
    site.node("n1").allocatable.millicpus = 124_000;
    site.node("n1").foreign.millicpus = 350;

    let (id, plan) = site.trial(job().tasks_per_node(32));

    assert_eq!(plan.ids(id), ["0-127", "0-1", ""]);
    assert_eq!(plan.share(id).cpu_request(), 123_650);
}

#[test]
fn a_job_requests_less_when_another_schedulers_pod_has_taken_the_rest() {
    let mut site = Site::with(1, ac922());
    site.run(job().tasks_per_node(31));
    site.node("n1").foreign.millicpus = 3900;

    let (id, plan) = site.trial(job());

    assert_eq!((plan.share(id).cpus, plan.share(id).cpu_request()), (4, 100));
}

#[test]
fn a_job_stays_on_one_socket_and_leaves_the_other_whole() {
    let mut site = Site::with(1, node().topology(2, 8, 1).agent_pins());
    let jobs = [3, 4, 5, 1].map(|cpus| site.submit(job().cpus(cpus)));

    let plan = site.plan();

    assert_eq!(jobs.map(|id| plan.ids(id)[0].clone()), ["0-2", "3-6", "8-12", "7"]);
}

#[test]
fn memory_that_its_numa_node_lacks_may_lie_on_the_next() {
    let site = Site::with(1, ac922());

    let (id, plan) = site.trial(small().memory(200 * GIB));

    assert_eq!(plan.ids(id), ["0-15", "0-1", "0"]);
    assert_eq!(plan.share(id).layout.as_ref().unwrap().memory, [(0, 128 * GIB), (1, 72 * GIB)]);
}

#[test]
fn a_job_goes_to_the_socket_that_still_has_its_memory() {
    let mut site = Site::with(1, ac922());
    site.run(small().memory(100 * GIB));

    for asked in [small(), job()] {
        let (id, plan) = site.trial(asked.memory(100 * GIB));
        assert_eq!(plan.ids(id)[1], "1");
    }
}

#[test]
fn cores_that_are_kept_for_the_system_go_to_no_job() {
    let site = Site::with(1, ac922().with(|node| node.system_cores = 2));

    let (id, plan) = site.trial(job().exclusive());

    assert_eq!(plan.ids(id)[0], "4-63,68-127");
    assert_eq!(site.fate(job().tasks_per_node(31)), "waits: PartitionConfig");
}

#[test]
fn unhealthy_gpus_and_those_of_other_schedulers_are_passed_over() {
    let mut site = Site::with(1, ac922());
    report(&mut site, "n1").gpus[0].healthy = false;
    site.node("n1").foreign_gpus = [2].into();

    let (id, plan) = site.trial(job().gpus(2));

    assert_eq!(plan.ids(id)[2], "1,3");
    assert_eq!(site.fate(job().gpus(3)), "waits: ReqNodeNotAvail");
    assert_eq!(site.fate(job().gpus(4)), "waits: PartitionConfig");
}

#[test]
fn nothing_is_free_when_a_node_offers_fewer_gpus_than_are_in_use() {
    let models = ["V100"; 8];
    let reported = || node().topology(2, 8, 1).agent_pins();
    for kind in [node().cores(16).gpus(8), reported().vendor_gpus(&models), reported().exact_gpus(&models)] {
        let mut site = Site::with(1, kind);
        let running = [(); 8].map(|()| site.run(job().gpus(1)));
        let devices = &mut site.node("n1").allocatable.devices;
        devices.entry(GPU.into()).and_modify(|count| *count = 6);
        devices.retain(|name, _| !["hpcq.io/gpu-0", "hpcq.io/gpu-1"].contains(&&**name));

        assert_eq!(site.fate(job().gpus(1)), "waits: Resources");
        running[..2].iter().for_each(|id| site.finish(*id));
        assert_eq!(site.fate(job().gpus(1)), "waits: Resources");
        site.finish(running[2]);
        assert_eq!(site.fate(job().gpus(1)), "starts");
    }
}

#[test]
fn a_type_picks_among_the_gpus_of_a_mixed_node_only_under_hpcqs_plugin() {
    let (models, base) = (["A100", "V100", "A100", "V100"], node().topology(2, 8, 1).agent_pins());
    let mut site = Site::with(1, base.clone().exact_gpus(&models));
    site.run(job().gpus_of(1, "a100"));

    let (id, plan) = site.trial(job().cpus(2).gpus_of(2, "v100"));

    assert_eq!(plan.ids(id)[2], "1,3");
    assert_eq!(site.fate(job().gpus_of(2, "a100")), "waits: Resources");
    let (id, plan) = site.trial(job().gpus_of(3, "a100"));
    assert!(plan.message(id).contains("too few usable GPUs are of that kind"), "{}", plan.message(id));
    assert_eq!(Site::with(1, base.vendor_gpus(&models)).fate(job().gpus_of(1, "a100")), "waits: BadConstraints");
}

#[test]
fn under_a_vendors_plugin_the_cores_follow_the_gpus_that_it_will_pick() {
    let mut site = Site::with(1, node().topology(2, 8, 1).agent_pins().vendor_gpus(&["V100"; 4]).linked_in(2));
    site.run(job().gpus(1));

    let (id, plan) = site.trial(job().gpus(2));

    assert_eq!(plan.ids(id), ["8", "1", "2-3"]);
    assert_eq!(plan.share(id).extended_resources(&GPU.into()), [(GPU.into(), 2)].into());
}

#[test]
fn a_gpu_job_waits_for_a_linked_pair_that_is_due_within_the_locality_wait() {
    let mut site = split_for(hours(1));
    let id = site.submit(job().cpus(8).gpus(2));

    let plan = site.step();

    assert_eq!((plan.waits_for(id), plan.reserved_start(id)), (Some("Locality"), Some(hours(1))));
    assert_eq!(
        plan.message(id),
        "needs 8 CPUs and 2 GPUs on 1 node (1 GiB a node); it waits for CPUs, memory and GPUs that are close together, \
         until 2027-03-02 18:00 UTC at the latest; no action is needed"
    );
    site.advance_to_next_end();
    assert_eq!(site.plan().ids(id)[2], "0-1");
}

#[test]
fn a_gpu_job_starts_apart_if_no_pair_is_due_within_the_locality_wait() {
    let site = split_for(hours(5));

    let (id, plan) = site.trial(job().cpus(8).gpus(2));

    assert_eq!(plan.ids(id), ["16-19,80-83", "0-1", "1,3"]);
    assert_eq!(is_aligned(&site.snapshot.nodes["n1"], plan.share(id)), Some(false));
}

#[test]
fn a_job_that_cannot_be_booked_waits_for_locality_no_longer_than_the_setting() {
    let mut site = split_for(hours(9));
    site.settings().reservation_depth = 0;
    let id = site.submit(job().gpus(2));

    let plan = site.step();

    assert_eq!((plan.waits_for(id), plan.review_at), (Some("Locality"), Some(site.now() + hours(4))));
    site.advance(hours(4));
    assert!(site.plan().starts(id));
}

#[test]
fn a_job_that_requires_alignment_waits_however_long_it_takes() {
    let (id, plan) = split_for(hours(20)).trial(job().gpus(2).aligned(Strictness::Required));

    assert_eq!((plan.waits_for(id), plan.reserved_start(id)), (Some("Resources"), Some(hours(20))));
}

#[test]
fn required_alignment_rules_out_nodes_that_pin_nothing() {
    let (id, plan) = Site::with_nodes(1).trial(job().aligned(Strictness::Required));

    assert_eq!(plan.waits_for(id), Some("BadConstraints"));
    assert!(plan.message(id).contains("no node of partition main holds jobs to their CPUs"));
}

#[test]
fn backfill_keeps_off_the_pair_that_is_booked_though_the_counts_would_allow_it() {
    let mut site = Site::with(1, ac922());
    let jobs = [1, 1, 9, 9].map(|limit| site.run(small().hours(limit)));
    site.finish(jobs[1]);
    site.finish(jobs[3]);
    let pair = site.submit(job().gpus(2));
    let [first, second] = [(); 2].map(|()| site.submit(small().hours(3)));
    let short = site.submit(small().hours(1));

    let plan = site.plan();

    assert_eq!(plan.reserved_start(pair), Some(hours(1)));
    assert_eq!((&*plan.ids(first)[2], plan.starts(second), &*plan.ids(short)[2]), ("3", false, "1"));
}

#[test]
fn a_preemptor_takes_a_victim_for_alignment_only_if_it_requires_that() {
    let mut site = split_for(hours(1));
    site.partition("main").preemption.mode = PreemptMode::Requeue;
    site.partition("urgent").priority_tier = 2;
    let pair = job().partition("urgent").gpus(2);
    assert_eq!(site.fate(pair.clone()), "starts");

    let id = site.submit(pair.aligned(Strictness::Required));

    assert_eq!(site.step().victims().len(), 1);
    assert!(site.step().victims().is_empty());
    site.advance_to_next_end();
    assert_eq!(is_aligned(&site.snapshot.nodes["n1"], site.plan().share(id)), Some(true));
}

#[test]
fn the_checker_finds_ids_that_are_given_twice_or_must_not_be_given() {
    let mut site = Site::with(1, ac922());
    site.run(small());
    report(&mut site, "n1").gpus[3].healthy = false;
    site.node("n1").foreign_cpus = (124..=127).collect();
    site.submit(small());
    let finding = |change: fn(&mut Layout)| {
        let mut plan = plan(&site.snapshot);
        let layout = plan.starts[0].shares[0].layout.as_mut().unwrap();
        layout.numa_nodes = [0, 1].into();
        change(layout);
        check(&site.snapshot, &plan).iter().map(ToString::to_string).collect::<String>()
    };

    assert_eq!(finding(|_| {}), "");
    assert!(finding(|layout| layout.cpus = (12..28).collect()).contains("CPU 12 given twice"));
    assert!(finding(|layout| layout.cpus = (112..128).collect()).contains("CPU 124 given twice"));
    assert!(finding(|layout| layout.cpus = (17..33).collect()).contains("has part of a core"));
    assert!(finding(|layout| layout.cpus = (16..20).collect()).contains("counts 16 CPUs and has 4"));
    assert!(finding(|layout| layout.gpus = [0].into()).contains("GPU 0 given twice"));
    assert!(finding(|layout| layout.gpus = [3].into()).contains("has GPU 3, which is not healthy"));
}
