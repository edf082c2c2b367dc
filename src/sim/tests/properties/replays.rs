//! The simulator itself, on cases small enough to work out by hand.

use hpcq_sched::*;
use hpcq_sim::replay::{Ending, Fate, Record, simulate};
use hpcq_types::dependency::{Condition, Dependency, Target, Term};
use hpcq_types::*;

use crate::checked_replay;
use crate::sites::{START, plain_site};
use crate::workloads::{id, job, numbered};

fn sized(submitted: u64, tasks: u32, limit: u64) -> Job {
    job(START + Seconds(submitted), Request { tasks: Some(tasks), time: Some(Seconds(limit)), ..Request::default() })
}

fn runs(record: &Record) -> Vec<(u64, u64, Ending)> {
    record.runs.iter().map(|run| ((run.start - START).0, (run.end - START).0, run.ending)).collect()
}

#[test]
fn backfill_goes_by_time_limits_and_jobs_end_at_their_true_times() {
    let site =
        Snapshot { settings: Settings { kill_grace: Seconds(0), ..Settings::default().easy() }, ..plain_site(1, 4) };
    let workload = numbered([
        (sized(0, 2, 1000), Seconds(600)),
        (sized(10, 4, 100), Seconds(500)),
        // It would end in time, but the planner cannot know that.
        (sized(20, 2, 2000), Seconds(5)),
        (sized(30, 2, 900), Seconds(70)),
    ]);

    let replay = checked_replay(&site, &workload);

    let done = Ending::Completed;
    let expected = [[(0, 600, done)], [(600, 700, Ending::Timeout)], [(700, 705, done)], [(30, 100, done)]];
    assert_eq!(replay.jobs.values().map(runs).collect::<Vec<_>>(), expected);
    let summary = replay.summary(4);
    assert_eq!(summary.utilisation, 1750.0 / (4.0 * 705.0));
    let waits = summary.waits.unwrap();
    assert_eq!([waits.mean, waits.median, waits.percentile_95, waits.longest], [318, 0, 680, 680].map(Seconds));
    assert_eq!(waits.mean_bounded_slowdown, (1.0 + 6.9 + 68.5 + 1.0) / 4.0);
}

#[test]
fn a_victim_has_its_grace_runs_again_and_pays_for_both_attempts() {
    let mut site = plain_site(1, 1);
    let main = site.partitions.get_mut("main").unwrap();
    let owners = Partition { name: "owners".into(), default: false, priority_tier: 9, ..main.clone() };
    main.preemption = Preemptibility { mode: PreemptMode::Requeue, grace: Seconds(20), ..Preemptibility::default() };
    site.partitions.insert(owners.name.clone(), owners);
    let urgent = job(START + Seconds(100), Request { partitions: vec!["owners".into()], ..Request::default() });

    let replay = checked_replay(&site, &numbered([(sized(0, 1, 900), Seconds(500)), (urgent, Seconds(50))]));

    assert_eq!(runs(&replay.jobs[&id(0)]), [(0, 120, Ending::Requeued), (170, 670, Ending::Completed)]);
    assert_eq!(replay.usage["chem"].consumed, Rate(1000).over(Seconds(670)));
}

#[test]
fn hooks_delay_the_next_job_and_are_charged_to_nobody() {
    let mut site = plain_site(1, 1);
    let main = site.partitions.get_mut("main").unwrap();
    (main.prolog, main.epilog) = (Seconds(20), Seconds(30));

    let replay = checked_replay(&site, &numbered([0, 5].map(|at| (sized(at, 1, 900), Seconds(100)))));

    let expected = [[(20, 120, Ending::Completed)], [(170, 270, Ending::Completed)]];
    assert_eq!(replay.jobs.values().map(runs).collect::<Vec<_>>(), expected);
    assert_eq!(replay.usage["chem"].consumed, Rate(1000).over(Seconds(200)));
}

