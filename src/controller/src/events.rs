//! Kubernetes events. They are best-effort: when they come faster than they can be sent, they are dropped.

use k8s_openapi::api::core::v1::ObjectReference;
use kube::Client;
use kube::runtime::events::{Event, EventType, Recorder, Reporter};
use tokio::sync::mpsc::{self, Sender};
use tracing::{debug, info};

use crate::text::cut;

const BACKLOG: usize = 256;
const LONGEST_NOTE: usize = 1024;

#[derive(Clone)]
pub struct Events(Sender<(ObjectReference, Event)>);

impl Events {
    /// Returns the handle, and the task that sends what it is given.
    pub fn new(client: Client, instance: String) -> (Self, impl Future<Output = ()>) {
        let (sender, mut receiver) = mpsc::channel::<(ObjectReference, Event)>(BACKLOG);
        let recorder =
            Recorder::new(client, Reporter { controller: "hpcq.io/controller".into(), instance: Some(instance) });
        let publish = async move {
            while let Some((object, event)) = receiver.recv().await {
                if let Err(error) = recorder.publish(&event, &object).await {
                    debug!(%error, "could not publish an event");
                }
            }
        };
        (Self(sender), publish)
    }

    pub fn normal(&self, object: ObjectReference, reason: &str, note: &str) {
        self.emit(object, EventType::Normal, reason, note);
    }

    pub fn warning(&self, object: ObjectReference, reason: &str, note: &str) {
        self.emit(object, EventType::Warning, reason, note);
    }

    fn emit(&self, object: ObjectReference, type_: EventType, reason: &str, note: &str) {
        // Lines after the first are a job's own output, which does not belong in the controller's log.
        let summary = note.lines().next().unwrap_or_default();
        info!(kind = object.kind, namespace = object.namespace, name = object.name, reason, "{summary}");
        let note = Some(cut(summary, LONGEST_NOTE).to_owned());
        // The recorder folds events of one reason and action into a series and keeps the first note only.
        let action = cut(summary, 128).to_owned();
        let event = Event { type_, reason: reason.into(), note, action, secondary: None };
        if self.0.try_send((object, event)).is_err() {
            debug!("dropped an event");
        }
    }
}
