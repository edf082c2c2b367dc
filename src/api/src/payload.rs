//! The Secrets that hold a job's script and its submitter's variables. Jobs with the same content share them.

use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use kube::api::ObjectMeta;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::Invalid;
use crate::invalid::require;
use crate::validation::text;

/// The label of each such Secret, with the value [`LABEL_VALUE`]. The controller deletes those that no job names.
pub const LABEL: &str = "hpcq.io/payload";
pub const LABEL_VALUE: &str = "true";
/// The size of the Secret's data, in decimal, for readers of its metadata.
pub const BYTES_ANNOTATION: &str = "hpcq.io/bytes";
/// A client that is about to name an existing Secret changes this first, so that the controller leaves it be.
pub const USED_ANNOTATION: &str = "hpcq.io/used";
/// The random text in the data that keeps the Secret's name from betraying it. A client takes that of an existing one.
pub const SALT_ANNOTATION: &str = "hpcq.io/salt";
/// The Secret's only key.
pub const KEY: &str = "data";

/// The data of each list's Secrets, joined in order, is one gzip file.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Payload {
    /// The Secrets that hold the script, of at most 4 MiB, in place of `script`.
    #[schemars(length(min = 1), transform = &text::PAYLOAD_SECRETS)]
    pub script: Option<Vec<String>>,
    /// Those that hold the variables that the submitter exported. They count as `submitter.env` does.
    #[schemars(length(min = 1), transform = &text::PAYLOAD_SECRETS)]
    pub exported: Option<Vec<String>>,
    /// Those that hold the variables that were given a value for this job, as by `--export=A=b`. They count as `env`
    /// does.
    #[schemars(length(min = 1), transform = &text::PAYLOAD_SECRETS)]
    pub assigned: Option<Vec<String>>,
}

impl Payload {
    pub(crate) fn check(&self) -> Result<(), Invalid> {
        for (field, names) in [("script", &self.script), ("exported", &self.exported), ("assigned", &self.assigned)] {
            let names = text::PAYLOAD_SECRETS.read(field, names)?;
            require(names.is_none_or(|names| !names.is_empty()), field, "must name a Secret, or be left out")?;
        }
        Ok(())
    }

    pub(crate) fn secrets(&self) -> impl Iterator<Item = &str> {
        [&self.script, &self.exported, &self.assigned].into_iter().flatten().flatten().map(String::as_str)
    }
}

pub fn secret(name: String, data: Vec<u8>, salt: &str) -> Secret {
    let annotations = [(BYTES_ANNOTATION.into(), data.len().to_string()), (SALT_ANNOTATION.into(), salt.into())];
    let labels = [(LABEL.into(), LABEL_VALUE.into())];
    Secret {
        metadata: ObjectMeta {
            name: Some(name),
            labels: Some(labels.into()),
            annotations: Some(annotations.into()),
            ..ObjectMeta::default()
        },
        immutable: Some(true),
        data: Some([(KEY.into(), ByteString(data))].into()),
        ..Secret::default()
    }
}
