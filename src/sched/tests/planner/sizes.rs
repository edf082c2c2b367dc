//! What a job has on each node, beyond the CPUs of its tasks.

use std::sync::Arc;

use crate::*;

/// The tasks, CPUs and GPUs on each of its nodes.
#[track_caller]
fn laid_out(site: &Site, job: JobBuilder) -> Vec<[u32; 3]> {
    let (id, plan) = site.trial(job);
    plan.start(id).shares.iter().map(|share| [share.tasks, share.cpus, share.gpus]).collect()
}

fn of_types(count: GpuCount, types: &[(&str, u32)]) -> JobBuilder {
    job()
        .gpus_as(count)
        .asking(|it| it.gpu_types = types.iter().map(|(model, count)| ((*model).into(), *count)).collect())
}

#[test]
fn overcommitted_tasks_share_the_cpus_of_one_and_leave_the_rest_to_others() {
    let mut site = Site::with(2, node().cores(4).agent_pins());
    let crowded = || job().tasks(101).cpus(2).asking(|it| it.overcommit = true);
    assert_eq!(laid_out(&site, crowded()), [[101, 2, 0]]);
    assert_eq!(laid_out(&site, crowded().nodes(2)), [[51, 2, 0], [50, 2, 0]]);
    site.run(crowded().nodes(2));
    assert_eq!(laid_out(&site, job().tasks(4)), [[2, 2, 0], [2, 2, 0]]);
}

#[test]
fn every_node_gives_the_fewest_cpus_asked_for_and_memory_for_them() {
    let site = Site::with(2, node().cores(8));
    let roomy = || job().nodes(2).tasks(7).memory_as(Memory::PerCpu(GIB)).asking(|it| it.min_cpus = Some(4));
    assert_eq!(laid_out(&site, roomy()), [[4, 4, 0], [3, 4, 0]]);
    let (id, plan) = site.trial(roomy());
    assert_eq!(plan.start(id).shares[1].memory_bytes, 4 * GIB);
    told(&site, job().asking(|it| it.min_cpus = Some(9)), "more than 8 CPUs");
}

#[test]
fn cpus_and_tasks_follow_each_nodes_part_of_a_total_of_gpus() {
    let site = Site::with(2, node().cores(16).gpus(4));
    let six = || job().gpus_as(GpuCount::Total(6));
    assert_eq!(laid_out(&site, six().asking(|it| it.cpus_per_gpu = Some(3))), [[1, 12, 4], [1, 6, 2]]);
    assert_eq!(laid_out(&site, six().asking(|it| it.cpus_per_gpu = Some(5))), [[1, 15, 3], [1, 15, 3]]);
    assert_eq!(laid_out(&site, six().tasks(12).asking(|it| it.tasks_per_gpu = Some(2))), [[8, 8, 4], [4, 4, 2]]);
}

#[test]
fn a_spread_job_takes_every_free_node_and_loads_them_evenly() {
    let site = Site::with(3, node().cores(8));
    assert_eq!(
        laid_out(&site, job().tasks(7).asking(|it| it.rules.spread_job = true)),
        [[3, 3, 0], [2, 2, 0], [2, 2, 0]]
    );
}

#[test]
fn tasks_with_a_limit_for_each_node_are_dealt_evenly() {
    let site = Site::with(2, node().cores(8));
    assert_eq!(laid_out(&site, job().tasks(6).tasks_per_node(4)), [[3, 3, 0], [3, 3, 0]]);
}

#[test]
fn nodes_of_the_lowest_weight_are_filled_first() {
    let mut site = Site::with_nodes(0);
    site.add_nodes("a", 1, node().cores(8).label(WEIGHT_LABEL, "2"));
    site.add_nodes("b", 1, node().cores(8));
    assert_eq!(laid_out(&site, job().tasks(10)), [[2, 2, 0], [8, 8, 0]]);
}

#[test]
fn an_arbitrary_distribution_puts_each_task_where_the_list_says() {
    let site = Site::with(3, node().cores(4));
    let names: Vec<_> = site.snapshot.nodes.keys().cloned().collect();
    let list = HostList::parse(&[2, 0, 2, 2].map(|at| &*names[at]).join(",")).unwrap();
    let listed = job().tasks(4).asking(|it| (it.required_nodes, it.rules.task_nodes) = (list.clone(), list));
    assert_eq!(laid_out(&site, listed), [[1, 1, 0], [3, 3, 0]]);
}

