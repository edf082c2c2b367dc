//! Bookings, and the jobs that may pass them.

use crate::*;

#[test]
fn only_jobs_that_end_before_a_booking_pass_it() {
    let mut site = Site::with(3, node().cores(4));
    site.run(job().nodes(2).exclusive().minutes(10));
    let wide = site.submit(job().nodes(3).exclusive().minutes(10));
    let long = site.submit(job().exclusive().minutes(20));
    let short = site.submit(job().exclusive().minutes(5));

    let plan = site.plan();

    assert_eq!((plan.waits_for(wide), plan.reserved_start(wide)), (Some("Resources"), Some(minutes(10))));
    assert_eq!((plan.waits_for(long), plan.reserved_start(long)), (Some("Priority"), Some(minutes(20))));
    assert_eq!(plan.started_jobs(), [short]);
}

#[test]
fn a_stream_of_small_jobs_does_not_starve_a_large_one() {
    let mut site = Site::with_nodes(4);
    for limit in [10, 20, 30, 40] {
        site.run(job().minutes(limit));
    }
    let large = site.submit(job().nodes(4).minutes(10));
    let promised = site.now() + minutes(40);

    let mut small_starts = 0;
    while !site.is_running(large) {
        assert!(site.advance_to_next_end() && site.now() <= promised);
        site.submit(job().minutes(15));
        small_starts += site.step().starts.iter().filter(|start| start.task.job != large).count();
    }

    assert_eq!(site.now(), promised);
    assert_eq!(small_starts, 3, "two on the first node and one on the second");
}

#[test]
fn a_job_for_all_nodes_is_booked_at_the_last_end_plus_the_kill_grace() {
    let mut site = Site::with_nodes(4);
    site.settings().kill_grace = Seconds(30);
    for limit in [10, 40, 20, 30] {
        site.run(job().minutes(limit));
    }

    let (all, plan) = site.trial(job().nodes(4));

    assert_eq!(plan.reserved_start(all), Some(minutes(40) + Seconds(30)));
}

#[test]
fn of_two_jobs_that_need_every_node_one_gets_all_and_the_other_none() {
    let mut site = Site::with_nodes(100);
    let [first, second] = [(); 2].map(|()| site.submit(job().nodes(100).minutes(10)));

    let plan = site.plan();

    assert_eq!(plan.started_jobs(), [first]);
    assert_eq!(plan.nodes(first).len(), 100);
    assert_eq!(plan.reserved_start(second), Some(minutes(10)));
}

#[test]
fn a_booking_on_a_shared_node_leaves_the_cores_that_it_does_not_need() {
    let mut site = Site::with(1, node().cores(8));
    site.run(job().cpus(4).minutes(10));
    let head = site.submit(job().cpus(6).hours(1));
    let beside = site.submit(job().cpus(2).hours(5));
    let too_long = site.submit(job().cpus(2).minutes(11));
    let short = site.submit(job().cpus(2).minutes(10));

    let plan = site.plan();

    assert_eq!(plan.reserved_start(head), Some(minutes(10)));
    assert_eq!(plan.started_jobs(), [beside, short]);
    assert_eq!(plan.reserved_start(too_long), Some(minutes(70)));
}

#[test]
fn a_booking_holds_memory_and_gpus_as_well_as_cores() {
    let mut site = Site::with(1, node().cores(8).gpus(2));
    site.run(job().gpus(1).minutes(10));
    site.submit(job().gpus(2).memory(60 * GIB));

    assert_eq!(site.fate(job().gpus(1).hours(1)), "waits: Priority");
    assert_eq!(site.fate(job().memory(5 * GIB).hours(1)), "waits: Priority");
    assert_eq!(site.fate(job().memory(4 * GIB).hours(1)), "starts");
}

#[test]
fn a_booking_leaves_spare_nodes_idle_for_long_jobs_and_short_jobs_keep_off_them() {
    let mut site = Site::with_nodes(5);
    *site.settings() = site.settings().clone().easy();
    site.run(job().nodes(3).minutes(10));
    site.submit(job().nodes(4).minutes(10));
    let short = site.submit(job().minutes(5));
    let long = site.submit(job().hours(5));

    assert_eq!(site.plan().started_jobs(), [short, long]);
}

