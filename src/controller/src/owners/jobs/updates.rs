//! What a plan, or the passing of time, does to the jobs that do not run.

use std::collections::{HashMap, HashSet};

use hpcq_api::HpcJob;
use hpcq_api::status::JobState;
use hpcq_protocol::interactive::CLIENT_TIMEOUT_SECONDS;
use hpcq_protocol::mistake;
use hpcq_sched::{Plan, Reason, Waiting};
use hpcq_types::{Instant, JobId, Name, Seconds};
use kube::api::{DeleteParams, Preconditions};

use super::Jobs;
use crate::outbox::{Effect, Target};
use crate::owners::{Context, Planner};
use crate::writes::{Object, Operation, Write};

/// How long a new job is spared a refusal. Each kind has its own watch, so a job can overtake the policy that was
/// applied just before it.
const REFUSAL_DELAY: Seconds = Seconds(2);
/// How often to plan while jobs wait, since priorities drift with age and decay even when nothing happens.
const REVIEW_EVERY: Seconds = Seconds(30);

/// Only this many waiting jobs have each new reason stored, which bounds the writes that a change of policy causes.
const REASONS_STORED: usize = 1000;
const REASONS_STORED_FOR_A_USER: usize = 20;

/// How long a job keeps off the nodes where it could not start.
const AVOIDED_FOR: Seconds = Seconds(600);

/// Bounds the deletions in one cycle, so that they never crowd out starts.
const EXPIRIES_AT_ONCE: usize = 50;
/// A finished job that is in the way of new ones stays this long, for the tools that poll for its end.
const KEPT_AT_LEAST: Seconds = Seconds(300);

/// Whether `sbatch` would take the reason for a mistake, such as a partition or nodes that do not exist.
fn is_a_mistake(waiting: &Waiting) -> bool {
    mistake::cause(waiting.reason.code(), || waiting.reason.to_string()).is_some()
}

impl Jobs {
    /// The new jobs that name something which is not there, and which a watch may be about to show. What the plan says
    /// of them is ignored for now.
    pub fn undecided(&self, plan: &Plan, planner: &mut Planner, now: Instant) -> HashSet<JobId> {
        if plan.accepted.is_empty() {
            return HashSet::new();
        }
        let arrivals: HashSet<_> = plan.accepted.iter().collect();
        let due = |waiting: &Waiting| {
            let job = self.get(waiting.job).filter(|job| job.status.admission.is_none())?;
            let due = Some(job.first_seen + REFUSAL_DELAY).filter(|due| now < *due)?;
            let named = [
                (&job.spec.partition, &waiting.resolved.partition),
                (&job.spec.qos, &waiting.resolved.qos),
                (&job.spec.account, &waiting.resolved.account),
            ];
            let is_unresolved = named.iter().any(|(asked, found)| asked.is_some() && found.is_none());
            let lacks = is_unresolved || job.restrictions.blocked.is_some() || is_a_mistake(waiting);
            lacks.then_some((waiting.job, due))
        };
        let undecided = plan.waiting.iter().filter(|waiting| arrivals.contains(&waiting.job)).filter_map(due);
        undecided.inspect(|(_, due)| planner.replan_at(*due)).map(|(id, _)| id).collect()
    }

    /// Takes in which jobs the plan accepts and rejects, and what it has found of their dependencies.
    pub fn admit(&mut self, plan: &Plan, undecided: &HashSet<JobId>, context: &mut Context, now: Instant) {
        for id in plan.accepted.iter().filter(|id| !undecided.contains(id)) {
            self.change(*id, |job| job.accept());
        }
        for (id, outcomes) in &plan.outcomes {
            self.change(*id, |job| job.set_outcomes(outcomes.clone()));
            outcomes.iter().filter_map(|outcome| outcome.target).for_each(|target| self.hurry_status(target));
        }
        for (id, eligibility) in plan.eligibility.iter().filter(|(id, _)| !undecided.contains(id)) {
            self.change(*id, |job| job.note_eligibility(*eligibility));
        }
        for (id, reason) in &plan.rejected {
            self.reject(*id, reason, context, now);
        }
    }

    fn reject(&mut self, id: JobId, reason: &Reason, context: &mut Context, now: Instant) {
        let Some(job) = self.get(id) else { return };
        // A job that was moved or requeued is not rejected. It waits, and each plan judges it again.
        if job.awaits_admission() {
            self.change(id, |job| job.explain(Some((reason.code(), reason.to_string()))));
            return context.planner.replan_at(now + REVIEW_EVERY);
        }
        let due = job.first_seen + REFUSAL_DELAY;
        if now < due {
            return context.planner.replan_at(due);
        }
        let message = reason.to_string();
        context.events.warning(job.reference(), "Rejected", &message);
        self.change(id, |job| job.end_pending(JobState::Rejected, reason.code(), &message, now));
    }

