//! The order of the queue.

use crate::*;

/// Nothing can start, so the whole queue is in the plan.
fn full() -> Site {
    let mut site = Site::with_nodes(4);
    site.run(job().nodes(4).user("user-c").time(Seconds::LONGEST));
    site
}

fn linearize(site: &mut Site, account: &str) {
    let (start, end) = (Some(date("2027-01-01")), Some(date("2027-10-29")));
    site.account(account).budget =
        Some(Budget { total: Some(core_hours(1000)), start, end, linearize: true, ..Budget::default() });
}

#[test]
fn a_higher_tier_goes_first_and_partitions_of_one_tier_share_one_order() {
    let mut site = full();
    site.partition("peer");
    site.partition("upper").priority_tier = 1;
    let jobs = [job().partition("peer"), job(), job().partition("upper").nice(5000), job().partition("peer")];
    let [first, second, upper, last] = jobs.map(|job| site.submit(job));

    assert_eq!(site.plan().queue(), [upper, first, second, last]);
}

#[test]
fn each_part_of_a_priority_is_its_weight_times_its_factor() {
    let mut site = full();
    site.settings().weights =
        Weights { age: 700, size: 400, partition: 100, qos: 1000, fair_share: 3000, quota: 50, brevity: 9000 };
    (site.partition("main").priority, site.partition("other").priority) = (1, 4);
    (site.qos("normal").priority, site.qos("best").priority) = (40, 80);
    linearize(&mut site, "general");
    charge(&mut site, "general", "user-a", 20);
    let id = site.submit(job().qos("normal").nodes(2).nice(100));
    site.advance(days(2));

    let priority = site.plan().waiting(id).priority;

    let parts = Priority {
        age: 200,
        size: 200,
        partition: 25,
        qos: 500,
        fair_share: 2000,
        quota: 40,
        nice: 100,
        ..Priority::default()
    };
    assert_eq!((priority, priority.total()), (parts, 2865));
}

#[test]
fn the_user_who_has_used_less_goes_first() {
    let mut site = full();
    charge(&mut site, "general", "user-a", 5);
    let [heavy, light] = ["user-a", "user-b"].map(|user| site.submit(job().user(user)));

    assert_eq!(site.plan().queue(), [light, heavy]);
}

#[test]
fn jobs_that_have_waited_very_long_go_first_in_order_of_arrival() {
    let mut site = full();
    site.qos("best").priority = 1;
    let [oldest, old] = [9000, 0].map(|nice| site.submit(job().nice(nice)));
    site.advance(days(6));
    let favoured = site.submit(job().qos("best"));

    let plan = site.plan();
    assert_eq!((plan.queue(), plan.review_at), (vec![favoured, old, oldest], Some(site.now() + days(1))));
    site.advance(days(1));
    assert_eq!(site.plan().queue(), [oldest, old, favoured]);
}

#[test]
fn an_account_past_its_monthly_quota_goes_last_until_the_first_of_the_month() {
    let mut site = full();
    site.settings().starvation_age = days(365);
    site.qos("best").priority = 1;
    linearize(&mut site, "eager");
    charge(&mut site, "eager", "user-a", 100);
    let eager = site.submit(job().account("eager").qos("best"));
    let other = site.submit(job());

    let plan = site.plan();
    assert_eq!((plan.queue(), plan.review_at), (vec![other, eager], Some(date("2027-04-01"))));
    assert!(plan.waiting(eager).priority.over_quota && plan.reserved_start(eager).is_some());
    assert_eq!(balances(&site.snapshot)["eager"].month_consumed, core_hours(100));

    site.snapshot.now = date("2027-04-01");
    assert_eq!(site.plan().queue(), [eager, other]);
}

#[test]
fn order_of_arrival_ignores_weights_but_not_tiers() {
    let mut site = full();
    site.settings().order = Order::Arrival;
    site.qos("best").priority = 1;
    site.partition("upper").priority_tier = 1;
    let [first, second, upper] =
        [job().nice(9), job().qos("best"), job().partition("upper")].map(|job| site.submit(job));

    assert_eq!(site.plan().queue(), [upper, first, second]);
}
