//! The time that plans set aside for prologs and epilogs.

use check::Rule;

use crate::*;

/// Its prolog may take 2 minutes, and its epilog 3.
fn with_hooks(mut site: Site) -> Site {
    (site.partition("main").prolog, site.partition("main").epilog) = (minutes(2), minutes(3));
    site
}

#[test]
fn the_next_job_is_booked_after_the_epilog_and_is_told_so() {
    let mut site = with_hooks(Site::with_nodes(1));
    let first = site.run(job().minutes(10));
    let next = site.submit(job().minutes(10));
    let last = site.submit(job().minutes(10));

    let plan = site.plan();
    assert_eq!([next, last].map(|job| plan.reserved_start(job)), [Some(minutes(13)), Some(minutes(28))]);
    assert!(plan.message(next).contains("job 1, with its epilog, frees"), "{}", plan.message(next));
    assert_eq!(plan.waiting(next).estimated_start, Some(site.now() + minutes(15)));

    site.attempt(first).started = None;
    assert_eq!(site.plan().reserved_start(next), Some(minutes(15)));
}

#[test]
fn a_job_starts_only_if_its_hooks_too_are_over_before_a_reservation() {
    let mut site = with_hooks(Site::with_nodes(1));
    site.reserve("repairs", minutes(20), hours(1));

    assert_eq!(site.fate(job().minutes(15)), "starts");
    assert_eq!(site.fate(job().minutes(16)), "waits: ReqNodeNotAvail");
}

#[test]
fn a_job_is_backfilled_only_if_its_hooks_too_are_over_before_a_booking() {
    let mut site = with_hooks(Site::with_nodes(2));
    site.settings().order = Order::Arrival;
    site.run(job().minutes(20));
    site.submit(job().nodes(2).minutes(10));

    assert_eq!(site.fate(job().minutes(18)), "starts");
    assert_eq!(site.fate(job().minutes(19)), "waits: Priority");
}

#[test]
fn a_preemptor_is_booked_after_its_victims_epilog() {
    let mut site = with_hooks(tiered(1, node()));
    let victim = site.run(job());

    let (preemptor, plan) = site.trial(job().partition("high"));

    assert_eq!((plan.victims(), plan.reserved_start(preemptor)), (vec![victim], Some(minutes(3) + Seconds(30))));
}

#[test]
fn the_checker_finds_a_plan_that_leaves_no_time_for_a_hook() {
    for hook in [
        |site: &mut Site| site.partition("main").prolog = Seconds(1),
        |site: &mut Site| site.partition("main").epilog = Seconds(1),
    ] {
        let mut site = Site::with_nodes(1);
        site.submit(job().minutes(20));
        let mut booked = site.clone();
        site.reserve("repairs", minutes(20), hours(1));
        booked.submit(job());

        assert_eq!(faults_after(site, hook), [Rule::Reservation]);
        assert_eq!(faults_after(booked, hook), [Rule::Space]);
    }
}
