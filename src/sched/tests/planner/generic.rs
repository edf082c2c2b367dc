//! Generic resources, parts of GPUs, and what a partition gives every pod.

use crate::*;

const MIC: &str = "intel.com/mic";

fn declare(site: &mut Site, name: &str, change: impl FnOnce(&mut GenericResource)) {
    let mut known = GenericResource { name: name.into(), resource: None, consumed: true, shares_gpu: false };
    change(&mut known);
    site.partition("main").generic_resources.push(known);
}

fn with_shares() -> Site {
    let mut site = Site::with(1, ac922());
    declare(&mut site, "mps", |known| known.shares_gpu = true);
    site
}

#[test]
fn a_device_plugins_resource_is_requested_under_its_own_name_and_consumed() {
    let mut site = Site::with(1, node().cores(8));
    site.add_nodes("phi", 1, node().cores(8).devices(MIC, 3, "phi"));
    declare(&mut site, "mic", |known| known.resource = Some(MIC.into()));
    let [first, second] = [(); 2].map(|()| site.submit(job().gres("mic", 2)));

    let plan = site.plan();

    assert_eq!(plan.nodes(first), ["phi1"]);
    assert_eq!(plan.share(first).extended_resources(&GPU.into()), [(MIC.into(), 2)].into());
    assert_eq!(plan.reserved_start(second), Some(hours(1)));
}

#[test]
fn a_resource_that_is_one_partitions_gpu_and_anothers_generic_resource_is_counted_once() {
    let mut site = Site::with(1, node().cores(8).devices(MIC, 2, "phi"));
    declare(&mut site, "mic", |known| known.resource = Some(MIC.into()));
    site.partition("phi").gpu_resource = MIC.into();
    site.run(job().gres("mic", 1));
    site.run(job().partition("phi").gpus(1));

    assert_eq!(site.fate(job().gres("mic", 1)), "waits: Resources");
    assert_eq!(site.fate(job().partition("phi").gpus(1)), "waits: Resources");
}

#[test]
fn a_count_in_a_label_is_consumed_or_only_has_to_be_there() {
    for (consumed, starts) in [(true, 2), (false, 8)] {
        let mut site = Site::with(1, node().cores(8).label("gres.hpcq.io/bandwidth.lustre", "4G"));
        declare(&mut site, "bandwidth", |known| known.consumed = consumed);
        let id = site.submit(job().gres("bandwidth:lustre", 2 * GIB).array("1-9"));

        let plan = site.plan();

        assert_eq!(plan.started_tasks(id).len(), starts);
        assert!(plan.share(id).extended_resources(&GPU.into()).is_empty());
        assert_eq!(site.fate(job().gres("bandwidth:lustre", 5 * GIB)), "waits: BadConstraints");
        assert_eq!(site.fate(job().gres("bandwidth:nfs", 1)), "waits: BadConstraints");
    }
}

#[test]
fn a_request_without_a_type_takes_any_one_type() {
    let mut site =
        Site::with(1, node().cores(8).label("gres.hpcq.io/disk.hdd", "1").label("gres.hpcq.io/disk.ssd", "1"));
    declare(&mut site, "disk", |_| {});
    site.run(job().gres("disk:hdd", 1));

    let (id, plan) = site.trial(job().gres("disk", 1));

    assert_eq!(plan.share(id).counts, [("disk.ssd".into(), 1)].into());
}

#[test]
fn a_generic_resource_that_the_partition_lacks_is_named() {
    let (id, plan) = with_shares().trial(job().gres("fpga", 1));

    assert_eq!(plan.waits_for(id), Some("BadConstraints"));
    assert!(plan.message(id).contains("partition main has no generic resource fpga (it has mps)"));
}

#[test]
fn shares_fill_one_gpu_before_the_next_and_are_billed_as_their_part() {
    let mut site = with_shares();
    let jobs = [50, 40, 20].map(|shares| site.submit(job().gres("mps", shares)));

    let plan = site.step();

    assert_eq!(jobs.map(|id| plan.ids(id)[2].clone()), ["0", "0", "1"]);
    assert_eq!(plan.share(jobs[0]).extended_resources(&GPU.into()), [("hpcq.io/gpu-0-share".into(), 50)].into());
    assert_eq!(plan.start(jobs[0]).terms.rate, Rate(4000));
    assert_eq!([2, 3].map(|gpus| site.fate(job().gpus(gpus))), ["starts", "waits: Resources"]);
}

