//! Keeps one bad node from failing job after job, and one bad job from draining node after node.
//!
//! A failed start counts against its node only once it is confirmed: nothing of the job's was involved, or a start of
//! the same kind has succeeded elsewhere. `attempt/suspect.rs` judges the first, and [`StartFailures`] the second.

use std::collections::HashMap;

use hpcq_sched::Snapshot;
use hpcq_types::{Instant, Name};

use crate::attempt::{Attempt, Fault, Suspect, suspect};
use crate::job::JobRecord;
use crate::observe::reason_line;
use crate::pod::Cause;

const REASON: &str = "starts failed";
const FAILURES_REMEMBERED: usize = 1000;

/// None of this is stored. A new leader counts afresh, and finds drained nodes by their annotation.
#[derive(Default)]
pub struct StartFailures {
    /// On each node, the starts that have failed since one last succeeded there.
    failures: HashMap<Name, Vec<FailedStart>>,
    /// When, and on which nodes, each kind of start last succeeded.
    successes: HashMap<StartKind, (Instant, Vec<Name>)>,
}

/// For a job that brings no image or mount of its own, only these and the node decide whether it can start.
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

/// What a failed start means for the node that it happened on.
pub struct Finding {
    pub node: Name,
    /// It is among the node's failures, confirmed or not.
    pub is_counted: bool,
    /// The job should keep off the node.
    pub is_avoided: bool,
}

impl StartKind {
    /// `None` for a job that could cause its own failure.
    fn of(attempt: &Attempt, job: &JobRecord, snapshot: &Snapshot) -> Option<Self> {
        let partition = snapshot.partitions.get(&attempt.record.terms.partition)?;
        let is_plain = job.spec.image.is_none() && job.spec.mounts.is_none() && job.spec.image_pull_secrets.is_none();
        is_plain.then(|| Self {
            user: attempt.user.clone(),
            account: attempt.record.terms.account.clone(),
            partition: partition.name.clone(),
            image: partition.defaults.image.clone(),
        })
    }
}

impl StartFailures {
    pub fn forget(&mut self, node: &str) {
        self.failures.remove(node);
    }

    /// Starts that were under way when a node was drained must not count against it once it is resumed.
    pub fn forget_drained(&mut self, snapshot: &Snapshot) {
        self.failures.retain(|node, _| snapshot.nodes.get(node).is_some_and(|node| node.drain.is_none()));
    }

    /// Forgets the failures of each node on which the attempt's container has started and, where the agent pins, is confined.
    /// Returns the other nodes whose failures this confirms.
    pub fn note_success(&mut self, attempt: &Attempt, job: Option<&JobRecord>, snapshot: &Snapshot) -> Vec<Name> {
        for slot in attempt.slots().filter(|slot| !slot.confined || slot.observed) {
            self.failures.remove(&slot.share.node);
        }
        let kind = job.and_then(|job| StartKind::of(attempt, job, snapshot));
        let Some((kind, started)) = kind.zip(attempt.started) else { return Vec::new() };
        let mut confirmed = Vec::new();
        for (node, failures) in &mut self.failures {
            let taken = failures.iter_mut().filter_map(|failure| failure.unconfirmed.take_if(|other| *other == kind));
            confirmed.extend((taken.count() > 0).then(|| node.clone()));
        }
        self.successes.insert(kind, (started, attempt.slots().map(|slot| slot.share.node.clone()).collect()));
        confirmed
    }

    /// Looks into a start that has just failed. If the node may be why, the task is tried again elsewhere.
    pub fn note_failure(&mut self, attempt: &mut Attempt, job: &JobRecord, snapshot: &Snapshot) -> Option<Finding> {
        let Suspect { node, fault, may_be_users } = suspect::of(attempt)?;
        let kind = StartKind::of(attempt, job, snapshot);
        let success = kind.as_ref().and_then(|kind| self.successes.get(kind));
        let works_elsewhere =
            success.is_some_and(|(started, nodes)| *started >= attempt.decided && !nodes.contains(&node));
        let is_confirmed = fault == Fault::Node || works_elsewhere;
        let has_worked = success.is_some() || job.status.start_time.is_some();
        let first_doubt = fault == Fault::Sudden && job.launches.avoided.is_only_from(&node, snapshot.now);
        let stop = attempt.stop.as_mut()?;
        let is_retried =
            is_confirmed || has_worked || first_doubt || fault == Fault::Launcher || stop.cause == Cause::RolledBack;

        let is_counted = is_confirmed || kind.is_some();
        if is_counted {
            let failures = self.failures.entry(node.clone()).or_default();
            let user = may_be_users.then(|| attempt.user.clone());
            failures.retain(|earlier| user.is_none() || earlier.user != user);
            failures.drain(..failures.len().saturating_sub(FAILURES_REMEMBERED));
            let unconfirmed = kind.filter(|_| !is_confirmed);
            failures.push(FailedStart { unconfirmed, user, message: stop.message.clone() });
        }
        if is_retried {
            stop.cause = Cause::RolledBack;
        }
        Some(Finding { node, is_counted, is_avoided: is_retried && (may_be_users || !is_confirmed) })
    }

    /// A node is drained at `limit` confirmed failures, which is the setting `drainAfterFailures`, and never if that is 0.
    pub fn reason_to_drain(&self, node: &Name, limit: usize, snapshot: &Snapshot) -> Option<String> {
        let failures = self.failures.get(node)?.iter().filter(|it| it.unconfirmed.is_none());
        let (last, count) = (&failures.clone().next_back()?.message, failures.count());
        let is_drained = snapshot.nodes.get(node).is_none_or(|node| node.drain.is_some());
        if limit == 0 || count < limit || is_drained {
            return None;
        }
        // When most nodes fail, the cause is elsewhere, and resuming each by hand would add to the harm.
        let reasons = snapshot.nodes.values().filter_map(|node| node.drain.as_ref());
        if 2 * (reasons.filter(|reason| reason.contains(REASON)).count() + 1) > snapshot.nodes.len() {
            return None;
        }
        Some(reason_line(&format!("{count} {REASON} in a row; the last: {last}")).to_string())
    }
}
