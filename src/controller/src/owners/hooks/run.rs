//! The prologs and epilogs of one attempt. It may outlive the attempt, and can be rebuilt from their pods.

use std::collections::{BTreeMap, HashSet};

use hpcq_api::NodeHook;
use hpcq_types::{Instant, Name, Phase, Seconds, Share, TaskId};

use super::hook::Hook;
use super::variables::{self, Variables};
use crate::attempt::Attempt;
use crate::observe::HookOutcome;
use crate::outbox::{Effect, Target};
use crate::owners::{Context, Nodes};
use crate::pod::{AttemptRecord, Cause, HookKind, HookNote, Installation, Record};
use crate::writes::Write;

/// What a pod takes to come up, beyond its script's time limit.
const TIME_TO_START: Seconds = Seconds(30);

/// A partition's hooks.
pub struct Declared {
    pub prolog: Option<NodeHook>,
    pub epilog: Option<NodeHook>,
}

pub struct Run {
    pub record: AttemptRecord,
    pub user: Name,
    variables: Variables,
    /// The task for which its room is held.
    preemptor: Option<TaskId>,
    /// The time limits of the hooks that are still to end.
    hook_time: Seconds,
    /// When its hooks should be over. It moves on with the clock until the attempt has ended.
    gone_by: Instant,
    has_ended: bool,
    /// By rank.
    pub nodes: BTreeMap<u32, OnNode>,
}

pub struct OnNode {
    pub share: Share,
    pub prolog: Hook,
    pub epilog: Hook,
    /// The prolog has run or the job has had a pod there, so there is something to clean up.
    is_used: bool,
}

impl OnNode {
    pub fn new(share: Share) -> Self {
        Self { share, prolog: Hook::default(), epilog: Hook::default(), is_used: false }
    }

    /// Each with the node's name.
    pub fn both(&mut self) -> [(&Name, HookKind, &mut Hook); 2] {
        [(&self.share.node, HookKind::Prolog, &mut self.prolog), (&self.share.node, HookKind::Epilog, &mut self.epilog)]
    }

    pub fn hook(&mut self, kind: HookKind) -> &mut Hook {
        if kind == HookKind::Prolog { &mut self.prolog } else { &mut self.epilog }
    }
}

impl Run {
    pub fn new(record: AttemptRecord, user: Name, variables: Variables, preemptor: Option<TaskId>) -> Self {
        let (hook_time, gone_by, has_ended, nodes) = Default::default();
        Self { record, user, variables, preemptor, hook_time, gone_by, has_ended, nodes }
    }

    /// Works out which hooks are due. `is_recorded`: the job's status holds the attempt, so its id is final.
    pub fn note_due(&mut self, attempt: Option<&Attempt>, is_recorded: bool, declared: &Declared, now: Instant) {
        let needs_prolog =
            is_recorded && attempt.is_some_and(|attempt| attempt.awaits_prolog && attempt.stop.is_none());
        for (rank, slot) in attempt.iter().flat_map(|attempt| &attempt.pods) {
            let node = self.nodes.entry(*rank).or_insert_with(|| OnNode::new(slot.share.clone()));
            if node.share != slot.share {
                node.share = slot.share.clone();
            }
            node.prolog.is_due |= needs_prolog;
            node.is_used |= !slot.uid.is_empty();
        }
        for node in self.nodes.values_mut() {
            node.is_used |= node.prolog.pod.as_ref().is_some_and(|pod| pod.has_started);
            node.epilog.is_due |= node.is_used && declared.epilog.is_some();
            // An administrator has taken it off the partition meanwhile.
            for (hook, declared) in [(&mut node.prolog, &declared.prolog), (&mut node.epilog, &declared.epilog)] {
                if declared.is_none() && hook.needs_pod(None) {
                    hook.outcome = Some(HookOutcome::Succeeded);
                }
            }
        }
        if let Some(Cause::Preempted { by, .. }) = attempt.and_then(Attempt::cause) {
            self.preemptor = Some(by);
        }
        if !self.has_ended {
            self.has_ended = attempt.is_none_or(|attempt| attempt.ended.is_some());
            let prolog = declared.prolog.as_ref().filter(|_| self.nodes.values().any(|node| node.prolog.holds()));
            let limits = prolog.into_iter().chain(&declared.epilog).map(NodeHook::limit);
            self.hook_time = limits.fold(Seconds(0), |sum, limit| sum + limit);
            self.gone_by = now + TIME_TO_START + self.hook_time;
        }
    }

