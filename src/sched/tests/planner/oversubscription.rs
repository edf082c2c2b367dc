//! Partitions in which several jobs share each CPU.

use hpcq_sched::check::Rule;
use hpcq_sched::kubelet::TopologyPolicy;

use crate::*;

/// The partition `shared` puts up to three jobs on each CPU of the nodes that `main` has too.
fn site(count: u32, node: NodeBuilder) -> Site {
    let mut site = Site::with(count, node);
    site.partition("shared").oversubscribe = Some(3);
    site
}

fn shared(cpus: u32) -> JobBuilder {
    job().partition("shared").cpus(cpus).memory(MIB).hours(1)
}

#[test]
fn each_cpu_takes_so_many_jobs_unpinned_and_the_kubelet_can_admit_them_all() {
    let plain = || node().topology(1, 4, 2);
    for node in [plain(), plain().agent_pins(), plain().kubelet_pins(TopologyPolicy::None)] {
        let mut site = site(1, node);
        let (own, alone) = site.trial(job().cpus(2).memory(MIB));
        let cores = partition_size(&site.snapshot, &site.snapshot.partitions["main"]).cores;
        let array = site.submit(shared(2).array("1-100"));

        let plan = site.plan();

        let shares: Vec<_> = plan.starts.iter().map(|start| &start.shares[0]).collect();
        assert_eq!((shares.len() as u64, plan.reserved_start(array)), (3 * cores, Some(hours(1))));
        assert!(shares.iter().map(|share| share.cpu_request()).sum::<u64>() <= site.node("n1").allocatable.millicpus);
        assert!(shares.iter().all(|share| share.cpu_request() > 0 && share.cpus_given() == 2));
        assert!(shares.iter().flat_map(|share| &share.layout).all(|layout| layout.cpus.is_empty()));
        assert_eq!(plan.starts[0].terms.rate, alone.start(own).terms.rate);
    }
}

#[test]
fn one_job_gets_no_more_cpus_than_the_node_has_and_memory_is_not_shared() {
    let mut site = site(1, node().cores(4).memory(8 * GIB));
    assert_eq!(site.fate(shared(5)), "waits: PartitionConfig");

    site.run(shared(1).memory(5 * GIB));

    assert_eq!(site.fate(shared(1).memory(5 * GIB)), "waits: Resources");
}

#[test]
fn jobs_with_cores_of_their_own_never_have_to_share_them() {
    let mut site = site(1, node().cores(4));
    site.partition("loose").unit = AllocationUnit::Memory;
    let own = site.run(job().memory(MIB));
    assert_eq!(site.fate(shared(1)), "waits: Resources");
    site.finish(own);

    site.run(shared(1));

    for job in [job(), job().partition("loose"), shared(1).exclusive()] {
        assert_eq!(site.fate(job.memory(MIB)), "waits: Resources");
    }
}

#[test]
fn idle_cpus_are_used_before_any_is_shared_and_then_the_load_is_even() {
    let mut site = site(2, node().cores(4));
    site.submit(shared(2).array("1-8"));

    let plan = site.plan();

    let nodes: Vec<_> = plan.starts.iter().map(|start| &*start.shares[0].node).collect();
    assert_eq!(nodes, ["n1", "n1", "n2", "n2", "n1", "n2", "n1", "n2"]);
}

#[test]
fn limits_count_shared_cores_in_full() {
    let mut site = site(1, node().cores(4));
    site.account("general").total.amounts.cores = Some(6);
    let array = site.submit(shared(2).array("1-6"));

    assert_eq!(site.plan().started_tasks(array), [1, 2, 3]);
}

#[test]
fn the_checker_allows_sharing_only_as_the_partition_declares_it() {
    let broken = |site: &Site, plan: &Plan| check(&site.snapshot, plan).first().map(|violation| violation.rule);
    let mut site = site(1, node().cores(4));
    site.submit(shared(4).array("1-4"));
    let plan = Plan { bookings: Vec::new(), ..(*site.plan()).clone() };

    let mut crowded = Plan { waiting: Vec::new(), ..plan.clone() };
    crowded.starts.push(Start { task: TaskId { index: 4, ..plan.starts[0].task }, ..plan.starts[0].clone() });
    crowded.starts.iter_mut().for_each(|start| start.shares[0].millicpus = Some(1));
    assert_eq!(broken(&site, &crowded), Some(Rule::Space));
    let mut mixed = plan.clone();
    (mixed.starts[0].shares[0].oversubscribed, mixed.starts[0].shares[0].cpus) = (None, 4);
    assert_eq!(broken(&site, &mixed), Some(Rule::Space));
    site.partition("shared").oversubscribe = None;
    assert_eq!(broken(&site, &plan), Some(Rule::Request));
}
