//! Which nodes a job gets, and what it gets on each.

use crate::*;

fn shares(site: &Site, job: JobBuilder) -> Vec<Share> {
    let (id, plan) = site.trial(job);
    plan.start(id).shares.clone()
}

fn each<T>(site: &Site, job: JobBuilder, part: impl Fn(&Share) -> T) -> Vec<T> {
    shares(site, job).iter().map(part).collect()
}

fn nodes(site: &Site, job: JobBuilder) -> String {
    each(site, job, |share| share.node.to_string()).join(",")
}

#[test]
fn tasks_fill_the_first_nodes_and_leave_one_for_each_of_the_others() {
    let site = Site::with(3, node().cores(4));
    let tasks = |job| each(&site, job, |share| share.tasks);

    assert_eq!(tasks(job().nodes(3).tasks(8)), [4, 3, 1]);
    assert_eq!(tasks(job().nodes(3).tasks(8).exclusive()), [3, 3, 2]);
    assert_eq!(tasks(job().nodes(3).tasks(4)), [2, 1, 1]);
    assert_eq!(tasks(job().nodes(2).tasks(4)), [3, 1]);
    assert_eq!(tasks(job().tasks(6)), [4, 2]);
    assert_eq!(tasks(job().nodes(2).tasks_per_node(3)), [3, 3]);
    assert_eq!(tasks(job().tasks(5).tasks_per_node(2)), [2, 2, 1]);
    assert_eq!(tasks(job().nodes(3).tasks(2)), [1, 1]);
}

#[test]
fn a_task_takes_whole_cores_and_memory_for_each_of_their_threads() {
    let site = Site::with(1, node().topology(2, 16, 4));
    let size = |job: JobBuilder| {
        each(&site, job.memory_as(Memory::PerCpu(MIB)), |it| (it.cores, it.cpus, it.cpus_asked, it.memory_bytes / MIB))
    };

    assert_eq!(size(job()), [(1, 4, 1, 4)]);
    assert_eq!(size(job().cpus(6)), [(2, 8, 6, 8)]);
    assert_eq!(size(job().tasks(4)), [(4, 16, 4, 16)]);
    assert_eq!(site.fate(job().nodes(1).tasks(33)), "waits: PartitionConfig");
}

#[test]
fn memory_for_each_cpu_spreads_tasks_over_more_nodes() {
    let site = Site::with(2, node().cores(8));

    assert_eq!(each(&site, job().tasks(6).memory_as(Memory::PerCpu(16 * GIB)), |share| share.tasks), [4, 2]);
}

#[test]
fn gpus_may_be_counted_by_node_socket_task_or_in_total() {
    let site = Site::with(2, node().topology(2, 4, 1).gpus(4));
    let gpus = |job| each(&site, job, |share| share.gpus);

    assert_eq!(gpus(job()), [0]);
    assert_eq!(gpus(job().nodes(2).gpus(3)), [3, 3]);
    assert_eq!(gpus(job().gpus_as(GpuCount::PerSocket(2))), [4]);
    assert_eq!(gpus(job().tasks(3).gpus_as(GpuCount::PerTask(2))), [4, 2]);
    assert_eq!(gpus(job().nodes(2).gpus_as(GpuCount::Total(5))), [3, 2]);
    assert_eq!(gpus(job().gpus_as(GpuCount::Total(4))), [4]);
    assert_eq!(gpus(job().gpus_as(GpuCount::Total(8))), [4, 4]);
    assert_eq!(each(&site, job().gpus(3).memory_as(Memory::PerGpu(GIB)), |share| share.memory_bytes), [3 * GIB]);
}

#[test]
fn a_gpu_type_matches_the_model_or_one_of_its_words() {
    let mut site = Site::with(1, node().gpus_of(1, "GeForce GTX 1080Ti"));
    site.add_nodes("v", 1, node().gpus(1));

    assert_eq!(nodes(&site, job().gpus_of(1, "1080ti")), "n1");
    assert_eq!(nodes(&site, job().gpus_of(1, "v100")), "v1");
    assert_eq!(nodes(&site, job().gpus_of(1, "tesla-v100-sxm2-16gb")), "v1");
    assert_eq!(site.fate(job().gpus_of(1, "v10")), "waits: BadConstraints");
}

