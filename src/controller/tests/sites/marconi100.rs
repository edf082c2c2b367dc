//! Marconi100's nodes, partitions and QOSes. `user-a` and `user-b` charge chem, `user-c` climate and `user-d` plasma.

use hpcq_sched::testing::{JobBuilder, Site};

use crate::{assert_longest, job, load, start};

pub fn site() -> Site {
    load("marconi100")
}

pub fn prod(user: &str, fields: &str) -> JobBuilder {
    job(user, &format!("partition: m100_usr_prod, {fields}"))
}

fn fua(fields: &str) -> JobBuilder {
    job("user-d", &format!("partition: m100_fua_prod, {fields}"))
}

/// Opens chem to more users, so that a limit on all of them is met before any user's own.
fn more_users(site: &mut Site, count: u32) -> Vec<String> {
    let users: Vec<_> = (1..=count).map(|number| format!("user-{number}")).collect();
    site.account("chem").users.extend(users.iter().map(|user| user.as_str().into()));
    users
}

#[test]
fn there_are_980_nodes_of_32_cores_with_two_gpus_on_each_socket() {
    let nodes = site().snapshot.nodes;
    assert_eq!(nodes.len(), 980);
    for node in nodes.values() {
        assert_eq!((node.topology.cores.len(), node.allocatable.millicpus), (32, 128_000));
        assert_eq!(node.allocatable.memory_bytes, 246_000 << 20);
        assert_eq!(node.topology.gpus.iter().filter_map(|gpu| gpu.numa_node).collect::<Vec<_>>(), [0, 0, 1, 1]);
    }
}

#[test]
fn nodes_are_shared_with_one_task_to_a_core() {
    let mut site = site();
    let share = start(&site, prod("user-a", "tasks: 4")).shares.remove(0);
    assert_eq!((share.cores, share.cpus, share.memory_bytes), (4, 16, (4 * 7600) << 20));
    site.run(prod("user-a", "tasks: 16, nodes: 1, nodeList: r01n01"));
    site.run(prod("user-c", "tasks: 16, nodes: 1, nodeList: r01n01"));
    assert_eq!(site.fate(prod("user-b", "nodeList: r01n01")), "waits: Resources");
}

#[test]
fn a_job_goes_to_the_serial_partition_by_default_which_has_two_nodes_of_its_own() {
    let site = site();
    assert_eq!(&*start(&site, job("user-a", "")).terms.partition, "m100-all-serial");
    for node in ["r45n19", "r45n20"] {
        assert_eq!(site.fate(job("user-a", &format!("nodeList: {node}"))), "starts");
        assert_eq!(site.fate(prod("user-a", &format!("nodeList: {node}"))), "waits: ReqNodeNotAvail");
    }
    assert_eq!(hpcq_sched::partition_size(&site.snapshot, &site.snapshot.partitions["m100-all-serial"]).nodes, 2);
}

#[test]
fn a_serial_job_has_one_core_one_task_one_gpu_7600_megabytes_and_four_hours() {
    let site = site();
    let largest = "cpusPerTask: 4, gpus: {total: 1}, memory: 7600M";
    assert_longest(&site, "user-a", largest, 4, "PartitionTimeLimit");
    assert_eq!(site.fate(job("user-a", "cpusPerTask: 5, memory: 1G")), "refused: PartitionConfig");
    assert_eq!(site.fate(job("user-a", "tasks: 2, memory: 1G")), "refused: PartitionConfig");
    assert_eq!(site.fate(job("user-a", "gpus: {total: 2}")), "refused: PartitionConfig");
    assert_eq!(site.fate(job("user-a", "memory: 7601M")), "refused: MaxMemPerLimit");
}

#[test]
fn a_user_holds_four_cores_and_one_gpu_in_the_serial_partition() {
    let mut site = site();
    site.run(job("user-a", "gpus: {total: 1}"));
    assert_eq!(site.fate(job("user-a", "gpus: {total: 1}")), "waits: QOSMaxGRESPerUser");
    for _ in 0..3 {
        site.run(job("user-a", ""));
    }
    assert_eq!(site.fate(job("user-a", "")), "waits: QOSMaxCpuPerUserLimit");
    assert_eq!(site.fate(job("user-b", "gpus: {total: 1}")), "starts");
}

