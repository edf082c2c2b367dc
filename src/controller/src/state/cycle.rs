//! One turn of the scheduler: bring the model up to date, plan, and turn the plan into writes.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use hpcq_api::status::JobState;
use hpcq_sched::{AttemptId, Instant, JobId, Plan, Preemption, Seconds, Start};
use tracing::error;

use super::State;
use super::attempts::describe;
use crate::attempt::{Attempt, Slot};
use crate::pod::{AttemptRecord, Blueprint, Cause, Stop, host_names, pod_name};

/// Each kind has its own watch, so a job can overtake the policy that was applied just before it.
const REFUSAL_DELAY: Seconds = Seconds(2);
/// Priorities drift with age and decay even when nothing happens.
const REVIEW_EVERY: Seconds = Seconds(30);

impl State {
    pub fn cycle(&mut self, now: Instant) {
        if !self.is_synchronized() {
            return;
        }
        let new_second = std::mem::replace(&mut self.snapshot.now, now) != now;
        self.number_arrivals(now);
        self.advance_attempts(now);
        self.refresh_jobs(now);
        if self.plan_due.is_some_and(|due| due <= now) {
            self.plan_due = None;
            let plan = self.make_plan();
            self.apply(&plan, now);
            self.snapshot.remember_bookings(&plan);
            self.plan = Arc::new(plan);
            self.refresh_jobs(now);
        }
        self.post_statuses();
        self.post_pod_writes(now);
        self.post_charges();
        // None of these holds up a job, and once a second folds a burst into one write.
        if new_second {
            self.post_mirrors();
            self.expire_jobs(now);
            self.report_each_second(now);
        }
    }

    fn make_plan(&self) -> Plan {
        let _timer = self.metrics.plan_duration.start_timer();
        let mut plan = hpcq_sched::plan(&self.snapshot);
        if plan.starts.is_empty() && plan.preemptions.is_empty() {
            return plan;
        }
        let mut at_fault = HashSet::new();
        for violation in hpcq_sched::check(&self.snapshot, &plan) {
            error!(%violation, "the plan breaks an invariant; this is a bug in hpcq");
            self.metrics.plan_violations.inc();
            at_fault.extend(violation.job());
        }
        plan.starts.retain(|start| !at_fault.contains(&start.task.job));
        plan.preemptions.retain(|preemption| !at_fault.contains(&preemption.preemptor.job));
        plan
    }

    fn apply(&mut self, plan: &Plan, now: Instant) {
        for id in &plan.accepted {
            self.change_job(*id, |job| job.accept());
        }
        for (id, outcomes) in &plan.outcomes {
            self.change_job(*id, |job| job.learn(outcomes.clone()));
        }
        for (id, reason) in &plan.rejected {
            self.reject(*id, reason, now);
        }
        for start in &plan.starts {
            self.start(start, now);
        }
        for preemption in &plan.preemptions {
            self.preempt(preemption, now);
        }
        let mut next_review =
            plan.review_at.into_iter().chain((!plan.waiting.is_empty()).then(|| now + REVIEW_EVERY)).min();
        for waiting in &plan.waiting {
            let Some(job) = self.jobs.get_mut(&waiting.job) else { continue };
            next_review = next_review.into_iter().chain(job.wait(waiting, now)).min();
            if job.stored_revision < job.revision {
                self.unstored_jobs.insert(waiting.job);
            }
        }
        if let Some(due) = next_review {
            self.replan_at(due);
        }
    }

    fn change_job(&mut self, id: JobId, change: impl FnOnce(&mut crate::job::JobRecord)) {
        if let Some(job) = self.jobs.get_mut(&id) {
            change(job);
            self.changed_jobs.insert(id);
        }
    }

    fn reject(&mut self, id: JobId, reason: &hpcq_sched::Reason, now: Instant) {
        let Some(job) = self.jobs.get(&id) else { return };
        let due = job.first_seen + REFUSAL_DELAY;
        if now < due {
            return self.replan_at(due);
        }
        let message = reason.to_string();
        self.events.warning(job.reference(), "Rejected", &message);
        self.change_job(id, |job| job.end_pending(JobState::Rejected, reason.code(), &message, now));
    }

    /// Nothing is written yet: the job's status goes first, and only then its pods.
    fn start(&mut self, start: &Start, now: Instant) {
        let (snapshot, terms) = (&self.snapshot, &start.terms);
        let Some((job, partition)) = self.jobs.get_mut(&start.task.job).zip(snapshot.partitions.get(&terms.partition))
        else {
            return;
        };
        let nodes = hpcq_slurm::hostlist::compress(&host_names(&start.shares));
        let id = AttemptId { task: start.task, number: job.start(start, nodes.clone()).attempts };
        let slot = |(rank, share): (u32, &hpcq_sched::Share)| {
            let name = pod_name(&job.meaning().name, job.task_id(id.task.index), id.number, rank);
            (rank, Slot { name, share: share.clone(), ..Slot::default() })
        };
        let pods: BTreeMap<_, _> = (0..).zip(&start.shares).map(slot).collect();
        let record = AttemptRecord {
            job_uid: job.uid.clone(),
            id,
            terms: terms.clone(),
            gpu_resource: partition.gpu_resource.clone(),
            kill_grace: self.settings.planner.kill_grace,
            pods: pods.len() as u32,
        };
        let attempt = Attempt {
            record,
            user: job.meaning().user.clone(),
            pods,
            blueprint: Some(Box::new(Blueprint::new(
                job,
                start,
                partition,
                snapshot,
                &self.settings.cluster_name,
                &self.launcher_image,
            ))),
            decided: now,
            time_limit: terms.time_limit,
            awaits_revision: job.revision,
            ..Attempt::default()
        };
        if job.status.array.is_none() {
            self.events.normal(job.reference(), "Scheduled", &format!("{}: given {nodes}", describe(job, id)));
        }
        self.snapshot.attempts.insert(id, attempt.for_planner(false));
        self.report_start(&attempt, now);
        self.attempts.insert(id, attempt);
        self.changed_jobs.insert(id.task.job);
    }

    fn preempt(&mut self, preemption: &Preemption, now: Instant) {
        let Some(victim) = self.attempts.get_mut(&preemption.victim) else { return };
        let by = preemption.preemptor;
        // An attempt whose tasks have not started has nothing to save.
        let due = if victim.started.is_some() { now + preemption.grace } else { now };
        let (cause, message) =
            (Cause::Preempted { by, requeue: preemption.requeue }, format!("preempted by job {}", by.job));
        victim.stop.get_or_insert(Stop { cause, message, decided: now, due });
        self.snapshot.attempts.insert(preemption.victim, victim.for_planner(false));
        self.replan();
    }
}
