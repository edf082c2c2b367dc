//! Limits of partitions, QOSes and accounts.

use crate::*;

type Setting = fn(&mut Site);

/// The fate of the last of `count` equal jobs on an idle cluster.
fn last_of(count: u32, request: &JobBuilder, setting: Setting) -> String {
    let mut site = Site::with(3, node().cores(16).gpus(4));
    site.qos("q");
    site.partition("main").defaults.qos = Some("q".into());
    setting(&mut site);
    for _ in 1..count {
        site.submit(request.clone());
    }
    site.fate(request.clone())
}

#[test]
fn a_job_that_breaks_a_limit_on_its_own_is_refused() {
    let cases: Vec<(Setting, _, _)> = vec![
        (|it| it.qos("q").job_limits.max_time = Some(hours(1)), job().minutes(61), "QOSMaxWallDurationPerJobLimit"),
        (|it| it.qos("q").job_limits.maximum.cpus = Some(4), job().tasks(5), "QOSMaxCpuPerJobLimit"),
        (|it| it.qos("q").job_limits.maximum.cores = Some(4), job().exclusive(), "QOSMaxCpuPerJobLimit"),
        (|it| it.qos("q").job_limits.maximum.tasks = Some(1), job().tasks(2), "QOSMaxCpuPerJobLimit"),
        (|it| it.qos("q").job_limits.maximum.nodes = Some(2), job().nodes(3), "QOSMaxNodePerJobLimit"),
        (|it| it.qos("q").job_limits.maximum.nodes = Some(2), job().tasks(33), "QOSMaxNodePerJobLimit"),
        (|it| it.qos("q").job_limits.maximum.gpus = Some(1), job().gpus(2), "QOSMaxGRESPerJob"),
        (|it| it.qos("q").job_limits.maximum.memory_bytes = Some(GIB), job().memory(GIB + 1), "QOSMaxMemoryPerJob"),
        (|it| it.qos("q").job_limits.minimum.nodes = Some(2), job().nodes(1), "QOSMinNode"),
        (|it| it.qos("q").job_limits.minimum.gpus = Some(1), job(), "QOSMinGRES"),
        (|it| it.qos("q").per_user.amounts.cpus = Some(4), job().tasks(5), "QOSMaxCpuPerUserLimit"),
        (|it| it.qos("q").total.amounts.cpus = Some(4), job().tasks(5), "QOSGrpCpuLimit"),
        (|it| it.qos("q").per_user.submitted_jobs = Some(2), job().array("1-3"), "QOSMaxSubmitJobPerUserLimit"),
        (
            |it| it.account("general").job_limits.max_time = Some(hours(1)),
            job().hours(2),
            "AssocMaxWallDurationPerJobLimit",
        ),
        (|it| it.account("general").job_limits.maximum.cpus = Some(4), job().tasks(5), "AssocMaxCpuPerJobLimit"),
        (|it| it.account("general").job_limits.minimum.cpus = Some(4), job(), "AssocMinPerJob"),
        (|it| it.partition("main").job_limits.max_time = Some(minutes(30)), job().minutes(31), "PartitionTimeLimit"),
        (|it| it.partition("main").job_limits.maximum.nodes = Some(2), job().nodes(9), "PartitionNodeLimit"),
        (|it| it.partition("main").job_limits.minimum.nodes = Some(2), job().nodes(1), "PartitionNodeLimit"),
        (|it| it.partition("main").job_limits.minimum.gpus = Some(1), job(), "PartitionConfig"),
        (
            |it| it.partition("main").job_limits.maximum.memory_bytes = Some(GIB),
            job().memory(2 * GIB),
            "MaxMemPerLimit",
        ),
    ];
    for (setting, request, code) in cases {
        assert_eq!(last_of(1, &request, setting), format!("refused: {code}"));
    }
}

