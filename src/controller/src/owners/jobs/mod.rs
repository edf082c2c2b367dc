//! Every HpcJob, from its arrival until it is deleted.
//!
//! This file takes in the objects. `updates` and `endings` change jobs as plans and time call for, and `statuses` stores them.

pub mod endings;
mod ids;
mod payloads;
mod queue_limits;
mod rulings;
mod statuses;
#[cfg(test)]
mod tests;
mod updates;

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet, VecDeque};

use hpcq_api::status::JobState;
use hpcq_protocol::interactive::HEARTBEAT_ANNOTATION;
use hpcq_types::{Instant, JobId};
pub use ids::JobIds;
use kube::ResourceExt;

use self::payloads::Payloads;
use self::queue_limits::QueueLimits;
use self::rulings::Rulings;
use super::Context;
use crate::clock;
use crate::footprint::Footprint;
use crate::job::{Interner, JobRecord, ids_needed, version_number};
use crate::observe::JobView;
use crate::tenancy::Tenancy;

#[derive(Default)]
pub struct Jobs {
    /// Boxed, since a tree that grows at one end leaves half of each node empty.
    records: BTreeMap<JobId, Box<JobRecord>>,
    by_uid: HashMap<String, JobId>,
    /// Jobs that have no id yet, by uid.
    arrivals: HashMap<String, Box<JobView>>,
    /// Jobs whose record is ahead of the snapshot.
    changed: BTreeSet<JobId>,
    unstored: Unstored,
    pub news: News,
    /// Finished jobs, oldest first.
    finished: BTreeSet<(Instant, JobId)>,
    /// Those of them that are to be queued for their next run.
    recurring: BTreeSet<JobId>,
    /// Jobs that keep off some node, by when they may try it again.
    avoiding: BTreeSet<(Instant, JobId)>,
    interner: Interner,
    /// The last heartbeat of each job's `srun` or `salloc`, by uid, and when this leader first saw it.
    heartbeats: HashMap<String, (String, Instant)>,
    pub payloads: Payloads,
    pub rulings: Rulings,
    pub ids: JobIds,
    pub queue_limits: QueueLimits,
}

/// What the history has yet to take.
#[derive(Default)]
pub struct News {
    /// Jobs that have events.
    pub eventful: BTreeSet<JobId>,
    pub deleted: Vec<JobRecord>,
}

/// A job whose record may be ahead of the API server is in one of these.
#[derive(Default)]
struct Unstored {
    /// The next cycle looks at them.
    due: BTreeSet<JobId>,
    /// Jobs whose status can wait, and since when. It is worded only when it is sent, so it is never out of date.
    deferred: VecDeque<(std::time::Instant, JobId)>,
    /// Deferred ones that had a pod when their turn came.
    passed_over: VecDeque<(std::time::Instant, JobId)>,
    /// Arrivals that the last leader may have numbered, by uid. Its status for one may still be on its way.
    inherited: HashSet<String>,
}

fn recount(job: &mut JobRecord, limits: &mut QueueLimits) {
    let unfinished_jobs = job.status.end_time.is_none().into();
    let counted = Footprint { unfinished_jobs, bytes: job.storing.bytes, own_secrets: 0 };
    let before = std::mem::replace(&mut job.storing.counted, counted);
    limits.recount(job.user(), before, counted);
}

fn warn_of_faulty_action(job: &JobRecord, context: &Context) {
    if let Some(fault) = job.actions.faults.first() {
        context.events.warning(job.reference(), "InvalidAction", &fault.to_string());
    }
}

impl Jobs {
    pub fn new(ids: JobIds) -> Self {
        Self { ids, ..Self::default() }
    }

    pub fn get(&self, id: JobId) -> Option<&JobRecord> {
        self.records.get(&id).map(|job| &**job)
    }

    pub fn all(&self) -> &BTreeMap<JobId, Box<JobRecord>> {
        &self.records
    }

    /// Changes a job, and sees to it that the planner and the API server follow.
    pub fn change(&mut self, id: JobId, change: impl FnOnce(&mut JobRecord)) {
        if let Some(job) = self.records.get_mut(&id) {
            change(job);
            self.changed.insert(id);
        }
    }