#[test]
fn a_victim_keeps_its_room_until_its_prolog_and_its_epilog_are_over() {
    let mut site = plain_site(1, 1);
    let main = site.partitions.get_mut("main").unwrap();
    let owners = Partition { name: "owners".into(), default: false, priority_tier: 9, ..main.clone() };
    (main.prolog, main.epilog, main.preemption.mode) = (Seconds(20), Seconds(30), PreemptMode::Requeue);
    site.partitions.insert(owners.name.clone(), owners);
    let urgent = job(START + Seconds(5), Request { partitions: vec!["owners".into()], ..Request::default() });

    let replay = checked_replay(&site, &numbered([(sized(0, 1, 900), Seconds(500)), (urgent, Seconds(50))]));

    assert_eq!(runs(&replay.jobs[&id(1)]), [(50, 100, Ending::Completed)]);
    assert_eq!(runs(&replay.jobs[&id(0)]), [(5, 5, Ending::Requeued), (120, 620, Ending::Completed)]);
}

#[test]
fn a_finished_job_is_forgotten_once_nothing_depends_on_it() {
    let after = Term::On { condition: Condition::Failed, target: Target::Id { job: id(0).0, task: None } };
    let dependent = Job { dependency: Some(Dependency { terms: vec![after], any: false }), ..sized(100, 1, 60) };
    let jobs = [(sized(0, 1, 5), 10), (sized(0, 1, 60), 10), (dependent, 10), (sized(200, 1, 60), 10)];
    let mut known = Vec::new();

    simulate(plain_site(1, 2), numbered(jobs.map(|(job, time)| (job, Seconds(time)))), |cycle| {
        known.extend(cycle.plan.starts.first().map(|_| cycle.snapshot.jobs.keys().copied().collect::<Vec<_>>()));
    });

    assert_eq!(known, [vec![id(0), id(1)], vec![id(0), id(2)], vec![id(3)]]);
}

#[test]
fn jobs_that_can_never_start_are_counted_by_reason_and_do_not_pile_up() {
    let mut site = plain_site(1, 1);
    site.accounts.get_mut("chem").unwrap().budget = Some(Budget { total: Some(Charge(600_000)), ..Budget::default() });
    let workload = numbered((0..1000).map(|count| (sized(count * 10, 1, 300), Seconds(300))));
    let mut longest_queue = 0;

    let replay = simulate(site, workload, |cycle| longest_queue = longest_queue.max(cycle.snapshot.jobs.len()));

    let summary = replay.summary(1);
    assert_eq!(replay.jobs.values().filter(|record| record.fate == Fate::Ran).count(), 2);
    assert_eq!(
        summary.never_started.values().chain(summary.rejected.values()).map(|(count, _)| count).sum::<usize>(),
        998
    );
    assert!(longest_queue < 200, "{longest_queue}");
}

#[test]
fn an_idle_site_waits_for_a_begin_time() {
    let late = Job { begin: Some(START + Seconds(5000)), ..sized(0, 1, 60) };

    let replay = checked_replay(&plain_site(1, 1), &numbered([(late, Seconds(10))]));

    assert_eq!(runs(&replay.jobs[&id(0)]), [(5000, 5010, Ending::Completed)]);
}

#[test]
fn a_victim_that_has_just_gone_leaves_its_room_to_its_preemptor_though_a_higher_job_waits() {
    let mut site = plain_site(1, 4);
    let main = site.partitions["main"].clone();
    for (name, priority_tier, exclusive) in [("short", 2, false), ("wide", 3, false), ("whole", 4, true)] {
        let partition = Partition { name: name.into(), default: false, priority_tier, exclusive, ..main.clone() };
        site.partitions.insert(name.into(), partition);
    }
    site.partitions.get_mut("main").unwrap().preemption.mode = PreemptMode::Requeue;
    let submit = |(at, partitions, tasks, limit): (u64, &[&str], u32, u64)| {
        let mut job = sized(at, tasks, limit);
        std::sync::Arc::make_mut(&mut job.request).partitions = partitions.iter().map(|&name| name.into()).collect();
        (job, Seconds(limit))
    };
    let jobs: [(_, &[&str], _, _); 4] =
        [(0, &["main"], 3, 500), (0, &["short"], 1, 1000), (1, &["whole", "short"], 3, 2000), (1, &["wide"], 4, 100)];

    let replay = checked_replay(&site, &numbered(jobs.map(submit)));

    assert_eq!(runs(&replay.jobs[&id(0)])[0], (0, 1, Ending::Requeued));
    assert_eq!(runs(&replay.jobs[&id(2)]), [(1, 2001, Ending::Completed)]);
}