#[test]
fn the_second_of_two_jobs_waits_or_is_refused_where_they_share_a_limit() {
    let cases: Vec<(Setting, _, _)> = vec![
        (|it| it.qos("q").per_user.amounts.cpus = Some(4), job().tasks(3), "waits: QOSMaxCpuPerUserLimit"),
        (|it| it.qos("q").per_user.amounts.nodes = Some(1), job().exclusive(), "waits: QOSMaxNodePerUserLimit"),
        (|it| it.qos("q").per_user.amounts.gpus = Some(1), job().gpus(1), "waits: QOSMaxGRESPerUser"),
        (|it| it.qos("q").per_user.amounts.memory_bytes = Some(GIB), job(), "waits: QOSMaxMemoryPerUser"),
        (|it| it.qos("q").per_user.running_jobs = Some(1), job(), "waits: QOSMaxJobsPerUserLimit"),
        (|it| it.qos("q").per_user.submitted_jobs = Some(1), job(), "refused: QOSMaxSubmitJobPerUserLimit"),
        (|it| it.qos("q").per_account.amounts.cpus = Some(4), job().tasks(3), "waits: MaxCpuPerAccount"),
        (|it| it.qos("q").per_account.running_jobs = Some(1), job(), "waits: MaxJobsPerAccount"),
        (|it| it.qos("q").per_account.submitted_jobs = Some(1), job(), "refused: MaxSubmitJobsPerAccount"),
        (|it| it.qos("q").total.amounts.gpus = Some(1), job().gpus(1), "waits: QOSGrpGRES"),
        (|it| it.qos("q").total.running_jobs = Some(1), job(), "waits: QOSGrpJobsLimit"),
        (|it| it.qos("q").total.submitted_jobs = Some(1), job(), "refused: QOSGrpSubmitJobsLimit"),
        (|it| it.account("general").per_user.running_jobs = Some(1), job(), "waits: AssocMaxJobsLimit"),
        (|it| it.account("general").per_user.submitted_jobs = Some(1), job(), "refused: AssocMaxSubmitJobLimit"),
        (|it| it.account("general").total.running_jobs = Some(1), job(), "waits: AssocGrpJobsLimit"),
        (|it| it.account("general").total.submitted_jobs = Some(1), job(), "refused: AssocGrpSubmitJobsLimit"),
        (|it| it.account("general").total.amounts.cpus = Some(4), job().tasks(3), "waits: AssocGrpCpuLimit"),
        (|it| it.account("general").total.amounts.gpus = Some(1), job().gpus(1), "waits: AssocGrpGRES"),
    ];
    for (setting, request, fate) in cases {
        assert_eq!(last_of(1, &request, setting), "starts", "{fate}");
        assert_eq!(last_of(2, &request, setting), fate);
    }
}

#[test]
fn a_limit_of_two_running_jobs_holds_in_one_cycle_and_while_the_qos_is_absent() {
    let mut site = Site::with_nodes(10);
    site.qos("q").per_user.running_jobs = Some(2);
    let jobs: Vec<_> = (0..10).map(|_| site.submit(job().qos("q"))).collect();

    let plan = site.step();
    assert_eq!(plan.started_jobs(), jobs[..2]);
    assert!(plan.bookings.is_empty());

    let qoses = std::mem::take(&mut site.snapshot.qoses);
    assert!(site.step().starts.is_empty());
    site.snapshot.qoses = qoses;
    assert!(site.step().starts.is_empty());
    site.finish(jobs[0]);
    assert_eq!(site.step().started_jobs(), [jobs[2]]);
    assert_eq!(site.fate(job().qos("q").user("user-b")), "starts");
}

#[test]
fn a_stopping_attempt_counts_against_limits_and_an_ended_one_does_not() {
    let mut site = Site::with_nodes(2);
    site.account("general").total.running_jobs = Some(1);
    let first = site.run(job());

    site.attempt(first).phase = Phase::Stopping { gone_by: site.now(), preemptor: None };
    assert_eq!(site.fate(job()), "waits: AssocGrpJobsLimit");
    site.attempt(first).phase = Phase::Ended;
    assert_eq!(site.fate(job()), "starts");
}

#[test]
fn running_jobs_count_as_submitted_and_finished_or_refused_ones_do_not() {
    let mut site = Site::with_nodes(2);
    site.account("general").per_user.submitted_jobs = Some(2);
    let first = site.run(job());
    let [array, single, extra] = [job().array("0-1"), job().held(), job()].map(|job| site.submit(job));

    let plan = site.step();
    assert_eq!(plan.accepted, [single]);
    assert_eq!(plan.rejected.keys().copied().collect::<Vec<_>>(), [array, extra]);

    site.finish(first);
    assert_eq!(site.fate(job()), "starts");
}

#[test]
fn lowering_a_limit_makes_a_waiting_job_wait_and_raising_it_starts_the_job() {
    let mut site = Site::with_nodes(2);
    let running = site.run(job().nodes(2));
    let waiting = site.submit(job().nodes(2));
    site.step();

    site.partition("main").job_limits.maximum.nodes = Some(1);
    let plan = site.step();
    assert_eq!(plan.waits_for(waiting), Some("PartitionNodeLimit"));
    assert!(plan.rejected.is_empty() && plan.preemptions.is_empty() && plan.bookings.is_empty());

    site.finish(running);
    site.partition("main").job_limits.maximum.nodes = None;
    assert!(site.step().starts(waiting));
}

