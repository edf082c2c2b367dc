//! What a job that can never fit is told.

use crate::*;

fn wide() -> Site {
    Site::with(2, node().cores(8).gpus(2).memory(24_316_644 << 10).feature("ib"))
}

#[test]
fn the_resource_is_named_with_the_most_that_there_is() {
    let site = wide();
    let none = "no node that it may use in partition main has more than";

    told(&site, job().cpus(9), &format!("{none} 8 CPUs;"));
    told(&site, job().memory(1024 * GIB), &format!("{none} about 23.2 GiB of memory;"));
    told(&site, job().gpus(3), &format!("{none} 2 GPUs;"));
    told(&site, job().exclusive().memory_as(Memory::PerCpu(4 * GIB)), "about 23.2 GiB of memory;");
    told(&site, job().tasks(17), "the most on 2 nodes that it may use in partition main is 16 CPUs, enough for 16 of");
    told(&site, job().tasks(5).cpus(3), "is 16 CPUs, enough for 4 of its tasks");
    told(&site, job().tasks(9).nodes(1), "the most on 1 node that it may use in partition main is 8 CPUs");
    told(&site, job().gpus_as(GpuCount::Total(5)), "is 4 GPUs;");
    told(&Site::with_nodes(1), job().gpus(1), "no node that it may use in partition main has a GPU");
    told(
        &Site::with(1, node().topology(1, 2, 2)),
        job().tasks_per_node(3),
        "4 CPUs (2 cores, which tasks do not share)",
    );
}

#[test]
fn it_is_told_before_its_turn_unless_it_is_held() {
    let mut site = wide();
    let first = site.submit(job().held());
    let (later, after) = (site.now() + days(1), format!("afterok:{}", first.0));
    let gated = |job: fn() -> JobBuilder| {
        [job().begin(later), job().dependency(&after), job().with(|job| job.blocked = true), job().held()]
    };
    let requests: [fn() -> JobBuilder; 4] =
        [|| job().gpus(3), || job().on(&["absent"]), || job().nodes(3), || job().gpus(2)];
    let ids = requests.map(|request| gated(request).map(|job| site.submit(job)));

    let plan = site.step();

    assert_eq!(
        ids.map(|ids| ids.map(|id| plan.waiting(id).reason.code())),
        [
            ["PartitionConfig", "PartitionConfig", "PartitionConfig", "JobHeldUser"],
            ["ReqNodeNotAvail", "ReqNodeNotAvail", "ReqNodeNotAvail", "JobHeldUser"],
            ["PartitionNodeLimit", "PartitionNodeLimit", "PartitionNodeLimit", "JobHeldUser"],
            ["BeginTime", "Dependency", "JobHeldUser", "JobHeldUser"]
        ]
    );
}

#[test]
fn unequal_nodes_are_described_truly() {
    let mut site = wide();
    site.add_nodes("z", 1, node().cores(32));

    told(
        &site,
        job().cpus(9).nodes(2),
        "fits on only 1 node that it may use in partition main, and the others have at most 8",
    );
    told(&site, job().cpus(9).on(&["n1"]), "node n1, which it names, has 8 CPUs");
    told(&site, job().cpus(9).gpus(1), "enough CPUs, memory and GPUs together");
}

#[test]
fn only_the_part_that_matches_no_node_is_named() {
    let mut site = wide();
    site.add_nodes("z", 1, node().gpus_of(1, "a100"));
    site.reserve("course", Seconds(0), hours(2)).users = names(&["user-a"]);
    site.partition("last").selector = Selector(vec![Requirement::DoesNotExist("feature.hpcq.io/ib".into())]);
    site.snapshot.reservations.values_mut().for_each(|course| course.nodes = Some(names(&["n1"])));

    told(&site, job().constraint("ibb").not_on(&["n1"]), "but no node of partition main meets the constraint ibb;");
    told(&site, job().constraint("ib").gpus_of(1, "h100"), "has GPUs of type h100, only Tesla-V100-SXM2-16GB, a100;");
    told(&site, job().not_on(&["n1", "n2", "z1"]), "but it excludes every node of partition main (n1, n2, z1);");
    told(&site, job().constraint("ib").gpus_of(1, "a100"), "that suits the rest of its request has GPUs of type a100");
    told(&site, job().partition("last").reservation("course"), "no node of partition last is in reservation course;");
}

#[test]
fn a_taint_is_named_with_the_partitions_tolerations() {
    let mut site = Site::with_nodes(1);
    site.node("n1").taints.push(Taint { key: "owner".into(), value: "chem".into(), effect: "NoSchedule".into() });
    told(&site, job(), "taint owner=chem:NoSchedule, which is not among the tolerations of partition main (none)");

    site.partition("main").tolerations.push(Toleration {
        key: Some("owner".into()),
        value: Some("bio".into()),
        effect: None,
    });
    told(&site, job(), "(owner=bio)");
}
