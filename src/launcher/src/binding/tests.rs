use hpcq_types::binding::{CpuBind, GpuBind};
use proptest::prelude::*;

use super::*;
use crate::environment::comma_list;

const AC922_GPUS: [Option<u32>; 4] = [Some(0), Some(0), Some(8), Some(8)];

fn part(all: impl Iterator<Item = Cpu>, allowed: &str) -> Vec<Cpu> {
    let allowed = IndexSet::from_kernel_list(allowed).unwrap();
    let mut cpus: Vec<_> = all.filter(|cpu| allowed.contains(cpu.id)).collect();
    cpus.sort();
    cpus
}

/// 2 sockets of 16 cores of 4 threads, numbered in order, with the NUMA nodes 0 and 8.
fn ac922(allowed: &str) -> Vec<Cpu> {
    part((0..128).map(|id| Cpu { socket: id / 64, numa_node: id / 64 * 8, core: id / 4, id }), allowed)
}

/// 2 sockets of 4 cores of 2 threads. Even CPUs are on the first socket, and a core's threads are 8 apart.
fn interleaved(allowed: &str) -> Vec<Cpu> {
    part((0..16).map(|id| Cpu { socket: id % 2, numa_node: id % 2, core: id % 8, id }), allowed)
}

fn request(tasks: usize, cpus_per_task: usize, cpu_bind: &str) -> Request {
    Request { tasks, cpus_per_task, cpu_bind: cpu_bind.parse::<CpuBind>().unwrap().kind, ..Request::default() }
}

fn spread(request: Request, distribution: &str) -> Request {
    Request { distribution: distribution.parse().unwrap(), ..request }
}

fn ranges(ids: &[u32]) -> String {
    assert!(ids.is_sorted_by(|id, next| id < next), "{ids:?}");
    IndexSet::from_iter(ids.iter().copied()).kernel_list()
}

fn cpus_of(cpus: &[Cpu], request: &Request) -> String {
    bind(cpus, &[], request).unwrap().iter().map(|bound| ranges(&bound.cpus)).collect::<Vec<_>>().join(" ")
}

fn with_gpus(cpus: &[Cpu], request: Request, gpu_bind: &str) -> String {
    let request = Request { gpu_bind: gpu_bind.parse::<GpuBind>().unwrap().kind, ..request };
    let describe = |bound: &Bound| format!("{}/{}", ranges(&bound.cpus), bound.gpus.kernel_list());
    bind(cpus, &AC922_GPUS, &request).unwrap().iter().map(describe).collect::<Vec<_>>().join(" ")
}

#[test]
fn each_unit_widens_a_tasks_threads_within_the_jobs_cpus() {
    for (cpu_bind, on_power, on_x86) in [
        ("threads", "8 64 12", "0 1 2"),
        ("cores", "8-11 64-67 12-15", "0,8 1,9 2,10"),
        ("sockets", "8-15 64-71 8-15", "0,2,8,10 1,9 0,2,8,10"),
        ("ldoms", "8-15 64-71 8-15", "0,2,8,10 1,9 0,2,8,10"),
        ("boards", "8-15,64-71 8-15,64-71 8-15,64-71", "0-2,8-10 0-2,8-10 0-2,8-10"),
        ("none", "8-15,64-71 8-15,64-71 8-15,64-71", "0-2,8-10 0-2,8-10 0-2,8-10"),
        ("rank", "8 9 10", "0 8 2"),
        ("rank_ldom", "8-15 64-71 8-15", "0,2,8,10 1,9 0,2,8,10"),
    ] {
        assert_eq!(cpus_of(&ac922("8-15,64-71"), &request(3, 1, cpu_bind)), on_power, "{cpu_bind}");
        assert_eq!(cpus_of(&interleaved("0-2,8-10"), &request(3, 1, cpu_bind)), on_x86, "{cpu_bind}");
    }
}

