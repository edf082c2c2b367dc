//! Arrays, and the other things that hold a task back.

use crate::*;

#[test]
fn tasks_start_in_order_of_index_up_to_the_throttle() {
    let mut site = Site::with_nodes(10);
    let array = site.submit(job().array("1-9:2%2"));

    let plan = site.step();
    assert_eq!((plan.started_tasks(array), plan.waits_for(array)), (vec![1, 3], Some("JobArrayTaskLimit")));
    assert!(plan.bookings.is_empty());

    site.fail_task(array, 3);
    assert_eq!(site.step().started_tasks(array), [5]);
}

#[test]
fn a_huge_array_fills_the_cluster_and_has_one_booking_and_one_reason() {
    let mut site = Site::with(4, node().cores(4));
    let array = site.submit(job().array("0-99999"));

    let plan = site.plan();

    assert_eq!((plan.starts.len(), plan.bookings.len(), plan.queue()), (16, 1, vec![array]));
    assert_eq!(plan.bookings[0].task.index, 16);
}

#[test]
fn an_array_spreads_over_the_partitions_that_it_lists() {
    let mut site = Site::with(1, node().label("pool", "a"));
    site.add_nodes("z", 1, node().label("pool", "b"));
    (site.partition("a").selector, site.partition("b").selector) = (pool("a"), pool("b"));

    let (array, plan) = site.trial(job().array("0-1").partition("a,b"));

    assert_eq!(plan.started_tasks(array), [0, 1]);
    assert!(plan.waiting.is_empty() && plan.bookings.is_empty());
}

#[test]
fn a_held_job_is_judged_on_arrival_and_books_nothing() {
    let mut site = Site::with_nodes(1);
    site.partition("main").job_limits.max_time = Some(hours(1));

    assert_eq!(site.fate(job().held().hours(2)), "refused: PartitionTimeLimit");
    let (id, plan) = site.trial(job().held());
    assert_eq!((plan.waits_for(id), plan.bookings.len()), (Some("JobHeldUser"), 0));
}

#[test]
fn a_job_waits_for_its_begin_time_and_for_the_pause_after_a_failed_start() {
    let mut site = Site::with_nodes(2);
    let (begin, retry) = (site.now() + hours(1), site.now() + minutes(1));
    let later = site.submit(job().begin(begin));
    let retried = site.submit(job().with(|job| job.retry_at = Some(retry)));

    let plan = site.step();
    assert_eq!([later, retried].map(|id| plan.waits_for(id)), [Some("BeginTime"); 2]);
    assert_eq!(plan.review_at, Some(retry));

    site.snapshot.now = retry;
    let plan = site.step();
    assert_eq!((plan.started_jobs(), plan.review_at), (vec![retried], Some(begin)));
    site.snapshot.now = begin;
    assert!(site.step().starts(later));
}

#[test]
fn an_array_in_two_partitions_whose_tasks_wait_for_different_things_is_listed_once() {
    let mut site = Site::with_nodes(2);
    site.partition("other");
    let first = site.run(job().array("1-2"));
    let second =
        site.submit(job().nodes(2).array("1-2").partition("main,other").dependency(format!("aftercorr:{first}")));
    site.finish_task(first, 1);

    assert_eq!(site.plan().queue(), [second]);
}
