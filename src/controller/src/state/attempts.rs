//! Joins attempts to their pods, their jobs and the snapshot.

use std::collections::HashMap;

use hpcq_api::status::JobState;
use hpcq_types::{AttemptId, Instant, Name};

use super::State;
use super::finished_pods::FinishedPod;
use super::nodes::ForeignPod;
use crate::attempt::{Attempt, Next, Presence, Slot, Verdict};
use crate::job::JobRecord;
use crate::observe::PodView;
use crate::pod::{Cause, Stop};

impl State {
    pub(super) fn see_pod(&mut self, mut pod: PodView) {
        if let Some(own) = pod.own.take() {
            let (id, rank) = (own.record.attempt.id, own.record.rank);
            // Without its finalizer a pod is charged already, and must not bring its attempt back.
            if own.has_finalizer {
                self.books.skip_ids_through(id.task.job.0);
                self.attempts.entry(id).or_insert_with(|| Attempt::found(pod.namespace.clone(), &own));
            }
            match pod.node.clone().filter(|_| pod.finished && !own.has_finalizer && !own.progress.deleting) {
                Some(node) => {
                    let (user, name) = (pod.namespace.clone(), pod.name.clone());
                    self.finished_pods
                        .see(pod.uid.clone(), FinishedPod { node, user, name, created: own.created, bytes: pod.bytes });
                }
                None => self.finished_pods.forget(&pod.uid),
            }
            let belongs = |attempt: &&mut Attempt| {
                let in_place = attempt.pods.get(&rank).is_none_or(|slot| slot.name == pod.name);
                attempt.record.job_uid == own.record.attempt.job_uid && attempt.user == pod.namespace && in_place
            };
            if let Some(attempt) = self.attempts.get_mut(&id).filter(belongs) {
                let uid = pod.uid.clone();
                attempt.see(pod, *own);
                self.discount_foreign_pod(&uid);
                self.own_pods.insert(uid, (id, rank));
                return;
            }
        }
        match pod.node.take().filter(|_| !pod.finished) {
            Some(node) => {
                let PodView { uid, namespace, name, requests, .. } = pod;
                self.count_foreign_pod(uid, node, ForeignPod { namespace, name, requests });
            }
            None => self.discount_foreign_pod(&pod.uid),
        }
    }

    pub(super) fn forget_pod(&mut self, uid: &str) {
        self.discount_foreign_pod(uid);
        self.finished_pods.forget(uid);
        let slot = self.own_pods.remove(uid).and_then(|(id, rank)| self.attempts.get_mut(&id)?.pods.get_mut(&rank));
        if let Some(slot) = slot {
            slot.presence = Presence::Gone;
        }
    }

    /// Moves every attempt on as far as what has been observed allows.
    pub(super) fn advance_attempts(&mut self, now: Instant) {
        let mut attempts = std::mem::take(&mut self.attempts);
        attempts.retain(|id, attempt| {
            let had_started = attempt.started.is_some();
            attempt.convert_times(now, |node| self.clocks.get(node));
            attempt.take_stock(now, |node| self.lost_at(node, now));
            if attempt.ended.is_none() {
                attempt.note_silences(|node, end| self.fell_silent(node, end));
            }
            let starting =
                |job: &JobRecord| job.is_current(*id) && job.progress.state(id.task.index) == Some(JobState::Starting);
            if !had_started && attempt.started.is_some() && self.jobs.get(&id.task.job).is_some_and(|job| starting(job))
            {
                self.report_running(attempt, now);
            }
            let newly_observed = self.observe_placement(attempt);
            if attempt.started.is_some() && (newly_observed || !had_started) {
                self.acquit(attempt);
            }
            if attempt.ended.is_none() {
                self.advance(attempt, now);
            }
            let charged = self.books.has_charged(attempt);
            if charged && attempt.is_released() {
                self.drop_attempt(attempt);
                return false;
            }
            let meaning = attempt.for_planner(charged);
            if self.snapshot.attempts.get(id) != Some(&meaning) {
                self.snapshot.attempts.insert(*id, meaning);
                self.replan();
            }
            true
        });
        self.attempts = attempts;
    }

    /// Takes in what the agents say its pods got. Returns whether there was any news.
    fn observe_placement(&mut self, attempt: &mut Attempt) -> bool {
        let mut news = false;
        for slot in attempt.pods.values_mut().filter(|slot| slot.awaits_observation()) {
            let holding =
                self.reports.get(&slot.share.node).and_then(|report| report.holding(&attempt.user, &slot.name));
            let Some((holding, node)) = holding.zip(self.snapshot.nodes.get(&slot.share.node)) else { continue };
            if slot.observe(holding, node) {
                tracing::info!(pod = slot.name, "a pod got other CPUs or GPUs than planned");
                self.metrics.attempts.mismatch(&attempt.record.terms.partition);
            }
            news |= slot.observed;
        }
        // One write for all nodes. Those that never report show when the attempt ends.
        if news && !attempt.slots().any(Slot::awaits_observation) {
            self.show_placement(attempt);
        }
        news
    }

    pub(super) fn show_placement(&mut self, attempt: &Attempt) {
        let id = attempt.record.id;
        let job = self.jobs.get_mut(&id.task.job).filter(|job| job.uid == attempt.record.job_uid && job.is_newest(id));
        if job.is_some_and(|job| job.show_placement(attempt.placement(&self.snapshot.nodes))) {
            self.unstored_jobs.insert(id.task.job);
        }
    }