#[test]
fn a_socket_may_hold_several_numa_nodes() {
    let cpus = part((0..8).map(|id| Cpu { socket: 0, numa_node: id / 4, core: id, id }), "0-7");
    assert_eq!(cpus_of(&cpus, &request(2, 4, "ldoms")), "0-3 4-7");
    assert_eq!(cpus_of(&cpus, &request(2, 4, "sockets")), "0-7 0-7");
}

#[test]
fn lists_name_the_nodes_ids_or_else_count_the_jobs() {
    for (cpu_bind, expected) in [
        ("map_cpu:64,9", "64 9 64"),
        ("map_cpu:0*2,15", "8 8 71"),
        ("mask_cpu:0xf00,0x30000000000000000", "8-11 64-65 8-11"),
        ("mask_cpu:3,c", "8-9 10-11 8-9"),
        ("map_ldom:8,0", "64-71 8-15 64-71"),
        ("map_ldom:1,0", "64-71 8-15 64-71"),
        ("mask_ldom:0x101,1", "8-15,64-71 8-15 8-15,64-71"),
    ] {
        assert_eq!(cpus_of(&ac922("8-15,64-71"), &request(3, 1, cpu_bind)), expected, "{cpu_bind}");
    }
}

#[test]
fn a_list_that_fits_neither_way_says_what_the_job_has() {
    let error = bind(&ac922("8-15"), &[], &request(2, 1, "map_cpu:8,40")).unwrap_err();
    assert_eq!(error.to_string(), "the binding names CPU 8,40, but here the job has only 8-15");
    let request = Request { gpu_bind: "map_gpu:4".parse::<GpuBind>().unwrap().kind, ..request(1, 1, "quiet") };
    assert!(bind(&[], &AC922_GPUS, &request).unwrap_err().to_string().contains("GPU 4, but here the job has only 0-3"));
}

#[test]
fn by_default_tasks_are_bound_to_the_unit_that_they_fill() {
    for (allowed, tasks, cpus_per_task, expected) in [
        ("0-7", 2, 1, "0-3 4-7"),
        ("0-15", 2, 6, "0-7 8-15"),
        ("0-3", 4, 1, "0 1 2 3"),
        ("0-11", 4, 3, "0-2 3-5 6-8 9-11"),
        ("0-127", 2, 1, "0-63 64-127"),
        ("0-127", 1, 1, "0-127"),
        ("0-15", 3, 1, "0-15 0-15 0-15"),
    ] {
        assert_eq!(cpus_of(&ac922(allowed), &request(tasks, cpus_per_task, "quiet")), expected);
    }
}

#[test]
fn tasks_go_over_sockets_and_cores_in_blocks_or_in_turns() {
    for (distribution, tasks, cpus_per_task, expected) in [
        ("block:block", 4, 4, "0-3 4-7 64-67 68-71"),
        ("block:cyclic", 4, 4, "0-3 64-67 4-7 68-71"),
        ("block", 2, 8, "0-7 64-71"),
        ("block:fcyclic", 2, 8, "0-3,64-67 4-7,68-71"),
        ("block:block:block", 8, 1, "0 1 4 5 64 65 68 69"),
        ("block:block:cyclic", 8, 1, "0 4 1 5 64 68 65 69"),
        ("block:block:fcyclic", 2, 2, "0,4 1,5"),
    ] {
        let request = spread(request(tasks, cpus_per_task, "threads"), distribution);
        assert_eq!(cpus_of(&ac922("0-7,64-71"), &request), expected, "{distribution}");
    }
}

#[test]
fn a_task_is_not_split_over_sockets_while_one_can_hold_it() {
    assert_eq!(cpus_of(&ac922("0-3,64-71"), &request(1, 8, "cores")), "64-71");
}

