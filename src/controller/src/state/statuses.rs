//! Stores jobs' statuses: at once if something waits for one, and otherwise when the API server has time.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use hpcq_types::{AttemptId, JobId, TaskId};

use super::State;
use crate::attempt::Presence;
use crate::job::JobRecord;
use crate::outbox::{Effect, Letter, Target};
use crate::writes::{Failure, Reply, Write};

/// Once a pod holds a job's id, its status may wait so many times as long. Mostly `Running` overtakes it by then.
const PATIENCE_WITH_A_POD: u32 = 6;

/// etcd keeps each version of an object for minutes, so a large job's status is written less often.
const BYTES_A_SECOND: u64 = 500_000;
const LARGE_JOB_BYTES: u64 = 32 << 10;

pub(super) fn pause_after(job: &JobRecord) -> Option<Duration> {
    (job.bytes > LARGE_JOB_BYTES).then(|| Duration::from_millis(job.bytes * 1000 / BYTES_A_SECOND))
}

/// Jobs whose status can wait, and since when. It is worded only when it is sent, so it is never out of date.
#[derive(Default)]
pub(super) struct Deferred {
    recent: VecDeque<(Instant, JobId)>,
    /// Those that had a pod when their turn came.
    passed_over: VecDeque<(Instant, JobId)>,
}

impl State {
    pub(super) fn post_statuses(&mut self) {
        self.unstored_jobs.retain(|id| {
            let Some(job) = self.jobs.get_mut(id).filter(|job| job.stored_revision < job.revision) else {
                return false;
            };
            if !self.outbox.is_free(&Target::Job(*id)) {
                return true;
            }
            if !job.status_can_wait() {
                self.outbox.post(Target::Job(*id), Effect::Recorded(job.revision), status_write(job));
                return true;
            }
            if !std::mem::replace(&mut job.storing.deferred, true) {
                self.deferred.recent.push_back((Instant::now(), *id));
            }
            false
        });
    }

    /// A status that was deferred at least so long ago: the oldest of a job without a pod, or else the oldest.
    pub fn take_deferred_status(&mut self, least_wait: Duration) -> Option<Letter> {
        while let Some(id) = self.next_deferred(least_wait) {
            let Some(job) = self.jobs.get_mut(&id) else { continue };
            job.storing.deferred = false;
            if job.stored_revision < job.revision {
                self.unstored_jobs.insert(id);
                if self.outbox.is_free(&Target::Job(id)) {
                    return Some(self.outbox.address(
                        Target::Job(id),
                        Effect::Recorded(job.revision),
                        status_write(job),
                    ));
                }
            }
        }
        None
    }

    fn next_deferred(&mut self, least_wait: Duration) -> Option<JobId> {
        while let Some((since, job)) = self.deferred.recent.pop_front_if(|(since, _)| since.elapsed() >= least_wait) {
            let attempt = self.attempts.get(&AttemptId { task: TaskId { job, index: 0 }, number: 1 });
            if !attempt.is_some_and(|attempt| attempt.slots().any(|slot| slot.presence == Presence::Seen)) {
                return Some(job);
            }
            self.deferred.passed_over.push_back((since, job));
        }
        let least_wait = least_wait * PATIENCE_WITH_A_POD;
        self.deferred.passed_over.pop_front_if(|(since, _)| since.elapsed() >= least_wait).map(|(_, job)| job)
    }

    #[cfg(test)]
    pub(super) fn take_any_letter(&mut self) -> Option<Letter> {
        self.outbox.take().or_else(|| self.take_deferred_status(Duration::ZERO))
    }

    /// Another job is about to store this one's id, which would mean nothing to the next leader.
    pub(super) fn hurry_status(&mut self, id: JobId) {
        if let Some(job) = self.jobs.get_mut(&id).filter(|job| job.stored_revision < job.revision) {
            job.storing.depended_on = true;
            self.unstored_jobs.insert(id);
        }
    }

    pub(super) fn job_written(&mut self, id: JobId, effect: Effect, answer: Result<Reply, Failure>) -> bool {
        let Some(job) = self.jobs.get_mut(&id) else { return true };
        match (effect, answer) {
            (Effect::Recorded(revision), Ok(Reply::Version(version))) => {
                job.adopt_version(version);
                job.stored_revision = revision;
                true
            }
            // A deleted job stays in the model until the watch agrees, and the pause keeps it from being deleted twice.
            _ => false,
        }
    }
}

fn status_write(job: &mut JobRecord) -> Write {
    (job.storing.begun, job.storing.reason_is_behind) = (true, false);
    Write::JobStatus { job: job.metadata(), status: Box::new(job.status_to_store()) }
}
