//! Estimates and advice for one job.

use crate::*;

fn advice(site: &mut Site, job: JobBuilder) -> Vec<String> {
    let id = site.submit(job);
    explain(&site.snapshot, id).expect("a waiting job").advice
}

#[test]
fn only_a_waiting_job_has_an_explanation() {
    let mut site = Site::with_nodes(2);
    let running = site.run(job());
    let starting = site.submit(job());

    assert_eq!([running, starting, JobId(99)].map(|id| explain(&site.snapshot, id)), [None, None, None]);
}

#[test]
fn a_job_past_the_reservation_depth_gets_an_estimate() {
    let mut site = Site::with_nodes(1);
    site.settings().reservation_depth = 1;
    let jobs: Vec<_> = (0..6).map(|_| site.submit(job().minutes(10))).collect();
    assert_eq!(site.step().waiting(jobs[5]).estimated_start, None);

    let explanation = explain(&site.snapshot, jobs[5]).expect("a waiting job");

    assert_eq!(explanation.waiting.estimated_start, Some(site.now() + minutes(50)));
    assert!(explanation.advice.is_empty());
}

#[test]
fn advice_names_the_longest_limit_that_starts_now() {
    let mut site = Site::with_nodes(2);
    site.run(job().minutes(20));
    site.submit(job().nodes(2));
    site.advance(Seconds(10));

    assert_eq!(advice(&mut site, job().hours(1)), ["With a time limit of 19:00 it would start now."]);
}

#[test]
fn advice_names_the_most_nodes_that_start_now() {
    let mut site = Site::with_nodes(5);
    site.run(job().nodes(2));

    assert_eq!(advice(&mut site, job().nodes(5)), ["On 3 nodes it would start now."]);
}

#[test]
fn advice_names_only_partitions_that_are_open_to_the_job() {
    let mut site = Site::with(1, node().label("pool", "busy"));
    site.partition("main").selector = pool("busy");
    site.run(job());
    site.add_nodes("z", 1, node());
    site.partition("spare").job_limits.max_time = Some(minutes(30));
    site.partition("closed").access.users = Some(Vec::new());
    site.partition("draining").state = PartitionState::Draining;

    assert_eq!(advice(&mut site, job()), ["In partition spare it would start now, with a time limit of 30:00."]);
}

#[test]
fn advice_says_what_the_budget_affords() {
    let mut site = Site::with(1, node().cores(4));
    site.account("general").budget = budget(10);

    let expected = [
        "Account general has 10.00 core-hours left, which pays for a time limit of at most 2:30:00.",
        "With a time limit of 2:30:00 it would start now.",
    ];
    assert_eq!(advice(&mut site, job().cpus(4).hours(3)), expected);
}

#[test]
fn a_job_that_can_never_fit_is_offered_a_busy_partition_that_could_hold_it() {
    let mut site = Site::with(1, node().label("pool", "small"));
    site.add_nodes("z", 1, node().cores(8));
    site.partition("main").selector = pool("small");
    site.partition("also-small").selector = pool("small");
    site.partition("large");
    site.run(job().partition("large").cpus(8));

    assert_eq!(advice(&mut site, job().cpus(4)), ["Partition large could hold it after a wait."]);
}

#[test]
fn advice_names_the_partition_for_a_job_that_lists_several() {
    let mut site = Site::with_nodes(2);
    site.partition("empty").selector = pool("none");
    site.reserve("upgrade", minutes(9), hours(1));

    let expected = ["With a time limit of 9:00 it would start now in partition main."];
    assert_eq!(advice(&mut site, job().partition("empty,main")), expected);
}
