//! Keeps one bad node from failing job after job, and one bad job from draining node after node.

use std::collections::{BTreeSet, HashMap};

use hpcq_api::nodes::DRAIN;
use hpcq_types::{Instant, JobId, Name, Seconds};
use serde_json::json;

use super::State;
use crate::attempt::{Attempt, Fault, Suspect};
use crate::job::JobRecord;
use crate::observe::reason_line;
use crate::outbox::{Effect, Target};
use crate::pod::Cause;
use crate::writes::Write;

/// How long a job keeps off the nodes where it could not start.
const AVOIDED_FOR: Seconds = Seconds(600);
const REASON: &str = "starts failed";
const FAILURES_REMEMBERED: usize = 1000;

/// None of this is stored. A new leader counts afresh, and finds drained nodes by their annotation.
#[derive(Default)]
pub struct Sickness {
    /// On each node, the starts that have failed since one last succeeded there.
    failures: HashMap<Name, Vec<FailedStart>>,
    /// Reasons that are not on their nodes yet.
    pub draining: HashMap<Name, String>,
    /// When, and on which nodes, each kind of start last succeeded.
    successes: HashMap<StartKind, (Instant, Vec<Name>)>,
    avoiding: BTreeSet<(Instant, JobId)>,
}

/// All that decides whether a job which brings no image or mount of its own can start.
#[derive(Clone, PartialEq, Eq, Hash)]
struct StartKind {
    user: Name,
    account: Name,
    partition: Name,
    image: Option<Name>,
}

struct FailedStart {
    /// Until a start of this kind succeeds elsewhere, the fault may be the job's own.
    unconfirmed: Option<StartKind>,
    /// Set where the fault may concern this user alone, who then counts once.
    user: Option<Name>,
    message: String,
}

impl Sickness {
    pub fn forget(&mut self, node: &str) {
        self.failures.remove(node);
        self.draining.remove(node);
    }
}

impl State {
    /// `None` for a job that could cause its own failure.
    fn start_kind(&self, attempt: &Attempt, job: &JobRecord) -> Option<StartKind> {
        let partition = self.snapshot.partitions.get(&attempt.record.terms.partition)?;
        let is_plain = job.spec.image.is_none() && job.spec.mounts.is_none() && job.spec.image_pull_secrets.is_none();
        let (user, account) = (attempt.user.clone(), attempt.record.terms.account.clone());
        is_plain.then(|| StartKind {
            user,
            account,
            partition: partition.name.clone(),
            image: partition.defaults.image.clone(),
        })
    }

    /// Its containers have started and, where the agent pins, are confined.
    pub(super) fn acquit(&mut self, attempt: &Attempt) {
        for slot in attempt.slots().filter(|slot| !slot.confined || slot.observed) {
            self.sickness.failures.remove(&slot.share.node);
        }
        let job = self.jobs.get(&attempt.record.id.task.job);
        let Some((kind, started)) = job.and_then(|job| self.start_kind(attempt, job)).zip(attempt.started) else {
            return;
        };
        let mut confirmed = Vec::new();
        for (node, failures) in &mut self.sickness.failures {
            let taken = failures.iter_mut().filter_map(|failure| failure.unconfirmed.take_if(|other| *other == kind));
            confirmed.extend((taken.count() > 0).then(|| node.clone()));
        }
        self.sickness.successes.insert(kind, (started, attempt.slots().map(|slot| slot.share.node.clone()).collect()));
        confirmed.iter().for_each(|node| self.drain_if_sick(node));
    }

