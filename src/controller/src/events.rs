//! Kubernetes events. They are best-effort: when they come faster than they can be sent, they are dropped.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use k8s_openapi::api::core::v1::ObjectReference;
use k8s_openapi::api::events::v1::Event;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::api::{ObjectMeta, PostParams};
use kube::{Api, Client};
use tokio::sync::mpsc::{self, Sender};
use tracing::{debug, info};

use crate::text::{cut, random_token};

const BACKLOG: usize = 256;
/// Routine events leave the rest of the backlog to warnings.
const ROUTINE_BACKLOG: usize = 32;
const PAUSE: Duration = Duration::from_millis(50);
/// A namespace may have this many routine events at once, and then one in each period. In a burst of jobs, an event for
/// each would be a quarter of all writes.
const ROUTINE_BURST: u32 = 30;
const ROUTINE_PERIOD: Duration = Duration::from_secs(1);
const LONGEST_NOTE: usize = 1024;

#[derive(Clone)]
pub struct Events(Sender<Event>);

impl Events {
    /// Returns the handle, and the task that sends what it is given.
    pub fn new(client: Client, instance: String) -> (Self, impl Future<Output = ()>) {
        let (sender, mut receiver) = mpsc::channel::<Event>(BACKLOG);
        // Not kube's Recorder, which folds events of one reason together and would hide all but a job's first attempt.
        let publish = async move {
            let mut limit = RateLimit::default();
            while let Some(event) = receiver.recv().await {
                let namespace = event.metadata.namespace.as_deref().unwrap_or("default");
                if event.type_.as_deref() == Some("Normal") && !limit.take(namespace, Instant::now()) {
                    continue;
                }
                let events = Api::namespaced(client.clone(), namespace);
                let event = Event { reporting_instance: Some(instance.clone()), ..event };
                if let Err(error) = events.create(&PostParams::default(), &event).await {
                    debug!(%error, "could not publish an event");
                }
                tokio::time::sleep(PAUSE).await;
            }
        };
        (Self(sender), publish)
    }

    pub fn normal(&self, object: ObjectReference, reason: &str, note: &str) {
        self.emit(object, "Normal", reason, note);
    }

    pub fn warning(&self, object: ObjectReference, reason: &str, note: &str) {
        self.emit(object, "Warning", reason, note);
    }

    fn emit(&self, object: ObjectReference, kind: &str, reason: &str, note: &str) {
        // Lines after the first are a job's own output, which does not belong in the controller's log.
        let summary = note.lines().next().unwrap_or_default();
        info!(kind = object.kind, namespace = object.namespace, name = object.name, reason, "{summary}");
        if kind == "Normal" && BACKLOG - self.0.capacity() >= ROUTINE_BACKLOG {
            return;
        }
        let namespace = object.namespace.clone();
        let event = Event {
            metadata: ObjectMeta { name: Some(format!("hpcq-{}", random_token())), namespace, ..ObjectMeta::default() },
            event_time: Some(MicroTime(jiff::Timestamp::now())),
            type_: Some(kind.into()),
            reason: Some(reason.into()),
            action: Some("Scheduling".into()),
            note: Some(cut(summary, LONGEST_NOTE).into()),
            regarding: Some(object),
            reporting_controller: Some("hpcq.io/controller".into()),
            ..Event::default()
        };
        if self.0.try_send(event).is_err() {
            debug!("dropped an event");
        }
    }
}

/// A token bucket for each namespace, kept as the time at which it is full again.
#[derive(Default)]
struct RateLimit(HashMap<String, Instant>);

impl RateLimit {
    fn take(&mut self, namespace: &str, now: Instant) -> bool {
        self.0.retain(|_, restored| *restored > now);
        let restored = self.0.entry(namespace.into()).or_insert(now);
        let is_left = *restored < now + ROUTINE_PERIOD * ROUTINE_BURST;
        *restored += ROUTINE_PERIOD * is_left.into();
        is_left
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    impl Events {
        pub fn discarded() -> Self {
            Self(mpsc::channel(BACKLOG).0)
        }
    }

    #[test]
    fn one_users_burst_is_thinned_out_and_costs_others_no_event() {
        let (mut limit, now) = (RateLimit::default(), Instant::now());
        let mut granted = |namespace, at| (0..100).filter(|_| limit.take(namespace, at)).count();

        assert_eq!([granted("a", now), granted("b", now), granted("a", now + ROUTINE_PERIOD * 2)], [30, 30, 2]);
    }
}
