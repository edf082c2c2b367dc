//! The checker trusts the outcomes that the planner records. These are judged here, against what really ran.

use hpcq_sim::replay::{Ending, Fate, Record, Replay, Run};
use hpcq_types::dependency::{Condition, Target, Term};
use hpcq_types::*;
use proptest::prelude::*;

use crate::sites::plain_site;
use crate::workloads::{Workload, workload};
use crate::{checked_replay, config};

/// Whether `term` holds at `now` for one task of `job`, or `None` where Slurm's manual leaves that open.
fn holds(term: &Term, job: &Job, index: u32, now: Instant, workload: &Workload, replay: &Replay) -> Option<bool> {
    let ended = |record: &Record, index: u32| -> Option<Run> {
        record.final_runs().find(|run| run.index == index && run.end <= now).cloned()
    };
    let Term::On { condition, target } = term else {
        let namesakes = workload.range(..job.id).map(|(_, earlier)| &earlier.job);
        let mut namesakes = namesakes.filter(|other| (&other.user, &other.job_name) == (&job.user, &job.job_name));
        return Some(
            namesakes.all(|other| other.tasks.all.iter().all(|task| ended(&replay.jobs[&other.id], task).is_some())),
        );
    };
    let (other, only) = match target {
        Target::Id { job, task } => (&workload[&JobId(*job)].job, *task),
        Target::Name(name) => (workload.values().map(|it| &it.job).find(|other| *other.name == **name)?, None),
    };
    let record = &replay.jobs[&other.id];
    let tasks: Vec<u32> = other.tasks.all.iter().filter(|task| only.is_none_or(|only| only == *task)).collect();
    let succeeded = |task: &u32| ended(record, *task).is_some_and(|run| run.ending == Ending::Completed);
    let all_ended = tasks.iter().all(|task| ended(record, *task).is_some());
    match *condition {
        Condition::Ended => Some(all_ended),
        Condition::Succeeded => Some(tasks.iter().all(succeeded)),
        Condition::Failed => Some(all_ended && !tasks.iter().all(succeeded)),
        Condition::CounterpartSucceeded => {
            (job.array.is_some() && other.array.is_some() && only.is_none() && tasks.contains(&index))
                .then(|| succeeded(&index))
        }
        Condition::Started { delay_minutes } => {
            let due = |run: &Run| run.start + Seconds(60 * u64::from(delay_minutes)) <= now;
            Some(tasks.iter().all(|task| record.runs.iter().any(|run| run.index == *task && due(run))))
        }
    }
}

/// Keeps arrays, times and dependencies, and makes every job one that the plain site can run.
fn runnable(mut workload: Workload) -> Workload {
    for submission in workload.values_mut() {
        submission.job.request =
            Request { time: submission.job.request.time, has_image: true, ..Request::default() }.into();
    }
    workload
}

proptest! {
    #![proptest_config(config(200))]

    #[test]
    fn a_task_runs_after_its_dependency_is_met_and_only_then(workload in workload().prop_map(runnable)) {
        let replay = checked_replay(&plain_site(2, 3), &workload);

        for job in workload.values().map(|submission| &submission.job).filter(|job| !job.held) {
            let (record, Some(dependency)) = (&replay.jobs[&job.id], &job.dependency) else { continue };
            prop_assert!(!matches!(record.fate, Fate::Rejected(_)), "job {}: {:?}", job.id, record.fate);
            for index in job.tasks.all.iter() {
                let start = record.runs.iter().find(|run| run.index == index).map(|run| run.start);
                let now = start.unwrap_or(Instant(i64::MAX));
                let terms = dependency.terms.iter().map(|term| holds(term, job, index, now, &workload, &replay));
                let Some(terms) = terms.collect::<Option<Vec<bool>>>() else { continue };
                let met = if dependency.any { terms.contains(&true) } else { !terms.contains(&false) };
                prop_assert_eq!(met, start.is_some(), "job {} task {}: {:?}", job.id, index, record);
            }
        }
    }
}
