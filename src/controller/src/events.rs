//! Kubernetes events. They are best-effort: when they come faster than they can be sent, they are dropped.

use std::time::Duration;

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
/// In a burst of jobs, an event for each would be a quarter of all writes.
const PAUSE: Duration = Duration::from_millis(50);
const LONGEST_NOTE: usize = 1024;

#[derive(Clone)]
pub struct Events(Sender<Event>);

impl Events {
    /// Returns the handle, and the task that sends what it is given.
    pub fn new(client: Client, instance: String) -> (Self, impl Future<Output = ()>) {
        let (sender, mut receiver) = mpsc::channel::<Event>(BACKLOG);
        // Not kube's Recorder, which folds events of one reason together and would hide all but a job's first attempt.
        let publish = async move {
            while let Some(event) = receiver.recv().await {
                let events = Api::namespaced(client.clone(), event.metadata.namespace.as_deref().unwrap_or("default"));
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
