//! What the owners' tests share. A test plays the API server: it takes a write, and chooses what became of it.

use std::collections::BTreeMap;

use hpcq_api::Settings;
use hpcq_types::{AttemptId, Instant, JobId, Rate, Seconds, TaskId, Terms};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::ResourceExt;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::Context;
use crate::events::Events;
use crate::metrics::Metrics;
use crate::observe::{Change, NodeView};
use crate::outbox::PendingWrite;
use crate::pod::AttemptRecord;
use crate::writes::{Failure, Write};

pub const NOW: Instant = Instant(1_800_000_000);

pub fn context() -> Context {
    Context::new(Settings::default(), Events::discarded(), Metrics::new().unwrap())
}

pub fn object<T: DeserializeOwned>(value: Value) -> T {
    serde_json::from_value(value).unwrap()
}

pub fn seen<T>(object: T) -> Change<T> {
    Change::Seen(Box::new(object))
}

pub fn timeout() -> Failure {
    Failure::Unknown("no answer".into())
}

/// The one write that has been posted. Its object is free for the next, as after an answer and any pause.
#[track_caller]
pub fn only_write(context: &mut Context) -> PendingWrite {
    let pending = unanswered_write(context);
    context.outbox.succeeded(&pending.target);
    pending
}

/// The same, but its answer has yet to come.
#[track_caller]
pub fn unanswered_write(context: &mut Context) -> PendingWrite {
    let pending = context.outbox.take().expect("a write");
    assert_no_write(context);
    pending
}

#[track_caller]
pub fn assert_no_write(context: &mut Context) {
    assert_eq!(context.outbox.take().map(|pending| pending.target), None);
}

pub fn ready_node(name: &str) -> NodeView {
    let size = json!({"cpu": "4", "memory": "8Gi", "pods": "110"});
    let status = json!({"capacity": size, "allocatable": size, "conditions": [{"type": "Ready", "status": "True"}]});
    NodeView::of(object(json!({"metadata": {"name": name}, "status": status})))
}

/// The first attempt of a job of the account `chem`: one pod, which costs a core for at most an hour.
pub fn attempt_record(job: u64) -> AttemptRecord {
    let terms = Terms { account: "chem".into(), rate: Rate(1000), time_limit: Seconds(3600), ..Terms::default() };
    let id = AttemptId { task: TaskId { job: JobId(job), index: 0 }, number: 1 };
    AttemptRecord { job_uid: format!("job-{job}"), id, terms, pods: 1, ..AttemptRecord::default() }
}

/// The controller's own objects, under the API server's rule for conditional writes.
#[derive(Default)]
pub struct ConfigMaps {
    pub by_name: BTreeMap<String, ConfigMap>,
    version: u64,
}

impl ConfigMaps {
    pub fn all(&self) -> Vec<ConfigMap> {
        self.by_name.values().cloned().collect()
    }

    /// Returns what is stored afterwards, whether the write won or lost.
    pub fn write(&mut self, write: Write) -> Option<ConfigMap> {
        let Write::Store(mut object) = write else { panic!("no {} was expected", write.operation()) };
        let name = object.name_any();
        if self.by_name.get(&name).and_then(ResourceExt::resource_version) == object.resource_version() {
            self.version += 1;
            object.metadata.resource_version = Some(self.version.to_string());
            self.by_name.insert(name.clone(), *object);
        }
        self.by_name.get(&name).cloned()
    }
}