#[test]
fn jobs_past_the_reservation_depth_are_not_protected() {
    let starts_at_depth = |depth| {
        let mut site = Site::with_nodes(3);
        site.settings().reservation_depth = depth;
        site.run(job().nodes(2).minutes(10));
        site.submit(job().nodes(2).minutes(10));
        site.submit(job().nodes(3).minutes(10));
        let (long, plan) = site.trial(job().hours(1));
        (plan.starts(long), plan.bookings.len())
    };

    assert_eq!(starts_at_depth(1), (true, 1));
    assert_eq!(starts_at_depth(2), (false, 2));
}

#[test]
fn a_cycle_stops_trying_at_the_backfill_depth() {
    let mut site = Site::with_nodes(4);
    site.run(job().nodes(3).hours(1));
    site.submit(job().nodes(4));
    site.submit(job().nodes(3));

    site.settings().backfill_depth = 2;
    assert_eq!(site.fate(job().minutes(5)), "waits: Priority");
    site.settings().backfill_depth = 3;
    assert_eq!(site.fate(job().minutes(5)), "starts");
}

#[test]
fn many_jobs_of_a_shape_that_has_failed_do_not_use_up_the_backfill_depth() {
    let mut site = Site::with_nodes(2);
    (site.settings().reservation_depth, site.settings().backfill_depth) = (1, 2);
    site.run(job().hours(1));
    for limit in 1..100 {
        site.submit(job().nodes(2).hours(limit));
    }

    assert_eq!(site.fate(job().minutes(5)), "starts");
}

#[test]
fn a_job_with_a_minimum_time_takes_the_whole_gap() {
    let mut site = Site::with_nodes(3);
    site.run(job().nodes(2).minutes(10));
    site.submit(job().nodes(3));

    let (flexible, plan) = site.trial(job().minutes(20).time_min(minutes(5)));
    assert_eq!(plan.start(flexible).terms.time_limit, minutes(10));

    let (too_long, plan) = site.trial(job().minutes(20).time_min(minutes(11)));
    assert_eq!(plan.reserved_start(too_long), Some(minutes(70)));
}

#[test]
fn nothing_starts_on_the_resources_of_a_pod_that_is_slow_to_exit() {
    let mut site = Site::with_nodes(1);
    let slow = site.run(job());
    site.attempt(slow).phase = Phase::Stopping { gone_by: site.now() + Seconds(30), preemptor: None };
    let next = site.submit(job());

    assert_eq!(site.step().reserved_start(next), Some(Seconds(30)));
    site.advance(Seconds(120));
    assert_eq!(site.step().reserved_start(next), Some(Seconds(1)));
    site.finish(slow);
    assert!(site.step().starts(next));
}

#[test]
fn an_attempt_whose_pods_are_still_coming_up_counts_from_now() {
    let mut site = Site::with_nodes(1);
    let starting = site.run(job().minutes(10));
    site.attempt(starting).started = None;
    site.advance(minutes(3));

    let (next, plan) = site.trial(job());

    assert_eq!(plan.reserved_start(next), Some(minutes(10)));
}

#[test]
fn with_exact_limits_and_no_arrivals_every_estimate_is_the_real_start() {
    let mut site = Site::with(4, node().cores(4));
    let sizes = [(2, 4, 30), (4, 2, 10), (1, 4, 25), (3, 3, 20), (1, 1, 90), (4, 4, 5), (2, 2, 45), (1, 3, 10)];
    for (nodes, cpus, limit) in sizes {
        site.submit(job().nodes(nodes).cpus(cpus).minutes(limit));
    }

    let first = site.step();
    let mut kept = 0;
    while site.advance_to_next_end() {
        for start in &site.step().starts {
            let promise = first.waiting(start.task.job);
            assert_eq!(promise.estimated_start, Some(site.now()));
            assert!(promise.reason.to_string().contains("frees the last of that"), "{}", promise.reason);
            kept += 1;
        }
    }

    assert_eq!(kept, first.waiting.len());
    assert!(kept >= 4);
}
