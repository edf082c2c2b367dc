//! Jobs as objects: arrival, edits and expiry.

use std::sync::Arc;

use hpcq_api::status::{DEPENDENCY_SET, JobState};
use hpcq_types::{Instant, JobId, Seconds};
use kube::ResourceExt;

use super::State;
use super::queue_limits::{QueueLimits, Stored};
use crate::clock;
use crate::job::{JobRecord, ids_needed, version_number};
use crate::observe::JobView;
use crate::outbox::{Effect, Target};
use crate::writes::Write;

/// Bounds the deletions in one cycle, so that they never crowd out starts.
const EXPIRIES_AT_ONCE: usize = 50;
/// A finished job that is in the way of new ones stays this long, for the tools that poll for its end.
const KEPT_AT_LEAST: Seconds = Seconds(300);

fn recount(job: &mut JobRecord, limits: &mut QueueLimits) {
    let counted = Stored { unfinished_jobs: job.status.end_time.is_none().into(), bytes: job.bytes, own_secrets: 0 };
    let before = std::mem::replace(&mut job.counted, counted);
    limits.recount(&job.meaning().user, before, counted);
}

impl State {
    pub(super) fn see_job(&mut self, view: Box<JobView>, now: Instant) {
        let (object, uid) = (&view.object, view.object.uid().unwrap_or_default());
        if object.metadata.deletion_timestamp.is_some() {
            return self.forget_job(&uid);
        }
        self.clients.see(&uid, object, now);
        if let Some(id) = self.job_ids.get(&uid).copied() {
            let Some(job) = self.jobs.get_mut(&id) else { return };
            let edited = job.update(object, now);
            job.bytes = view.bytes;
            recount(job, &mut self.queue_limits);
            let mark = object.annotations().get(DEPENDENCY_SET);
            if job.reset_dependency(mark, |target| self.snapshot.jobs.contains_key(&target)) || edited {
                self.changed_jobs.insert(id);
                self.warn_of_faulty_action(id);
            }
            return;
        }
        match object.status.as_ref().and_then(|status| status.job_id).map(JobId) {
            Some(id) if !self.jobs.contains_key(&id) => {
                self.arrivals.remove(&uid);
                self.books.skip_ids_through(id.0.saturating_add(ids_needed(object) - 1));
                let mark = object.annotations().get(DEPENDENCY_SET).cloned();
                let mut job = JobRecord::of(id, *view, now);
                // It was set while nobody led. The other jobs are not all known yet, so none is taken to have gone.
                job.reset_dependency(mark.as_ref(), |_| true);
                self.add_job(job);
            }
            _ => drop(self.arrivals.insert(uid, view)),
        }
    }

    pub(super) fn add_job(&mut self, mut job: JobRecord) {
        self.job_ids.insert(job.uid.clone(), job.id());
        self.changed_jobs.insert(job.id());
        self.payloads.add_job(&job);
        recount(&mut job, &mut self.queue_limits);
        let id = job.id();
        self.jobs.insert(id, Box::new(job));
        self.warn_of_faulty_action(id);
    }

    fn add_arrival(&mut self, id: JobId, view: JobView, now: Instant) {
        let mut job = JobRecord::of(id, view, now);
        if let Some(refusal) = self.queue_limits.turn_away(&job.meaning().user, &self.settings.queue_limits) {
            job.end_pending(JobState::Rejected, "QueueFull", &refusal, now);
        }
        self.add_job(job);
    }

    fn warn_of_faulty_action(&self, id: JobId) {
        if let Some((job, fault)) = self.jobs.get(&id).and_then(|job| Some((job, job.actions.faults.first()?))) {
            self.events.warning(job.reference(), "InvalidAction", &fault.to_string());
        }
    }

    pub(super) fn forget_job(&mut self, uid: &str) {
        self.arrivals.remove(uid);
        let Some(job) = self.job_ids.remove(uid).and_then(|id| self.jobs.remove(&id)) else { return };
        if let Some(ended) = &job.status.end_time {
            self.finished_jobs.remove(&(clock::instant(ended), job.id()));
        }
        self.payloads.remove_job(&job);
        self.queue_limits.recount(&job.meaning().user, job.counted, Stored::default());
        self.snapshot.jobs.remove(&job.id());
        self.replan();
    }

