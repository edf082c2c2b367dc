//! Each user's defaults, their terms in one partition, a partition's QOS, and access by Unix group.

use crate::*;

fn member<'s>(site: &'s mut Site, account: &str) -> &'s mut Member {
    site.account(account).members.entry("user-a".into()).or_default()
}

/// The account and the QOS with which a job would start.
#[track_caller]
fn given(site: &Site, job: JobBuilder) -> String {
    let (id, plan) = site.trial(job);
    let terms = &plan.start(id).terms;
    format!("{} {}", terms.account, terms.qos.as_deref().unwrap_or("none"))
}

#[test]
fn a_users_own_default_account_comes_first_wherever_it_is_open() {
    let mut site = Site::with_nodes(1);
    member(&mut site, "physics").default = true;
    site.partition("other").access.accounts = Some(names(&["general"]));

    assert_eq!(given(&site, job()), "physics none");
    assert_eq!(given(&site, job().user("user-b")), "general none");
    assert_eq!(given(&site, job().partition("other")), "general none");
}

#[test]
fn the_default_qos_is_that_of_the_nearest_level_that_the_partition_allows() {
    let mut site = Site::with_nodes(1);
    for name in ["usual", "above", "own", "here"] {
        site.qos(name);
    }
    site.partition("main").defaults.qos = Some("usual".into());
    assert_eq!(given(&site, job()), "general usual");

    site.account("general").parent = Some("root".into());
    site.account("root").default_qos = Some("above".into());
    assert_eq!(given(&site, job()), "general above");

    member(&mut site, "general").default_qos = Some("own".into());
    assert_eq!([given(&site, job()), given(&site, job().user("user-b"))], ["general own", "general above"]);

    let here = PartitionTerms { partition: "main".into(), default_qos: Some("here".into()), ..Default::default() };
    member(&mut site, "general").partitions.push(here);
    assert_eq!([given(&site, job()), given(&site, job().qos("usual"))], ["general here", "general usual"]);

    site.partition("main").allowed_qoses = Some(names(&["usual"]));
    assert_eq!(given(&site, job()), "general usual");
}

/// The starts are those that Slurm 26.05.5 gave for a user with one association for a partition and one for the rest.
#[test]
fn terms_for_one_partition_replace_the_users_others_and_count_their_jobs_apart() {
    let mut site = Site::with_nodes(9);
    site.partition("high");
    let own = member(&mut site, "general");
    (own.per_user.running_jobs, own.job_limits.max_time) = (Some(1), Some(minutes(20)));
    let per_user = GroupLimits { running_jobs: Some(2), ..GroupLimits::default() };
    own.partitions.push(PartitionTerms { partition: "high".into(), per_user, ..PartitionTerms::default() });
    let asked = [("main", 10), ("main", 10), ("high", 40), ("high", 10), ("high", 10)];
    let [a, b, c, d, e] = asked.map(|(partition, limit)| site.submit(job().partition(partition).minutes(limit)));

    let plan = site.plan();

    assert_eq!(plan.started_jobs(), [a, c, d]);
    assert_eq!([b, e].map(|id| plan.waits_for(id)), [Some("AssocMaxJobsLimit"); 2]);
}

#[test]
fn a_user_can_be_kept_to_some_partitions_in_an_account() {
    let mut site = Site::with_nodes(1);
    site.partition("gpu-a");
    member(&mut site, "general").allowed_partitions = Some(names(&["gpu_a"]));

    assert_eq!(site.fate(job()), "refused: InvalidAccount");
    assert_eq!([site.fate(job().partition("gpu-a")), site.fate(job().user("user-b"))], ["starts"; 2]);
    site.account("chem");
    assert_eq!(given(&site, job()), "chem none");
}

