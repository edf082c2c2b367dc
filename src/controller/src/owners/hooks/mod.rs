//! Prologs and epilogs: the pods that run an administrator's script on each node, before and after each attempt.
//!
//! `run` follows those of one attempt, and `hook` each single one. This file joins them to attempts and nodes.

mod hook;
mod run;
mod variables;

use std::collections::{BTreeMap, HashMap};

use hpcq_api::Partition;
use hpcq_types::{AttemptId, Instant, Name};
use kube::ResourceExt;

use self::run::{Declared, OnNode, Run};
use super::{Attempts, Context, Jobs, Nodes};
use crate::attempt::Attempt;
use crate::observe::{Change, HookOutcome, HookPod};
use crate::pod::{Cause, HookKind, Installation, Stop};
use crate::tenancy::Tenancy;
use crate::text::cut;
use crate::writes::Failure;

/// A prolog may have a bug that only one user's jobs meet, and a requeued job would take it from node to node. So those
/// jobs keep at most this many nodes drained. No job starts on a node that is spared without passing the prolog there.
const MOST_DRAINS_FOR_A_USER: usize = 3;

static NO_HOOKS: Declared = Declared { prolog: None, epilog: None };

#[derive(Default)]
pub struct Hooks {
    /// Of the partitions that have any.
    declared: HashMap<Name, Declared>,
    runs: BTreeMap<AttemptId, Run>,
    /// Which hook each pod belongs to, by uid.
    pods: HashMap<String, (AttemptId, u32, HookKind)>,
    /// The name and node of each failed pod that stays for its log while the node is drained, by uid.
    kept: HashMap<String, (String, Name)>,
    /// Whose job it was, for each node that a failed prolog has drained.
    drained_for: HashMap<Name, Name>,
}

impl Hooks {
    pub fn change_partition(&mut self, change: &Change<Partition>) {
        let (name, prolog, epilog) = match change {
            Change::Seen(it) => (it.name_any().into(), it.spec.prolog.clone(), it.spec.epilog.clone()),
            Change::Gone(name) => (name.as_str().into(), None, None),
        };
        match prolog.is_some() || epilog.is_some() {
            true => self.declared.insert(name, Declared { prolog, epilog }),
            false => self.declared.remove(&name),
        };
    }

    pub fn has_prolog(&self, partition: &str) -> bool {
        self.declared.get(partition).is_some_and(|declared| declared.prolog.is_some())
    }

    /// Only for a pod of hpcq's own namespace.
    pub fn see_pod(&mut self, pod: HookPod, now: Instant) {
        let (note, record) = (&pod.note, &pod.note.record);
        if pod.is_kept {
            self.forget_pod(&pod.uid);
            self.drained_for
                .extend((note.kind == HookKind::Prolog).then(|| (record.share.node.clone(), note.user.clone())));
            self.kept
                .extend((!pod.is_deleting).then(|| (pod.uid.clone(), (pod.name.clone(), record.share.node.clone()))));
            return;
        }
        let found = || Run::new(record.attempt.clone(), note.user.clone(), note.variables.clone(), note.preemptor);
        let run = self.runs.entry(record.attempt.id).or_insert_with(found);
        self.pods.insert(pod.uid.clone(), (record.attempt.id, record.rank, note.kind));
        let hook = run.nodes.entry(record.rank).or_insert_with(|| OnNode::new(record.share.clone())).hook(note.kind);
        hook.see(pod, now);
    }

    pub fn forget_pod(&mut self, uid: &str) {
        self.kept.remove(uid);
        if let Some(hook) = self.pods.remove(uid).and_then(|(id, rank, kind)| self.hook(id, rank, kind)) {
            hook.forget(uid);
        }
    }

    fn hook(&mut self, id: AttemptId, rank: u32, kind: HookKind) -> Option<&mut hook::Hook> {
        Some(self.runs.get_mut(&id)?.nodes.get_mut(&rank)?.hook(kind))
    }

    /// Takes in how the creation of a pod went. Returns false if it should be retried after a pause.
    pub fn created(&mut self, id: AttemptId, rank: u32, kind: HookKind, failure: Option<Failure>) -> bool {
        if let (Some(Failure::Invalid(cause) | Failure::Refused(cause)), Some(hook)) =
            (&failure, self.hook(id, rank, kind))
        {
            hook.refusal = Some(cause.clone());
        }
        matches!(failure, None | Some(Failure::Exists))
    }

