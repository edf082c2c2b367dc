//! The order of a fresh install.

use crate::*;

/// Every node is busy for an hour.
fn site(nodes: u32) -> Site {
    let mut site = Site::with_nodes(nodes);
    site.settings().order = Settings::default().order;
    site.run(job().user("user-c").nodes(nodes).hours(1));
    site
}

#[test]
fn shorter_and_smaller_jobs_go_first() {
    let mut site = site(4);
    let long = site.submit(job().nodes(4).hours(8));
    let wide = site.submit(job().nodes(4).hours(1));
    let small = site.submit(job().nodes(1).hours(1));

    assert_eq!(site.plan().queue(), [small, wide, long]);
}

#[test]
fn a_user_whose_jobs_end_early_goes_ahead_of_one_whose_jobs_run_long() {
    let mut site = Site::with_nodes(2);
    site.settings().order = Order::ShortFirst;
    site.settings().weights.fair_share = 0;
    let [slow, quick] = ["user-a", "user-b"].map(|user| site.run(job().user(user).hours(8)));
    site.advance(minutes(1));
    site.finish(quick);
    site.advance(hours(7));
    site.finish(slow);
    site.run(job().user("user-c").nodes(2));

    let [slow, quick] = ["user-a", "user-b"].map(|user| site.submit(job().user(user).hours(8)));

    assert_eq!(site.plan().queue(), [quick, slow]);
}

#[test]
fn tiers_qos_and_fair_share_still_count() {
    let mut site = site(4);
    site.partition("high").priority_tier = 2;
    site.qos("urgent").priority = 10;
    charge(&mut site, "general", "user-a", 1000);
    let heavy_user = site.submit(job().user("user-a").minutes(50));
    let light_user = site.submit(job().user("user-b").hours(1));
    let urgent = site.submit(job().user("user-a").qos("urgent").nodes(4).hours(48));
    let high = site.submit(job().user("user-a").partition("high").nodes(4).hours(96));

    assert_eq!(site.plan().queue(), [high, urgent, light_user, heavy_user]);
}

#[test]
fn waiting_makes_up_for_length() {
    let mut site = site(1);
    site.attempt(JobId(1)).terms.time_limit = days(3);
    let long = site.submit(job().hours(2));
    site.advance(hours(20));
    let short = site.submit(job().hours(1));

    assert_eq!(site.plan().queue(), [long, short]);
}

#[test]
fn only_the_oldest_job_that_could_run_is_moved_ahead() {
    let mut site = site(2);
    site.attempt(JobId(1)).terms.time_limit = days(3);
    let held = site.submit(job().hours(90).held());
    let [oldest, next] = [48, 24].map(|limit| site.submit(job().nodes(2).hours(limit)));
    site.advance(Seconds(36 * 3600 - 1));
    let short = site.submit(job().minutes(5));
    assert_eq!(site.plan().queue()[..3], [short, next, oldest]);
    assert_eq!(site.plan().review_at, Some(site.now() + Seconds(1)));

    site.advance(Seconds(1));

    assert_eq!(site.plan().queue(), [oldest, short, next, held]);
    assert!(site.plan().waiting(oldest).priority.starving);
}

#[test]
fn a_stream_of_short_jobs_cannot_starve_a_wide_one() {
    let mut site = Site::with_nodes(2);
    site.settings().order = Order::ShortFirst;
    site.run(job().minutes(45));
    let (submitted, wide) = (site.now(), site.submit(job().nodes(2).hours(200)));
    site.submit(job().minutes(30));
    site.submit(job().minutes(30));
    while !site.step().starts(wide) {
        assert!(site.now() - submitted < hours(37), "it starved");
        site.advance_to_next_end();
        site.submit(job().minutes(30));
        site.submit(job().minutes(30));
    }

    assert!(site.now() - submitted >= hours(36));
}