    /// For work that mostly changes nothing. Call [`Self::mark_changed`] if it does.
    pub fn get_mut(&mut self, id: JobId) -> Option<&mut JobRecord> {
        self.records.get_mut(&id).map(|job| &mut **job)
    }

    pub fn mark_changed(&mut self, id: JobId) {
        self.changed.insert(id);
    }

    /// A job that has no id yet.
    pub fn arrival(&self, uid: &str) -> Option<&JobView> {
        self.arrivals.get(uid).map(|view| &**view)
    }

    /// Whether an `srun` or `salloc` waits on the job.
    pub fn has_client(&self, uid: &str) -> bool {
        self.heartbeats.contains_key(uid)
    }

    /// Call once every job has been listed.
    pub fn note_takeover(&mut self) {
        self.unstored.inherited = self.arrivals.keys().cloned().collect();
    }

    /// Returns the job's id if it is new here and has a status already, which another leader wrote.
    pub fn see(&mut self, mut view: Box<JobView>, context: &mut Context, now: Instant) -> Option<JobId> {
        let known = view.object.metadata.uid.as_ref().and_then(|uid| self.records.get(self.by_uid.get(uid)?));
        self.rulings.see(&mut view.object, known.map(|job| &**job));
        let (object, uid) = (&view.object, view.object.uid().unwrap_or_default());
        if object.metadata.deletion_timestamp.is_some() {
            self.see_deletion(&uid, context, now);
            return None;
        }
        match object.annotations().get(HEARTBEAT_ANNOTATION) {
            Some(beat) if self.heartbeats.get(&uid).is_some_and(|(last, _)| last == beat) => {}
            Some(beat) => drop(self.heartbeats.insert(uid.clone(), (beat.clone(), now))),
            None => drop(self.heartbeats.remove(&uid)),
        }
        let stored_id = object.status.as_ref().and_then(|status| status.job_id).map(JobId);
        let new_id = stored_id.filter(|id| !self.records.contains_key(id));
        match (self.by_uid.get(&uid).and_then(|id| self.records.get_mut(id)), new_id) {
            // The last leader's status came before ours. Its id may have been shown to the user, so it stands.
            (Some(job), Some(_)) if job.storing.revision == 0 && !job.storing.started_ahead => {
                let dropped = job.id();
                self.forget(&uid, context);
                self.reopen_dependencies_on(dropped);
            }
            (Some(job), _) => {
                let edited = job.update(object, now);
                job.storing.bytes = view.bytes;
                recount(job, &mut self.queue_limits);
                if job.reset_dependency(object, |target| context.snapshot().jobs.contains_key(&target)) || edited {
                    self.changed.insert(job.id());
                    warn_of_faulty_action(job, context);
                }
                return None;
            }
            (None, _) => {}
        }
        let Some(id) = new_id else {
            self.arrivals.insert(uid, view);
            return None;
        };
        self.ids.skip_through(id.0.saturating_add(ids_needed(object) - 1));
        self.add(JobRecord::of(id, *view, now), context);
        Some(id)
    }

    /// Jobs that depend on this id would take their target for deleted. The next plan finds it again by its name.
    fn reopen_dependencies_on(&mut self, dropped: JobId) {
        for (id, job) in &mut self.records {
            if job.parsed().outcomes.iter().any(|outcome| outcome.target == Some(dropped)) {
                job.forget_outcomes(|target| target == Some(dropped));
                self.changed.insert(*id);
            }
        }
    }

    /// Takes in a job that has its id, and so is no longer an arrival.
    pub fn add(&mut self, mut job: JobRecord, context: &Context) {
        self.arrivals.remove(&job.uid);
        self.by_uid.insert(job.uid.clone(), job.id());
        self.changed.insert(job.id());
        self.payloads.add_job(&job);
        recount(&mut job, &mut self.queue_limits);
        warn_of_faulty_action(&job, context);
        self.records.insert(job.id(), Box::new(job));
    }