/// The starts are those that Slurm 26.05.5 gave, where `over` had the flag `OverPartQOS`.
#[test]
fn a_partitions_qos_binds_its_jobs_unless_their_own_overrides_that_limit() {
    let mut site = Site::with_nodes(9);
    site.partition("main").qos = Some("part".into());
    for (name, most) in [("part", 1), ("loose", 3), ("over", 3)] {
        site.qos(name).per_user.running_jobs = Some(most);
    }
    site.qos("part").job_limits.max_time = Some(minutes(30));
    site.qos("over").overrides_partition_qos = true;
    let asked = [("loose", 10), ("loose", 10), ("over", 10), ("over", 40)];
    let [a, b, c, d] = asked.map(|(qos, limit)| site.submit(job().qos(qos).minutes(limit)));

    let plan = site.step();

    assert_eq!(plan.started_jobs(), [a, c]);
    assert_eq!(plan.waits_for(b), Some("QOSMaxJobsPerUserLimit"));
    assert_eq!(plan.refuses(d), Some("QOSMaxWallDurationPerJobLimit"));
    // The job that overrode the limit still counts against it.
    site.finish(a);
    assert!(site.plan().message(b).contains("QOS part allows 1 running job"));
}

#[test]
fn a_job_whose_own_qos_is_its_partitions_counts_once_and_one_whose_partition_lacks_it_waits() {
    let mut site = Site::with_nodes(9);
    site.partition("main").qos = Some("part".into());
    assert_eq!(site.fate(job()), "waits: InvalidQOS");

    site.qos("part").total.running_jobs = Some(2);
    site.run(job().qos("part"));
    site.run(job());

    assert_eq!(site.fate(job().user("user-b")), "waits: QOSGrpJobsLimit");
}

#[test]
fn a_partition_or_a_qos_can_be_kept_to_unix_groups() {
    let mut site = Site::with_nodes(1);
    site.snapshot.unix_groups =
        [("user-a".into(), names(&["2001", "chem"])), ("user-b".into(), names(&["2002"]))].into();
    site.partition("main").access.groups = Some(names(&["chem", "2002"]));
    site.partition("closed").access.groups = Some(names(&["chem"]));
    site.qos("special").access.groups = Some(names(&["2001"]));

    assert_eq!([site.fate(job().qos("special")), site.fate(job().user("user-b"))], ["starts"; 2]);
    assert_eq!(site.fate(job().user("user-b").partition("closed")), "refused: UserNotAllowed");
    assert_eq!(site.fate(job().user("user-b").qos("special")), "refused: InvalidQOS");
    // Its namespace has not been seen yet.
    assert_eq!(site.fate(job().user("user-c")), "waits: UserNotAllowed");
}

#[test]
fn the_checker_finds_a_start_that_ignores_any_of_these() {
    let changes: [(fn(&mut Site), _); 6] = [
        (|it| member(it, "chem").default = true, check::Rule::Terms),
        (|it| member(it, "general").default_qos = Some("none".into()), check::Rule::Terms),
        (|it| member(it, "general").allowed_partitions = Some(Vec::new()), check::Rule::Terms),
        (|it| it.partition("main").access.groups = Some(names(&["chem"])), check::Rule::Terms),
        (|it| it.partition("main").qos = Some("none".into()), check::Rule::Limit),
        (
            |it| {
                let per_user = it.qos("none").total.clone();
                let terms = PartitionTerms { partition: "main".into(), per_user, ..PartitionTerms::default() };
                member(it, "general").partitions.push(terms);
            },
            check::Rule::Limit,
        ),
    ];
    for (change, rule) in changes {
        let mut site = Site::with_nodes(1);
        site.qos("none").total.running_jobs = Some(0);
        site.submit(job());
        assert_eq!(faults_after(site, change), [rule]);
    }
}

#[test]
fn two_defaults_of_one_user_and_names_of_nothing_are_concerns() {
    let mut site = Site::with_nodes(1);
    member(&mut site, "chem").default = true;
    let own = member(&mut site, "general");
    (own.default, own.default_qos, own.allowed_partitions) = (true, Some("q".into()), Some(names(&["p"])));

    let concerns: Vec<_> = lint(&site.snapshot).into_iter().map(|it| format!("{}: {}", it.name, it.message)).collect();

    let expected = [
        "general: QOS q, a defaultQos, does not exist, so jobs that would get it wait",
        "general: partition p, which a user's entry names, does not exist, so that entry applies to no job",
        "general: account chem is the default of user-a too and is first by name, so it wins",
    ];
    assert_eq!(concerns, expected);
}
