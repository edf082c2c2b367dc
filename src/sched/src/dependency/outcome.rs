//! What a dependency term's target shows, recorded so that it outlives the target.

use hpcq_types::dependency::{Condition, Target};
use hpcq_types::{AttemptId, IndexSet, Instant, Job, JobId, Outcome, Seconds, TaskId};

use super::Dependencies;

/// Where the tasks that a term is about stand.
struct Progress {
    started: Option<Instant>,
    ended: bool,
    any_failed: bool,
}

impl<'a> Dependencies<'a> {
    pub(super) fn learn(&self, job: &Job, condition: Condition, target: &Target, outcome: &mut Outcome) {
        if outcome.met.len() + outcome.never.len() >= job.tasks.all.len() {
            return;
        }
        let found = match (outcome.target, target) {
            (Some(id), _) => self.snapshot.jobs.get(&id).map(|found| &**found),
            (None, Target::Name(name)) => self.named(&job.user, name),
            (None, Target::Id { job: id, .. }) => self.owner(JobId(*id)),
        };
        let found = found.and_then(|found| Some((found, tasks_meant(found, target)?)));
        let progress = match (&found, outcome.target, target) {
            (Some((found, tasks)), ..) => self.progress(found, tasks),
            // It went before it had ended, which counts as cancelled.
            (None, Some(_), _) => Progress { started: Some(self.snapshot.now), ended: true, any_failed: true },
            (None, None, Target::Name(_)) => return,
            // As in Slurm, a job that is not known has ended, and nothing tells whether it succeeded.
            (None, None, Target::Id { .. }) if matches!(condition, Condition::Succeeded | Condition::Failed) => {
                return outcome.never = job.tasks.all.clone();
            }
            (None, None, Target::Id { .. }) => return outcome.met = job.tasks.all.clone(),
        };

        let mut open = &(&job.tasks.all - &outcome.met) - &outcome.never;
        if let Some((found, tasks)) = found {
            outcome.target = Some(found.id);
            if condition == Condition::CounterpartSucceeded && job.array.is_some() && found.array.is_some() {
                let paired = &open & &tasks;
                outcome.met |= &paired & &found.tasks.succeeded;
                outcome.never |= &paired & &found.tasks.failed;
                // A task with no counterpart waits for the whole target.
                open = &open - &paired;
            }
        }
        let holds = match condition {
            Condition::Started { delay_minutes } => progress.started.map(|started| {
                outcome.not_before = (delay_minutes > 0).then(|| started + Seconds(u64::from(delay_minutes) * 60));
                true
            }),
            Condition::Ended => progress.ended.then_some(true),
            Condition::Failed => progress.ended.then_some(progress.any_failed),
            Condition::Succeeded | Condition::CounterpartSucceeded => {
                (progress.ended || progress.any_failed).then_some(!progress.any_failed)
            }
        };
        match holds {
            Some(true) => outcome.met |= open,
            Some(false) => outcome.never |= open,
            None => {}
        }
    }

    /// The only job that could own the id. An array's tasks have the ids just above its own.
    fn owner(&self, id: JobId) -> Option<&'a Job> {
        self.snapshot.jobs.range(..=id).next_back().map(|(_, job)| &**job)
    }

    fn progress(&self, target: &Job, tasks: &IndexSet) -> Progress {
        let all = &target.tasks;
        let unfinished = &(tasks - &all.succeeded) - &all.failed;
        let have_all_started = || {
            let id = |index, number| AttemptId { task: TaskId { job: target.id, index }, number };
            let attempts = self.snapshot.attempts.range(id(0, 0)..=id(u32::MAX, u32::MAX));
            unfinished.is_subset(&attempts.filter_map(|(id, it)| it.started.and(Some(id.task.index))).collect())
        };
        let has_started = target.array.is_none() && all.last_start.is_some() || have_all_started();
        let started = has_started.then(|| all.last_start.unwrap_or(self.snapshot.now));
        Progress { started, ended: unfinished.is_empty(), any_failed: !tasks.is_disjoint(&all.failed) }
    }
}

/// The tasks of `found` that the target means, or `None` if it has no such task.
fn tasks_meant(found: &Job, target: &Target) -> Option<IndexSet> {
    let all = &found.tasks.all;
    let task = match *target {
        Target::Id { job, task: None } if job != found.id.0 => nth(all, job.checked_sub(found.id.0)?)?,
        Target::Id { job, task: Some(task) } => (job == found.id.0 && all.contains(task)).then_some(task)?,
        _ => return Some(all.clone()),
    };
    Some(IndexSet::from_iter([task]))
}

fn nth(indexes: &IndexSet, mut position: u64) -> Option<u32> {
    for range in indexes.ranges() {
        match position.checked_sub(u64::from(range.end() - range.start()) + 1) {
            Some(beyond) => position = beyond,
            None => return Some(range.start() + u32::try_from(position).ok()?),
        }
    }
    None
}
