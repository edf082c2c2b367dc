//! A Secret's metadata. The only data that the controller reads is that of scripts, to copy them for the history.

use hpcq_api::{history, payload};
use hpcq_types::{Instant, Name};
use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;
use kube::core::PartialObjectMeta;

use crate::clock;

#[derive(Clone, Debug, Default)]
pub struct SecretView {
    pub uid: String,
    pub namespace: Name,
    pub name: String,
    pub version: String,
    /// The room that it takes in etcd, if it holds a job's script or variables.
    pub payload_bytes: Option<u64>,
    /// The same, if it is labelled as waiting for the history server.
    pub history_bytes: Option<u64>,
    pub created: Instant,
}

impl SecretView {
    pub fn of(secret: PartialObjectMeta<Secret>, metadata_bytes: u64) -> Self {
        let is_payload = secret.labels().get(payload::LABEL).is_some_and(|value| value == payload::LABEL_VALUE);
        let data_bytes = secret.annotations().get(payload::BYTES_ANNOTATION).and_then(|text| text.parse::<u32>().ok());
        let bytes = metadata_bytes + u64::from(data_bytes.unwrap_or(0));
        Self {
            uid: secret.uid().unwrap_or_default(),
            namespace: secret.namespace().unwrap_or_default().into(),
            name: secret.name_any(),
            version: secret.resource_version().unwrap_or_default(),
            payload_bytes: is_payload.then_some(bytes),
            history_bytes: secret.labels().contains_key(history::LABEL).then_some(bytes),
            created: secret.creation_timestamp().as_ref().map(clock::instant).unwrap_or_default(),
        }
    }
}