    pub fn is_over(&self) -> bool {
        self.nodes.values().all(|node| node.prolog.is_over() && node.epilog.is_over())
    }

    /// Adds the shares that its hooks hold to what the attempt holds, if that still exists.
    pub fn for_planner(&self, attempt: Option<hpcq_types::Attempt>, now: Instant) -> hpcq_types::Attempt {
        let mut planned = attempt.unwrap_or_else(|| hpcq_types::Attempt {
            id: self.record.id,
            user: self.user.clone(),
            terms: self.record.terms.clone(),
            gpu_resource: self.record.gpu_resource.clone(),
            phase: Phase::Ended,
            ..Default::default()
        });
        if let Phase::Stopping { gone_by, .. } = &mut planned.phase {
            *gone_by = *gone_by + self.hook_time;
        }
        if planned.shares.len() == self.record.pods as usize {
            return planned;
        }
        let of_pods: HashSet<_> = planned.shares.iter().map(|share| share.node.clone()).collect();
        let held = self.nodes.values().filter(|node| node.prolog.holds() || node.epilog.holds());
        planned.shares.extend(held.filter(|node| !of_pods.contains(&node.share.node)).map(|node| node.share.clone()));
        // Past that time, as on a node that is down, it stays ended. Then it counts against no limit, and nothing is
        // planned on its share.
        let is_over = of_pods.is_empty() && planned.phase != Phase::Active;
        if is_over && now < self.gone_by && (!planned.shares.is_empty() || self.preemptor.is_some()) {
            planned.phase = Phase::Stopping { gone_by: self.gone_by, preemptor: self.preemptor };
        }
        planned
    }

    pub fn post(
        &self,
        attempt: Option<&Attempt>,
        declared: &Declared,
        nodes: &Nodes,
        installation: &Installation,
        context: &mut Context,
    ) {
        let has_ended = attempt.is_none_or(|attempt| attempt.ended.is_some());
        for (rank, node) in &self.nodes {
            let OnNode { share, prolog, epilog, .. } = node;
            let found = context.planner.snapshot().nodes.get(&share.node);
            let (state, is_drained) = (found.map(|it| it.state), found.is_some_and(|it| it.drain.is_some()));
            let slot = attempt.and_then(|attempt| attempt.pods.get(rank));
            let has_ended = has_ended || slot.is_some_and(|slot| slot.left_after.is_some() && !slot.holds_resources());
            let hooks = [
                (HookKind::Prolog, prolog, declared.prolog.as_ref()),
                (HookKind::Epilog, epilog, declared.epilog.as_ref().filter(|_| has_ended && !prolog.holds())),
            ];
            for (kind, hook, declared) in hooks {
                let target = Target::NewHook(self.record.id, *rank, kind);
                let Some(declared) = declared.filter(|_| hook.needs_pod(state) && context.outbox.is_free(&target))
                else {
                    continue;
                };
                let note = HookNote {
                    kind,
                    retries: hook.retries,
                    user: self.user.clone(),
                    record: Record { attempt: self.record.clone(), rank: *rank, share: share.clone() },
                    preemptor: self.preemptor,
                    time_limit: declared.limit(),
                    variables: variables::of_hook(&self.variables, kind, share, attempt),
                };
                let body = note.pod(declared, context.settings.start_deadline, installation).to_string();
                let write = Write::CreatePod { namespace: installation.namespace.clone(), body };
                context.outbox.post(target, Effect::Created, write);
            }
            // Some pod must always show a new leader what is owed: the prolog's, then the job's, then the epilog's.
            // A failed one also stands for its drain until that is stored.
            let (is_stored, namespace) = (!nodes.is_draining(&share.node), &installation.namespace);
            let has_job_pod = slot.is_some_and(|slot| slot.has_finalizer);
            let is_followed = has_job_pod || !epilog.is_unrecorded();
            prolog.post_removals(is_stored && is_followed, is_drained, namespace, &mut context.outbox);
            let is_last = attempt.is_none() && prolog.is_over();
            epilog.post_removals(is_stored && is_last, is_drained, namespace, &mut context.outbox);
        }
    }
}
