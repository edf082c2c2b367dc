//! What `hpcq convert` prints, read as a pod's launcher would.

use std::fs;

use hpcq_api::HpcJob;
use hpcq_protocol::payload::Kind;
use k8s_openapi::api::core::v1::Secret;
use serde::Deserialize;

pub struct Manifest {
    pub job: HpcJob,
    pub secrets: Vec<Secret>,
    pub script: Vec<u8>,
    pub exported: Vec<u8>,
    pub assigned: Vec<u8>,
}

impl Manifest {
    pub fn read(text: &str) -> Self {
        let mut documents: Vec<_> = serde_yaml::Deserializer::from_str(text).collect();
        let job = HpcJob::deserialize(documents.pop().unwrap()).unwrap();
        let secrets: Vec<_> = documents.into_iter().map(|document| Secret::deserialize(document).unwrap()).collect();
        let volume = tempfile::tempdir().unwrap();
        for Secret { metadata, data, .. } in &secrets {
            fs::write(volume.path().join(metadata.name.as_ref().unwrap()), &data.as_ref().unwrap()["data"].0).unwrap();
        }
        let payload = job.spec.payload.clone().unwrap_or_default();
        let unpack =
            |kind: Kind, names: Option<Vec<_>>| kind.unpack(volume.path(), &names.unwrap_or_default()).unwrap();
        Self {
            script: job.spec.script.clone().map_or_else(|| unpack(Kind::Script, payload.script), String::into_bytes),
            exported: unpack(Kind::Variables, payload.exported),
            assigned: unpack(Kind::Variables, payload.assigned),
            job,
            secrets,
        }
    }
}
