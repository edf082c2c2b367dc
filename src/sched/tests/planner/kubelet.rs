//! Placement under the static CPU manager, where the plan predicts and the kubelet picks.

use hpcq_sched::kubelet::TopologyPolicy;

use crate::*;

/// Two sockets of 8 cores, of which CPU 0 is reserved.
fn plain(policy: TopologyPolicy) -> NodeBuilder {
    node().topology(2, 8, 1).kubelet_pins(policy)
}

fn with_gpus(policy: TopologyPolicy) -> NodeBuilder {
    plain(policy).vendor_gpus(&["V100"; 4]).linked_in(2)
}

#[test]
fn no_pod_is_sent_to_a_kubelet_that_has_the_cpus_only_in_two_zones() {
    let mut site = Site::with(1, plain(TopologyPolicy::SingleNumaNode));
    site.node("n1").foreign_cpus = [1].into();
    site.node("n1").foreign.millicpus = 1000;
    let filler = site.run(job().cpus(6));
    let other = site.run(job().cpus(2).minutes(20));
    site.finish(filler);
    let id = site.submit(job().cpus(8));

    let plan = site.plan();

    assert_eq!((plan.waits_for(id), plan.reserved_start(id)), (Some("Resources"), Some(minutes(20))));
    site.finish(other);
    assert_eq!(site.plan().ids(id)[0], "8-15");
}

#[test]
fn six_cpus_on_cores_of_four_threads_are_two_cores_and_billed_as_two() {
    let site = Site::with(1, node().topology(2, 16, 4).kubelet_pins(TopologyPolicy::None));

    let (id, plan) = site.trial(job().cpus(6));

    assert_eq!((plan.share(id).cores, plan.share(id).cpu_request(), &*plan.ids(id)[0]), (2, 8000, "4-11"));
    assert_eq!(plan.start(id).terms.rate, Rate(2000));
}

#[test]
fn a_job_that_an_idle_kubelet_would_reject_is_told_so_and_books_nothing() {
    let (id, plan) = Site::with(1, with_gpus(TopologyPolicy::Restricted)).trial(job().cpus(4).gpus(4));

    assert_eq!((plan.waits_for(id), plan.bookings.len()), (Some("BadConstraints"), 0));
    assert_eq!(
        plan.message(id),
        "needs 4 CPUs and 4 GPUs on 1 node (1 GiB a node), but even on an idle node such as n1, the kubelet's topology \
         policy restricted finds no NUMA nodes that it accepts for the pod; change its size, or use another partition"
    );
}

#[test]
fn no_pod_is_sent_to_a_kubelet_that_would_crash() {
    let crashing = plain(TopologyPolicy::BestEffort).reported(|report| report.cpuless_numa_nodes = vec![252]);

    let (id, plan) = Site::with(1, crashing).trial(job());

    assert!(plan.message(id).contains("the kubelet would crash on the NUMA id 252"), "{}", plan.message(id));
}

#[test]
fn tasks_are_dealt_in_parts_that_each_kubelet_accepts() {
    let (id, plan) = Site::with(3, plain(TopologyPolicy::SingleNumaNode)).trial(job().tasks(20));

    assert_eq!(plan.start(id).shares.iter().map(|share| share.tasks).collect::<Vec<_>>(), [8, 8, 4]);
}

#[test]
fn each_start_is_predicted_after_those_before_it() {
    let mut site = Site::with(1, with_gpus(TopologyPolicy::BestEffort));
    let jobs = [(); 4].map(|()| site.submit(job().gpus(1)));

    let plan = site.plan();

    assert_eq!(jobs.map(|id| plan.ids(id)), [["1", "0", "0"], ["2", "0", "1"], ["8", "1", "2"], ["9", "1", "3"]]);
}

#[test]
fn a_job_goes_to_the_node_where_the_kubelets_choice_comes_out_aligned() {
    let mut site = Site::with(2, plain(TopologyPolicy::None).exact_gpus(&["V100"; 4]).linked_in(2));
    let jobs = [(); 3].map(|()| site.submit(job().gpus(1)));

    let plan = site.plan();

    assert_eq!(jobs.map(|id| plan.nodes(id)[0]), ["n1", "n1", "n2"]);
}

#[test]
fn the_plan_picks_the_gpus_beside_the_cpus_that_the_kubelet_will_pick() {
    let site = Site::with(1, plain(TopologyPolicy::None).exact_gpus(&["V100"; 4]).linked_in(2));

    let (id, plan) = site.trial(job().cpus(8).gpus(1));

    assert_eq!(plan.ids(id), ["8-15", "1", "2"]);
}

#[test]
fn backfill_may_not_take_cpus_without_which_the_kubelet_would_reject_a_booked_job() {
    let mut site = Site::with(1, plain(TopologyPolicy::SingleNumaNode));
    let filler = site.run(job().cpus(7));
    site.run(job().cpus(4).hours(1));
    site.finish(filler);
    let booked = site.submit(job().cpus(8));
    // The kubelet would put 5 CPUs on the first socket, and then 3 on the second.
    let [harmless, harmful, short] =
        [(5, 3), (3, 3), (3, 1)].map(|(cpus, limit)| site.submit(job().cpus(cpus).hours(limit)));

    let plan = site.step();

    assert_eq!(plan.reserved_start(booked), Some(hours(1)));
    assert_eq!(plan.started_jobs(), [harmless, short], "job {harmful} must wait");
    site.advance_to_next_end();
    assert!(site.plan().starts(booked));
}

#[test]
fn only_the_victim_that_frees_a_numa_node_is_preempted() {
    let mut site = Site::with(1, plain(TopologyPolicy::SingleNumaNode));
    site.partition("main").preemption.mode = PreemptMode::Requeue;
    site.partition("urgent").priority_tier = 2;
    let [_, filler, second] = [1, 6, 2].map(|cpus| site.run(job().cpus(cpus)));
    site.finish(filler);
    let id = site.submit(job().partition("urgent").cpus(8));

    assert_eq!(site.step().victims(), [second]);
    assert!(site.step().victims().is_empty());
    site.advance_to_next_end();
    assert_eq!(site.plan().ids(id)[0], "8-15");
}

#[test]
fn what_the_agent_reports_that_a_pod_really_got_steers_the_next_prediction() {
    let mut site = Site::with(1, plain(TopologyPolicy::None));
    let first = site.run(job().cpus(2));
    site.attempt(first).shares[0].layout.as_mut().unwrap().cpus = [8, 9].into();

    let (id, plan) = site.trial(job());

    assert_eq!(plan.ids(id)[0], "10");
}

#[test]
fn a_job_that_began_before_the_agent_reported_still_holds_its_count() {
    let mut site = Site::with(1, node().cores(16));
    site.run(job().cpus(12));
    *site.node("n1") = plain(TopologyPolicy::None).named("n1");

    assert_eq!([3, 4].map(|cpus| site.fate(job().cpus(cpus))), ["starts", "waits: Resources"]);
}