    /// Numbers new jobs in the order that they were created.
    pub(super) fn number_arrivals(&mut self, now: Instant) {
        let mut arrivals: Vec<_> = self.arrivals.drain().collect();
        arrivals.sort_by_cached_key(|(_, job)| {
            (
                job.object.creation_timestamp(),
                version_number(job.object.metadata.resource_version.as_deref().unwrap_or_default()),
            )
        });
        let mut lacking = 0;
        for (uid, object) in arrivals {
            let needed = ids_needed(&object.object);
            match (lacking == 0).then(|| self.books.take_ids(needed)).flatten() {
                Some(id) => self.add_arrival(id, *object, now),
                None => {
                    lacking += needed;
                    self.arrivals.insert(uid, object);
                }
            }
        }
        if lacking > 0 {
            self.books.reserve_ids(lacking, &mut self.outbox);
        }
    }

    /// Acts on what users changed, and lays changed jobs over the snapshot.
    pub(super) fn refresh_jobs(&mut self, now: Instant) {
        for id in std::mem::take(&mut self.changed_jobs) {
            let Some(job) = self.jobs.get_mut(&id) else { continue };
            let had_ended = job.status.end_time.as_ref().map(clock::instant);
            job.obey(now);
            if let Some(ended) = had_ended.filter(|_| job.status.end_time.is_none()) {
                self.finished_jobs.remove(&(ended, id));
            }
            if let Some(invalid) = job.invalid.clone().filter(|_| job.status.admission.is_none()) {
                job.end_pending(JobState::Rejected, "InvalidSpec", &invalid, now);
                self.events.warning(job.reference(), "Rejected", &invalid);
            }
            let ended = job.status.end_time.as_ref().map(clock::instant);
            let is_news = ended.is_some_and(|ended| self.finished_jobs.insert((ended, id))) && job.revision > 0;
            self.unstored_jobs.insert(id);
            recount(job, &mut self.queue_limits);
            let meaning = self.shared.meaning_of(job);
            if self.snapshot.jobs.get(&id).is_none_or(|known| **known != meaning) {
                self.snapshot.jobs.insert(id, Arc::new(meaning));
                self.replan();
            }
            if is_news {
                self.report_job_end(id, now);
            }
        }
    }

    pub(super) fn expire_jobs(&mut self, now: Instant) {
        // What a dependent has learned must be stored before the job that it is about may go.
        let depends = |id| self.jobs.get(id).is_some_and(|job| job.meaning().dependency.is_some());
        let excess = self.finished_jobs.len().saturating_sub(self.settings.keep_finished_count);
        let is_due = |(place, (ended, _)): &(usize, &(Instant, JobId))| {
            *place < excess || *ended + self.settings.keep_finished_for <= now
        };
        let mut due: Vec<_> =
            self.finished_jobs.iter().enumerate().take_while(is_due).map(|(_, (_, id))| *id).collect();
        let (queue, limits) = (&self.queue_limits, &self.settings.queue_limits);
        if queue.is_anybody_short_of_room(limits) {
            let old = self.finished_jobs.iter().skip(due.len()).take_while(|(ended, _)| *ended + KEPT_AT_LEAST <= now);
            let is_in_the_way =
                |id: &JobId| self.jobs.get(id).is_some_and(|job| queue.is_short_of_room(&job.meaning().user, limits));
            due.extend(old.map(|(_, id)| *id).filter(is_in_the_way).take(EXPIRIES_AT_ONCE));
        }
        if due.is_empty() || self.unstored_jobs.iter().any(depends) {
            return;
        }
        let ready = |id: &JobId| !self.unstored_jobs.contains(id) && self.outbox.is_free(&Target::Job(*id));
        let ready: Vec<_> = due.into_iter().filter(ready).take(EXPIRIES_AT_ONCE).collect();
        for job in ready.iter().filter_map(|id| self.jobs.get(id)) {
            self.outbox.post(Target::Job(job.id()), Effect::Deleted, Write::DeleteJob(job.metadata()));
        }
    }
}
