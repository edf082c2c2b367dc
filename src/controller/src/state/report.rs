//! Tells Prometheus and mail readers what the model has come to.

mod mail;

use std::collections::HashSet;

use hpcq_api::status::JobState;
use hpcq_types::{Instant, JobId, Seconds};

use super::State;
use crate::attempt::{Attempt, Next, Verdict};
use crate::mail::{Allowances, BudgetWatch, JobWatch, Mailer};
use crate::metrics::{Alignment, Census, Ending, Waits};
use crate::pod::Cause;

/// A census visits every job, attempt and node of each partition. Each so many of them add a second between two.
const VISITS_A_SECOND: usize = 10_000;
const LONGEST_CENSUS_PAUSE: Seconds = Seconds(10);

/// What reporting remembers between cycles. By default it has nowhere to put mail.
#[derive(Default)]
pub struct Reporter {
    last_census: Option<Instant>,
    waits: Waits,
    mailer: Option<Mailer>,
    jobs: JobWatch,
    budgets: BudgetWatch,
    allowances: Allowances,
    /// Jobs that have had an event about their mail.
    warned: HashSet<JobId>,
}

impl Reporter {
    pub fn new(mailer: Mailer) -> Self {
        Self { mailer: Some(mailer), ..Self::default() }
    }
}

impl State {
    /// The plan has given it nodes.
    pub(super) fn report_start(&mut self, attempt: &Attempt, now: Instant) {
        let job = self.snapshot.jobs.get(&attempt.record.id.task.job);
        let waited = job.map(|job| self.reporter.waits.of(job, now)).unwrap_or_default();
        self.metrics.attempts.given_nodes(&attempt.record.terms.partition, waited);
    }

    /// Its tasks have started. Called once for each attempt, also across leaders.
    pub(super) fn report_running(&mut self, attempt: &Attempt, now: Instant) {
        let launched_in = attempt.started.unwrap_or(now) - attempt.decided;
        self.metrics.attempts.running(&attempt.record.terms.partition, launched_in);
        let id = attempt.record.id.task.job;
        if let Some(notice) = self.jobs.get(&id).and_then(|job| self.reporter.jobs.began(job, attempt)) {
            self.mail_about_job(id, notice, now);
        }
    }

    /// Its job has taken in the verdict. There is none if the job was deleted.
    pub(super) fn report_end(&mut self, attempt: &Attempt, verdict: Option<&Verdict>, now: Instant) {
        let state = verdict.map_or(JobState::Cancelled, |verdict| verdict.state);
        let next = verdict.map_or(Next::Nothing, |verdict| verdict.next);
        let is_victim = attempt.stop.as_ref().is_some_and(|stop| matches!(stop.cause, Cause::Preempted { .. }));
        let shares = || attempt.slots().map(|slot| &slot.share);
        let ran_on_gpus = attempt.started.is_some() && shares().any(|share| share.gpus > 0 || share.gpu_shares > 0);
        let ending = Ending {
            state: (next != Next::Retry).then_some(state),
            preempted: (is_victim && state == JobState::Preempted).then(|| attempt.charge()),
            alignment: ran_on_gpus.then(|| Alignment::of(&self.snapshot, shares())),
        };
        self.metrics.attempts.ended(&attempt.record.terms.partition, ending);

        let id = attempt.record.id.task.job;
        if let Some(job) = self.snapshot.jobs.get(&id).filter(|_| next != Next::Nothing) {
            self.reporter.waits.requeued(job, now);
        }
        let Some((job, verdict)) = self.jobs.get(&id).zip(verdict) else { return };
        for notice in self.reporter.jobs.attempt_ended(job, attempt, verdict) {
            self.mail_about_job(id, notice, now);
        }
    }

    /// All its tasks are over, whether or not any ran. Called once for each job, also across leaders.
    pub(super) fn report_job_end(&mut self, id: JobId, now: Instant) {
        let Some(job) = self.jobs.get(&id) else { return };
        self.metrics.jobs_ended.with_label_values(&[job.progress.overall().to_string()]).inc();
        if let Some(notice) = JobWatch::job_ended(job) {
            self.mail_about_job(id, notice, now);
        }
    }

    pub(super) fn report_each_second(&mut self, now: Instant) {
        // Not left to the census: a charge that nobody has looked at when the leader changes is never told.
        self.mail_about_budgets();
        let snapshot = &self.snapshot;
        let visits = self.jobs.len() + self.attempts.len() + snapshot.nodes.len() * snapshot.partitions.len();
        let pause = Seconds((visits / VISITS_A_SECOND) as u64).min(LONGEST_CENSUS_PAUSE);
        // A clock that was set back must not stop the figures.
        if self.reporter.last_census.is_some_and(|last| last <= now && now <= last + pause) {
            return;
        }
        self.reporter.last_census = Some(now);
        self.reporter.waits.follow(&self.plan, now);
        let states = self.jobs.values().map(|job| job.progress.overall());
        self.metrics.show(Census::take(snapshot, &self.plan, states, &self.reporter.waits));

        let mut notices = self.reporter.jobs.look_at_clocks(&self.jobs, &self.attempts, now);
        notices.extend(self.reporter.jobs.look_at_queue(&self.jobs, &self.plan));
        notices.into_iter().for_each(|(id, notice)| self.mail_about_job(id, notice, now));
        self.reporter.warned.retain(|id| self.jobs.contains_key(id));
    }
}
