//! Under the default order, a user who floods the queue with short jobs gets at most 1.2 times a fair share.

use hpcq_sched::testing::{JobBuilder, Site, days, job, minutes, names, node};
use hpcq_sched::{Snapshot, plan};
use hpcq_sim::replay::{Replay, Submission, simulate_with};
use hpcq_types::*;

use crate::assert_sound;
use crate::workloads::Workload;

const FLOODER: &str = "user-a";
const OTHERS: [&str; 3] = ["user-b", "user-c", "user-d"];
const CORES: u64 = 8;
const SPAN: Seconds = Seconds(16 * 3600);

/// Four users with equal shares of one machine, on a fresh install.
fn site() -> Site {
    let mut site = Site::with(1, node().cores(CORES as u32));
    *site.settings() = Settings { estimates: false, kill_grace: Seconds(0), ..Settings::default() };
    site.account("general").users = names(&[FLOODER, "user-b", "user-c", "user-d"]);
    site
}

fn short(limit: u64) -> JobBuilder {
    job().user(FLOODER).memory(1).minutes(limit)
}

/// The flooder's part of all that runs within `SPAN`, while each of the others has work for half the machine waiting.
/// Each of the flood's jobs comes with its run time in minutes, and they were submitted `age` before the others.
fn part_of_flood(mut site: Site, age: Seconds, flood: impl IntoIterator<Item = (JobBuilder, u64)>) -> f64 {
    // It keeps the machine from the flood while that ages, and is charged to nobody who waits.
    site.reserve("closed", Seconds(0), age);
    let mut run_times: Vec<_> = flood.into_iter().map(|(job, run)| (site.submit(job), minutes(run))).collect();
    site.advance(age);
    let (begin, end) = (site.now(), site.now() + SPAN);
    for (turn, user) in (0..10_u32).flat_map(|turn| OTHERS.map(|user| (turn, user))) {
        let long = job().user(user).memory(1).tasks(2 + turn % 2).hours(6);
        run_times.push((site.submit(long), minutes(130 + 10 * u64::from(turn % 4))));
    }
    let submission =
        |(id, run_time)| (id, Submission { job: (*site.snapshot.jobs[&id]).clone(), run_time, fails: false });
    let workload = run_times.into_iter().map(submission).collect();

    let replay = simulate_until(site.snapshot.clone(), workload, end);

    let (mut flooded, mut all) = (0, 0);
    for record in replay.jobs.values() {
        let used: u64 = record.runs.iter().map(|run| run.cores * (run.end.min(end) - run.start.max(begin)).0).sum();
        all += used;
        flooded += if &*record.user == FLOODER { used } else { 0 };
    }
    assert!(all * 10 > CORES * SPAN.0 * 9, "the machine was not busy: {all}");
    flooded as f64 / all as f64
}

/// Starts nothing from `end` on, which saves replaying the rest of the flood.
fn simulate_until(site: Snapshot, workload: Workload, end: Instant) -> Replay {
    let planner = |site: &Snapshot| {
        let planned = (site.now < end).then(|| plan(site));
        planned.inspect(|planned| assert_sound(site, planned)).unwrap_or_default()
    };
    simulate_with(planner, site, workload, |_| {})
}

#[track_caller]
fn assert_fair(part: f64, share: f64) {
    assert!((0.7..=1.2).contains(&(part / share)), "it got {:.2} times its share", part / share);
}

#[test]
fn separate_jobs_win_no_more_than_a_share() {
    assert_fair(part_of_flood(site(), Seconds(0), (0..300).map(|_| (short(20), 15))), 0.25);
}

#[test]
fn nor_does_an_array_of_tiny_tasks() {
    assert_fair(part_of_flood(site(), Seconds(0), [(short(2).array("1-9000"), 2)]), 0.25);
}

#[test]
fn nor_do_mixed_sizes_and_limits() {
    let kinds = [(1, 5, 5), (1, 600, 3), (2, 30, 11), (8, 10, 7), (3, 120, 40), (5, 15, 13)];
    let flood = kinds.map(|(tasks, limit, run)| (short(limit).tasks(tasks).array("1-500"), run));
    assert_fair(part_of_flood(site(), Seconds(0), flood), 0.25);
}

#[test]
fn nor_do_jobs_past_the_seniority_or_the_starvation_age() {
    for age in [days(2), days(8)] {
        let flood = (0..150).map(|_| (short(30).tasks(2), 20)).chain([(short(10).array("1-900"), 10)]);
        assert_fair(part_of_flood(site(), age, flood), 0.25);
    }
}

#[test]
fn nor_do_several_partitions() {
    let mut site = site();
    site.partition("second");
    site.partition("third");
    let flood = ["main", "second", "third"].map(|name| (short(10).partition(name).array("1-900"), 7));
    assert_fair(part_of_flood(site, days(2), flood), 0.25);
}

#[test]
fn several_accounts_win_only_the_sum_of_their_shares() {
    let mut site = site();
    site.account("general").shares = 8;
    site.account("own").users = names(&[FLOODER]);
    site.account("second").users = names(&[FLOODER]);
    let flood = ["general", "own", "second"].map(|name| (short(10).account(name).array("1-900"), 7));
    assert_fair(part_of_flood(site, Seconds(0), flood), 0.8 / 4.0 + 0.1 + 0.1);
}

#[test]
fn a_flood_that_costs_nothing_gets_only_what_others_leave() {
    let mut site = site();
    site.partition("free").billing = Billing::Free;
    let part = part_of_flood(site, Seconds(0), [(short(10).partition("free").array("1-900"), 7)]);
    assert!(part > 0.0 && part <= 0.25, "{part}");
}

/// It shows that these floods would win, were it not for the rule.
#[test]
fn with_no_weight_for_fair_share_a_flood_takes_the_machine() {
    let mut site = site();
    site.settings().weights.fair_share = 0;
    assert!(part_of_flood(site, Seconds(0), [(short(20).array("1-900"), 15)]) > 0.9);
}
