//! Tells Prometheus and mail readers what has happened. It only reads the other owners.

mod outgoing;

use std::collections::HashMap;

use hpcq_api::status::JobState;
use hpcq_protocol::history::{Efficiency, Entry};
use hpcq_types::{Instant, JobId, Seconds};

use self::outgoing::Outgoing;
use super::{Attempts, Context, Jobs, Users};
use crate::attempt::{Attempt, Next, Verdict};
use crate::job::JobRecord;
use crate::mail::{BudgetWatch, JobWatch, Mailer, Notice};
use crate::metrics::{Alignment, Census, Ending, Waits};
use crate::pod::Cause;

/// A census visits every job, attempt and node of each partition. For each so many visits, the next waits a second.
const VISITS_A_SECOND: usize = 10_000;
const LONGEST_CENSUS_PAUSE: Seconds = Seconds(10);

#[derive(Default)]
pub struct Reporter {
    last_census: Option<Instant>,
    waits: Waits,
    jobs: JobWatch,
    budgets: BudgetWatch,
    /// What this cycle has found to tell about jobs.
    notices: Vec<(JobId, Notice)>,
    /// What `seff` would say of the jobs whose attempts ended in this cycle.
    efficiencies: HashMap<JobId, String>,
    mail: Outgoing,
}

impl Reporter {
    pub fn new(mailer: Option<Mailer>) -> Self {
        Self { mail: Outgoing::new(mailer), ..Self::default() }
    }

    /// The plan has given it nodes.
    pub fn attempt_placed(&self, attempt: &Attempt, context: &Context) {
        let job = context.snapshot().jobs.get(&attempt.record.id.task.job);
        let waited = job.map(|job| self.waits.of(job, context.now())).unwrap_or_default();
        context.metrics.attempts.given_nodes(&attempt.record.terms.partition, waited);
    }

    /// Its tasks have started. Called once for each attempt, also across leaders.
    pub fn attempt_running(&mut self, attempt: &Attempt, job: &JobRecord, context: &Context) {
        let launched_in = attempt.started.unwrap_or(context.now()) - attempt.decided;
        context.metrics.attempts.running(&attempt.record.terms.partition, launched_in);
        self.notices.extend(self.jobs.began(job, attempt).map(|notice| (job.id(), notice)));
    }

    /// `outcome` is its job, the verdict that the job has taken in, and its entry. There is none if the job was deleted.
    pub fn attempt_ended(
        &mut self,
        attempt: &Attempt,
        outcome: Option<(&JobRecord, &Verdict, &Entry)>,
        context: &Context,
    ) {
        let (state, next) = outcome.map_or((JobState::Cancelled, Next::Nothing), |(_, it, _)| (it.state, it.next));
        let is_victim = matches!(attempt.cause(), Some(Cause::Preempted { .. }));
        let shares = || attempt.slots().map(|slot| &slot.share);
        let ran_on_gpus = attempt.started.is_some() && shares().any(|share| share.gpus > 0 || share.gpu_shares > 0);
        let ending = Ending {
            state: (next != Next::Retry).then_some(state),
            preempted: (is_victim && state == JobState::Preempted).then(|| attempt.charge()),
            alignment: ran_on_gpus.then(|| Alignment::of(context.snapshot(), shares())),
        };
        context.metrics.attempts.ended(&attempt.record.terms.partition, ending);

        let Some((job, verdict, entry)) = outcome else { return };
        if let Some(planned) = context.snapshot().jobs.get(&job.id()).filter(|_| next != Next::Nothing) {
            self.waits.requeued(planned, context.now());
        }
        let efficiency = job.spec.mail_type.as_ref().and_then(|_| Efficiency::of(entry)).map(|it| it.to_string());
        let notices = self.jobs.attempt_ended(job, attempt, verdict).into_iter();
        self.notices.extend(notices.map(|notice| (job.id(), notice.with_paragraph(efficiency.as_deref()))));
        self.efficiencies.extend(efficiency.filter(|_| job.status.array.is_none()).map(|text| (job.id(), text)));
    }

    /// All its tasks are over, whether or not any ran. Called once for each job, also across leaders.
    pub fn job_ended(&mut self, job: &JobRecord, context: &Context) {
        context.metrics.jobs_ended.with_label_values(&[job.progress.overall().to_string()]).inc();
        let efficiency = self.efficiencies.get(&job.id()).map(String::as_str);
        self.notices.extend(JobWatch::job_ended(job).map(|notice| (job.id(), notice.with_paragraph(efficiency))));
    }

    /// Publishes a census for the metrics, and sends the mail that no single event causes.
    pub fn each_second(&mut self, jobs: &Jobs, attempts: &Attempts, users: &Users, context: &Context, now: Instant) {
        let (snapshot, plan, jobs, attempts) = (context.snapshot(), context.planner.plan(), jobs.all(), attempts.all());
        // Not left to the census: a charge that nobody has looked at when the leader changes is never told.
        for (account, notice) in self.budgets.look(snapshot, &context.settings.mail.budget.thresholds) {
            self.mail.about_budget(account, notice, users, context);
        }
        let visits = jobs.len() + attempts.len() + snapshot.nodes.len() * snapshot.partitions.len();
        let pause = Seconds((visits / VISITS_A_SECOND) as u64).min(LONGEST_CENSUS_PAUSE);
        // A clock that was set back must not stop the figures.
        if self.last_census.is_some_and(|last| last <= now && now <= last + pause) {
            return;
        }
        self.last_census = Some(now);
        self.waits.follow(plan, now);
        let states = jobs.values().map(|job| job.progress.overall());
        context.metrics.show(Census::take(snapshot, plan, states, &self.waits));

        self.notices.extend(self.jobs.look_at_clocks(jobs, attempts, now));
        self.notices.extend(self.jobs.look_at_queue(jobs, plan));
        self.mail.keep_jobs(|id| jobs.contains_key(id));
    }

    /// Hands this cycle's mail about jobs to the mailer.
    pub fn send_mail(&mut self, jobs: &Jobs, users: &Users, context: &Context, now: Instant) {
        self.efficiencies.clear();
        for (job, notice) in self.notices.drain(..).filter_map(|(id, notice)| Some((jobs.get(id)?, notice))) {
            self.mail.about_job(job, notice, users, context, now);
        }
    }
}
