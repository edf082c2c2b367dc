//! What a job gets when it does not say.

use crate::*;

fn terms(site: &Site, job: JobBuilder) -> Terms {
    let (id, plan) = site.trial(job);
    plan.start(id).terms.clone()
}

#[test]
fn a_bare_job_gets_one_core_a_gibibyte_an_hour_and_requeue() {
    let (id, plan) = Site::with(2, node().cores(4).gpus(1)).trial(job());

    let Start { terms, shares, .. } = plan.start(id);

    assert_eq!(
        *shares,
        [Share {
            node: "n1".into(),
            tasks: 1,
            cores: 1,
            cpus: 1,
            cpus_asked: 1,
            memory_bytes: GIB,
            gpus: 0,
            ..Share::default()
        }]
    );
    assert_eq!((&*terms.partition, &*terms.account, &terms.qos), ("main", "general", &None));
    assert_eq!((terms.time_limit, terms.requeue, terms.exclusive), (hours(1), true, false));
    assert_eq!(plan.accepted, [id]);
}

#[test]
fn the_partitions_defaults_apply_until_the_job_says_otherwise() {
    let mut site = Site::with_nodes(1);
    site.qos("normal");
    site.qos("debug");
    let (time, memory) = (Some(hours(4)), Some(Memory::PerCpu(2 * GIB)));
    site.partition("main").defaults =
        Defaults { time, memory, qos: Some("normal".into()), requeue: Some(false), ..Defaults::default() };

    let (id, plan) = site.trial(job());
    let Start { terms: given, shares, .. } = plan.start(id);
    assert_eq!((given.time_limit, given.qos.as_deref(), given.requeue), (hours(4), Some("normal"), false));
    assert_eq!(shares[0].memory_bytes, 2 * GIB);

    let own = terms(&site, job().minutes(5).qos("debug").requeue(true));
    assert_eq!((own.time_limit, own.qos.as_deref(), own.requeue), (minutes(5), Some("debug"), true));
}

#[test]
fn the_default_and_the_unlimited_time_are_cut_to_the_tightest_maximum() {
    let mut site = Site::with_nodes(1);
    assert_eq!(terms(&site, job().time(Seconds::LONGEST)).time_limit, Seconds::LONGEST);

    site.partition("main").job_limits.max_time = Some(hours(24));
    site.qos("debug").job_limits.max_time = Some(hours(2));
    assert_eq!(terms(&site, job()).time_limit, hours(24));
    assert_eq!(terms(&site, job().qos("debug").time(Seconds::LONGEST)).time_limit, hours(2));

    site.partition("main").defaults.time = Some(hours(4));
    assert_eq!(terms(&site, job().qos("debug")).time_limit, hours(2));
    assert_eq!(terms(&site, job().qos("debug").hours(3).time_min(hours(1))).time_limit, hours(2));
}

#[test]
fn references_take_either_spelling_and_terms_keep_the_objects_own() {
    let mut site = Site::with_nodes(1);
    site.partition("usr-prod").slurm_name = Some("usr_prod".into());
    site.partition("usr-prod").allowed_qoses = Some(names(&["qos_dbg"]));
    site.qos("qos-dbg").slurm_name = Some("qos_dbg".into());
    site.account("chem-a").slurm_name = Some("Chem_A".into());

    let given = terms(&site, job().partition("usr_prod").qos("qos_dbg").account("Chem_A"));

    assert_eq!((&*given.partition, given.qos.as_deref(), &*given.account), ("usr-prod", Some("qos-dbg"), "chem-a"));
}

#[test]
fn the_account_is_the_only_one_open_to_the_job_or_else_the_default() {
    let mut site = Site::with_nodes(1);
    site.account("fusion");
    site.partition("fua").access.accounts = Some(names(&["fusion"]));
    assert_eq!(&*terms(&site, job()).account, "general");
    assert_eq!(&*terms(&site, job().partition("fua")).account, "fusion");

    site.account("general").default = false;
    let (id, plan) = site.trial(job());
    assert_eq!(plan.waiting(id).reason, Reason::AmbiguousAccount { user: "user-a".into() });
}

#[test]
fn a_job_waits_for_whatever_is_absent_and_starts_when_it_appears() {
    let mut site = Site::with_nodes(1);
    let id = site.submit(job().partition("p").qos("q").account("a").asking(|request| request.has_image = false));

    assert_eq!(site.step().waits_for(id), Some("InvalidPartition"));
    site.partition("p");
    assert_eq!(site.step().waits_for(id), Some("InvalidQOS"));
    site.qos("q");
    let plan = site.step();
    assert_eq!(plan.waits_for(id), Some("InvalidAccount"));
    assert_eq!(
        (plan.waiting(id).resolved.partition.as_deref(), plan.waiting(id).resolved.qos.as_deref()),
        (Some("p"), Some("q"))
    );
    site.account("a");
    assert_eq!(site.step().waits_for(id), Some("NoImage"));
    site.partition("p").defaults.image = Some("example.org/base:1".into());
    assert!(site.step().starts(id));
}

#[test]
fn a_job_waits_until_there_is_a_default_partition_and_an_account_for_its_user() {
    let mut site = Site::with_nodes(1);
    assert_eq!(site.fate(job().user("stranger")), "waits: InvalidAccount");

    site.partition("main").default = false;
    assert_eq!(site.fate(job()), "waits: InvalidPartition");
}

#[test]
fn an_interactive_job_moves_to_the_partitions_twin() {
    let mut site = Site::with_nodes(1);
    site.partition("main").interactive_twin = Some("main-interactive".into());
    site.partition("main-interactive").job_limits.max_time = Some(hours(2));

    assert_eq!(&*terms(&site, job().interactive()).partition, "main-interactive");
    assert_eq!(site.fate(job().interactive().hours(3)), "refused: PartitionTimeLimit");
    assert_eq!(&*terms(&site, job().hours(3)).partition, "main");
}