#[test]
fn a_qos_lifts_the_partitions_time_and_size_each_on_its_own() {
    let mut site = Site::with_nodes(3);
    site.partition("main").job_limits.max_time = Some(hours(1));
    site.partition("main").job_limits.maximum.nodes = Some(2);
    site.qos("long").lifts_partition_time = true;
    site.qos("wide").lifts_partition_size = true;

    assert_eq!(site.fate(job().qos("long").hours(9)), "starts");
    assert_eq!(site.fate(job().qos("long").nodes(3)), "refused: PartitionNodeLimit");
    assert_eq!(site.fate(job().qos("wide").nodes(3)), "starts");
    assert_eq!(site.fate(job().qos("wide").hours(9)), "refused: PartitionTimeLimit");
}

#[test]
fn a_members_own_limits_replace_only_those_that_they_set() {
    let mut site = Site::with(1, node().cores(8).gpus(1));
    let account = site.account("general");
    account.per_user.amounts = Amounts { cpus: Some(2), gpus: Some(0), ..Amounts::default() };
    account.job_limits.max_time = Some(hours(1));
    let member = account.members.entry("user-b".into()).or_default();
    (member.per_user.amounts.gpus, member.job_limits.max_time) = (Some(1), Some(hours(2)));

    assert_eq!(site.fate(job().gpus(1)), "refused: AssocGrpGRES");
    assert_eq!(site.fate(job().user("user-b").gpus(1).hours(2)), "starts");
    assert_eq!(site.fate(job().user("user-b").cpus(3)), "refused: AssocGrpCpuLimit");
}

#[test]
fn a_cpu_limit_counts_the_threads_asked_for_and_a_core_limit_the_cores_held() {
    let mut site = Site::with(1, node().topology(1, 8, 4));
    site.qos("threads").job_limits.maximum.cpus = Some(2);
    site.qos("cores").job_limits.maximum.cores = Some(1);

    assert_eq!(site.fate(job().qos("threads").tasks(2)), "starts");
    assert_eq!(site.fate(job().qos("cores").cpus(4)), "starts");
    assert_eq!(site.fate(job().qos("cores").cpus(5)), "refused: QOSMaxCpuPerJobLimit");
}

#[test]
fn a_qos_at_its_node_limit_fills_the_nodes_that_it_holds() {
    let mut site = Site::with(2, node().cores(4));
    site.qos("q").total.amounts.nodes = Some(1);
    site.run(job().cpus(2).on(&["n1"]));
    site.run(job().qos("q").on(&["n2"]));

    let (second, plan) = site.trial(job().qos("q").cpus(2));
    assert_eq!(plan.nodes(second), ["n2"]);

    site.run(job().qos("q").cpus(3));
    assert_eq!(site.fate(job().qos("q")), "waits: QOSGrpNodeLimit");
}

#[test]
fn a_node_range_stays_inside_the_limits() {
    let mut site = Site::with_nodes(9);
    site.qos("job").job_limits.maximum.nodes = Some(3);
    site.qos("user").per_user.amounts.cores = Some(5);
    site.qos("large").job_limits.minimum.nodes = Some(8);
    site.run(job().qos("user").nodes(2));
    let width = |qos| {
        let (id, plan) = site.trial(job().qos(qos).node_range(2, 9));
        plan.nodes(id).len()
    };

    assert_eq!((width("job"), width("user")), (3, 3));
    assert_eq!(site.fate(job().qos("large").node_range(2, 9)), "waits: Resources");
}

#[test]
fn a_job_that_names_no_size_gets_the_partitions_smallest() {
    let mut site = Site::with_nodes(3);
    site.partition("main").job_limits.minimum.nodes = Some(2);

    let (id, plan) = site.trial(job());

    assert_eq!(plan.nodes(id).len(), 2);
}

#[test]
fn an_exclusive_job_is_given_a_node_that_keeps_it_within_its_limit() {
    let mut site = Site::with(1, node().cores(64));
    site.add_nodes("small", 1, node().cores(8).gpus(1));
    site.qos("q").job_limits.maximum.cores = Some(8);

    let first = site.run(job().qos("q").exclusive().minutes(10));
    assert_eq!(&*site.attempt(first).shares[0].node, "small1");

    let (second, plan) = site.trial(job().qos("q").exclusive());
    assert_eq!(plan.reserved_start(second), Some(minutes(10)));
}
