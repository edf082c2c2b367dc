//! Every attempt that is not yet charged and released, and the pods of each.

mod finished_pods;
mod neighbours;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, HashMap};

use hpcq_protocol::launch::Neighbour;
use hpcq_sched::Preemption;
use hpcq_types::{AttemptId, Instant, JobId, TaskId};
use itertools::Itertools;

use self::finished_pods::{FinishedPod, FinishedPods};
use self::neighbours::Neighbours;
use super::{JobIds, Jobs, Nodes, Planner};
use crate::attempt::{Attempt, Presence};
use crate::observe::PodView;
use crate::outbox::Outbox;
use crate::pod::{Cause, Stop, host_names};

#[derive(Default)]
pub struct Attempts {
    attempts: BTreeMap<AttemptId, Attempt>,
    /// The attempt and rank of each pod that has one, by uid.
    own_pods: HashMap<String, (AttemptId, u32)>,
    pub finished_pods: FinishedPods,
    pub neighbours: Neighbours,
    starts_decided: u64,
}

impl Attempts {
    pub fn all(&self) -> &BTreeMap<AttemptId, Attempt> {
        &self.attempts
    }

    pub fn get_mut(&mut self, id: AttemptId) -> Option<&mut Attempt> {
        self.attempts.get_mut(&id)
    }

    /// Whether a pod of the job's first attempt has been seen, which then holds the job's id.
    pub fn has_first_pod(&self, job: JobId) -> bool {
        let attempt = self.attempts.get(&AttemptId { task: TaskId { job, index: 0 }, number: 1 });
        attempt.is_some_and(|attempt| attempt.slots().any(|slot| slot.presence == Presence::Seen))
    }

    /// Takes in an attempt that a plan has started.
    pub fn add(&mut self, attempt: Attempt, planner: &mut Planner) {
        self.starts_decided += 1;
        planner.set_planned_attempt(attempt.for_planner(false));
        self.attempts.insert(attempt.record.id, Attempt { sequence: self.starts_decided, ..attempt });
    }

    pub fn preempt(&mut self, preemption: &Preemption, planner: &mut Planner, now: Instant) {
        let Some(victim) = self.attempts.get_mut(&preemption.victim) else { return };
        let Preemption { preemptor: by, requeue, suspend, grace, .. } = *preemption;
        // An attempt whose tasks have not started has nothing to save.
        let due = if victim.started.is_some() { now + grace } else { now };
        let (cause, message) = (Cause::Preempted { by, requeue }, format!("preempted by job {}", by.job));
        match suspend {
            true => victim.suspension.suspend(Some(by), now),
            false => _ = victim.stop.get_or_insert(Stop { cause, message, decided: now, due }),
        }
        planner.set_planned_attempt(victim.for_planner(false));
        planner.replan();
    }

    pub fn resume(&mut self, id: AttemptId, planner: &mut Planner, now: Instant) {
        let Some(attempt) = self.attempts.get_mut(&id) else { return };
        attempt.suspension.resume(now);
        planner.set_planned_attempt(attempt.for_planner(false));
    }

    /// Lets `keep` change each attempt, and forgets those for which it returns false.
    pub fn retain(&mut self, mut keep: impl FnMut(&mut Attempt) -> bool) {
        for (_, attempt) in self.attempts.extract_if(.., |_, attempt| !keep(attempt)) {
            attempt.slots().for_each(|slot| _ = self.own_pods.remove(&slot.uid));
            attempt.pods.keys().for_each(|rank| self.neighbours.set(&attempt.user, attempt.record.id, *rank, None));
        }
    }

    pub fn convert_times(&mut self, nodes: &Nodes, now: Instant) {
        self.attempts.values_mut().for_each(|attempt| attempt.convert_times(now, |node| nodes.clock(node)));
    }

    /// A pod joins its attempt, which it may be the first news of. Any other pod counts against its node.
    pub fn see_pod(&mut self, mut pod: PodView, ids: &mut JobIds, nodes: &mut Nodes, planner: &mut Planner) {
        if let Some(own) = pod.own.take() {
            let (id, rank) = (own.record.attempt.id, own.record.rank);
            // Without its finalizer a pod is charged already, and must not bring its attempt back.
            if own.has_finalizer {
                ids.skip_through(id.task.job.0);
                self.attempts.entry(id).or_insert_with(|| Attempt::found(pod.namespace.clone(), &own));
            }
            match pod.node.clone().filter(|_| pod.finished && !own.has_finalizer && !own.progress.deleting) {
                Some(node) => {
                    let (user, name) = (pod.namespace.clone(), pod.name.clone());
                    let finished = FinishedPod { node, user, name, created: own.created, bytes: pod.bytes };
                    self.finished_pods.see(pod.uid.clone(), finished);
                }
                None => self.finished_pods.forget(&pod.uid),
            }
            let belongs = |attempt: &&mut Attempt| {
                let in_place = attempt.pods.get(&rank).is_none_or(|slot| slot.name == pod.name);
                attempt.record.job_uid == own.record.attempt.job_uid && attempt.user == pod.namespace && in_place
            };
            if let Some(attempt) = self.attempts.get_mut(&id).filter(belongs) {
                let uid = pod.uid.clone();
                let address = own.progress.address.clone().filter(|_| !pod.finished && !own.progress.deleting);
                let host = || host_names(std::slice::from_ref(&own.record.share)).concat();
                self.neighbours.set(
                    &pod.namespace,
                    id,
                    rank,
                    address.map(|address| Neighbour { host: host(), address }),
                );
                attempt.see(pod, *own);
                nodes.remove_foreign_pod(&uid, planner);
                self.own_pods.insert(uid, (id, rank));
                return;
            }
        }
        nodes.see_foreign_pod(pod, planner);
    }

    pub fn forget_pod(&mut self, uid: &str, nodes: &mut Nodes, planner: &mut Planner) {
        nodes.remove_foreign_pod(uid, planner);
        self.finished_pods.forget(uid);
        let Some((id, rank)) = self.own_pods.remove(uid) else { return };
        let Some(attempt) = self.attempts.get_mut(&id) else { return };
        self.neighbours.set(&attempt.user, id, rank, None);
        if let Some(slot) = attempt.pods.get_mut(&rank) {
            slot.presence = Presence::Gone;
        }
    }

    /// Creates, stops and releases pods, each once its job's status, its ledger and the history allow that.
    pub fn post_pod_writes(
        &mut self,
        jobs: &Jobs,
        is_charged: impl Fn(&Attempt) -> bool,
        outbox: &mut Outbox,
        now: Instant,
    ) {
        let turns = self.attempts.values().flat_map(|it| it.turns(now).map(|node| (node.clone(), it.sequence)));
        let next = turns.into_grouping_map().min();
        for attempt in self.attempts.values_mut() {
            let job = jobs.get(attempt.record.id.task.job);
            let recorded = job.is_none_or(|job| job.storing.revision >= attempt.awaits_revision);
            let charged = is_charged(attempt);
            attempt.post_writes(outbox, now, recorded, charged, &next);
        }
    }
}