#[test]
fn a_debug_job_has_two_nodes_and_two_hours() {
    let site = site();
    for fields in ["partition: m100_usr_prod, qos: m100_qos_dbg", "partition: m100_fua_prod, qos: m100_qos_fuadbg"] {
        assert_longest(&site, "user-d", &format!("nodes: 2, {fields}"), 2, "QOSMaxWallDurationPerJobLimit");
        assert_eq!(site.fate(job("user-d", &format!("nodes: 3, {fields}"))), "refused: QOSMaxNodePerJobLimit");
    }
}

#[test]
fn a_users_debug_jobs_hold_two_nodes_with_their_64_cores_and_8_gpus() {
    let mut site = site();
    site.run(prod("user-a", "qos: m100_qos_dbg, nodes: 2, tasksPerNode: 32, cpusPerTask: 4, gpus: {perNode: 4}"));
    assert!(site.fate(prod("user-a", "qos: m100_qos_dbg")).starts_with("waits: QOSMax"));
    assert_eq!(site.fate(prod("user-a", "")), "starts");
    site.run(prod("user-b", "qos: m100_qos_dbg, nodeList: 'r02n[01-02]'"));
    assert_eq!(site.fate(prod("user-b", "qos: m100_qos_dbg, nodeList: r02n03")), "waits: QOSMaxNodePerUserLimit");
    assert_eq!(site.fate(prod("user-b", "qos: m100_qos_dbg")), "starts", "it fits on a node that the user has");
}

#[test]
fn debug_jobs_together_hold_twelve_nodes() {
    let mut site = site();
    for user in more_users(&mut site, 6) {
        site.run(prod(&user, "qos: m100_qos_dbg, nodes: 2, exclusive: true"));
    }
    assert_eq!(site.fate(prod("user-a", "qos: m100_qos_dbg")), "waits: QOSGrpNodeLimit");
}

#[test]
fn a_normal_job_has_16_nodes_and_a_day() {
    let site = site();
    for partition in ["m100_usr_prod", "m100_fua_prod"] {
        assert_longest(&site, "user-d", &format!("partition: {partition}, nodes: 16"), 24, "PartitionTimeLimit");
        assert_eq!(
            site.fate(job("user-d", &format!("partition: {partition}, nodes: 17"))),
            "refused: QOSMaxNodePerJobLimit"
        );
    }
    assert_eq!(site.fate(prod("user-a", "qos: normal")), "starts");
}

#[test]
fn a_user_runs_ten_normal_jobs() {
    let mut site = site();
    let array = site.submit(prod("user-a", "array: 1-11"));
    let plan = site.plan();
    assert_eq!((plan.started_tasks(array).len(), plan.waits_for(array)), (10, Some("QOSMaxJobsPerUserLimit")));
}

#[test]
fn normal_jobs_together_hold_880_nodes_and_leave_room_for_debug_jobs() {
    let mut site = site();
    for user in more_users(&mut site, 11) {
        site.submit(prod(&user, "array: 1-5, nodes: 16, exclusive: true"));
    }
    assert_eq!(site.step().starts.len(), 55);
    assert_eq!(site.fate(prod("user-a", "")), "waits: QOSGrpNodeLimit");
    assert_eq!(site.fate(prod("user-a", "qos: m100_qos_dbg, nodes: 2")), "starts");
}

#[test]
fn a_big_production_job_has_17_to_256_nodes_and_a_day() {
    let site = site();
    assert_longest(
        &site,
        "user-c",
        "partition: m100_usr_prod, qos: m100_qos_bprod, nodes: 256",
        24,
        "PartitionTimeLimit",
    );
    assert_eq!(site.fate(prod("user-c", "qos: m100_qos_bprod, nodes: 16")), "refused: QOSMinNode");
    assert_eq!(site.fate(prod("user-c", "qos: m100_qos_bprod, nodes: 17")), "starts");
    assert_eq!(site.fate(prod("user-c", "qos: m100_qos_bprod, nodes: 257")), "refused: PartitionNodeLimit");
}

