//! Tells Prometheus and mail readers what the model has come to.

use std::collections::BTreeMap;

use hpcq_api::status::JobState;
use hpcq_sched::{Instant, JobId};

use super::State;
use crate::attempt::{Attempt, Next, Verdict};

/// What reporting remembers between cycles.
#[derive(Default)]
pub struct Reporter {}

impl State {
    /// The plan has given it nodes.
    pub(super) fn report_start(&mut self, attempt: &Attempt, _now: Instant) {
        self.metrics.attempts_started.with_label_values(&[&*attempt.record.terms.partition]).inc();
    }

    /// Its tasks have started. Called once for each attempt, also across leaders.
    pub(super) fn report_running(&mut self, _attempt: &Attempt, _now: Instant) {}

    /// Its job has taken in the verdict. There is none if the job was deleted.
    pub(super) fn report_end(&mut self, attempt: &Attempt, verdict: Option<&Verdict>, _now: Instant) {
        let ending = match verdict {
            None => JobState::Cancelled.to_string(),
            Some(verdict) if verdict.next == Next::Retry => "RolledBack".into(),
            Some(verdict) => verdict.state.to_string(),
        };
        self.metrics.attempts_ended.with_label_values(&[&*attempt.record.terms.partition, &ending]).inc();
    }

    /// All its tasks are over, whether or not any ran. Called once for each job, also across leaders.
    pub(super) fn report_job_end(&mut self, _job: JobId, _now: Instant) {}

    pub(super) fn report_each_second(&mut self, _now: Instant) {
        let (mut states, mut reasons) = (BTreeMap::<JobState, i64>::new(), BTreeMap::<&str, i64>::new());
        self.jobs.values().for_each(|job| *states.entry(job.progress.overall()).or_default() += 1);
        self.plan.waiting.iter().for_each(|waiting| *reasons.entry(waiting.reason.code()).or_default() += 1);
        self.metrics.show_jobs(&states, &reasons);
    }
}