    pub fn see_deletion(&mut self, uid: &str, context: &mut Context, now: Instant) {
        let Some(mut job) = self.forget(uid, context) else { return };
        job.apply_actions(now);
        job.end_pending(JobState::Cancelled, "Cancelled", "its HpcJob was deleted", now);
        self.news.deleted.push(job);
    }

    fn forget(&mut self, uid: &str, context: &mut Context) -> Option<JobRecord> {
        self.arrivals.remove(uid);
        let job = self.by_uid.remove(uid).and_then(|id| self.records.remove(&id))?;
        if let Some(ended) = &job.status.end_time {
            self.finished.remove(&(clock::instant(ended), job.id()));
        }
        self.payloads.remove_job(&job);
        self.queue_limits.recount(job.user(), job.storing.counted, Footprint::default());
        context.planner.set_job(job.id(), None);
        Some(*job)
    }

    /// Has the site's rules judge new and changed jobs. Returns those that they may now hold back, or no longer do.
    pub fn apply_rules(&mut self, tenancy: &Tenancy, context: &Context) -> Vec<JobId> {
        let edited = rulings::apply(&mut self.rulings, &mut self.arrivals, &mut self.records, tenancy, context);
        self.changed.extend(&edited);
        edited
    }

    /// Numbers new jobs in the order that they were created, and rejects those that are past a limit on the queue.
    pub fn number_arrivals(&mut self, context: &mut Context, now: Instant) {
        let mut arrivals: Vec<_> = self.arrivals.drain().collect();
        arrivals.sort_by_cached_key(|(_, job)| {
            let version = job.object.metadata.resource_version.as_deref().unwrap_or_default();
            (job.object.creation_timestamp(), version_number(version))
        });
        let mut lacking = 0;
        for (uid, view) in arrivals {
            if self.rulings.waiting.contains(&uid) {
                self.arrivals.insert(uid, view);
                continue;
            }
            let needed = ids_needed(&view.object);
            let Some(id) = (lacking == 0).then(|| self.ids.take(needed)).flatten() else {
                lacking += needed;
                self.arrivals.insert(uid, view);
                continue;
            };
            let mut job = JobRecord::of(id, *view, now);
            // If the last leader may have numbered it, its pod waits for its status. So only the id stored first is used.
            job.storing.begun |= self.unstored.inherited.remove(&uid);
            rulings::turn_away(&mut job, context, now);
            if let Some(refusal) = self.queue_limits.turn_away(job.user(), &context.settings.queue_limits) {
                job.end_pending(JobState::Rejected, "QueueFull", &refusal, now);
            }
            self.add(job, context);
        }
        if lacking > 0 {
            self.ids.reserve(lacking, &mut context.outbox);
        }
    }

    /// Acts on what users changed, and brings the snapshot up to date. `ended` hears once of each job that ends.
    pub fn refresh(&mut self, context: &mut Context, now: Instant, mut ended: impl FnMut(&JobRecord, &Context)) {
        for id in std::mem::take(&mut self.changed) {
            let Some(job) = self.records.get_mut(&id) else { continue };
            let had_ended = job.status.end_time.as_ref().map(clock::instant);
            job.apply_actions(now);
            if let Some(end) = had_ended.filter(|_| job.status.end_time.is_none()) {
                self.finished.remove(&(end, id));
            }
            if let Some(invalid) = job.invalid.clone().filter(|_| job.status.admission.is_none()) {
                job.end_pending(JobState::Rejected, "InvalidSpec", &invalid, now);
                context.events.warning(job.reference(), "Rejected", &invalid);
            }
            let end = job.status.end_time.as_ref().map(clock::instant);
            // A job with no revision ended under an earlier leader.
            let is_news = end.is_some_and(|end| self.finished.insert((end, id))) && job.revision > 0;
            self.recurring.extend(job.awaits_next_run().then_some(id));
            self.unstored.due.insert(id);
            self.news.eventful.extend((!job.past.events.is_empty()).then_some(id));
            recount(job, &mut self.queue_limits);
            context.planner.set_job(id, Some(self.interner.for_planner(job)));
            if is_news {
                ended(job, context);
            }
        }
    }
}