    /// Gives each waiting job its reason, and asks for a plan at the time when one may change.
    pub fn show_waits(&mut self, plan: &Plan, undecided: &HashSet<JobId>, planner: &mut Planner, now: Instant) {
        let mut next_review =
            plan.review_at.into_iter().chain((!plan.waiting.is_empty()).then(|| now + REVIEW_EVERY)).min();
        let mut ahead = HashMap::<Name, usize>::new();
        for (place, waiting) in plan.waiting.iter().enumerate().filter(|(_, it)| !undecided.contains(&it.job)) {
            let Some(job) = self.records.get_mut(&waiting.job) else { continue };
            if !job.launches.avoided.nodes.is_empty() && is_a_mistake(waiting) {
                job.launches.avoided.give_up(now);
                self.changed.insert(waiting.job);
                continue;
            }
            // Its other tasks only looked held, or were not all in view. The plan that follows a start has their reason.
            let has_started = || plan.starts.iter().any(|start| start.task.job == waiting.job);
            if job.task_changes.is_some() && waiting.reason == Reason::Held && has_started() {
                continue;
            }
            let own_ahead = ahead.entry(job.user().clone()).or_default();
            let near_head = place < REASONS_STORED || *own_ahead < REASONS_STORED_FOR_A_USER;
            *own_ahead += 1;
            next_review = next_review.into_iter().chain(job.wait(waiting, near_head, now)).min();
            if job.is_unstored() && !job.storing.deferred {
                self.unstored.due.insert(waiting.job);
            }
        }
        if let Some(due) = next_review {
            planner.replan_at(due);
        }
    }

    /// Keeps a job off a node where it could not start, for a while.
    pub fn avoid_node(&mut self, id: JobId, node: Name, now: Instant) {
        let until = now + AVOIDED_FOR;
        self.change(id, |job| job.launches.avoided.avoid(node, until));
        self.avoiding.insert((until, id));
    }

    pub fn retry_avoided_nodes(&mut self, now: Instant) {
        while let Some((_, id)) = self.avoiding.first().copied().filter(|(until, _)| *until <= now) {
            self.avoiding.pop_first();
            self.change(id, |job| job.launches.avoided.lapse(now));
        }
    }

    /// Cancels the waiting jobs whose `srun` or `salloc` has gone. Once a job runs, its launcher watches the client.
    pub fn cancel_those_of_lost_clients(&mut self, now: Instant) {
        let mut lost = Vec::new();
        self.heartbeats.retain(|uid, (_, seen)| {
            let job = self.by_uid.get(uid).and_then(|id| self.records.get(id));
            let Some(job) = job else { return self.arrivals.contains_key(uid) };
            if *seen + Seconds(CLIENT_TIMEOUT_SECONDS) <= now && !job.progress.pending_tasks().is_empty() {
                lost.push(job.id());
            }
            job.status.end_time.is_none()
        });
        for id in lost {
            let message = format!("its srun or salloc was not heard from for {CLIENT_TIMEOUT_SECONDS} s");
            self.change(id, |job| job.end_pending(JobState::Cancelled, "Cancelled", &message, now));
        }
    }

    /// Deletes the finished jobs that are too old, too many, or in the way of new ones.
    pub fn expire(&self, context: &mut Context, now: Instant) {
        let Context { settings, outbox, .. } = context;
        let excess = self.finished.len().saturating_sub(settings.keep_finished_count);
        let is_due = |(place, (ended, _)): &(usize, &(Instant, JobId))| {
            *place < excess || *ended + settings.keep_finished_for <= now
        };
        let mut due: Vec<_> = self.finished.iter().enumerate().take_while(is_due).map(|(_, (_, id))| *id).collect();
        let (queue, limits) = (&self.queue_limits, &settings.queue_limits);
        if queue.is_anybody_short_of_room(limits) {
            let old = self.finished.iter().skip(due.len()).take_while(|(ended, _)| *ended + KEPT_AT_LEAST <= now);
            let is_in_the_way =
                |id: &JobId| self.get(*id).is_some_and(|job| queue.is_short_of_room(job.user(), limits));
            due.extend(old.map(|(_, id)| *id).filter(is_in_the_way).take(EXPIRIES_AT_ONCE));
        }
        // What a dependent has learned must be stored before the job that it is about may go.
        let depends = |id: &JobId| self.get(*id).is_some_and(|job| job.parsed().dependency.is_some());
        if due.is_empty() || self.unstored.due.iter().any(depends) {
            return;
        }
        let ready = |id: &JobId| {
            !self.unstored.due.contains(id) && !self.recurring.contains(id) && outbox.is_free(&Target::Job(*id))
        };
        let ready: Vec<_> = due.into_iter().filter(ready).take(EXPIRIES_AT_ONCE).collect();
        for job in ready.into_iter().filter_map(|id| self.get(id)) {
            let same_job = Preconditions { uid: Some(job.uid.clone()), resource_version: None };
            let object = Object::of::<HpcJob>(Some(job.user()), &job.parsed().name);
            let write = Write::Delete(Operation::DeleteJob, object, DeleteParams::background().preconditions(same_job));
            outbox.post(Target::Job(job.id()), Effect::Deleted, write);
        }
    }

    pub fn delete_unused_payloads(&mut self, context: &mut Context, now: Instant) {
        // A job that has no id yet is not counted among a Secret's users.
        if self.arrivals.is_empty() {
            self.payloads.delete_unused(&mut context.outbox, now);
        }
    }
}
