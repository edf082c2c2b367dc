//! An administrator's hold and priority, and a job that its owner wants first.

use crate::*;

fn full(order: Order) -> Site {
    let mut site = Site::with_nodes(1);
    site.settings().order = order;
    site.run(job().user("user-c").time(Seconds::LONGEST));
    site
}

fn adjust(site: &mut Site, id: JobId, change: impl FnOnce(&mut QueueAdjustment)) {
    change(site.job(id).adjustment.get_or_insert_default());
}

#[test]
fn a_job_that_an_administrator_holds_says_whom_to_ask() {
    let mut site = Site::with_nodes(1);
    let id = site.submit(job().held());
    adjust(&mut site, id, |it| it.held_by_administrator = true);

    let plan = site.plan();

    assert_eq!(plan.waits_for(id), Some("JobHeldAdmin"));
    assert!(plan.message(id).contains("ask one to release it"));
}

#[test]
fn the_highest_set_priority_goes_before_starving_jobs_under_any_order() {
    for order in [Order::Priority, Order::ShortFirst, Order::Arrival] {
        let mut site = full(order);
        let old = site.submit(job());
        site.advance(days(60));
        let [pushed, more] = [(); 2].map(|()| site.submit(job().user("user-b")));
        adjust(&mut site, pushed, |it| it.priority = Some(1_000_000_000));
        adjust(&mut site, more, |it| it.priority = Some(2_000_000_000));

        let plan = site.plan();

        assert_eq!(plan.queue(), [more, pushed, old], "{order:?}");
        assert!(!plan.waiting(pushed).priority.starving);
    }
}

#[test]
fn a_low_set_priority_stays_low_however_long_the_job_waits() {
    let mut site = full(Order::ShortFirst);
    let lowered = site.submit(job());
    adjust(&mut site, lowered, |it| it.priority = Some(1));
    site.advance(days(60));
    let new = site.submit(job());

    let plan = site.plan();

    assert_eq!((plan.queue(), plan.waiting(lowered).priority.total()), (vec![new, lowered], 1));
}

#[test]
fn a_negative_nice_raises_a_job() {
    let mut site = full(Order::Priority);
    let [plain, raised] = [job(), job().nice(-1)].map(|job| site.submit(job));

    assert_eq!(site.plan().queue(), [raised, plain]);
}

#[test]
fn a_top_job_passes_its_owners_jobs_and_nobody_elses() {
    for order in [Order::Priority, Order::ShortFirst, Order::Arrival] {
        let mut site = full(order);
        site.settings().weights.fair_share = 0;
        let jobs = ["user-a", "user-b", "user-a", "user-a", "user-b"].map(|user| {
            site.advance(days(1));
            site.submit(job().user(user))
        });
        let [first, others, second, third, others_last] = jobs;
        assert_eq!(site.plan().queue(), jobs, "{order:?}");

        adjust(&mut site, second, |it| it.top = Some(1));
        assert_eq!(site.plan().queue(), [others, second, first, third, others_last], "{order:?}");

        adjust(&mut site, third, |it| it.top = Some(2));
        assert_eq!(site.plan().queue(), [others, third, second, first, others_last], "{order:?}");
    }
}

#[test]
fn a_top_job_does_not_pass_one_that_an_administrator_raised() {
    let mut site = full(Order::Priority);
    let [plain, raised, top] = [job(), job().nice(-500), job()].map(|job| site.submit(job));

    adjust(&mut site, top, |it| it.top = Some(1));

    assert_eq!(site.plan().queue(), [raised, top, plain]);
}

#[test]
fn a_short_job_wins_no_place_for_a_top_job() {
    let mut site = full(Order::ShortFirst);
    site.settings().weights.fair_share = 0;
    let jobs = [job().minutes(1), job().user("user-b").hours(1), job().hours(20)];
    let [short, others, long] = jobs.map(|job| site.submit(job));
    assert_eq!(site.plan().queue(), [short, others, long]);

    adjust(&mut site, long, |it| it.top = Some(1));

    assert_eq!(site.plan().queue(), [others, long, short]);
}

#[test]
fn a_top_job_lowers_none_while_it_is_held_nor_any_of_another_qos() {
    let mut site = full(Order::Priority);
    site.qos("other");
    let [first, second, held, top] = [job(), job(), job().held(), job().qos("other")].map(|job| site.submit(job));
    adjust(&mut site, held, |it| it.top = Some(1));
    adjust(&mut site, top, |it| it.top = Some(2));

    assert_eq!(site.plan().queue(), [first, second, held, top]);
}

#[test]
fn held_tasks_are_passed_over_and_do_not_count_against_the_throttle() {
    let mut site = Site::with_nodes(5);
    let array = site.submit(job().array("1-4%3"));
    adjust(&mut site, array, |it| it.held_tasks = [2].into());

    let plan = site.step();

    assert_eq!((plan.started_tasks(array), plan.waits_for(array)), (vec![1, 3, 4], Some("JobHeldUser")));
}
