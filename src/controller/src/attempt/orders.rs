//! The next write that each pod of an attempt needs.

use std::collections::HashMap;

use hpcq_api::nodes::FREEZER_PREFIX;
use hpcq_protocol::launch::Control;
use hpcq_types::{Instant, Name, Seconds};
use k8s_openapi::api::core::v1::{Node, Pod};
use kube::api::DeleteParams;
use serde_json::{Value, json};

use super::{Attempt, Presence, Slot};
use crate::observe::Orders;
use crate::outbox::{Effect, Outbox, Target};
use crate::pod::{CONTROL_ANNOTATION, Cause, FINALIZER, STOP_ANNOTATION, Stop, metadata};
use crate::text::cut;
use crate::writes::{Failure, Object, Operation, Write};

/// How long a pod that cannot be created holds up those planned after it.
const LONGEST_TURN: Seconds = Seconds(10);
/// How long a launcher has to stop a requeued job by itself. A kubelet no longer refreshes the annotations of a pod
/// that is past its deadline, so with a deadline at once the job's log could not name the cause.
const TIME_TO_SEE_A_REQUEUE: Seconds = Seconds(10);

impl Attempt {
    /// The nodes that take pods in the plan's order, and on which later starts wait for its pod to be created.
    pub fn turns(&self, now: Instant) -> impl Iterator<Item = &Name> {
        let creating =
            self.blueprint.is_some() && self.stop.is_none() && !self.awaits_prolog && now < self.decided + LONGEST_TURN;
        let slots = creating.then(|| self.slots()).into_iter().flatten();
        let due = slots.filter(|slot| slot.in_order && matches!(slot.presence, Presence::Wanted | Presence::Requested));
        due.map(|slot| &slot.share.node)
    }

    /// `recorded`: the job's stored status has caught up with this attempt. `charged`: so has its account's ledger.
    /// `next` is the sequence number whose turn it is on each node that takes pods in order.
    pub fn post_writes(
        &mut self,
        outbox: &mut Outbox,
        now: Instant,
        recorded: bool,
        charged: bool,
        next: &HashMap<Name, u64>,
    ) {
        let wanted = self.orders(now);
        let is_unwanted = self.is_stopping(now) || self.ended.is_some() && self.started.is_none();
        for (rank, slot) in &mut self.pods {
            let target = Target::Pod(self.record.id, *rank);
            if !outbox.is_free(&target) {
                continue;
            }
            let pod = || Object::of::<Pod>(Some(&self.user), &slot.name);
            let orders = slot.orders_for(&wanted, *rank);
            // The pod's record goes first, so that a new leader knows of every order that an agent may have.
            let is_live = slot.presence == Presence::Seen && slot.end.over_at.is_none();
            let freezer = self.suspension.order(self.stop.is_some()).filter(|_| is_live);
            let may_tell_agent = self.suspension.record.is_some() && (!is_live || orders == slot.sent.orders);
            let has_left = self.ended.is_none() && slot.left_after != slot.sent.orders.control.left_after;
            let (effect, write) = match (slot.presence, &self.blueprint) {
                _ if may_tell_agent && slot.sent.freezer != Some(freezer) => {
                    let patch =
                        json!({"metadata": {"annotations": {format!("{FREEZER_PREFIX}{}", slot.uid): freezer}}});
                    let node = Object::of::<Node>(None, &slot.share.node);
                    (Effect::ToldAgent(freezer), Write::Patch(Operation::FreezePod, node, patch))
                }
                (Presence::Gone, _) => continue,
                (Presence::Wanted, _) if self.stop.is_some() => {
                    slot.presence = Presence::Gone;
                    continue;
                }
                (Presence::Wanted | Presence::Requested, Some(blueprint))
                    if self.stop.is_none() && recorded && !self.awaits_prolog =>
                {
                    if next.get(&slot.share.node).is_some_and(|next| *next < self.sequence) {
                        continue;
                    }
                    slot.presence = Presence::Requested;
                    let body = blueprint.pod(&self.record, *rank, &slot.name, &slot.share).to_string();
                    (Effect::Created, Write::CreatePod { namespace: self.user.to_string(), body })
                }
                // The cause goes first, so that no leader mistakes our own deletion for a disruption.
                (Presence::Seen, _) if (slot.end.over_at.is_none() || has_left) && orders != slot.sent.orders => {
                    let write = Write::PatchPod(pod(), order_patch(&orders));
                    (Effect::Ordered(orders), write)
                }
                _ if slot.needs_deletion(is_unwanted) => {
                    (Effect::Deleted, Write::Delete(Operation::DeletePod, pod(), DeleteParams::default()))
                }
                (Presence::Seen, _) if self.ended.is_some() && recorded && charged && slot.needs_release() => {
                    let patch = json!({"metadata": {"$deleteFromPrimitiveList/finalizers": [FINALIZER]}});
                    (Effect::Released, Write::PatchPod(pod(), patch))
                }
                _ => continue,
            };
            outbox.post(target, effect, write);
        }
    }

