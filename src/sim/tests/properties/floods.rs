//! Under the default order, a user who floods the queue with short jobs gets at most 1.2 times a fair share.

use hpcq_sched::testing::{JobBuilder, Site, days, job, minutes, names, node};
use hpcq_sched::{Snapshot, plan};
use hpcq_sim::replay::{Replay, Submission, simulate_with};
use hpcq_types::*;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

use crate::workloads::Workload;
use crate::{assert_sound, config};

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
fn part_of_flood(site: Site, age: Seconds, flood: impl IntoIterator<Item = (JobBuilder, u64)>) -> f64 {
    let (flooded, all) = core_seconds(site, age, flood, SPAN, &[2, 3]);
    assert!(all * 10 > CORES * SPAN.0 * 9, "the machine was not busy: {all}");
    flooded as f64 / all as f64
}

/// The flooder's and everybody's, within `span`. The others' jobs have each of these `widths` in turn.
fn core_seconds(
    mut site: Site,
    age: Seconds,
    flood: impl IntoIterator<Item = (JobBuilder, u64)>,
    span: Seconds,
    widths: &[u32],
) -> (u64, u64) {
    // It keeps the machine from the flood while that ages, and is charged to nobody who waits.
    site.reserve("closed", Seconds(0), age);
    let mut run_times: Vec<_> = flood.into_iter().map(|(job, run)| (site.submit(job), minutes(run))).collect();
    site.advance(age);
    let (begin, end) = (site.now(), site.now() + span);
    for user in OTHERS {
        let mut left = CORES * span.0 / 2;
        for (turn, &width) in (0..).zip(widths.iter().cycle()) {
            let run_time = minutes(130 + 10 * (turn % 4));
            run_times.push((site.submit(job().user(user).memory(1).tasks(width).hours(6)), run_time));
            let Some(rest) = left.checked_sub(u64::from(width) * run_time.0) else { break };
            left = rest;
        }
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
    (flooded, all)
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

proptest! {
    #![proptest_config(config(250))]

    /// Over some days, since one wide job is a large part of a share of less. Such jobs also leave cores idle.
    #[test]
    fn nor_does_any_mix_of_widths_and_lengths(
        kinds in vec((1..=8_u32, 10..=120_u64, select(&[1_u64, 1, 3, 20])), 1..=3),
        widths in vec(select(&[1_u32, 2, 3, 4, 8]), 1..=3),
        age in select(&[0, 2, 8]),
    ) {
        let span = days(3);
        let flood = kinds.iter().map(|&(tasks, run, excess)| (short(run * excess).tasks(tasks).array("1-4000"), run));

        let (flooded, all) = core_seconds(site(), days(age), flood, span, &widths);

        let times_share = 4.0 * flooded as f64 / all as f64;
        prop_assert!(times_share <= 1.2, "it got {times_share:.2} times its share");
        prop_assert!(all * 5 > CORES * span.0 * 3, "the machine was not busy: {all}");
    }
}

/// It shows that these floods would win, were it not for the rule.
#[test]
fn with_no_weight_for_fair_share_a_flood_takes_the_machine() {
    let mut site = site();
    site.settings().weights.fair_share = 0;
    assert!(part_of_flood(site, Seconds(0), [(short(20).array("1-900"), 15)]) > 0.9);
}
