//! Keeps one bad node from failing job after job, and one bad job from draining node after node.

use std::collections::{BTreeSet, HashMap, HashSet};

use hpcq_api::nodes::DRAIN;
use hpcq_sched::{Instant, JobId, Name, Seconds};
use k8s_openapi::api::core::v1::ObjectReference;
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

/// None of this is stored. A new leader counts afresh, and finds drained nodes by their annotation.
#[derive(Default)]
pub struct Sickness {
    /// Starts that have failed in a row through the node's own fault.
    strikes: HashMap<Name, u32>,
    /// Reasons that are not on their nodes yet.
    pub draining: HashMap<Name, String>,
    /// The user, partition and image of jobs that brought no image or mount of their own, and started.
    proven: HashSet<(Name, Name, Option<Name>)>,
    avoiding: BTreeSet<(Instant, JobId)>,
}

impl Sickness {
    pub fn forget(&mut self, node: &str) {
        self.strikes.remove(node);
        self.draining.remove(node);
    }
}

impl State {
    /// `None` for a job that could cause its own failure.
    fn plain_start(&self, attempt: &Attempt, job: &JobRecord) -> Option<(Name, Name, Option<Name>)> {
        let partition = self.snapshot.partitions.get(&attempt.record.terms.partition)?;
        let is_plain = job.spec.image.is_none() && job.spec.mounts.is_none() && job.spec.image_pull_secrets.is_none();
        is_plain.then(|| (attempt.user.clone(), partition.name.clone(), partition.defaults.image.clone()))
    }

    /// Its containers have started and, where the agent pins, are confined.
    pub(super) fn acquit(&mut self, attempt: &Attempt) {
        let job = self.jobs.get(&attempt.record.id.task.job);
        self.sickness.proven.extend(job.and_then(|job| self.plain_start(attempt, job)));
        for slot in attempt.slots().filter(|slot| !slot.confined || slot.observed) {
            self.sickness.strikes.remove(&slot.share.node);
        }
    }

    /// Looks into a start that has just failed. If the node may be why, the task is tried again elsewhere.
    pub(super) fn blame(&mut self, attempt: &mut Attempt, now: Instant) {
        let id = attempt.record.id.task.job;
        let Some((Suspect { node, fault }, job)) = attempt.suspect().zip(self.jobs.get(&id)) else { return };
        let proven = self.plain_start(attempt, job).is_some_and(|start| self.sickness.proven.contains(&start));
        let guilty = fault == Fault::Node || proven;
        let first_doubt = fault == Fault::Sudden && job.detour.is_only_from(&node, now);
        let Some(stop) = attempt.stop.as_mut() else { return };
        if guilty {
            self.strike(&node, &stop.message);
        } else if job.status.start_time.is_some() || first_doubt {
            let until = now + AVOIDED_FOR;
            self.change_job(id, |job| job.detour.avoid(node, until));
            self.sickness.avoiding.insert((until, id));
        } else {
            return;
        }
        stop.cause = Cause::RolledBack;
    }

    fn strike(&mut self, node: &Name, failure: &str) {
        let strikes = self.sickness.strikes.entry(node.clone()).or_default();
        *strikes = strikes.saturating_add(1);
        let (strikes, allowed) = (*strikes, self.settings.drain_after_failures);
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
        let (api_version, kind, name) = (Some("v1".into()), Some("Node".into()), Some(node.to_string()));
        self.events.warning(ObjectReference { api_version, kind, name, ..Default::default() }, "Drained", &reason);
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
        self.sickness.strikes.retain(|node, _| nodes.get(node).is_some_and(|node| node.drain.is_none()));
    }

    /// From here on the annotation counts, so that an administrator can take it off.
    pub(super) fn drain_stored(&mut self, node: &Name) {
        if let Some((reason, view)) = self.sickness.draining.remove(node).zip(self.nodes.get_mut(node)) {
            view.node.drain = Some(reason.into());
        }
    }
}