    /// Looks into a start that has just failed. If the node may be why, the task is tried again elsewhere.
    pub(super) fn blame(&mut self, attempt: &mut Attempt, now: Instant) {
        let id = attempt.record.id.task.job;
        let Some((Suspect { node, fault, may_be_users }, job)) = attempt.suspect().zip(self.jobs.get(&id)) else {
            return;
        };
        let kind = self.start_kind(attempt, job);
        let success = kind.as_ref().and_then(|kind| self.sickness.successes.get(kind));
        let works_elsewhere =
            success.is_some_and(|(started, nodes)| *started >= attempt.decided && !nodes.contains(&node));
        let is_confirmed = fault == Fault::Node || works_elsewhere;
        let has_worked = success.is_some() || job.status.start_time.is_some();
        let first_doubt = fault == Fault::Sudden && job.detour.is_only_from(&node, now);
        let Some(stop) = attempt.stop.as_mut() else { return };
        let is_retried =
            is_confirmed || has_worked || first_doubt || fault == Fault::Launcher || stop.cause == Cause::RolledBack;

        if is_confirmed || kind.is_some() {
            let failures = self.sickness.failures.entry(node.clone()).or_default();
            let user = may_be_users.then(|| attempt.user.clone());
            failures.retain(|earlier| user.is_none() || earlier.user != user);
            failures.drain(..failures.len().saturating_sub(FAILURES_REMEMBERED));
            failures.push(FailedStart {
                unconfirmed: kind.filter(|_| !is_confirmed),
                user,
                message: stop.message.clone(),
            });
            self.drain_if_sick(&node);
        }
        if is_retried {
            stop.cause = Cause::RolledBack;
        }
        if is_retried && (may_be_users || !is_confirmed) {
            let until = now + AVOIDED_FOR;
            self.change_job(id, |job| job.detour.avoid(node, until));
            self.sickness.avoiding.insert((until, id));
        }
    }

    fn drain_if_sick(&mut self, node: &Name) {
        let failures = self.sickness.failures.get(node).into_iter().flatten().filter(|it| it.unconfirmed.is_none());
        let Some(FailedStart { message: failure, .. }) = failures.clone().next_back() else { return };
        let (strikes, allowed) = (failures.count(), self.settings.drain_after_failures as usize);
        let is_drained = self.snapshot.nodes.get(node).is_none_or(|node| node.drain.is_some());
        if allowed == 0 || strikes < allowed || is_drained {
            return;
        }
        // When most nodes fail, the cause is elsewhere, and resuming each by hand would add to the harm.
        let reasons = self.snapshot.nodes.values().filter_map(|node| node.drain.as_ref());
        if 2 * (reasons.filter(|reason| reason.contains(REASON)).count() + 1) > self.snapshot.nodes.len() {
            return;
        }
        let reason = reason_line(&format!("{strikes} {REASON} in a row; the last: {failure}")).to_string();
        self.events.warning(super::nodes::reference(node), "Drained", &reason);
        self.sickness.draining.insert(node.clone(), reason);
        self.assemble_node(node);
    }

    pub(super) fn post_drains(&mut self, now: Instant) {
        for (node, reason) in &self.sickness.draining {
            let target = Target::Node(node.clone());
            if self.outbox.is_free(&target) {
                let patch = json!({"metadata": {"annotations": {DRAIN: reason}}});
                self.outbox.post(target, Effect::Stored, Write::PatchNode { name: node.to_string(), patch });
            }
        }
        while let Some((_, id)) = self.sickness.avoiding.first().copied().filter(|(until, _)| *until <= now) {
            self.sickness.avoiding.pop_first();
            self.change_job(id, |job| job.detour.lapse(now));
        }
        // Starts that were under way when a node was drained must not count against it once it is resumed.
        let nodes = &self.snapshot.nodes;
        self.sickness.failures.retain(|node, _| nodes.get(node).is_some_and(|node| node.drain.is_none()));
    }

    /// From here on the annotation counts, so that an administrator can take it off.
    pub(super) fn drain_stored(&mut self, node: &Name) {
        if let Some((reason, view)) = self.sickness.draining.remove(node).zip(self.nodes.get_mut(node)) {
            view.node.drain = Some(reason.into());
        }
    }
}