#[test]
fn limits_on_threads_and_tasks_shape_the_layout() {
    assert_eq!(cpus_of(&limit_threads(&ac922("0-15"), Some(1)), &request(2, 2, "quiet")), "0,4 8,12");
    assert_eq!(cpus_of(&limit_threads(&interleaved("0,2,8,10"), Some(1)), &request(2, 1, "cores")), "0 2");
    let paired = Request { tasks_per_core: Some(2), ..request(4, 1, "quiet") };
    assert_eq!(cpus_of(&ac922("0-7"), &paired), "0-3 0-3 4-7 4-7");
    let two_each = Request { tasks_per_socket: Some(2), ..spread(request(4, 1, "cores"), "block:block") };
    assert_eq!(cpus_of(&ac922("0-127"), &two_each), "0-3 4-7 64-67 68-71");
}

#[test]
fn more_tasks_than_threads_share_them_evenly() {
    assert_eq!(cpus_of(&interleaved("0,8"), &request(4, 1, "threads")), "0 8 0 8");
}

#[test]
fn tasks_run_beside_their_gpus() {
    for (gpu_bind, expected) in [
        ("per_task:1", "0-3/0 4-7/1 64-67/2 68-71/3"),
        ("none", "0-3/0-3 4-7/0-3 64-67/0-3 68-71/0-3"),
        ("closest", "0-3/0-1 4-7/0-1 64-67/2-3 68-71/2-3"),
        ("map_gpu:3,1", "64-67/3 0-3/1 68-71/3 4-7/1"),
        ("mask_gpu:0xc*2,0x3*2", "64-67/2-3 68-71/2-3 0-3/0-1 4-7/0-1"),
        ("single:2", "0-3/0 4-7/0 64-67/1 68-71/1"),
    ] {
        assert_eq!(with_gpus(&ac922("0-7,64-71"), request(4, 1, "quiet"), gpu_bind), expected, "{gpu_bind}");
    }
    assert_eq!(with_gpus(&ac922("0-127"), request(3, 1, "quiet"), "per_task:1"), "0-63/0 0-63/1 64-127/2");
}

#[test]
fn a_task_that_cannot_be_near_its_gpu_displaces_none_that_can() {
    assert_eq!(with_gpus(&ac922("0-3,64-71"), request(3, 1, "cores"), "per_task:1"), "0-3/0 68-71/1 64-67/2");
}

#[test]
fn gpus_are_bound_though_no_cpu_is_known() {
    assert_eq!(with_gpus(&[], request(2, 1, "map_cpu:9"), "per_task:2"), "/0-1 /2-3");
    assert_eq!(with_gpus(&[], request(1, 1, "cores"), "closest"), "/0-3");
}

proptest! {
    #[test]
    fn tasks_stay_within_the_jobs_cpus_and_share_none_while_there_are_enough(
        allowed in proptest::collection::btree_set(0..128_u32, 1..60),
        is_power: bool,
        tasks in 1..20_usize,
        cpus_per_task in 1..9_usize,
        distribution in "block(:(block|cyclic|fcyclic)){0,2}",
        tasks_per_core in proptest::option::of(1..4_u32),
        cpu_bind in "threads|cores|sockets|ldoms|rank|rank_ldom|quiet",
    ) {
        let cpus = if is_power { ac922 } else { interleaved }(&comma_list(allowed));
        prop_assume!(!cpus.is_empty());
        let request = Request { tasks_per_core, ..spread(request(tasks, cpus_per_task, &cpu_bind), &distribution) };
        let bound = bind(&cpus, &AC922_GPUS, &request).unwrap();
        prop_assert!(bound.len() == tasks && bound.iter().all(|task| !task.cpus.is_empty()));
        let used = std::collections::BTreeSet::from_iter(bound.into_iter().flat_map(|task| task.cpus));
        prop_assert!(used.iter().all(|id| cpus.iter().any(|cpu| cpu.id == *id)));
        if cpu_bind == "threads" && tasks * cpus_per_task <= cpus.len() {
            prop_assert_eq!(used.len(), tasks * cpus_per_task);
        }
    }
}