    fn lost_at(&self, node: &Name, now: Instant) -> Option<Instant> {
        if !self.snapshot.nodes.contains_key(node) {
            return Some(now);
        }
        self.not_ready_since.get(node).map(|since| *since + self.settings.node_lost_after)
    }

    /// Without heartbeats, the node is taken to have lived until it was marked as not ready.
    fn fell_silent(&self, node: &Name, end: Instant) -> Option<Instant> {
        let last_heartbeat = self.clocks.get(node).and_then(|clock| clock.fell_silent(end));
        last_heartbeat.into_iter().chain(self.not_ready_since.get(node).copied()).min()
    }

    fn advance(&mut self, attempt: &mut Attempt, now: Instant) {
        let id = attempt.record.id;
        let job = self.jobs.get_mut(&id.task.job).filter(|job| job.uid == attempt.record.job_uid && job.is_current(id));
        let Some(job) = job else {
            if attempt.stop.as_ref().is_none_or(|stop| now < stop.due) {
                attempt.stop = Some(Stop::at_once(Cause::Abandoned, "its job was deleted or has moved on".into(), now));
            }
            attempt.ended = attempt.end();
            if attempt.ended.is_some() && !self.jobs.contains_key(&id.task.job) {
                self.report_end(attempt, None, now);
            }
            return;
        };
        let revision = job.revision;
        if let Some(extended) = job.extended_time.filter(|extended| *extended > attempt.time_limit) {
            attempt.time_limit = extended;
            job.show_time_limit(extended);
        }
        attempt.signals = job.signals_for(id);
        if let Some(asked) = job.asked_stop(id, now) {
            attempt.stop_as_asked(asked);
        }
        if attempt.stop.as_ref().is_none_or(|stop| now < stop.due)
            && let Some(stop) = attempt.diagnose(now, self.settings.start_deadline)
        {
            attempt.stop = Some(stop);
            self.blame(attempt, now);
        }
        attempt.ended = attempt.end();
        if attempt.ended.is_some() && attempt.slots().any(|slot| slot.observed) {
            self.show_placement(attempt);
        }
        let Some(job) = self.jobs.get_mut(&id.task.job) else { return };
        let was_troubled = job.launch_trouble().is_some();
        job.watch_launch(attempt, now);
        if attempt.ended.is_some() {
            let has_client = self.clients.has(&job.uid);
            let verdict = job.overrule(id, if has_client { attempt.verdict_for_client() } else { attempt.verdict() });
            job.conclude(id.task.index, &verdict, now);
            attempt.awaits_revision = job.revision;
            self.announce(attempt, &verdict);
            self.report_end(attempt, Some(&verdict), now);
            self.changed_jobs.insert(id.task.job);
            return;
        }
        let (state, note) = attempt.standing(now);
        job.follow(id.task.index, state, attempt.started, note);
        if job.revision != revision || job.launch_trouble().is_some() != was_troubled {
            self.changed_jobs.insert(id.task.job);
        }
    }

    fn announce(&self, attempt: &Attempt, verdict: &Verdict) {
        let id = attempt.record.id;
        let Some(job) = self.jobs.get(&id.task.job) else { return };
        let ending = if verdict.next == Next::Retry { "RolledBack".into() } else { verdict.state.to_string() };
        let note = format!("{}: {}", describe(job, id), verdict.message);
        match (verdict.state, verdict.next) {
            _ if verdict.is_asked_requeue() => self.events.normal(job.reference(), "Requeued", &note),
            // An array's events would bury all others.
            (JobState::Completed, _) if job.status.array.is_some() => {}
            (JobState::Completed | JobState::Cancelled, _) => self.events.normal(job.reference(), &ending, &note),
            (_, Next::Restart) => self.events.warning(job.reference(), "Requeued", &note),
            _ => self.events.warning(job.reference(), &ending, &note),
        }
    }

    fn drop_attempt(&mut self, attempt: &Attempt) {
        for slot in attempt.slots() {
            self.own_pods.remove(&slot.uid);
            if slot.holds_resources() {
                let pod = ForeignPod {
                    namespace: attempt.user.clone(),
                    name: slot.name.clone(),
                    requests: slot.requests.clone(),
                };
                self.count_foreign_pod(slot.uid.clone(), slot.share.node.clone(), pod);
            }
        }
        if self.mounts_claim_of_one_node(attempt) {
            self.outdated.users.insert(attempt.user.clone());
        }
        self.snapshot.attempts.remove(&attempt.record.id);
        self.replan();
    }

    pub(super) fn post_pod_writes(&mut self, now: Instant) {
        let mut next = HashMap::<Name, u64>::new();
        for attempt in self.attempts.values() {
            for node in attempt.turns(now) {
                let first = next.entry(node.clone()).or_insert(u64::MAX);
                *first = attempt.sequence.min(*first);
            }
        }
        for attempt in self.attempts.values_mut() {
            let job = self.jobs.get(&attempt.record.id.task.job);
            let recorded = job.is_none_or(|job| job.stored_revision >= attempt.awaits_revision);
            let charged = self.books.has_charged(attempt);
            attempt.post_writes(&mut self.outbox, now, recorded, charged, &next);
        }
    }
}

pub fn describe(job: &JobRecord, id: AttemptId) -> String {
    let task = job.status.array.as_ref().map(|_| format!("_{}", id.task.index)).unwrap_or_default();
    format!("job {}{task}, attempt {}", id.task.job, id.number)
}
