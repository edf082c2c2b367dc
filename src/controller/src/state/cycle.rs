//! One turn of the scheduler: bring the model up to date, plan, and turn the plan into writes.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use hpcq_api::status::JobState;
use hpcq_protocol::mistake::Mistake;
use hpcq_sched::{Plan, Preemption, Waiting};
use hpcq_types::{Instant, JobId, Name, Seconds};
use tracing::error;

use super::State;
use crate::pod::{Cause, Stop};

/// Each kind has its own watch, so a job can overtake the policy that was applied just before it.
const REFUSAL_DELAY: Seconds = Seconds(2);
/// Priorities drift with age and decay even when nothing happens.
const REVIEW_EVERY: Seconds = Seconds(30);

/// Only so many waiting jobs have each new reason stored, which bounds the writes that a change of policy causes.
const REASONS_STORED: usize = 1000;
const REASONS_STORED_FOR_A_USER: usize = 20;

/// Whether `sbatch` would take the reason for a mistake, such as a partition or nodes that do not exist.
fn is_refused_at_a_prompt(waiting: &Waiting) -> bool {
    Mistake::of(waiting.reason.code(), || waiting.reason.to_string()).is_some()
}

impl State {
    pub fn cycle(&mut self, now: Instant) {
        if !self.is_synchronized() {
            return;
        }
        let new_second = std::mem::replace(&mut self.snapshot.now, now) != now;
        self.number_arrivals(now);
        self.advance_attempts(now);
        self.review_outdated();
        self.refresh_jobs(now);
        if self.plan_due.is_some_and(|due| due <= now) {
            self.plan_due = None;
            let plan = self.vetted_plan(now);
            self.apply(&plan, now);
            self.snapshot.remember_bookings(&plan);
            self.plan = Arc::new(plan);
            self.refresh_jobs(now);
        }
        self.post_statuses();
        self.post_pod_writes(now);
        self.post_bindings();
        self.post_charges();
        self.post_missing_claims();
        self.post_access();
        // None of these holds up a job, and once a second folds a burst into one write.
        if new_second {
            self.post_mirrors();
            self.post_drains(now);
            self.cancel_jobs_of_lost_clients(now);
            self.expire_jobs(now);
            self.finished_pods.post_deletions(self.settings.keep_finished_pods_per_node, &mut self.outbox);
            self.delete_unused_payloads(now);
            self.post_refusals();
            self.forget_clocks_of_removed_nodes(now);
            self.report_each_second(now);
        }
    }

    /// Plans once more if the first plan shows that jobs have mounts that bear on it.
    fn vetted_plan(&mut self, now: Instant) -> Plan {
        let mut plan = self.make_plan();
        if self.vet(&plan).is_empty() {
            return plan;
        }
        self.refresh_jobs(now);
        plan = self.make_plan();
        let wrong = self.vet(&plan);
        plan.starts.retain(|start| !wrong.contains(&start.task.job));
        plan.preemptions.retain(|preemption| !wrong.contains(&preemption.preemptor.job));
        plan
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
        let undecided = self.undecided(plan, now);
        for id in plan.accepted.iter().filter(|id| !undecided.contains(id)) {
            self.change_job(*id, |job| job.accept());
        }
        for (id, outcomes) in &plan.outcomes {
            self.change_job(*id, |job| job.learn(outcomes.clone()));
            outcomes.iter().filter_map(|outcome| outcome.target).for_each(|target| self.hurry_status(target));
        }
        for (id, eligibility) in plan.eligibility.iter().filter(|(id, _)| !undecided.contains(id)) {
            self.change_job(*id, |job| job.note_eligibility(*eligibility));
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
        let mut ahead = HashMap::<Name, usize>::new();
        for (place, waiting) in plan.waiting.iter().enumerate().filter(|(_, waiting)| !undecided.contains(&waiting.job))
        {
            let Some(job) = self.jobs.get_mut(&waiting.job) else { continue };
            if !job.detour.nodes.is_empty() && is_refused_at_a_prompt(waiting) {
                job.detour.give_up(now);
                self.changed_jobs.insert(waiting.job);
                continue;
            }
            let own_ahead = ahead.entry(job.meaning().user.clone()).or_default();
            let near_head = place < REASONS_STORED || *own_ahead < REASONS_STORED_FOR_A_USER;
            *own_ahead += 1;
            next_review = next_review.into_iter().chain(job.wait(waiting, near_head, now)).min();
            if job.stored_revision < job.revision && !job.storing.deferred {
                self.unstored_jobs.insert(waiting.job);
            }
        }
        if let Some(due) = next_review {
            self.replan_at(due);
        }
    }

    /// The new jobs that name something which is not there, and which a watch may be about to show.
    fn undecided(&mut self, plan: &Plan, now: Instant) -> HashSet<JobId> {
        if plan.accepted.is_empty() {
            return HashSet::new();
        }
        let arrivals: HashSet<_> = plan.accepted.iter().collect();
        let due = |waiting: &Waiting| {
            let job = self
                .jobs
                .get(&waiting.job)
                .filter(|job| job.status.admission.is_none() && now < job.first_seen + REFUSAL_DELAY)?;
            let named = [
                (&job.spec.partition, &waiting.partition),
                (&job.spec.qos, &waiting.qos),
                (&job.spec.account, &waiting.account),
            ];
            let is_unresolved = named.iter().any(|(asked, found)| asked.is_some() && found.is_none());
            let lacks = is_unresolved || job.restraint.blocked.is_some() || is_refused_at_a_prompt(waiting);
            lacks.then_some((waiting.job, job.first_seen + REFUSAL_DELAY))
        };
        let undecided: Vec<_> =
            plan.waiting.iter().filter(|waiting| arrivals.contains(&waiting.job)).filter_map(due).collect();
        undecided.iter().for_each(|(_, due)| self.replan_at(*due));
        undecided.into_iter().map(|(id, _)| id).collect()
    }

    pub(super) fn change_job(&mut self, id: JobId, change: impl FnOnce(&mut crate::job::JobRecord)) {
        if let Some(job) = self.jobs.get_mut(&id) {
            change(job);
            self.changed_jobs.insert(id);
        }
    }

    fn reject(&mut self, id: JobId, reason: &hpcq_sched::Reason, now: Instant) {
        let Some(job) = self.jobs.get(&id) else { return };
        if job.awaits_admission() {
            self.change_job(id, |job| job.wait_for_admission(reason));
            return self.replan_at(now + REVIEW_EVERY);
        }
        let due = job.first_seen + REFUSAL_DELAY;
        if now < due {
            return self.replan_at(due);
        }
        let message = reason.to_string();
        self.events.warning(job.reference(), "Rejected", &message);
        self.change_job(id, |job| job.end_pending(JobState::Rejected, reason.code(), &message, now));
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
