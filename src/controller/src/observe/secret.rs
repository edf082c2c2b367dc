//! A Secret's metadata. The controller never reads a Secret's data.

use hpcq_api::payload;
use hpcq_types::Name;
use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;
use kube::core::PartialObjectMeta;

#[derive(Clone, Debug, Default)]
pub struct SecretView {
    pub uid: String,
    pub namespace: Name,
    pub name: String,
    pub version: String,
    /// The room that it takes in etcd, if it holds a job's script or variables.
    pub payload_bytes: Option<u64>,
}

impl SecretView {
    pub fn of(secret: PartialObjectMeta<Secret>, metadata_bytes: u64) -> Self {
        let is_payload = secret.labels().get(payload::LABEL).is_some_and(|value| value == payload::LABEL_VALUE);
        let data_bytes = secret.annotations().get(payload::BYTES_ANNOTATION).and_then(|text| text.parse::<u32>().ok());
        Self {
            uid: secret.uid().unwrap_or_default(),
            namespace: secret.namespace().unwrap_or_default().into(),
            name: secret.name_any(),
            version: secret.resource_version().unwrap_or_default(),
            payload_bytes: is_payload.then(|| metadata_bytes + u64::from(data_bytes.unwrap_or(0))),
        }
    }
}
