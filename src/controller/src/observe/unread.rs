//! An object as the API server sent it, which is read only once its key is known.
//!
//! So one bad object cannot spoil a list. kube's `DeserializeGuard` does that too, but builds two whole trees of each
//! object first, at several times the cost.

use std::borrow::Cow;
use std::marker::PhantomData;

use hpcq_api::status::HpcJobStatus;
use hpcq_api::{HpcJob, HpcJobSpec};
use k8s_openapi::api::core::v1::{Pod, PodSpec, PodStatus};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::Resource;
use kube::api::ObjectMeta;
use serde::de::{DeserializeOwned, Error};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

#[derive(Clone, Debug)]
pub struct Unread<Kind> {
    metadata: ObjectMeta,
    text: Box<RawValue>,
    kind: PhantomData<Kind>,
}

impl<Kind> Unread<Kind> {
    pub fn bytes(&self) -> u64 {
        self.text.get().len() as u64
    }

    pub fn read<Object: DeserializeOwned>(&self) -> serde_json::Result<Object> {
        serde_json::from_str(self.text.get())
    }
}

#[derive(Deserialize)]
struct Keyed {
    metadata: Key,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Key {
    name: Option<String>,
    namespace: Option<String>,
    uid: Option<String>,
    resource_version: Option<String>,
}

impl<'de, Kind> Deserialize<'de> for Unread<Kind> {
    fn deserialize<Input: Deserializer<'de>>(input: Input) -> Result<Self, Input::Error> {
        let text = Box::<RawValue>::deserialize(input)?;
        let Keyed { metadata: Key { name, namespace, uid, resource_version } } =
            serde_json::from_str(text.get()).map_err(Error::custom)?;
        let metadata = ObjectMeta { name, namespace, uid, resource_version, ..ObjectMeta::default() };
        Ok(Self { metadata, text, kind: PhantomData })
    }
}

impl<Kind: Resource> Resource for Unread<Kind> {
    type DynamicType = Kind::DynamicType;
    type Scope = Kind::Scope;

    fn metadata_api() -> bool {
        Kind::metadata_api()
    }

    fn kind(dynamic: &Kind::DynamicType) -> Cow<'_, str> {
        Kind::kind(dynamic)
    }

    fn group(dynamic: &Kind::DynamicType) -> Cow<'_, str> {
        Kind::group(dynamic)
    }

    fn version(dynamic: &Kind::DynamicType) -> Cow<'_, str> {
        Kind::version(dynamic)
    }

    fn plural(dynamic: &Kind::DynamicType) -> Cow<'_, str> {
        Kind::plural(dynamic)
    }

    fn meta(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }
}

/// A pod or a job without its `managedFields`, which are a third of its text and most of its allocations.
#[derive(Deserialize)]
pub struct Lean<Spec, Status> {
    metadata: LeanMetadata,
    spec: Spec,
    status: Option<Status>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct LeanMetadata {
    name: Option<String>,
    namespace: Option<String>,
    uid: Option<String>,
    resource_version: Option<String>,
    generation: Option<i64>,
    creation_timestamp: Option<Time>,
    deletion_timestamp: Option<Time>,
    deletion_grace_period_seconds: Option<i64>,
    annotations: Option<std::collections::BTreeMap<String, String>>,
    finalizers: Option<Vec<String>>,
}

impl From<LeanMetadata> for ObjectMeta {
    fn from(lean: LeanMetadata) -> Self {
        Self {
            name: lean.name,
            namespace: lean.namespace,
            uid: lean.uid,
            resource_version: lean.resource_version,
            generation: lean.generation,
            creation_timestamp: lean.creation_timestamp,
            deletion_timestamp: lean.deletion_timestamp,
            deletion_grace_period_seconds: lean.deletion_grace_period_seconds,
            annotations: lean.annotations,
            finalizers: lean.finalizers,
            ..Self::default()
        }
    }
}

impl Lean<HpcJobSpec, HpcJobStatus> {
    pub fn into_job(self) -> HpcJob {
        HpcJob { metadata: self.metadata.into(), spec: self.spec, status: self.status }
    }
}

impl Lean<Option<PodSpec>, PodStatus> {
    pub fn into_pod(self) -> Pod {
        Pod { metadata: self.metadata.into(), spec: self.spec, status: self.status }
    }
}

#[cfg(test)]
mod tests {
    use kube::ResourceExt;
    use kube::core::{ObjectList, WatchEvent};

    use super::*;

    const GOOD: &str = r#"{"metadata": {"name": "good", "generation": 2, "managedFields": [{"manager": "m"}]},
        "spec": {"nice": 3}, "status": {"jobId": 7}}"#;
    const BAD: &str = r#"{"metadata": {"name": "bad", "uid": "u", "resourceVersion": "5"}, "spec": {"nice": -1}}"#;

    #[test]
    fn a_job_that_cannot_be_read_is_named_and_spoils_no_list() {
        let list = format!(r#"{{"metadata": {{}}, "items": [{BAD}, {GOOD}]}}"#);
        let list: ObjectList<Unread<HpcJob>> = serde_json::from_str(&list).unwrap();
        let read = |place: usize| list.items[place].read().map(Lean::into_job);

        assert!(read(0).is_err_and(|error| error.to_string().contains("-1")));
        assert_eq!((list.items[0].name_any(), list.items[0].uid()), ("bad".into(), Some("u".into())));
        let mut whole: HpcJob = serde_json::from_str(GOOD).unwrap();
        whole.metadata.managed_fields = None;
        assert_eq!(read(1).unwrap(), whole);
    }

    #[test]
    fn a_watch_can_resume_after_one_that_cannot_be_read() {
        let event = serde_json::from_str(&format!(r#"{{"type": "ADDED", "object": {BAD}}}"#)).unwrap();

        assert!(matches!(event, WatchEvent::<Unread<HpcJob>>::Added(job) if job.resource_version().unwrap() == "5"));
    }
}
