//! Which events in a job's life its `mailType` asks to be told.

use std::collections::{BTreeMap, HashMap, HashSet};

use hpcq_api::mail::{MailType, MailTypes};
use hpcq_api::status::JobState;
use hpcq_sched::{Plan, Reason};
use hpcq_types::{AttemptId, Instant, JobId};

use super::Notice;
use super::wording::{self, About};
use crate::attempt::{Attempt, Next, Verdict};
use crate::job::JobRecord;

const WARNINGS: [(u32, MailType); 3] =
    [(90, MailType::TimeLimit90), (80, MailType::TimeLimit80), (50, MailType::TimeLimit50)];

#[derive(Default)]
pub struct JobWatch {
    /// The mails that a job gets only once, and has had.
    told: HashSet<(JobId, MailType)>,
    /// The percentage of its limit that each attempt had used at the last look.
    time_used: HashMap<AttemptId, u32>,
}

fn wants(job: &JobRecord, wanted: MailType) -> bool {
    let types = job.spec.mail_type.as_deref().and_then(|text| text.parse::<MailTypes>().ok());
    types.is_some_and(|types| types.contains(wanted))
}

fn is_told_as_one(job: &JobRecord) -> bool {
    job.status.array.is_some() && !wants(job, MailType::ArrayTasks)
}

fn about<'a>(job: &'a JobRecord, attempt: &'a Attempt) -> About<'a> {
    About { job, attempt: Some(attempt), as_summary: is_told_as_one(job) }
}

/// As in Slurm, `END` is any ending, and a cancellation is no failure.
fn ending_word(job: &JobRecord, state: JobState) -> Option<&'static str> {
    let failed = !matches!(state, JobState::Completed | JobState::Cancelled);
    if failed && wants(job, MailType::Fail) { Some("Failed") } else { wants(job, MailType::End).then_some("Ended") }
}

impl JobWatch {
    /// Whether to send a mail. Without `ARRAY_TASKS`, an array gets one only for the first task to which it happens.
    fn is_news(&mut self, job: &JobRecord, event: MailType) -> bool {
        wants(job, event) && (!is_told_as_one(job) || self.told.insert((job.id(), event)))
    }

    /// The job's status does not show this start yet.
    pub fn began(&mut self, job: &JobRecord, attempt: &Attempt) -> Option<Notice> {
        job.spec.mail_type.as_ref()?;
        self.time_used.insert(attempt.record.id, 0);
        let is_repeat = is_told_as_one(job) && job.status.start_time.is_some();
        (wants(job, MailType::Begin) && !is_repeat).then(|| about(job, attempt).began())
    }

    /// The job's status shows the verdict already.
    pub fn attempt_ended(&mut self, job: &JobRecord, attempt: &Attempt, verdict: &Verdict) -> Vec<Notice> {
        let Some(state) = job.progress.state(attempt.record.id.task.index) else { return Vec::new() };
        let mut notices = Vec::new();
        if state == JobState::Pending && verdict.next == Next::Restart && self.is_news(job, MailType::Requeue) {
            notices.push(about(job, attempt).requeued(verdict));
        }
        if state == JobState::Timeout && self.is_news(job, MailType::TimeLimit) {
            notices.push(about(job, attempt).timed_out(verdict));
        }
        if state.is_finished() && job.status.array.is_some() && !is_told_as_one(job) {
            notices.extend(ending_word(job, state).map(|word| about(job, attempt).task_ended(word, state, verdict)));
        }
        notices
    }

    pub fn job_ended(job: &JobRecord) -> Option<Notice> {
        let (state, as_summary) = (job.progress.overall(), job.status.array.is_some());
        // Tasks that never ran have had no mail of their own.
        let is_all_told =
            as_summary && !is_told_as_one(job) && !matches!(state, JobState::Cancelled | JobState::Rejected);
        let word = ending_word(job, state).filter(|_| !is_all_told)?;
        Some(About { job, attempt: None, as_summary }.job_ended(word, state))
    }

    /// Warnings of the time limit. A new leader assumes that those already due have been sent.
    pub fn look_at_clocks(
        &mut self,
        jobs: &BTreeMap<JobId, Box<JobRecord>>,
        attempts: &BTreeMap<AttemptId, Attempt>,
        now: Instant,
    ) -> Vec<(JobId, Notice)> {
        let (earlier, mut notices) = (std::mem::take(&mut self.time_used), Vec::new());
        for (id, attempt) in attempts.iter().filter(|(_, attempt)| attempt.ended.is_none()) {
            let job = jobs.get(&id.task.job).filter(|job| job.spec.mail_type.is_some() && job.is_current(*id));
            let Some(job) = job.filter(|_| attempt.started.is_some()) else { continue };
            let used = wording::percent(attempt.run_time(now).0, attempt.time_limit.0);
            self.time_used.insert(*id, used);
            let Some(before) = earlier.get(id) else { continue };
            let passed = WARNINGS.iter().find(|(at, warning)| before < at && *at <= used && wants(job, *warning));
            if let Some((at, _)) = passed.filter(|(_, warning)| self.is_news(job, *warning)) {
                notices.push((job.id(), about(job, attempt).time_used(*at, attempt.run_time(now))));
            }
        }
        notices
    }

    pub fn look_at_queue(&mut self, jobs: &BTreeMap<JobId, Box<JobRecord>>, plan: &Plan) -> Vec<(JobId, Notice)> {
        self.told.retain(|(id, _)| jobs.get(id).is_some_and(|job| job.status.end_time.is_none()));
        let is_hopeless =
            |reason: &Reason| matches!(reason, Reason::DependencyNeverSatisfied(_) | Reason::DependencyCycle { .. });
        let mut notices = Vec::new();
        for waiting in plan.waiting.iter().filter(|waiting| is_hopeless(&waiting.reason)) {
            let Some(job) = jobs.get(&waiting.job).filter(|job| wants(job, MailType::InvalidDepend)) else { continue };
            // If this leader has not had to change the status, the last one had found the same.
            if self.told.insert((job.id(), MailType::InvalidDepend)) && job.revision > 0 {
                let about = About { job, attempt: None, as_summary: job.status.array.is_some() };
                notices.push((job.id(), about.invalid_dependency(&waiting.reason.to_string())));
            }
        }
        notices
    }
}