    fn orders(&self, now: Instant) -> Orders {
        let control = Control {
            head_address: self.pods.get(&0).and_then(|head| head.progress.address.clone()),
            time_limit_seconds: (self.time_limit != self.record.terms.time_limit).then_some(self.time_limit.0),
            preemption_warning: self.stop.as_ref().is_some_and(Stop::has_warning),
            requeued: self.cause() == Some(Cause::Requeued),
            signals: metadata::signals_that_fit(&self.signals),
            suspensions: self.suspension.record,
            no_kill: self.no_kill,
            ..Control::default()
        };
        let delay = if control.requeued { TIME_TO_SEE_A_REQUEUE } else { Seconds(0) };
        let halted = self.stop.as_ref().is_some_and(|stop| now >= stop.due + delay);
        Orders { control, stop: self.stop.clone(), halted }
    }

    /// Takes in how a write to one of its pods went. Returns false if that write should be retried after a pause.
    pub fn written(&mut self, rank: u32, effect: Effect, failure: Option<Failure>, now: Instant) -> bool {
        let Some(slot) = self.pods.get_mut(&rank) else { return true };
        let unseen = slot.presence != Presence::Seen;
        match (effect, failure) {
            (Effect::Created, None | Some(Failure::Exists)) if unseen => slot.presence = Presence::Created,
            (Effect::Created, None | Some(Failure::Exists)) => {}
            (Effect::Created, Some(failure @ (Failure::Invalid(_) | Failure::Refused(_) | Failure::NotFound))) => {
                let cause = if matches!(failure, Failure::Invalid(_)) { Cause::StartFailed } else { Cause::RolledBack };
                let message = format!("the API server refused its pod: {}", cut(&failure.to_string(), 1000));
                self.stop.get_or_insert(Stop::at_once(cause, message, now));
            }
            (Effect::Ordered(orders), None | Some(Failure::NotFound)) => slot.sent.orders = orders,
            (Effect::ToldAgent(order), None | Some(Failure::NotFound)) => slot.sent.freezer = Some(order),
            (Effect::Deleted, Some(Failure::NotFound)) if unseen => slot.presence = Presence::Gone,
            (Effect::Deleted, None | Some(Failure::NotFound)) => slot.sent.deletion = true,
            (Effect::Released, None | Some(Failure::NotFound)) => slot.sent.release = true,
            _ => return false,
        }
        true
    }

    /// Nothing more can be learned from it or has to be done for it.
    pub fn is_released(&self) -> bool {
        self.ended.is_some() && self.slots().all(Slot::is_released)
    }
}

fn order_patch(orders: &Orders) -> Value {
    let mut patch = json!({"metadata": {"annotations": {
        CONTROL_ANNOTATION: json!(orders.control).to_string(),
        STOP_ANNOTATION: orders.stop.as_ref().map(Stop::annotation),
    }}});
    if orders.halted {
        patch["spec"] = json!({"activeDeadlineSeconds": 1});
    }
    patch
}