#[test]
fn an_exclusive_job_gets_the_whole_node_but_only_the_memory_that_it_names() {
    let site = Site::with(1, node().topology(2, 4, 2).gpus(2));
    let size = |job: JobBuilder| each(&site, job.exclusive(), |it| (it.cores, it.cpus_asked, it.gpus, it.memory_bytes));

    assert_eq!(size(job()), [(8, 16, 2, 64 * GIB)]);
    assert_eq!(size(job().memory(GIB)), [(8, 16, 2, GIB)]);
}

#[test]
fn nothing_shares_a_node_with_an_exclusive_job_from_any_partition() {
    let mut site = Site::with(1, node().cores(4));
    site.partition("whole").exclusive = true;
    let shared = site.run(job());
    assert_eq!(site.fate(job().partition("whole")), "waits: Resources");

    site.finish(shared);
    site.node("n1").foreign.millicpus = 1000;
    site.run(job().partition("whole").memory(GIB));
    site.node("n1").foreign.millicpus = 0;
    assert_eq!(site.fate(job()), "waits: Resources");
}

#[test]
fn a_node_range_takes_as_many_nodes_as_it_can_get_now() {
    let mut site = Site::with_nodes(5);
    assert_eq!(shares(&site, job().node_range(2, 4)).len(), 4);

    site.run(job().nodes(2));
    assert_eq!(shares(&site, job().node_range(2, 4)).len(), 3);
    assert_eq!(site.fate(job().node_range(4, 5)), "waits: Resources");
}

#[test]
fn jobs_pack_onto_the_fullest_node_that_holds_them() {
    let mut site = Site::with(3, node().cores(8));
    site.run(job().cpus(6).on(&["n2"]));
    site.run(job().cpus(3).on(&["n3"]));

    assert_eq!(nodes(&site, job().cpus(2)), "n2");
    assert_eq!(nodes(&site, job().tasks(3)), "n3");
    assert_eq!(nodes(&site, job().tasks(6)), "n1");
    assert_eq!(nodes(&site, job().nodes(2).tasks(13)), "n1,n3");
}

#[test]
fn jobs_without_gpus_leave_gpu_nodes_alone_while_they_can() {
    let mut site = Site::with(2, node().cores(4));
    site.add_nodes("g", 1, node().cores(8).gpus(1));

    assert_eq!(nodes(&site, job()), "n1");
    assert_eq!(nodes(&site, job().tasks(8)), "n1,n2");
    assert_eq!(nodes(&site, job().cpus(8)), "g1");
}

#[test]
fn a_constraint_selects_nodes_by_feature() {
    let mut site = Site::with(1, node().feature("intel").label("feature.hpcq.io/ib", "false"));
    site.add_nodes("z", 1, node().feature("amd").feature("ib"));

    assert_eq!(nodes(&site, job().constraint("ib&(intel|amd)")), "z1");
    assert_eq!(site.fate(job().constraint("ib&intel")), "waits: BadConstraints");
}

#[test]
fn named_nodes_are_all_taken_and_excluded_ones_never() {
    let mut site = Site::with_nodes(3);
    site.snapshot.nodes.insert("z.example.org".into(), node().named("z.example.org"));

    assert_eq!(nodes(&site, job().on(&["z", "n2"])), "n2,z.example.org");
    assert_eq!(nodes(&site, job().nodes(2).on(&["n3"]).not_on(&["n1"])), "n2,n3");
    assert_eq!(nodes(&site, job().not_on(&["n1", "n2", "z"])), "n3");

    site.run(job().on(&["n2"]).minutes(10));
    let (named, plan) = site.trial(job().on(&["n2"]));
    assert_eq!(plan.reserved_start(named), Some(minutes(10)));
}

#[test]
fn partitions_overlap_on_the_nodes_that_their_selectors_share() {
    let mut site = Site::with_nodes(1);
    site.add_nodes("b", 1, node().label("pool", "b"));
    site.partition("b").selector = pool("b");
    site.partition("rest").selector = Selector(vec![Requirement::DoesNotExist("pool".into())]);

    assert_eq!(nodes(&site, job().partition("b")), "b1");
    assert_eq!(nodes(&site, job().partition("rest")), "n1");
    site.run(job().nodes(2));
    assert_eq!(site.fate(job().partition("b")), "waits: Resources");
}
