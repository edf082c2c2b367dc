//! Jobs that choose whom they share nodes or CPUs with.

use hpcq_sched::check::Rule;

use crate::*;

fn among_own(user: &str) -> JobBuilder {
    job().user(user).asking(|it| it.isolation = Some(Isolation::User))
}

fn labelled(user: &str, label: &str) -> JobBuilder {
    job().user(user).asking(|it| it.mcs_label = Some(label.into()))
}

fn starts(site: &Site, job: JobBuilder) -> bool {
    let (id, plan) = site.trial(job);
    plan.starts(id)
}

#[test]
fn a_node_that_is_exclusive_to_a_user_takes_only_that_users_jobs() {
    let mut site = Site::with(1, node().cores(4));
    site.run(among_own("user-a"));
    let (stranger, own) = (site.submit(job().user("user-b")), site.submit(job().minutes(1)));
    let plan = site.plan();
    assert!(plan.starts(own) && plan.reserved_start(stranger).is_some());
    assert_eq!(plan.share(own).cpus, 1);
}

#[test]
fn such_a_job_waits_for_other_users_to_leave_and_backfill_does_not_delay_it() {
    let mut site = Site::with(1, node().cores(4));
    site.settings().kill_grace = Seconds(0);
    site.run(job().user("user-b").minutes(10));
    let alone = site.submit(among_own("user-a"));
    let [long, short] = [20, 5].map(|limit| site.submit(job().user("user-b").minutes(limit)));
    let plan = site.plan();
    assert_eq!(plan.reserved_start(alone), Some(minutes(10)));
    assert!(plan.starts(short) && !plan.starts(long));
}

#[test]
fn it_preempts_other_users_and_spares_its_own() {
    let mut site = tiered(1, node().cores(4));
    let [_, stranger] = ["user-a", "user-b"].map(|user| site.run(job().user(user).hours(9)));
    assert_eq!(site.trial(among_own("user-a").partition("high")).1.victims(), [stranger]);
}

#[test]
fn a_node_that_is_exclusive_to_a_label_takes_anybodys_jobs_with_that_label() {
    let mut site = Site::with(1, node().cores(4));
    site.run(labelled("user-a", "x").asking(|it| it.isolation = Some(Isolation::Label)));
    assert!(starts(&site, labelled("user-b", "x")));
    assert!(!starts(&site, labelled("user-a", "y")) && !starts(&site, job()));
}

#[test]
fn where_sharing_is_on_request_only_jobs_that_ask_share_their_cpus() {
    let mut site = Site::with_nodes(1);
    (site.partition("main").oversubscribe, site.partition("main").oversubscribes_on_request) = (Some(2), true);
    let sharing = || job().asking(|it| it.oversubscribe = true);
    let (id, plan) = site.trial(job());
    assert_eq!((plan.share(id).cpus, plan.share(id).oversubscribed), (1, None));
    site.run(sharing());
    assert!(starts(&site, sharing()) && !starts(&site, job()));
}

#[test]
fn the_checker_finds_a_stranger_on_an_exclusive_node() {
    let mut site = Site::with(1, node().cores(4));
    let first = site.run(job());
    site.submit(job().user("user-b"));
    let plan = site.plan();
    site.attempt(first).terms.isolation = Some(Isolation::User);
    assert_eq!(check(&site.snapshot, &plan).iter().map(|it| it.rule).collect::<Vec<_>>(), [Rule::Space]);
}
