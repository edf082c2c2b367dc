//! One prolog or epilog, on one node, from when it is due until its pod is gone.

use hpcq_sched::NodeState;
use hpcq_types::{Instant, Seconds, time};
use k8s_openapi::api::core::v1::Pod;
use kube::api::DeleteParams;
use serde_json::{Value, json};

use crate::observe::{HookOutcome, HookPod};
use crate::outbox::{Outbox, Target};
use crate::pod::{HookKind, KEPT_ANNOTATION};
use crate::writes::{Object, Operation, Write};

/// An epilog that is cut short runs again, since the node must be cleaned. After so many retries it has failed.
const MOST_RETRIES: u32 = 10;

#[derive(Default)]
pub struct Hook {
    pub is_due: bool,
    pub pod: Option<Box<HookPod>>,
    /// Pods that were cut short and have a successor. They go only then, so that a new leader always finds one.
    superseded: Vec<HookPod>,
    /// The number of the pod that counts, whether or not it exists yet.
    pub retries: u32,
    /// Since when its pod has waited or run, by this leader's clock.
    since: Instant,
    /// The API server's reason for not creating its pod.
    pub refusal: Option<String>,
    pub outcome: Option<HookOutcome>,
}

impl Hook {
    /// Whether it needs the job's share of the node.
    pub fn holds(&self) -> bool {
        self.is_due && self.outcome.is_none() || self.pod.as_ref().is_some_and(|pod| !pod.is_finished)
    }

    /// It is due, and no pod says so.
    pub fn is_unrecorded(&self) -> bool {
        self.is_due && self.outcome.is_none() && self.pod.is_none()
    }

    pub fn is_over(&self) -> bool {
        !self.holds() && self.pod.is_none() && self.superseded.is_empty()
    }

    /// A pod is not sent again to a node that is down.
    pub fn needs_pod(&self, node: Option<NodeState>) -> bool {
        let needs_retry = self.pod.as_ref().is_some_and(|pod| pod.note.retries < self.retries);
        self.is_unrecorded() || self.outcome.is_none() && needs_retry && node != Some(NodeState::Down)
    }

    pub fn see(&mut self, pod: HookPod, now: Instant) {
        self.is_due = true;
        self.retries = self.retries.max(pod.note.retries);
        self.superseded.retain(|earlier| earlier.uid != pod.uid);
        match self.pod.as_deref() {
            Some(known) if known.note.retries > pod.note.retries => return self.superseded.push(pod),
            Some(known) if known.uid == pod.uid && known.has_started == pod.has_started => {}
            _ => self.since = now,
        }
        let uid = pod.uid.clone();
        let earlier = self.pod.replace(Box::new(pod)).filter(|earlier| earlier.uid != uid);
        self.superseded.extend(earlier.map(|earlier| *earlier));
    }

    pub fn forget(&mut self, uid: &str) {
        self.superseded.retain(|earlier| earlier.uid != uid);
        self.pod.take_if(|pod| pod.uid == uid);
    }

    /// Returns its outcome if that has just become known. `node` is `None` if the node is gone.
    pub fn judge(
        &mut self,
        kind: HookKind,
        node: Option<NodeState>,
        deadline: Seconds,
        now: Instant,
    ) -> Option<HookOutcome> {
        if !self.is_due || self.outcome.is_some() {
            return None;
        }
        if node == Some(NodeState::Down) {
            self.since = now;
        }
        // That is the Partition's fault. A prolog can be put off for it, but a node without its epilog is not clean.
        let cannot_run = if kind == HookKind::Prolog { HookOutcome::CutShort } else { HookOutcome::Failed };
        let pod = self.pod.as_deref().filter(|pod| pod.note.retries == self.retries);
        let outcome = match (pod, self.refusal.take()) {
            _ if node.is_none() => HookOutcome::CutShort("lost its node".into()),
            (None, refusal) => cannot_run(format!("was refused by the API server ({})", refusal?)),
            (Some(pod), _) => match (pod.outcome.clone(), &pod.obstacle) {
                (Some(HookOutcome::CutShort(cause)), _) if kind == HookKind::Epilog => {
                    if self.retries < MOST_RETRIES {
                        self.retries += u32::from(pod.is_finished);
                        return None;
                    }
                    HookOutcome::Failed(format!("was tried {} times, and last {cause}", self.retries + 1))
                }
                (Some(outcome), _) => outcome,
                (None, _) if pod.has_started => {
                    (now > self.since + pod.note.time_limit).then(|| pod.note.timed_out())?
                }
                (None, Some(obstacle)) if obstacle.is_hopeless() => cannot_run(format!("cannot start ({obstacle})")),
                (None, _) if now < self.since + deadline => return None,
                // A kubelet pulls one image at a time, so users can keep a hook waiting, and that must drain nothing.
                // An epilog's deadline brings a retry.
                (None, _) if kind == HookKind::Epilog => return None,
                (None, obstacle) => {
                    let cause = obstacle.as_ref().map(|obstacle| format!(" ({obstacle})")).unwrap_or_default();
                    HookOutcome::CutShort(format!("did not start within {}{cause}", time::format(deadline.0)))
                }
            },
        };
        Some(self.outcome.insert(outcome).clone())
    }

    /// Stops and removes its pods. `may_go`: no leader needs the pod any more to know what is owed.
    pub fn post_removals(&self, may_go: bool, keeps_log: bool, namespace: &str, outbox: &mut Outbox) {
        for pod in self.superseded.iter().filter(|pod| !pod.is_deleting) {
            delete(&pod.uid, &pod.name, namespace, outbox);
        }
        let Some((pod, outcome)) = self.pod.as_deref().zip(self.outcome.as_ref()) else { return };
        let has_log = matches!(outcome, HookOutcome::Failed(_)) && pod.has_started;
        let is_overdue = has_log && !pod.is_finished;
        let may_go = may_go && self.superseded.is_empty() && !is_overdue && !pod.is_deleting;
        if is_overdue && !pod.is_halted {
            patch(pod, json!({"spec": {"activeDeadlineSeconds": 1}}), namespace, outbox);
        } else if may_go && has_log && keeps_log {
            patch(pod, json!({"metadata": {"annotations": {KEPT_ANNOTATION: "true"}}}), namespace, outbox);
        } else if may_go {
            delete(&pod.uid, &pod.name, namespace, outbox);
        }
    }
}

fn patch(pod: &HookPod, patch: Value, namespace: &str, outbox: &mut Outbox) {
    let write = Write::PatchPod(Object::of::<Pod>(Some(namespace), &pod.name), patch);
    outbox.post_if_free(Target::Hook(pod.uid.clone()), write);
}

pub fn delete(uid: &str, name: &str, namespace: &str, outbox: &mut Outbox) {
    let write = Write::Delete(Operation::DeletePod, Object::of::<Pod>(Some(namespace), name), DeleteParams::default());
    outbox.post_if_free(Target::Hook(uid.into()), write);
}