    /// Until the watch shows the epilog's pods, only the job's pods tell a new leader that it is owed.
    pub fn awaits_epilog_pods(&self, id: AttemptId) -> bool {
        self.runs.get(&id).is_some_and(|run| run.nodes.values().any(|node| node.epilog.is_unrecorded()))
    }

    /// What the planner is to see of an attempt, which is `None` once it has been released.
    pub fn for_planner(
        &self,
        id: AttemptId,
        attempt: Option<hpcq_types::Attempt>,
        now: Instant,
    ) -> Option<hpcq_types::Attempt> {
        match self.runs.get(&id) {
            Some(run) => Some(run.for_planner(attempt, now)),
            None => attempt,
        }
    }

    /// Acts on what the hooks' pods show: lets attempts start or sends them back, drains nodes, and frees shares.
    pub fn advance(
        &mut self,
        attempts: &mut Attempts,
        jobs: &mut Jobs,
        nodes: &mut Nodes,
        tenancy: &Tenancy,
        context: &mut Context,
    ) {
        let (now, deadline) = (context.now(), context.settings.start_deadline);
        let has_hooks = |it: &&Attempt| it.awaits_prolog || self.declared.contains_key(&it.record.terms.partition);
        for attempt in attempts.all().values().filter(has_hooks) {
            self.runs.entry(attempt.record.id).or_insert_with(|| {
                let job = jobs.get(attempt.record.id.task.job).filter(|job| job.uid == attempt.record.job_uid);
                let variables = variables::of_job(attempt, job, tenancy, context);
                Run::new(attempt.record.clone(), attempt.user.clone(), variables, None)
            });
        }
        self.drained_for.retain(|node, _| is_drained(node, context));
        self.runs.retain(|id, run| {
            let mut attempt = attempts.get_mut(*id);
            let stored = jobs.get(id.task.job).map(|job| job.storing.revision);
            let is_recorded = attempt.as_ref().is_some_and(|attempt| stored >= Some(attempt.awaits_revision));
            let declared = self.declared.get(&run.record.terms.partition).unwrap_or(&NO_HOOKS);
            run.note_due(attempt.as_deref(), is_recorded, declared, now);
            for (name, kind, hook) in run.nodes.values_mut().flat_map(OnNode::both) {
                let state = context.snapshot().nodes.get(name).map(|node| node.state);
                let (has_failed, cause) = match hook.judge(kind, state, deadline, now) {
                    None | Some(HookOutcome::Succeeded) => continue,
                    Some(HookOutcome::Failed(cause)) => (true, cause),
                    Some(HookOutcome::CutShort(cause)) => (false, cause),
                };
                let drains = self.drained_for.values().filter(|user| **user == run.user).count();
                let is_spared = !has_failed || kind == HookKind::Prolog && drains >= MOST_DRAINS_FOR_A_USER;
                if !is_spared && nodes.drain(name, format!("the {kind} of job {} {cause}", id.task.job), context) {
                    self.drained_for.extend((kind == HookKind::Prolog).then(|| (name.clone(), run.user.clone())));
                }
                if let Some(attempt) = attempt.as_mut().filter(|it| it.awaits_prolog && kind == HookKind::Prolog) {
                    let message = format!("the prolog on {name} {}", cut(&cause, 600));
                    attempt.stop.get_or_insert(Stop::at_once(Cause::RolledBack, message, now));
                    if is_spared {
                        jobs.avoid_node(id.task.job, name.clone(), now);
                    }
                }
            }
            match attempt {
                Some(attempt) if attempt.awaits_prolog => {
                    // Its pods' time to come up counts from the end of the prolog.
                    attempt.decided = now;
                    attempt.awaits_prolog =
                        run.nodes.values().any(|it| it.prolog.outcome != Some(HookOutcome::Succeeded));
                    true
                }
                Some(_) => true,
                None => {
                    context.planner.set_attempt(*id, (!run.is_over()).then(|| run.for_planner(None, now)));
                    !run.is_over()
                }
            }
        });
    }

    pub fn post(&self, attempts: &Attempts, nodes: &Nodes, installation: &Installation, context: &mut Context) {
        for (id, run) in &self.runs {
            let declared = self.declared.get(&run.record.terms.partition).unwrap_or(&NO_HOOKS);
            run.post(attempts.all().get(id), declared, nodes, installation, context);
        }
        for (uid, (name, node)) in &self.kept {
            if !is_drained(node, context) {
                hook::delete(uid, name, &installation.namespace, &mut context.outbox);
            }
        }
    }
}

fn is_drained(node: &Name, context: &Context) -> bool {
    context.snapshot().nodes.get(node).is_some_and(|node| node.drain.is_some())
}
