//! What a new leader makes of its predecessor's work.

use hpcq_api::status::JobState;
use hpcq_sched::Start;
use hpcq_types::{AttemptId, Instant, TaskId};

use super::State;
use crate::attempt::Verdict;
use crate::clock;
use crate::job::JobRecord;
use crate::pod::{Cause, Stop, host_names};

impl State {
    /// Squares what the last leader recorded with the pods that exist.
    pub(super) fn recover(&mut self, now: Instant) {
        self.adopt_unrecorded_starts(now);
        self.attempts.values_mut().for_each(|attempt| attempt.convert_times(now, |node| self.clocks.get(node)));
        for job in self.jobs.values_mut() {
            for index in job.progress.tasks_where(JobState::is_active) {
                let id =
                    AttemptId { task: TaskId { job: job.id(), index }, number: job.progress.history(index).attempts };
                let state = job.progress.state(index);
                match self.attempts.get_mut(&id) {
                    Some(attempt) if state == Some(JobState::Running) => {
                        attempt.assume_started(job.status.start_time.as_ref().map(clock::instant));
                    }
                    Some(_) => {}
                    None => {
                        let message = "its pods were missing after a change of leader".into();
                        let stop = Stop::at_once(Cause::RolledBack, message, now);
                        let partition =
                            job.status.partition.as_deref().and_then(|name| self.snapshot.partitions.get(name));
                        let requeue =
                            job.meaning().request.requeue.or(partition.and_then(|found| found.defaults.requeue));
                        let ran = state == Some(JobState::Running);
                        let verdict = job.overrule(id, Verdict::of_stop(&stop, ran, requeue.unwrap_or(true)));
                        job.conclude(index, &verdict, now);
                    }
                }
            }
        }
        self.replan();
    }

    /// A job with no status may have a pod that went ahead of it. The pod's record then gives the job's id and terms.
    fn adopt_unrecorded_starts(&mut self, now: Instant) {
        let attempts = std::mem::take(&mut self.attempts);
        for (id, attempt) in &attempts {
            let record = &attempt.record;
            let is_disowned = attempt.stop.as_ref().is_some_and(|stop| stop.cause == Cause::Abandoned);
            let Some(object) = self.arrivals.get(&record.job_uid) else { continue };
            let mut job = JobRecord::new(id.task.job, object.object.clone(), now);
            job.bytes = object.bytes;
            let is_first = (id.number, id.task.index, record.pods) == (1, 0, 1) && job.status.array.is_none();
            if !is_first || is_disowned || job.meaning().user != attempt.user || self.jobs.contains_key(&id.task.job) {
                continue;
            }
            let shares: Vec<_> = attempt.slots().map(|slot| slot.share.clone()).collect();
            let nodes = hpcq_types::hostlist::compress(&host_names(&shares));
            job.accept();
            job.start(&Start { task: id.task, terms: record.terms.clone(), shares }, nodes);
            self.arrivals.remove(&record.job_uid);
            self.add_job(job);
            self.show_placement(attempt);
        }
        self.attempts = attempts;
    }
}