#[test]
fn specialized_cores_are_left_unused_and_no_other_job_gets_them() {
    let mut site = Site::with(1, node().topology(1, 8, 2).agent_pins());
    let leaving = |kept| job().exclusive().asking(|it| it.specialized = Some(kept));
    assert_eq!(laid_out(&site, leaving(Specialized::Cores(2))), [[1, 12, 0]]);
    assert_eq!(laid_out(&site, leaving(Specialized::Threads(1))), [[1, 14, 0]]);
    site.run(leaving(Specialized::Cores(2)));
    let (id, plan) = site.trial(job());
    assert!(!plan.starts(id));
}

#[test]
fn scratch_space_is_not_given_out_twice() {
    let disk = |node: &mut Node| (node.allocatable.tmp_bytes, node.foreign.tmp_bytes) = (100 * GIB, 10 * GIB);
    let mut site = Site::with(1, node().cores(4).with(disk));
    let scratch = |gibibytes: u64| job().minutes(10).asking(|it| it.tmp = Some(gibibytes * GIB));
    site.run(scratch(50));
    let (large, small) = (site.submit(scratch(41)), site.submit(scratch(40)));
    let plan = site.plan();
    assert!(plan.starts(small) && plan.reserved_start(large).is_some());
    assert_eq!(plan.share(small).tmp_bytes, 40 * GIB);
    told(&site, scratch(101), "of scratch space (the most is 100");
}

#[test]
fn a_job_gets_its_count_of_each_type_of_gpu() {
    let mut site = Site::with(1, node().topology(2, 4, 1).agent_pins().exact_gpus(&["A100", "A100", "V100", "V100"]));
    let mixed = || of_types(GpuCount::PerNode(3), &[("a100", 1), ("v100", 2)]);
    let (id, plan) = site.trial(mixed());
    assert_eq!(plan.ids(id)[2], "0,2-3");
    assert_eq!(laid_out(&site, of_types(GpuCount::PerTask(2), &[("a100", 1), ("v100", 1)]).tasks(2)), [[2, 2, 4]]);
    told(&site, of_types(GpuCount::Total(2), &[("a100", 1), ("k80", 1)]), "GPUs of each of a100");
    site.run(job().gpus_of(1, "v100"));
    let (id, plan) = site.trial(mixed());
    assert!(plan.reserved_start(id).is_some());
}

#[test]
fn the_checker_finds_each_of_these_rules_broken() {
    let mut site = Site::with(4, node().topology(1, 4, 1).agent_pins().exact_gpus(&["A100", "A100", "V100"]));
    let names: Vec<_> = site.snapshot.nodes.keys().cloned().collect();
    site.settings().topology_labels = vec!["rack".into()];
    site.node(&names[2]).labels.extend([("rack".into(), "b".into()), ("feature.hpcq.io/b".into(), "true".into())]);
    let id = site.submit(job().nodes(2).tasks(4).gpus_of(2, "a100").on(&[&names[0], &names[2]]));
    let plan = site.plan();
    let changes: [fn(&mut Request); 13] = [
        |it| it.min_cpus = Some(2),
        |it| it.cpus_per_gpu = Some(1),
        |it| it.tasks_per_gpu = Some(1),
        |it| it.tmp = Some(1),
        |it| it.specialized = Some(Specialized::Cores(1)),
        |it| it.gpu_types = vec![("a100".into(), 1), ("v100".into(), 1)],
        |it| it.isolation = Some(Isolation::User),
        |it| it.constraint = Some("b*2".parse().unwrap()),
        |it| it.rules.batch = Some("b".parse().unwrap()),
        |it| it.rules.contiguous = true,
        |it| it.rules.counts = [1, 3].into(),
        |it| it.rules.task_nodes = it.required_nodes.clone(),
        |it| it.rules.segments = Some(Segments { size: Some(2), spread: false, consolidate: false }),
    ];
    for (number, change) in changes.into_iter().enumerate() {
        let mut snapshot = site.snapshot.clone();
        change(Arc::make_mut(&mut Arc::make_mut(snapshot.jobs.get_mut(&id).unwrap()).request));
        assert_ne!(check(&snapshot, &plan), [], "change {number}");
    }
}