#[test]
fn backfill_respects_the_first_job_and_the_others_get_estimates() {
    let mut site = Site::with_nodes(4);
    site.settings().order = Order::ShortFirst;
    site.run(job().nodes(2).hours(1));
    let first = site.submit(job().nodes(3).minutes(10));
    let second = site.submit(job().nodes(4).minutes(20));
    let [spare, in_the_way] = [5, 6].map(|limit| site.submit(job().hours(limit)));

    let plan = site.plan();

    assert_eq!(plan.started_jobs(), [spare]);
    assert_eq!(plan.reserved_start(first), Some(hours(1)));
    assert_eq!(plan.reserved_start(second), Some(hours(5)));
    assert_eq!(plan.reserved_start(in_the_way), Some(hours(5) + minutes(20)));
}

#[test]
fn each_partition_has_a_protected_job() {
    let mut site = site(1);
    site.add_nodes("gpu", 2, node().label("pool", "gpu"));
    site.partition("main").selector = Selector(vec![Requirement::DoesNotExist("pool".into())]);
    site.partition("gpu").selector = pool("gpu");
    site.run(job().partition("gpu").hours(1));
    site.submit(job().minutes(1));
    let wide = site.submit(job().partition("gpu").nodes(2).minutes(10));
    let long = site.submit(job().partition("gpu").hours(5));

    let plan = site.plan();

    assert_eq!((plan.reserved_start(wide), plan.starts(long)), (Some(hours(1)), false));
}

/// `user-a` has used much, and `user-b` nothing.
fn unequal() -> Site {
    let mut site = site(1);
    site.attempt(JobId(1)).terms.time_limit = days(30);
    charge(&mut site, "general", "user-a", 1000);
    site
}

#[test]
fn a_user_over_their_share_gets_no_points_for_brevity_but_their_short_jobs_still_go_first() {
    let mut site = unequal();
    let [longer, shorter] = [20, 1].map(|limit| site.submit(job().user("user-a").minutes(limit)));
    assert!(!site.plan().waiting(shorter).priority.over_share, "nobody competes with it");
    let long = site.submit(job().user("user-b").hours(24));

    let plan = site.plan();

    assert_eq!(plan.queue(), [long, shorter, longer]);
    let priority = plan.waiting(shorter).priority;
    assert_eq!((priority.over_share, priority.brevity, priority.age), (true, 0, 0));
}

#[test]
fn nobody_gives_way_to_a_job_that_is_held_or_could_never_run() {
    let mut site = unequal();
    let short = site.submit(job().user("user-a").minutes(1));
    site.submit(job().user("user-b").held());
    site.submit(job().user("user-b").nodes(2));

    assert!(!site.plan().waiting(short).priority.over_share);
}

#[test]
fn a_floods_oldest_job_goes_first_after_a_seniority_age_for_each_ten_old_tasks() {
    // The age is 36 hours.
    for (old_tasks, wait, goes_first) in [(10, 36, true), (11, 36, false), (60, 215, false), (60, 216, true)] {
        let mut site = unequal();
        let old = site.submit(job().user("user-a"));
        site.submit(job().user("user-a").array(&format!("2-{old_tasks}")));
        site.advance(hours(wait));
        site.submit(job().user("user-a").array("1-1000"));
        let others = site.submit(job().user("user-b"));

        assert_eq!(site.plan().queue()[0], if goes_first { old } else { others }, "{old_tasks} after {wait} hours");
    }
}

#[test]
fn a_flood_does_not_backfill_into_what_the_first_job_of_any_user_ahead_needs() {
    let mut site = Site::with_nodes(4);
    site.settings().order = Order::ShortFirst;
    site.run(job().user("user-c").nodes(2).hours(9));
    site.run(job().user("user-c").minutes(5));
    charge(&mut site, "general", "user-a", 1000);
    site.submit(job().user("user-b").nodes(4).minutes(1));
    let second = site.submit(job().user("user-c").nodes(2).hours(1));
    site.submit(job().user("user-a").minutes(10).array("1-100"));

    let plan = site.plan();

    assert_eq!((plan.started_jobs(), plan.reserved_start(second)), (vec![], Some(minutes(5))));
}