#[test]
fn shares_never_come_from_a_gpu_that_is_held_whole_or_from_two() {
    let mut site = with_shares();
    assert_eq!(site.fate(job().gres("mps", 101)), "waits: BadConstraints");
    assert_eq!(site.fate(job().gres("mps", 10).gpus(1)), "waits: BadConstraints");
    site.run(job().gpus(4));

    assert_eq!(site.fate(job().gres("mps", 1)), "waits: Resources");
}

#[test]
fn a_share_counts_as_a_gpu_against_limits() {
    let mut site = with_shares();
    site.account("general").per_user.amounts.gpus = Some(0);

    assert_eq!(site.fate(job().gres("mps", 1)), "refused: AssocGrpGRES");
}

#[test]
fn a_type_may_name_a_vendors_mig_or_shared_resource() {
    let (mig, shared) = ("nvidia.com/mig-1g.5gb", "nvidia.com/gpu.shared");
    let mut site = Site::with(1, node().cores(14).gpus(1).devices(mig, 7, "A100").devices(shared, 4, "A100"));
    let jobs = [job().gpus_of(6, "1g.5gb"), job().gpus_of(4, "shared"), job().gpus(1)].map(|it| site.submit(it));

    let plan = site.step();

    let requests = jobs.map(|id| plan.share(id).extended_resources(&GPU.into()));
    assert_eq!(requests, [(mig, 6), (shared, 4), (GPU, 1)].map(|(name, count)| [(name.into(), count)].into()));
    assert_eq!([1, 2].map(|count| site.fate(job().gpus_of(count, "1g.5gb"))), ["starts", "waits: Resources"]);
}

#[test]
fn a_partitions_pod_resources_need_nodes_that_have_them_and_are_consumed() {
    let mut site = Site::with(1, node().cores(8));
    site.partition("main").pod_resources = [("rdma/hca".into(), 1)].into();
    let (id, plan) = site.trial(job());
    assert!(
        plan.message(id).contains("no node of partition main has 1 of rdma/hca, which the partition gives each pod")
    );
    site.add_nodes("ib", 1, node().cores(8).devices("rdma/hca", 2, ""));
    let id = site.submit(job().array("1-3"));

    let plan = site.plan();

    assert_eq!((plan.nodes(id), plan.started_tasks(id).len()), (vec!["ib1"], 2));
    assert_eq!(plan.share(id).extended_resources(&GPU.into()), [("rdma/hca".into(), 1)].into());
}

#[test]
fn the_holder_of_a_generic_resource_is_the_one_victim() {
    let mut site = Site::with(1, node().cores(8).label("gres.hpcq.io/disk", "1"));
    declare(&mut site, "disk", |_| {});
    site.partition("main").preemption.mode = PreemptMode::Requeue;
    let generic_resources = site.partition("main").generic_resources.clone();
    (site.partition("urgent").priority_tier, site.partition("urgent").generic_resources) = (2, generic_resources);
    let [_, holder] = [job(), job().gres("disk", 1)].map(|it| site.run(it));

    assert_eq!(site.trial(job().partition("urgent").gres("disk", 1)).1.victims(), [holder]);
}

#[test]
fn each_pods_overhead_takes_room_from_jobs_of_every_partition_and_is_not_billed() {
    let mut site = Site::with(1, node().cores(4));
    site.partition("main").overhead = Overhead { millicpus: 600, memory_bytes: 160 << 20 };
    site.partition("plain");
    let [first, second, third] = [(); 3].map(|()| site.submit(job()));
    let plain = site.submit(job().partition("plain"));

    let plan = site.plan();

    assert!(plan.starts(first) && plan.starts(second));
    assert!(!plan.starts(third) && !plan.starts(plain));
    assert_eq!((plan.share(first).cpus, plan.share(first).memory_bytes), (1, 1 << 30));
}

#[test]
fn a_whole_node_is_what_its_pods_overhead_leaves() {
    let mut site = Site::with(1, node().cores(4));
    site.partition("main").overhead = Overhead { millicpus: 250, memory_bytes: 160 << 20 };
    let memory = site.snapshot.nodes["n1"].allocatable.memory_bytes;
    let whole = site.submit(job().exclusive());

    let plan = site.plan();

    assert_eq!((plan.share(whole).cpus, plan.share(whole).memory_bytes), (3, memory - (160 << 20)));
}
