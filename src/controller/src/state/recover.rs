//! What a new leader makes of its predecessor's work.

use hpcq_api::status::JobState;
use hpcq_sched::Start;
use hpcq_types::{AttemptId, Instant, JobId, TaskId};

use super::State;
use crate::attempt::Verdict;
use crate::clock;
use crate::job::JobRecord;
use crate::observe::JobView;
use crate::owners::{Attempts, Context, Jobs};
use crate::pod::{Cause, Stop, node_list};

/// Reconciles what the last leader stored with the pods that exist. It runs once, when every kind has been read.
pub fn recover(state: &mut State, now: Instant) {
    let State { context, jobs, attempts, nodes, .. } = state;
    state.ledgers.show_all(&mut context.planner);
    adopt_unrecorded_starts(jobs, attempts, context, now);
    jobs.note_takeover();
    attempts.convert_times(nodes, now);
    for id in Vec::from_iter(jobs.all().keys().copied()) {
        find_attempts(state, id, now);
    }
    state.context.planner.replan();
}

/// A task whose status says that it is under way either has its pods, or loses that attempt.
pub fn find_attempts(state: &mut State, id: JobId, now: Instant) {
    let State { context, jobs, attempts, users, history, .. } = state;
    jobs.mark_changed(id);
    let Some(job) = jobs.get_mut(id) else { return };
    for index in job.progress.tasks_where(JobState::is_active) {
        let id = AttemptId { task: TaskId { job: job.id(), index }, number: job.progress.history(index).attempts };
        let ran = matches!(job.progress.state(index), Some(JobState::Running | JobState::Suspended));
        match attempts.get_mut(id) {
            Some(attempt) if ran => attempt.assume_started(job.status.start_time.as_ref().map(clock::instant)),
            Some(_) => {}
            None => {
                let message = "its pods were missing after a change of leader".into();
                let stop = Stop::at_once(Cause::RolledBack, message, now);
                let partition =
                    job.status.partition.as_deref().and_then(|name| context.snapshot().partitions.get(name));
                let requeue = job.parsed().request.requeue.or(partition.and_then(|found| found.defaults.requeue));
                let verdict = job.overrule(id, Verdict::of_stop(&stop, ran, requeue.unwrap_or(true)));
                history.attempt_lost(
                    job,
                    id,
                    &Verdict { ended: Some(now), ..verdict.clone() },
                    users.tenancy(),
                    context,
                );
                job.conclude(index, &verdict, now);
            }
        }
    }
}

/// A job with no status may have a pod that went ahead of it. The pod's record then gives the job's id and terms.
fn adopt_unrecorded_starts(jobs: &mut Jobs, attempts: &Attempts, context: &Context, now: Instant) {
    for (id, attempt) in attempts.all() {
        let record = &attempt.record;
        let is_abandoned = attempt.cause() == Some(Cause::Abandoned);
        let Some(arrival) = jobs.arrival(&record.job_uid) else { continue };
        let mut job = JobRecord::of(id.task.job, JobView { object: arrival.object.clone(), bytes: arrival.bytes }, now);
        let is_first = (id.number, id.task.index, record.pods) == (1, 0, 1) && job.status.array.is_none();
        if !is_first || is_abandoned || *job.user() != attempt.user || jobs.get(id.task.job).is_some() {
            continue;
        }
        let start = Start { task: id.task, terms: record.terms.clone(), shares: attempt.shares() };
        job.accept();
        job.start(&start, node_list(&start.shares));
        jobs.add(job, context);
        jobs.show_placement(attempt, context.snapshot());
    }
}
