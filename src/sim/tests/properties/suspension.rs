//! Preemption by suspension, on nodes where the agent pins.

use hpcq_sched::Snapshot;
use hpcq_sched::testing::{GIB, JobBuilder, MIB, Site, job, node};
use hpcq_sim::replay::Fate;
use hpcq_types::*;
use proptest::collection::vec;
use proptest::prelude::*;

use crate::workloads::{Workload, numbered};
use crate::{checked_replay, config};

/// `main` is the lowest tier and `top` the highest. Jobs of `main` and `high` are suspended, and those of `spare` requeued.
fn tiers(nodes: u32, memory: u64) -> Snapshot {
    let mut site = Site::with(nodes, node().cores(4).memory(memory).agent_pins());
    let (suspend, requeue, never) = (PreemptMode::Suspend, PreemptMode::Requeue, PreemptMode::Never);
    for (name, tier, mode) in [("main", 1, suspend), ("spare", 1, requeue), ("high", 2, suspend), ("top", 3, never)] {
        (site.partition(name).priority_tier, site.partition(name).preemption.mode) = (tier, mode);
    }
    site.partition("spare").preemption.grace = Seconds(20);
    site.snapshot
}

/// Each job comes with the seconds after which it is submitted, and those for which it runs.
fn workload(site: &Snapshot, jobs: impl IntoIterator<Item = (u64, JobBuilder, u64)>) -> Workload {
    let mut site = Site::from_snapshot(site.clone());
    numbered(jobs.into_iter().map(|(after, job, runs)| {
        let id = site.submit(job);
        (Job { submitted: site.now() + Seconds(after), ..site.job(id).clone() }, Seconds(runs))
    }))
}

/// Slurm 26.05.5 with `preempt/partition_prio`, `PreemptMode=SUSPEND,GANG` and `CR_Core_Memory` started these after 1,
/// 10, 81, 30 and 71 s, and ended the first after 70 s. It takes up to a second to start a job.
#[test]
fn jobs_start_and_resume_as_in_slurm() {
    let site = tiers(1, 4000 * MIB);
    let jobs = [
        (0, "main", 1000, 40),
        (10, "top", 1000, 20),
        (15, "main", 1000, 10),
        (20, "top", 1000, 10),
        (50, "top", 3500, 10),
    ];
    let jobs = jobs.map(|(after, partition, memory, runs)| {
        (after, job().partition(partition).cpus(4).memory(memory * MIB).minutes(5), runs)
    });

    let replay = checked_replay(&site, &workload(&site, jobs));

    let runs: Vec<_> = replay.jobs.values().flat_map(|record| &record.runs).collect();
    assert_eq!(Vec::from_iter(runs.iter().map(|run| (run.start - site.now).0)), [0, 10, 80, 30, 70]);
    assert_eq!((runs[0].end - site.now, runs[0].suspended), (Seconds(70), Seconds(30)));
    assert_eq!(replay.usage["general"].consumed, Rate(4000).over(Seconds(90)));
}

prop_compose! {
    fn submission()(
        (after, runs, spare_time) in (0..600_u64, 1..300_u64, 0..300_u64),
        partition in proptest::sample::select(&["main", "main", "spare", "high", "top", "high,main"][..]),
        (nodes, cpus, memory, exclusive) in (1..=2_u32, 1..=4_u32, 1..=4_u64, proptest::bool::weighted(0.1)),
    ) -> (u64, (&'static str, u32, u32, u64, bool, u64), u64) {
        (after, (partition, nodes, cpus, memory, exclusive, runs + spare_time), runs)
    }
}

proptest! {
    #![proptest_config(config(60))]

    #[test]
    fn every_suspended_job_resumes_and_runs_for_its_whole_time(
        mut submissions in vec(submission(), 15),
        kill_grace in proptest::sample::select(&[0, 30][..]),
    ) {
        let mut site = tiers(3, 8 * GIB);
        site.settings.kill_grace = Seconds(kill_grace);
        submissions.sort();
        let jobs = submissions.into_iter().map(|(after, (partition, nodes, cpus, memory, exclusive, limit), runs)| {
            let job = job().partition(partition).nodes(nodes).cpus(cpus).memory(memory * GIB).time(Seconds(limit));
            (after, job.asking(|request| request.exclusive = exclusive), runs)
        });
        let workload = workload(&site, jobs);

        let replay = checked_replay(&site, &workload);

        for (id, record) in &replay.jobs {
            prop_assert_eq!(&record.fate, &Fate::Ran);
            prop_assert_eq!(record.final_runs().map(|run| run.length()).collect::<Vec<_>>(), [workload[id].run_time]);
        }
    }
}
