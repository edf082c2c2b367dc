//! Stores jobs' statuses: at once if something waits for one, and otherwise when the API server has time.

use std::time::{Duration, Instant};

use hpcq_sched::Snapshot;
use hpcq_types::JobId;

use super::Jobs;
use crate::attempt::{Attempt, placement};
use crate::job::JobRecord;
use crate::outbox::{Effect, Outbox, PendingWrite, Target};
use crate::writes::{Failure, Reply, Write};

/// Once a pod holds a job's id, its status may wait this many times as long. Mostly `Running` overtakes it by then.
const LONGER_WITH_A_POD: u32 = 6;

/// etcd keeps each version of an object for minutes, so a large job's status is written less often.
const BYTES_A_SECOND: u64 = 500_000;
const LARGE_JOB_BYTES: u64 = 32 << 10;

impl Jobs {
    pub fn post_statuses(&mut self, outbox: &mut Outbox) {
        self.unstored.due.retain(|id| {
            let Some(job) = self.records.get_mut(id).filter(|job| job.is_unstored()) else { return false };
            if !outbox.is_free(&Target::Job(*id)) {
                return true;
            }
            if !job.status_can_wait() {
                outbox.post(Target::Job(*id), Effect::Recorded(job.revision), status_write(job));
                return true;
            }
            if !std::mem::replace(&mut job.storing.deferred, true) {
                self.unstored.deferred.push_back((Instant::now(), *id));
            }
            false
        });
    }

    /// A status that was deferred at least so long ago: the oldest of a job without a pod, or else the oldest.
    pub fn take_deferred_status(
        &mut self,
        least_wait: Duration,
        has_pod: impl Fn(JobId) -> bool,
        outbox: &mut Outbox,
    ) -> Option<PendingWrite> {
        while let Some(id) = self.next_deferred(least_wait, &has_pod) {
            let Some(job) = self.records.get_mut(&id) else { continue };
            job.storing.deferred = false;
            if job.is_unstored() {
                self.unstored.due.insert(id);
                if outbox.is_free(&Target::Job(id)) {
                    return Some(outbox.mark_busy(Target::Job(id), Effect::Recorded(job.revision), status_write(job)));
                }
            }
        }
        None
    }

    fn next_deferred(&mut self, least_wait: Duration, has_pod: impl Fn(JobId) -> bool) -> Option<JobId> {
        while let Some((since, job)) = self.unstored.deferred.pop_front_if(|(since, _)| since.elapsed() >= least_wait) {
            if !has_pod(job) {
                return Some(job);
            }
            self.unstored.passed_over.push_back((since, job));
        }
        let least_wait = least_wait * LONGER_WITH_A_POD;
        self.unstored.passed_over.pop_front_if(|(since, _)| since.elapsed() >= least_wait).map(|(_, job)| job)
    }

    /// Another job is about to store this one's id. Unless this one stores it too, the next leader would give it another.
    pub(super) fn hurry_status(&mut self, id: JobId) {
        if let Some(job) = self.records.get_mut(&id).filter(|job| job.is_unstored()) {
            job.storing.depended_on = true;
            self.unstored.due.insert(id);
        }
    }

    /// Puts an attempt's CPUs and GPUs in its job's status, unless that shows a newer attempt.
    pub fn show_placement(&mut self, attempt: &Attempt, snapshot: &Snapshot) {
        let id = attempt.record.id;
        let job = self.get_mut(id.task.job).filter(|job| job.uid == attempt.record.job_uid && job.is_newest(id));
        if job.is_some_and(|job| job.show_placement(placement::of(attempt, &snapshot.nodes))) {
            self.unstored.due.insert(id.task.job);
        }
    }

    /// Takes in how a write to a job went. Returns false if the next one should wait as after a failure.
    pub fn written(&mut self, id: JobId, effect: Effect, answer: Result<Reply, Failure>) -> bool {
        let Some(job) = self.get_mut(id) else { return true };
        match (effect, answer) {
            (Effect::Recorded(revision), Ok(Reply::Version(version))) => {
                job.adopt_version(version);
                job.storing.revision = revision;
                true
            }
            // A deleted job stays in the model until the watch agrees, and the pause keeps it from being deleted twice.
            _ => false,
        }
    }

    /// How long a job's status must wait after one that was stored.
    pub fn pause_after_write(&self, id: JobId) -> Option<Duration> {
        let bytes = self.get(id)?.storing.bytes;
        (bytes > LARGE_JOB_BYTES).then(|| Duration::from_millis(bytes * 1000 / BYTES_A_SECOND))
    }
}

fn status_write(job: &mut JobRecord) -> Write {
    (job.storing.begun, job.storing.reason_is_behind) = (true, false);
    Write::JobStatus { job: Box::new(job.metadata()), status: Box::new(job.status_to_store()) }
}