#[test]
fn big_production_jobs_hold_256_nodes_for_a_user_and_in_all() {
    let big = |user, nodes| prod(user, &format!("qos: m100_qos_bprod, exclusive: true, nodes: {nodes}"));
    let mut site = site();
    site.run(big("user-c", 230));
    assert_eq!(site.fate(big("user-c", 26)), "starts");
    assert_eq!(site.fate(big("user-c", 27)), "waits: QOSMaxNodePerUserLimit");
    assert_eq!(site.fate(big("user-a", 27)), "waits: QOSGrpNodeLimit");
}

#[test]
fn only_eurofusion_accounts_use_the_fua_partition() {
    let site = site();
    assert_eq!(site.fate(fua("")), "starts");
    assert_eq!(site.fate(job("user-a", "partition: m100_fua_prod")), "refused: AccountNotAllowed");
}

#[test]
fn the_fua_partition_gives_68_nodes_to_normal_jobs_and_12_to_debug_jobs() {
    let mut site = site();
    let normal = site.submit(fua("array: 1-18, nodes: 4, exclusive: true"));
    let plan = site.step();
    assert_eq!((plan.started_tasks(normal).len(), plan.waits_for(normal)), (17, Some("QOSGrpNodeLimit")));

    for mut site in [site, self::site()] {
        let debug = site.submit(fua("array: 1-7, qos: m100_qos_fuadbg, nodes: 2, exclusive: true"));
        assert_eq!(site.plan().started_tasks(debug).len(), 6);
    }
}

#[test]
fn a_qos_serves_only_its_own_partition() {
    let site = site();
    assert_eq!(site.fate(prod("user-d", "qos: m100_qos_fuadbg")), "refused: QOSNotAllowed");
    assert_eq!(site.fate(fua("qos: m100_qos_dbg")), "refused: QOSNotAllowed");
    assert_eq!(site.fate(job("user-a", "qos: m100_qos_dbg")), "refused: QOSNotAllowed");
}

#[test]
fn the_special_qos_lifts_size_and_time_for_granted_accounts() {
    let site = site();
    assert_eq!(site.fate(prod("user-c", "qos: qos_special, nodes: 500, time: 3d")), "starts");
    assert_eq!(site.fate(prod("user-a", "qos: qos_special")), "refused: InvalidQOS");
}

#[test]
fn the_low_priority_qos_gives_granted_accounts_16_nodes_and_a_day() {
    let site = site();
    assert_longest(&site, "user-a", "partition: m100_usr_prod, qos: qos_lowprio, nodes: 16", 24, "PartitionTimeLimit");
    assert_eq!(site.fate(prod("user-a", "qos: qos_lowprio, nodes: 17")), "refused: QOSMaxNodePerJobLimit");
    assert_eq!(site.fate(prod("user-c", "qos: qos_lowprio")), "refused: InvalidQOS");
}

#[test]
fn jobs_queue_by_the_priorities_85_45_40_and_0() {
    let mut site = site();
    let jobs = [
        (prod("user-a", "qos: qos_lowprio"), 0),
        (job("user-a", ""), 40),
        (prod("user-a", ""), 40),
        (fua(""), 40),
        (prod("user-c", "qos: qos_special"), 40),
        (prod("user-a", "qos: m100_qos_dbg"), 45),
        (fua("qos: m100_qos_fuadbg"), 45),
        (prod("user-a", "qos: m100_qos_bprod, nodes: 17"), 85),
    ];
    let mut jobs = jobs.map(|(job, priority)| (site.submit(job), priority));
    site.snapshot.partitions.values_mut().for_each(|partition| partition.state = hpcq_types::PartitionState::Down);

    let plan = site.plan();

    jobs.sort_by_key(|(_, priority)| std::cmp::Reverse(*priority));
    assert_eq!(plan.queue(), jobs.map(|(id, _)| id));
    for (id, priority) in jobs {
        assert_eq!(plan.waiting(id).priority.qos, site.snapshot.settings.weights.qos * priority / 85);
    }
}
